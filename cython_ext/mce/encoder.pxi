# Min-cost encoding in bounded memory.
#
# Ids are emitted wherever the best paths to all open positions merge. In a long run of one
# character they may never merge; the rest of that text is then solved twice, from checkpoints.

cdef enum:
    RING = 2 * LONGEST_TOKEN  # the paths' heads lie within a token of each other
    UNSURE_BYTES = 4          # more text can move a unit boundary no further back than this


@cython.final
cdef class Pass:
    """The scratch space for encoding one text after another on one thread."""

    cdef Automaton automaton
    cdef Lattice lattice
    cdef Steps steps  # the ids are out up to its origin
    cdef uint8_t on_path[RING]

    def __cinit__(self, Automaton automaton not None, Lattice lattice not None):
        self.automaton, self.lattice, self.steps = automaton, lattice, Steps()

    cdef int encode(
        self, const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t end, Dropout dropout, Ids ids
    ) except -1 nogil:
        if self.solve(text, start, end, dropout, ids):
            return self.emit(end, ids)
        with gil:
            return self.finish_from_checkpoints(text, end, ids)

    cdef int solve(
        self, const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t end, Dropout dropout, Ids ids
    ) except -1 nogil:
        """Run to the end, emitting all but the last block. Return False if the steps filled up."""
        cdef Py_ssize_t at = start
        self.lattice.begin(start, dropout.draws_for(text, start, end))
        self.steps.origin = start
        while at < end:
            if at - self.steps.origin + BLOCK > SPAN:
                return False
            self.lattice.advance(text, end, self.steps)
            at = self.lattice.cursor.at
            if at + 2 * UNSURE_BYTES < end:  # nearer to the end, a prompt's units may still change
                self.emit(self.merge_point(), ids)
        return True

    cdef Py_ssize_t merge_point(self) noexcept nogil:
        """The last position on the best paths to each start of a token that may pass the cursor."""
        cdef Py_ssize_t at, last = self.lattice.cursor.at
        cdef Py_ssize_t depth = self.automaton.nodes[self.lattice.cursor.node].depth
        cdef Py_ssize_t first = max(last - depth, self.steps.origin)
        memset(self.on_path, 0, RING)
        for at in range(first, last + 1):
            self.on_path[at % RING] = True
        return self.join_paths(last + 1 - first, last)

    cdef Py_ssize_t certain_point(self, const uint8_t[::1] text, Py_ssize_t unsure) noexcept nogil:
        """The merge point of the best paths to each start of a token that may reach `unsure`."""
        cdef Py_ssize_t start, paths = 0
        memset(self.on_path, 0, RING)
        for start in range(max(self.steps.origin, unsure - self.automaton.longest), unsure):
            if may_reach(self.automaton.nodes, text, start, unsure):
                self.on_path[start % RING] = True
                paths += 1
        return self.join_paths(paths, unsure - 1)

    cdef Py_ssize_t join_paths(self, Py_ssize_t paths, Py_ssize_t at) noexcept nogil:
        """Walk back from `at` along the paths that are marked in `on_path`, until one is left."""
        cdef Py_ssize_t before
        while at > self.steps.origin:
            if self.on_path[at % RING]:
                if paths == 1:
                    return at
                before = self.steps.before(at)
                if self.on_path[before % RING]:
                    paths -= 1
                self.on_path[at % RING], self.on_path[before % RING] = False, True
            at -= 1
        return self.steps.origin

    cdef int emit(self, Py_ssize_t stop, Ids ids) except -1 nogil:
        """Append the best path up to `stop`, and forget its steps."""
        cdef Py_ssize_t first = ids.size
        self.trace(self.steps, stop, ids)
        ids.reverse_from(first)
        self.steps.keep(stop, self.lattice.cursor.at)
        return 0

    cdef Py_ssize_t trace(self, Steps steps, Py_ssize_t at, Ids ids) except -1 nogil:
        """Append the best path backwards from `at` until it passes the origin. Return where."""
        cdef int wanted_lengths[TRACE_BATCH]
        cdef uint32_t *tokens
        cdef Py_ssize_t count, step = at - steps.origin - 1
        while step >= 0:
            ids.reserve(min(step + 1, <Py_ssize_t>TRACE_BATCH))
            tokens, count = &ids.items[ids.size], 0
            while step >= 0 and count < TRACE_BATCH:
                tokens[count] = steps.longest_tokens[step]
                wanted_lengths[count] = steps.best_lengths[step]
                step -= wanted_lengths[count]
                count += 1
            self.automaton.shorten(tokens, wanted_lengths, count)
            ids.size += count
        return steps.origin + step + 1

    cdef int finish_from_checkpoints(
        self, const uint8_t[::1] text, Py_ssize_t end, Ids ids
    ) except -1:
        cdef Steps steps = Steps()
        cdef Py_ssize_t at = end, first = ids.size
        checkpoints = []
        while self.lattice.cursor.at < end:
            checkpoints.append(self.lattice.checkpoint())
            with nogil:
                self.solve_span(text, end, steps)
        for checkpoint in reversed(checkpoints):
            self.lattice.restore(checkpoint)
            with nogil:
                self.solve_span(text, end, steps)
                at = self.trace(steps, at, ids)
        self.trace(self.steps, at, ids)
        ids.reverse_from(first)
        return 0

    cdef void solve_span(self, const uint8_t[::1] text, Py_ssize_t end, Steps steps) noexcept nogil:
        steps.origin = self.lattice.cursor.at
        while self.lattice.cursor.at < min(end, steps.origin + SPAN):
            self.lattice.advance(text, end, steps)


cdef bint may_reach(
    const Node[::1] nodes, const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """Whether a token from `start` ends at or after `stop`, in the text or in a longer one."""
    cdef uint32_t node = ROOT
    cdef Py_ssize_t at
    for at in range(start, min(stop, text.shape[0])):
        node = follow(nodes, node, text[at])
        if nodes[node].depth != at + 1 - start:
            return False
    return True


@cython.final
cdef class Encoder:
    """Encodes with one automaton, unit rule and cost. Any number of threads may share it.

    It uses vector instructions where it can, unless `vectors` is false. The ids are the same.
    """

    cdef Automaton automaton
    cdef Units units
    cdef object penalties
    cdef bint boundary
    cdef readonly bint uses_vectors
    cdef list idle  # the passes that no thread is using

    def __cinit__(
        self, Automaton automaton not None, Units units not None, bint boundary, bint vectors=True
    ):
        self.automaton, self.units, self.penalties = automaton, units, penalty_table(boundary)
        self.boundary, self.idle = boundary, []
        self.uses_vectors = vectors and has_avx2() and automaton.longest <= LONGEST_FOR_VECTORS

    cdef Pass borrow(self):
        if self.idle:
            return self.idle.pop()
        if self.uses_vectors:
            costing = VectorCosting(self.automaton, self.boundary)
        else:
            costing = PlainCosting(self.automaton, self.penalties)
        lattice = Lattice(self.units, Matcher(self.automaton), costing, self.boundary)
        return Pass(self.automaton, lattice)

    def encode(self, const uint8_t[::1] text not None, Dropout dropout=None):
        """The `Ids` of a text."""
        cdef Ids ids = Ids.__new__(Ids)
        dropout = dropout or NO_DROPOUT
        cdef Pass work = self.borrow()
        with nogil:
            work.encode(text, 0, text.shape[0], dropout, ids)
        self.idle.append(work)
        return ids

    def encode_parts(
        self, const uint8_t[::1] data not None, const int64_t[::1] starts not None,
        const int64_t[::1] stops not None, const int64_t[::1] separators not None,
        Dropout dropout=None,
    ):
        """Encode each data[start:stop] alone, followed by its separator unless that is negative.

        Returns the `Ids` of them all, and the offsets that cut those into parts.
        """
        cdef Py_ssize_t i, count = starts.shape[0]
        cdef Ids ids = Ids.__new__(Ids)
        cdef int64_t[::1] cuts = np.zeros(count + 1, np.int64)
        if stops.shape[0] != count or separators.shape[0] != count:
            raise ValueError("each part needs a start, a stop and a separator")
        for i in range(count):
            if not 0 <= starts[i] <= stops[i] <= data.shape[0]:
                raise ValueError("a part lies outside the data")
        dropout = dropout or NO_DROPOUT
        cdef Pass work = self.borrow()
        with nogil:
            for i in range(count):
                work.encode(data, starts[i], stops[i], dropout, ids)
                if separators[i] >= 0:
                    ids.push(<uint32_t>separators[i])
                cuts[i + 1] = ids.size
        self.idle.append(work)
        return ids, cuts.base

    def encode_adjacent(self, const uint8_t[::1] data not None, const int64_t[::1] offsets not None):
        """The `Ids` of each string alone, under the portable cost.

        They are solved as one text that no token may cross at the offsets. For words that is six
        times as fast as `encode_parts`, since the matcher's lanes stay busy.
        """
        cdef Ids ids = Ids.__new__(Ids)
        check_offsets(offsets, data.shape[0])
        if self.boundary or not np.diff(offsets).all():
            raise ValueError("this needs the portable cost, and strings that are not empty")
        cdef Pass work = self.borrow()
        work.lattice.fences = offsets
        with nogil:
            work.encode(data, offsets[0], offsets[offsets.shape[0] - 1], NO_DROPOUT, ids)
        work.lattice.fences = NO_FENCES
        self.idle.append(work)
        return ids

    def encode_prompt(self, const uint8_t[::1] text not None, Py_ssize_t unsure):
        """The ids that any longer text starts with, and the number of bytes that they cover.

        `unsure` is the first offset at which more text could move a unit boundary.
        """
        cdef Ids ids = Ids.__new__(Ids)
        if not max(0, text.shape[0] - UNSURE_BYTES) <= unsure <= text.shape[0]:
            raise ValueError("only the last four bytes can be unsure")
        cdef Pass work = self.borrow()
        with nogil:
            if work.solve(text, 0, text.shape[0], NO_DROPOUT, ids):
                work.emit(work.certain_point(text, unsure), ids)
        settled = work.steps.origin
        self.idle.append(work)
        return ids, settled
