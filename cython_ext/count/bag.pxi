# A bag of words: each distinct one once, with the factors by which it stands for its occurrences.

cdef struct WordTally:  # lies before a word's record, whose own tally has its uses
    uint64_t damped_uses
    uint32_t documents, registers
    uint32_t last_document, in_document

cdef enum:
    LONGEST_WORD = 1024  # a longer one is cut, so that the bag's entries stay small
    KNOWN_ROOTS = 1024

cdef uint32_t ROOT_STEPS[KNOWN_ROOTS]


cdef inline uint64_t root_step(uint64_t count) noexcept nogil:
    """What a word's next use in a document adds to its damped uses."""
    return integer_root(count + 1 << 2 * DAMPING_BITS) - integer_root(count << 2 * DAMPING_BITS)


cdef void fill_root_steps() noexcept:
    cdef int count
    for count in range(KNOWN_ROOTS):
        ROOT_STEPS[count] = root_step(count)


fill_root_steps()


cdef inline WordTally *word_at(uint8_t[::1] records, Py_ssize_t record) noexcept nogil:
    return <WordTally *>&records[record - sizeof(WordTally)]


cdef inline Py_ssize_t index_words(
    Py_ssize_t size, const uint8_t[::1] marks, int32_t[::1] starts
) noexcept nogil:
    """As `starts_unit` at each byte, but 64 at a time. The marks must have room for so many more."""
    cdef Py_ssize_t block, i, count = 0
    cdef uint64_t bits, here = 0, after = 0
    for block in range((size + 63) // 64):
        bits = 0
        for i in range(8):
            memcpy(&here, &marks[64 * block + 8 * i], 8)
            memcpy(&after, &marks[64 * block + 8 * i + 1], 8)
            bits |= gathered(here // STARTS_UNIT | after // TAKES_SPACE) << 8 * i
        if 64 * block + 64 > size:
            bits &= (<uint64_t>1 << size % 64) - 1
        while bits:
            starts[count] = 64 * block + lowest_bit(bits)
            bits, count = bits & bits - 1, count + 1
    starts[count] = size
    return count


cdef inline bint queue_words(
    const uint8_t[::1] data, Py_ssize_t start, const int32_t *cuts, int count, uint64_t tally, Span *spans
) noexcept nogil:
    """Return whether all of them are short enough."""
    cdef Py_ssize_t i, size, sizes = 0
    for i in range(count):
        size = cuts[i + 1] - cuts[i]
        spans[i] = Span(key_hash(data, start + cuts[i], size), tally, start + cuts[i], size)
        sizes |= size
    return sizes < LONGEST_WORD


@cython.final
cdef class Bag:
    """One thread uses it at a time."""

    cdef KeyTable table
    cdef uint32_t document  # the number of the one at hand
    cdef uint64_t times
    cdef Span queue[QUEUE]

    def __cinit__(self, Py_ssize_t entries=0, Py_ssize_t key_bytes=0):
        """It starts with room for so many, since each step of growth takes new pages."""
        self.table = KeyTable(sizeof(WordTally))
        if entries:
            self.table.reserve(entries, key_bytes + entries * (sizeof(WordTally) + record_bytes(RECORD_ALIGNMENT)))

    @property
    def size(self):
        """The bytes of its records. The order in which they came has no effect on it."""
        return self.table.used - FIRST_RECORD

    def add_documents(
        self, Units words not None, const uint8_t[::1] data not None,
        const uint8_t[::1] contexts not None, const int64_t[::1] starts not None,
        const int64_t[::1] stops not None, const int64_t[::1] groups not None, const int64_t[::1] times not None,
    ):
        """Add the words of each document so many times. The data must be `padded`."""
        cdef Py_ssize_t i, part, longest = check_parts(starts, stops, groups, contexts.shape[0])
        cdef uint8_t[::1] marks = np.empty(longest + 64 + SPARE_MARKS, np.uint8)
        cdef int32_t[::1] cuts = np.empty(longest + 1, np.int32)
        if data.shape[0] < contexts.shape[0] + KEY_BLOCK:
            raise ValueError("the data must be padded")
        if times.shape[0] != groups.shape[0] - 1:
            raise ValueError("each document needs its times")
        with nogil:
            for i in range(times.shape[0]):
                self.document, self.times = self.document + 1, times[i]
                for part in range(groups[i], groups[i + 1] if times[i] else 0):
                    words.mark(data, starts[part], stops[part], stops[part], AT_START, marks)
                    self.add_words(data, contexts, starts[part], cuts, index_words(stops[part] - starts[part], marks, cuts))

    cdef int add_words(
        self, const uint8_t[::1] data, const uint8_t[::1] contexts, Py_ssize_t start,
        const int32_t[::1] cuts, Py_ssize_t count,
    ) except -1 nogil:
        cdef Py_ssize_t word, some, first = 0
        while first < count:
            some = min(count - first, <Py_ssize_t>QUEUE)
            if queue_words(data, start, &cuts[first], some, tally_of(self.times), self.queue):
                self.send_queue(data, contexts, some)
            else:
                for word in range(first, first + some):
                    self.add_word(data, contexts, start + cuts[word], start + cuts[word + 1])
            first += some
        return 0

    cdef int add_word(
        self, const uint8_t[::1] data, const uint8_t[::1] contexts, Py_ssize_t start, Py_ssize_t stop
    ) except -1 nogil:
        """It may be of any length."""
        cdef Py_ssize_t cut
        while start < stop:
            cut = min(stop, start + LONGEST_WORD)
            while cut < stop and cut > start + LONGEST_WORD - LONGEST_CHARACTER and is_continuation(data[cut]):
                cut -= 1
            self.queue[0] = Span(key_hash(data, start, cut - start), tally_of(self.times), start, cut - start)
            self.send_queue(data, contexts, 1)
            start = cut
        return 0

    cdef int send_queue(self, const uint8_t[::1] data, const uint8_t[::1] contexts, int count) except -1 nogil:
        """A word's letters are at its end, so its last byte tells its sentence."""
        cdef int i
        cdef uint32_t before, document = self.document
        cdef uint64_t times = self.times
        cdef uint8_t context
        cdef WordTally *word
        self.table.add_all(data, self.queue, count)
        for i in range(count):
            word = word_at(self.table.records, self.table.places[i])
            context = contexts[self.queue[i].start + self.queue[i].size - 1]
            before = word.in_document * (word.last_document == document)  # a branch would be a coin toss
            word.damped_uses += times * (ROOT_STEPS[before] if before < KNOWN_ROOTS else root_step(before))
            word.documents += times * (before == 0)
            word.registers |= <uint32_t>registers_of(context, context, context)
            word.last_document, word.in_document = document, before + 1
        return 0

    def add_entries(
        self, const uint8_t[::1] data not None, const int64_t[::1] offsets not None,
        const uint64_t[:, ::1] factors not None,
    ):
        """Add what `entries` gave."""
        cdef Py_ssize_t i, size, count, first = 0
        cdef const Factors *its
        cdef WordTally *word
        check_offsets(offsets, data.shape[0])
        check_factors(factors, offsets.shape[0] - 1)
        data = padded(data)
        with nogil:
            while first < factors.shape[0]:
                count = min(factors.shape[0] - first, <Py_ssize_t>QUEUE)
                for i in range(count):
                    size = offsets[first + i + 1] - offsets[first + i]
                    self.queue[i] = Span(0, tally_of(factors[first + i, 0]), offsets[first + i], size)
                hash_spans(data, self.queue, count)
                self.table.add_all(data, self.queue, count)
                for i in range(count):
                    word = word_at(self.table.records, self.table.places[i])
                    its = <const Factors *>&factors[first + i, 0]
                    word.damped_uses += its.damped_uses
                    word.documents += its.documents
                    word.registers |= its.registers
                first += count

    def entries(self, Py_ssize_t groups=1):
        """For each group, which hashes choose: the (data, offsets, factors) of its words."""
        cdef uint8_t[::1] records = self.table.records
        cdef Py_ssize_t i, row, size, record, count = self.table.count
        cdef uint32_t[::1] homes = np.zeros(count, np.uint32)
        cdef int64_t[:, ::1] ends = np.zeros((groups + 1, 2), np.int64)  # rows and bytes
        cdef WordTally *word
        if not 0 < groups < 1 << 31:
            raise ValueError("there must be at least one group")
        with nogil:
            record = FIRST_RECORD + sizeof(WordTally)
            for i in range(count):
                size = size_at(records, record)[0]
                if groups > 1:
                    homes[i] = scaled(key_hash(records, record + KEY_OFFSET, size), groups)
                ends[homes[i] + 1, 0] += 1
                ends[homes[i] + 1, 1] += size
                record += record_bytes(size) + sizeof(WordTally)
        cuts = np.cumsum(ends, axis=0)
        ends = cuts.copy()
        cdef uint8_t[::1] data = np.empty(cuts[groups, 1] + 1, np.uint8)
        cdef int64_t[::1] offsets = np.zeros(count + 1, np.int64)
        cdef uint64_t[:, ::1] factors = np.empty((count, sizeof(Factors) // sizeof(uint64_t)), np.uint64)
        with nogil:
            record = FIRST_RECORD + sizeof(WordTally)
            for i in range(count):
                size, word, row = size_at(records, record)[0], word_at(records, record), ends[homes[i], 0]
                memcpy(&data[ends[homes[i], 1]], &records[record + KEY_OFFSET], size)
                ends[homes[i], 0] += 1
                ends[homes[i], 1] += size
                offsets[row + 1] = ends[homes[i], 1]
                (<Factors *>&factors[row, 0])[0] = Factors(
                    count_of(tally_at(records, record)[0]), word.damped_uses, word.documents, word.registers
                )
                record += record_bytes(size) + sizeof(WordTally)
        return [
            (data.base[start:stop], offsets.base[first:last + 1] - start, factors.base[first:last])
            for (first, start), (last, stop) in zip(cuts, cuts[1:])
        ]
