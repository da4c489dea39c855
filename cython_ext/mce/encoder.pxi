# Min-cost encoding in bounded memory.
#
# Ids are emitted wherever the best paths to all open positions merge. In a long run of one
# character they may never merge; the rest of that text is then solved twice, from checkpoints.

cdef enum:
    SPAN = 64 * BLOCK  # the most positions whose steps are held at once
    RING = 2 * LONGEST_TOKEN


@cython.final
cdef class Pass:
    """The scratch space for encoding one text after another on one thread."""

    cdef Automaton automaton
    cdef Lattice lattice
    cdef uint64_t[::1] steps
    cdef Py_ssize_t settled  # ids are out up to here, and steps[0] is the step to the next byte

    def __cinit__(self, Lattice lattice not None):
        self.automaton, self.lattice = lattice.automaton, lattice
        self.steps = np.empty(SPAN, np.uint64)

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
        """Run to the end, emitting all but the last block. Return 0 if the steps filled up."""
        cdef Py_ssize_t at = start
        self.lattice.begin(start, dropout.draws_for(text, start, end))
        self.settled = start
        while at < end:
            if at - self.settled + BLOCK > SPAN:
                return 0
            self.lattice.advance(text, end, self.steps, self.settled)
            at = self.lattice.cursor.at
            if at + 8 < end:  # nearer to the end, a prompt's units may still change
                self.emit(self.merge_point(self.open_since(), at), ids)
        return 1

    cdef Py_ssize_t open_since(self) noexcept nogil:
        """The earliest start of a token that may run past the cursor."""
        return self.lattice.cursor.at - self.automaton.nodes[self.lattice.cursor.node].depth

    cdef Py_ssize_t merge_point(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        """The last position that lies on the best paths to all of first..last."""
        cdef uint8_t on_path[RING]
        cdef Py_ssize_t at
        first = max(first, self.settled)
        memset(on_path, 0, sizeof(on_path))
        for at in range(first, last + 1):
            on_path[at & (RING - 1)] = 1
        return self.join_paths(on_path, last + 1 - first, last)

    cdef Py_ssize_t join_paths(
        self, uint8_t *on_path, Py_ssize_t paths, Py_ssize_t at
    ) noexcept nogil:
        """Walk back from `at` along the paths marked in a ring until one is left."""
        cdef Py_ssize_t before
        while at > self.settled:
            if on_path[at & (RING - 1)]:
                if paths == 1:
                    return at
                before = at - edge_length(self.steps[at - self.settled - 1])
                paths -= on_path[before & (RING - 1)]
                on_path[at & (RING - 1)], on_path[before & (RING - 1)] = 0, 1
            at -= 1
        return self.settled

    cdef int emit(self, Py_ssize_t stop, Ids ids) except -1 nogil:
        """Append the best path up to `stop`, and forget its steps."""
        cdef Py_ssize_t first = ids.size, left = self.lattice.cursor.at - stop
        self.trace(self.steps, self.settled, stop, ids)
        ids.reverse_from(first)
        if left and stop > self.settled:
            memmove(&self.steps[0], &self.steps[stop - self.settled], left * sizeof(uint64_t))
        self.settled = stop
        return 0

    cdef Py_ssize_t trace(
        self, const uint64_t[::1] steps, Py_ssize_t origin, Py_ssize_t at, Ids ids
    ) except -1 nogil:
        """Append the best path backwards from `at` until it passes `origin`. Return where."""
        cdef Py_ssize_t token
        cdef int length
        ids.reserve(at - origin)
        while at > origin:
            token, length = steps[at - origin - 1] >> 32, edge_length(steps[at - origin - 1])
            while edge_length(self.automaton.edges[token * ROW]) != length:
                token = self.automaton.shorter[token]
            ids.items[ids.size] = token
            ids.size += 1
            at -= length
        return at

    cdef int finish_from_checkpoints(self, const uint8_t[::1] text, Py_ssize_t end, Ids ids) except -1:
        cdef uint64_t[::1] steps = np.empty(SPAN, np.uint64)
        cdef Py_ssize_t origin, at = end, first = ids.size
        checkpoints = []
        while self.lattice.cursor.at < end:
            checkpoints.append(self.lattice.checkpoint())
            with nogil:
                self.solve_span(text, end, steps)
        for checkpoint in reversed(checkpoints):
            self.lattice.restore(checkpoint)
            with nogil:
                origin = self.solve_span(text, end, steps)
                at = self.trace(steps, origin, at, ids)
        self.trace(self.steps, self.settled, at, ids)
        ids.reverse_from(first)
        return 0

    cdef Py_ssize_t solve_span(
        self, const uint8_t[::1] text, Py_ssize_t end, uint64_t[::1] steps
    ) noexcept nogil:
        cdef Py_ssize_t origin = self.lattice.cursor.at
        while self.lattice.cursor.at < min(end, origin + SPAN - BLOCK):
            self.lattice.advance(text, end, steps, origin)
        return origin

    cdef Py_ssize_t certain_point(self, const uint8_t[::1] text, Py_ssize_t unsure) noexcept nogil:
        """The merge point of the best paths to each start of a token that may reach `unsure`."""
        cdef uint8_t on_path[RING]
        cdef Py_ssize_t start, paths = 0
        memset(on_path, 0, sizeof(on_path))
        for start in range(max(self.settled, unsure - self.automaton.longest), unsure):
            if may_reach(self.automaton.nodes, text, start, unsure):
                on_path[start & (RING - 1)] = 1
                paths += 1
        return self.join_paths(on_path, paths, unsure - 1)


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
    """Encodes with one automaton, unit rule and cost. Any number of threads may share it."""

    cdef Automaton automaton
    cdef Units units
    cdef object penalties
    cdef list idle

    def __cinit__(self, Automaton automaton not None, Units units not None, bint boundary):
        self.automaton, self.units, self.penalties = automaton, units, penalty_table(boundary)
        self.idle = []

    cdef Pass borrow(self):
        if self.idle:
            return self.idle.pop()
        return Pass(Lattice(self.automaton, self.units, self.penalties))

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

    def encode_prompt(self, const uint8_t[::1] text not None, Py_ssize_t unsure):
        """The ids that any longer text starts with, and the number of bytes that they cover.

        `unsure` is the first offset at which more text could move a unit boundary.
        """
        cdef Ids ids = Ids.__new__(Ids)
        if not max(0, text.shape[0] - 4) <= unsure <= text.shape[0]:
            raise ValueError("only the last four bytes can be unsure")
        cdef Pass work = self.borrow()
        with nogil:
            if work.solve(text, 0, text.shape[0], NO_DROPOUT, ids):
                work.emit(work.certain_point(text, unsure), ids)
        settled = work.settled
        self.idle.append(work)
        return ids, settled
