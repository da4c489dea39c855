# Counting the legal candidates of one length bucket.
#
# Phrases are runs of units and pieces are runs of characters, so one routine finds both as runs
# of "atoms". Pieces are taken from a table of distinct units rather than from the text.

cdef enum:
    LONGEST_CANDIDATE = 255

MAX_CANDIDATE_BYTES = LONGEST_CANDIDATE


cdef class SpanSink:
    """Where a `SpanFinder` sends the candidates that it finds."""

    cdef int take(self, const uint8_t[::1] text, Span *spans, int count) except -1 nogil:
        return 0


@cython.final
cdef class Sketch(SpanSink):
    """Sums spans into hashed counters. A counter is never below the count of a span in it."""

    cdef uint32_t[::1] counters

    def __cinit__(self, uint32_t[::1] counters not None):
        if not 0 < counters.shape[0] <= 1 << 32:
            raise ValueError("a sketch needs from 1 to 2**32 counters")
        self.counters = counters

    cdef int take(self, const uint8_t[::1] text, Span *spans, int count) except -1 nogil:
        cdef Py_ssize_t i, at, size = self.counters.shape[0]
        for i in range(count):
            prefetch(&self.counters[scaled(spans[i].hash, size)])
        for i in range(count):
            at = scaled(spans[i].hash, size)
            self.counters[at] = min(self.counters[at] + (spans[i].tally >> 1), <uint64_t>0xFFFFFFFF)
        return 0


@cython.final
cdef class Tally(SpanSink):
    """Counts exactly the spans whose bit is set in `gate`, which has a bit for each counter.

    Past `budget` bytes, and at `flush`, it calls `spill` with one buffer for each shard.
    """

    cdef const uint8_t[::1] gate
    cdef KeyTable table
    cdef Py_ssize_t shards, budget
    cdef object spill

    def __cinit__(self, const uint8_t[::1] gate not None, Py_ssize_t shards, Py_ssize_t budget, spill):
        if not 0 < gate.shape[0] <= 1 << 29 or not 0 < shards < 1 << 31:
            raise ValueError("a tally needs a gate and at least one shard")
        self.gate, self.shards, self.budget, self.spill = gate, shards, budget, spill
        self.table = KeyTable()

    cdef int take(self, const uint8_t[::1] text, Span *spans, int count) except -1 nogil:
        cdef Py_ssize_t i, bit, bits = self.gate.shape[0] * 8
        cdef int kept = 0
        for i in range(count):
            prefetch(&self.gate[scaled(spans[i].hash, bits) >> 3])
        for i in range(count):
            bit = scaled(spans[i].hash, bits)
            spans[kept] = spans[i]
            kept += self.gate[bit >> 3] >> (bit & 7) & 1
        self.table.add_all(text, spans, kept)
        if self.table.memory() > self.budget:
            with gil:
                self.flush()
        return 0

    def flush(self):
        self.spill(self.table.drain(self.shards))


@cython.final
cdef class SpanFinder:
    """Finds the candidates of `shortest` to `longest` bytes that may still reach the top.

    `known` is a Bloom filter of the shorter candidates that are in the top. `budget` bounds the
    bytes of the table of distinct units.
    """

    cdef Units units
    cdef SpanSink sink
    cdef const uint64_t[::1] known
    cdef Py_ssize_t shortest, longest, budget
    cdef bint cross_lines
    cdef readonly int64_t spans_found
    cdef KeyTable distinct_units
    cdef uint64_t powers[LONGEST_CANDIDATE + 1]
    cdef Span queue[QUEUE]
    # Of the text at hand, by byte: marks, prefix hashes, and the first atom at or after it.
    cdef uint8_t[::1] marks
    cdef uint64_t[::1] prefixes
    cdef int32_t[::1] next_atoms
    # By atom: its offset, and the first atom that a candidate which ends before it may start at.
    cdef int32_t[::1] atoms, floors

    def __cinit__(
        self, Units units not None, SpanSink sink not None, const uint64_t[::1] known not None,
        Py_ssize_t shortest, Py_ssize_t longest, bint cross_lines, Py_ssize_t budget,
    ):
        cdef int i
        if not 2 <= shortest <= longest <= LONGEST_CANDIDATE or known.shape[0] == 0:
            raise ValueError("a bucket lies within 2 to 255 bytes, and needs a Bloom filter")
        self.units, self.sink, self.known, self.budget = units, sink, known, budget
        self.shortest, self.longest, self.cross_lines = shortest, longest, cross_lines
        self.distinct_units = KeyTable()
        self.powers[0] = 1
        for i in range(LONGEST_CANDIDATE):
            self.powers[i + 1] = self.powers[i] * MULTIPLIER
        self.make_room(0)

    cdef int make_room(self, Py_ssize_t size) except -1:
        if size >= 1 << 30:
            raise ValueError("cut documents of 1 GB or more before counting them")
        self.marks, self.prefixes = np.empty(size + 8, np.uint8), np.empty(size + 8, np.uint64)
        self.next_atoms, self.atoms, self.floors = np.empty((3, size + 8), np.int32)
        return 0

    def add(self, const uint8_t[::1] data not None, const int64_t[::1] offsets not None, uint64_t weight):
        """Count documents. Their pieces may be held back until `flush`."""
        cdef Py_ssize_t i, longest = check_offsets(offsets, data.shape[0])
        if longest + 8 > self.marks.shape[0]:
            self.make_room(longest)
        with nogil:
            for i in range(offsets.shape[0] - 1):
                self.add_document(data, offsets[i], offsets[i + 1] - offsets[i], weight << 1)
                if self.distinct_units.memory() > self.budget:
                    with gil:
                        self.flush()

    def flush(self):
        """Count the pieces of the units seen so far."""
        cdef KeyTable table = self.distinct_units
        cdef Py_ssize_t size, count, record = 8
        with nogil:
            while record < table.used:
                size = table.size_at(record)[0]
                count = self.find_atoms(table.records, record + HEADER, size, False)
                self.raise_floors(count)
                self.send_runs(table.records, record + HEADER, count, 1, table.tally_at(record)[0])
                record += record_bytes(size)
        table.clear()

    cdef int add_document(
        self, const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t size, uint64_t tally
    ) except -1 nogil:
        cdef Py_ssize_t count = self.find_atoms(text, start, size, True)
        self.keep_units(text, start, count, tally)
        self.raise_floors(count)
        self.fence_phrases(count)
        return self.send_runs(text, start, count, 2, tally)

    cdef Py_ssize_t find_atoms(
        self, const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t size, bint units
    ) noexcept nogil:
        """Cut a text into units or characters, and return how many there are."""
        self.units.mark(text, start, start + size, start + size, AT_START, self.marks)
        return index_atoms(
            text, start, size, units, self.marks, self.prefixes, self.next_atoms, self.atoms
        )

    cdef inline uint64_t hash_of(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        return finish_hash(self.prefixes[stop] - self.prefixes[start] * self.powers[stop - start])

    cdef int keep_units(
        self, const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t count, uint64_t tally
    ) except -1 nogil:
        cdef Py_ssize_t atom, first, size
        cdef uint64_t hash
        cdef int queued = 0
        for atom in range(count):
            first, size = self.atoms[atom], self.atoms[atom + 1] - self.atoms[atom]
            if size <= LONGEST_CANDIDATE:
                hash = self.hash_of(first, first + size)
            else:
                hash = hash_span(text, start + first, start + first + size)
            self.queue[queued] = Span(hash, tally, start + first, size)
            queued += size >= self.shortest
            if queued == QUEUE:
                self.distinct_units.add_all(text, self.queue, queued)
                queued = 0
        return self.distinct_units.add_all(text, self.queue, queued)

    cdef void raise_floors(self, Py_ssize_t count) noexcept nogil:
        """Early stopping: no candidate may hold a part that was counted and is outside the top.

        It is enough to look up the longest counted part that ends with each atom.
        """
        cdef Py_ssize_t atom, first, start, stop
        cdef uint64_t hash, bits
        cdef bint is_out
        if self.shortest == 2:
            memset(&self.floors[0], 0, (count + 1) * sizeof(int32_t))
            return
        for atom in range(1, count + 1):
            stop = self.atoms[atom]
            first = self.next_atoms[max(stop - self.shortest + 1, 0)]
            start = self.atoms[first]
            hash = self.hash_of(start, stop)
            bits = bloom_bits(hash)
            is_out = (self.known[scaled(hash, self.known.shape[0])] & bits != bits) & (stop - start >= 2)
            self.floors[atom] = (first + 1) * is_out

    cdef void fence_phrases(self, Py_ssize_t count) noexcept nogil:
        """Keep phrases out of long numbers and, if asked, from going on after a line break."""
        cdef Py_ssize_t atom
        cdef int before, after
        for atom in range(1, count):
            before = self.marks[self.atoms[atom] - 1] & STATE
            after = self.marks[self.atoms[atom]] & STATE
            if (before == AFTER_LAST_DIGIT) & (after >= AFTER_ONE_DIGIT):
                self.floors[atom], self.floors[atom + 1] = atom, atom + 1
            elif not self.cross_lines and before == IN_LINE_BREAK:
                self.floors[atom + 1] = max(self.floors[atom + 1], atom)

    cdef int send_runs(
        self, const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t count, Py_ssize_t fewest_atoms,
        uint64_t tally,
    ) except -1 nogil:
        cdef Py_ssize_t first, low, high, stop, repeats, atom = 0, floor = 0
        cdef uint64_t times
        cdef int queued = 0
        while atom < count:
            atom += 1
            stop, floor = self.atoms[atom], max(floor, self.floors[atom])
            low = max(floor, self.next_atoms[max(stop - self.longest, 0)])
            high = min(atom + 1 - fewest_atoms, self.next_atoms[max(stop - self.shortest + 1, 0)])
            times = tally
            if atom & 63 == 0 and floor < low < high:
                repeats = self.repeats_after(text, start, low - 1, atom, count)
                times = (tally >> 1) * (1 + repeats) << 1 | tally & 1 | (repeats > 0)
                atom += repeats
            for first in range(low, high):
                self.queue[queued] = Span(
                    self.hash_of(self.atoms[first], stop), times, start + self.atoms[first],
                    stop - self.atoms[first],
                )
                queued += 1
                if queued == QUEUE:
                    self.sink.take(text, self.queue, queued)
                    self.spans_found, queued = self.spans_found + queued, 0
        self.spans_found += queued
        return self.sink.take(text, self.queue, queued)

    cdef Py_ssize_t repeats_after(
        self, const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t first, Py_ssize_t stop,
        Py_ssize_t count,
    ) noexcept nogil:
        """If the atoms from `first` up to `stop` are all alike, how many more follow.

        Each of those ends the very same candidates, so a long run is counted in one step.
        """
        cdef Py_ssize_t atom = first + 1, size = self.atoms[atom] - self.atoms[first]
        cdef const uint8_t *model = &text[start + self.atoms[first]]
        while (
            atom < count
            and self.floors[atom + 1] == 0
            and self.atoms[atom + 1] - self.atoms[atom] == size
            and memcmp(model, &text[start + self.atoms[atom]], size) == 0
        ):
            atom += 1
        return max(atom - stop, 0)


cdef inline Py_ssize_t index_atoms(
    const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t size, bint units,
    const uint8_t[::1] marks, uint64_t[::1] prefixes, int32_t[::1] next_atoms, int32_t[::1] atoms,
) noexcept nogil:
    cdef Py_ssize_t at, count = 0
    cdef uint64_t prefix = 0
    for at in range(size):
        prefixes[at], next_atoms[at], atoms[count] = prefix, count, at
        prefix = extend_hash(prefix, text[start + at])
        count += starts_unit(marks, at) if units else not marks[at] & CONTINUES_CHARACTER
    prefixes[size], next_atoms[size], atoms[count] = prefix, count, size
    return count
