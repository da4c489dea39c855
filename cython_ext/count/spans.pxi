# Finding the legal candidates of one length bucket.
#
# Phrases are runs of units and pieces are runs of characters, so one routine finds both as runs
# of "atoms". Pieces are taken from a table of distinct units rather than from the text.

cdef enum:
    LONGEST_CANDIDATE = 255
    LONGEST_DOCUMENT = 1 << 30
    SPARE_MARKS = 8  # marking writes a few beyond the text's end
    USUAL_RUNS = 3  # few atoms end more candidates of one bucket
    ATOMS_BETWEEN_REPEAT_CHECKS = 64

MAX_CANDIDATE_BYTES = LONGEST_CANDIDATE


@cython.final
cdef class SpanFinder:
    """Finds the candidates of `shortest` to `longest` bytes that may still reach the top.

    `known` is from `known_parts`. `budget` bounds the bytes of the table of distinct units.
    If it is given the rules for `words`, it finds only the candidates that cross a word's end.
    """

    cdef Units units, words
    cdef SpanSink sink
    cdef const uint64_t[::1] known
    cdef Py_ssize_t shortest, longest, budget
    cdef bint cross_lines, only_crossing
    cdef readonly int64_t spans_found
    cdef KeyTable distinct_units
    cdef Span queue[QUEUE + LONGEST_CANDIDATE + USUAL_RUNS]
    cdef int queued
    # Of the text at hand, by byte: its mark, and the first atom at or after it.
    cdef uint8_t[::1] marks, word_marks
    cdef int32_t[::1] next_atoms
    # By atom: its offset, and the first atom that a candidate which ends before it may start at.
    cdef int32_t[::1] atoms, floors
    cdef int32_t[::1] word_starts  # by atom, the last one before it that starts a word

    def __cinit__(
        self, Units units not None, SpanSink sink not None, const uint64_t[::1] known not None,
        Py_ssize_t shortest, Py_ssize_t longest, bint cross_lines, Py_ssize_t budget,
        Units words=None,
    ):
        if not 2 <= shortest <= longest <= LONGEST_CANDIDATE or known.shape[0] == 0:
            raise ValueError("a bucket lies within 2 to 255 bytes, and needs a Bloom filter")
        self.units, self.sink, self.known, self.budget = units, sink, known, budget
        self.shortest, self.longest, self.cross_lines = shortest, longest, cross_lines
        self.words, self.only_crossing = words, words is not None
        self.distinct_units = KeyTable()
        self.make_room(0)

    cdef int make_room(self, Py_ssize_t size) except -1:
        if size >= LONGEST_DOCUMENT:
            raise ValueError("cut documents of 1 GB or more before counting them")
        self.marks, self.word_marks = np.empty((2, size + SPARE_MARKS), np.uint8)
        self.next_atoms, self.atoms, self.floors, self.word_starts = np.empty((4, size + SPARE_MARKS), np.int32)
        return 0

    def add(
        self, const uint8_t[::1] data not None, const int64_t[::1] starts not None,
        const int64_t[::1] stops not None, const int64_t[::1] groups not None,
        const uint64_t[:, ::1] factors not None, uint64_t weight,
    ):
        """Count documents, each a group of parts. Their pieces may be held back until `flush`."""
        cdef Py_ssize_t document, part, longest = check_parts(starts, stops, groups, data.shape[0])
        cdef uint64_t uses
        check_factors(factors, groups.shape[0] - 1)
        if longest + SPARE_MARKS > self.marks.shape[0]:
            self.make_room(longest)
        data = padded(data)
        with nogil:
            for document in range(groups.shape[0] - 1):
                uses = (<const Factors *>&factors[document, 0]).uses
                for part in range(groups[document], groups[document + 1]):
                    self.add_part(data, starts[part], stops[part] - starts[part], tally_of(weight * uses) | (uses > 1))
                if self.distinct_units.memory() > self.budget:
                    self.send_queue(data)
                    with gil:
                        self.flush()
            self.send_queue(data)

    def flush(self):
        """Count the pieces of the units seen so far."""
        cdef uint8_t[::1] records = self.distinct_units.records
        cdef Py_ssize_t size, count, record = FIRST_RECORD
        with nogil:
            while record < self.distinct_units.used:
                size = size_at(records, record)[0]
                count = self.find_atoms(records, record + KEY_OFFSET, size, False)
                self.raise_floors(records, record + KEY_OFFSET, count)
                self.queue_runs(records, record + KEY_OFFSET, count, 1, tally_at(records, record)[0])
                record += record_bytes(size)
            self.send_queue(records)
        self.distinct_units.clear()

    cdef int add_part(
        self, const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t size, uint64_t tally
    ) except -1 nogil:
        cdef Py_ssize_t count = self.find_atoms(text, start, size, True)
        self.raise_floors(text, start, count)
        if self.only_crossing:
            self.find_word_starts(text, start, size, count)
        else:
            self.keep_units(text, start, count, tally)
        self.fence_phrases(count)
        return self.queue_runs(text, start, count, 2, tally)

    cdef Py_ssize_t find_atoms(
        self, const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t size, bint units
    ) noexcept nogil:
        """Cut a text into units or characters, and return how many there are."""
        self.units.mark(text, start, start + size, start + size, AT_START, self.marks)
        return index_atoms(size, units, self.marks, self.next_atoms, self.atoms)

    cdef int keep_units(
        self, const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t count, uint64_t tally
    ) except -1 nogil:
        """Add the units that are long enough to hold a piece of this bucket to their table."""
        cdef Span spans[QUEUE]
        cdef Py_ssize_t atom = 0, size, shortest = self.shortest
        cdef int kept
        while atom < count:
            kept = 0
            while atom < count and kept < QUEUE:
                size = self.atoms[atom + 1] - self.atoms[atom]
                spans[kept].start, spans[kept].size = start + self.atoms[atom], size
                spans[kept].tally = tally
                kept += size >= shortest  # a branch would be a coin toss
                atom += 1
            hash_spans(text, spans, kept)
            self.distinct_units.add_all(text, spans, kept)
        return 0

    cdef void raise_floors(
        self, const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t count
    ) noexcept nogil:
        cdef Py_ssize_t block = 1
        if self.shortest == 2:  # nothing has been counted yet
            memset(&self.floors[0], 0, (count + 1) * sizeof(int32_t))
            return
        while block <= count:
            look_up_parts(
                text, start, block, min(block + QUEUE, count + 1), self.shortest - 1, self.known,
                self.next_atoms, self.atoms, self.floors,
            )
            block += QUEUE

    cdef void fence_phrases(self, Py_ssize_t count) noexcept nogil:
        """Keep phrases out of long numbers and, if asked, from going on after a line break."""
        cdef Py_ssize_t atom
        cdef int before
        for atom in range(1, count):
            before = self.marks[self.atoms[atom] - 1] & STATE
            if before == AFTER_LAST_DIGIT and self.marks[self.atoms[atom]] & STATE >= AFTER_ONE_DIGIT:
                self.floors[atom], self.floors[atom + 1] = atom, atom + 1
            elif not self.cross_lines and before == IN_LINE_BREAK:
                self.floors[atom + 1] = max(self.floors[atom + 1], atom)

    cdef void find_word_starts(
        self, const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t size, Py_ssize_t count
    ) noexcept nogil:
        """A part that lies inside a word is not counted here, so it rules out nothing."""
        cdef Py_ssize_t atom, last = 0
        self.words.mark(text, start, start + size, start + size, AT_START, self.word_marks)
        for atom in range(count):
            last = atom if starts_unit(self.word_marks, self.atoms[atom]) else last
            self.word_starts[atom + 1] = last
            self.floors[atom + 1] *= self.floors[atom + 1] <= last

    cdef int queue_runs(
        self, const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t count, Py_ssize_t fewest_atoms,
        uint64_t tally,
    ) except -1 nogil:
        """Queue, for each atom, the candidates that end with it."""
        cdef Py_ssize_t first, low, high, stop, repeats, atom = 0, floor = 0
        cdef Py_ssize_t shortest = self.shortest, longest = self.longest, queued = self.queued
        cdef uint64_t times
        while atom < count:
            atom += 1
            stop, floor = self.atoms[atom], max(floor, self.floors[atom])
            low = max(floor, self.next_atoms[max(stop - longest, 0)])
            high = min(atom + 1 - fewest_atoms, self.next_atoms[max(stop - shortest + 1, 0)])
            if self.only_crossing:
                high = min(high, self.word_starts[atom])
            times = tally
            if atom % ATOMS_BETWEEN_REPEAT_CHECKS == 0 and floor < low < high:
                if repeats := self.repeats_after(text, start, low - 1, atom, count):
                    times = tally_of(count_of(tally) * (1 + repeats)) | SEEN_TWICE
                    atom += repeats
            # Writing a few that may not be wanted is cheaper than a loop of unforeseeable length.
            for first in range(USUAL_RUNS):
                write_span(&self.queue[queued + first], start, self.atoms[low + first], stop, times)
            for first in range(USUAL_RUNS, high - low):
                write_span(&self.queue[queued + first], start, self.atoms[low + first], stop, times)
            queued += max(high - low, 0)
            if queued >= QUEUE - USUAL_RUNS:
                self.queued, queued = queued, 0
                self.send_queue(text)
        self.queued = queued
        return 0

    cdef int send_queue(self, const uint8_t[::1] text) except -1 nogil:
        cdef int sent = 0, count = self.queued
        self.spans_found, self.queued = self.spans_found + count, 0
        hash_spans(text, self.queue, count)
        while sent < count:
            self.sink.take(text, &self.queue[sent], min(count - sent, QUEUE))
            sent += QUEUE
        return 0

    cdef Py_ssize_t repeats_after(
        self, const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t first, Py_ssize_t stop,
        Py_ssize_t count,
    ) noexcept nogil:
        """If the atoms from `first` up to `stop` are all alike, how many more follow.

        Each of those ends the very same candidates, so a long run is counted in one step.
        """
        cdef Py_ssize_t atom = first + 1, size = self.atoms[atom] - self.atoms[first]
        while (
            atom < count
            and self.floors[atom + 1] == 0
            and self.atoms[atom + 1] - self.atoms[atom] == size
            and keys_equal(text, start + self.atoms[first], text, start + self.atoms[atom], size)
        ):
            atom += 1
        return max(atom - stop, 0)


cdef inline void write_span(
    Span *span, Py_ssize_t text_start, Py_ssize_t start, Py_ssize_t stop, uint64_t tally
) noexcept nogil:
    span.start, span.size, span.tally = text_start + start, stop - start, tally


cdef inline void hash_spans(const uint8_t[::1] text, Span *spans, int count) noexcept nogil:
    cdef int i
    for i in range(count):
        spans[i].hash = key_hash(text, spans[i].start, spans[i].size)


cdef inline Py_ssize_t index_atoms(
    Py_ssize_t size, bint units, const uint8_t[::1] marks, int32_t[::1] next_atoms,
    int32_t[::1] atoms,
) noexcept nogil:
    cdef Py_ssize_t at, count = 0
    for at in range(size):
        next_atoms[at], atoms[count] = count, at
        count += starts_unit(marks, at) if units else not marks[at] & CONTINUES_CHARACTER
    next_atoms[size], atoms[count] = count, size
    return count


cdef inline void look_up_parts(
    const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t first_atom, Py_ssize_t stop_atom,
    Py_ssize_t counted, const uint64_t[::1] known, const int32_t[::1] next_atoms,
    const int32_t[::1] atoms, int32_t[::1] floors,
) noexcept nogil:
    """Early stopping: no candidate may hold a part that was counted and is outside the top.

    It is enough to look up the longest counted part that ends with each atom.
    """
    cdef uint64_t hashes[QUEUE]
    cdef Py_ssize_t atom, first, size, shortest = shortest_known(counted)
    cdef uint64_t hash, bits
    cdef bint is_out
    for atom in range(first_atom, stop_atom):
        first = next_atoms[max(atoms[atom] - counted, 0)]
        size = atoms[atom] - atoms[first]
        hash = hashes[atom - first_atom] = key_hash(text, start + atoms[first], size)
        prefetch(&known[scaled(hash, known.shape[0])])
        floors[atom] = first + 1 if size >= shortest else 0
    for atom in range(first_atom, stop_atom):
        hash = hashes[atom - first_atom]
        bits = bloom_bits(hash)
        is_out = known[scaled(hash, known.shape[0])] & bits != bits
        floors[atom] *= is_out  # a branch would be a coin toss
