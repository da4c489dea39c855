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
    cdef Py_ssize_t at, count = 0
    for at in range(size):
        starts[count] = at
        count += starts_unit(marks, at)
    starts[count] = size
    return count


def cut_words(Units words not None, const uint8_t[::1] data not None, const int64_t[::1] offsets not None):
    """The offsets of the strings' words, and the offsets that group those by string."""
    cdef Py_ssize_t i, word, count = 0, longest = check_offsets(offsets, data.shape[0])
    cdef uint8_t[::1] marks = np.empty(longest + SPARE_MARKS, np.uint8)
    cdef int32_t[::1] starts = np.empty(longest + 1, np.int32)
    cdef int64_t[::1] cuts = np.empty(data.shape[0] + 1, np.int64)
    cdef int64_t[::1] groups = np.zeros(offsets.shape[0], np.int64)
    with nogil:
        for i in range(offsets.shape[0] - 1):
            words.mark(data, offsets[i], offsets[i + 1], offsets[i + 1], AT_START, marks)
            for word in range(index_words(offsets[i + 1] - offsets[i], marks, starts)):
                cuts[count] = offsets[i] + starts[word]
                count += 1
            groups[i + 1] = count
        cuts[count] = offsets[offsets.shape[0] - 1]
    return cuts.base[:count + 1], groups.base


@cython.final
cdef class Bag:
    """One thread uses it at a time."""

    cdef KeyTable table
    cdef uint32_t document  # the number of the one at hand
    cdef Span queue[QUEUE]
    cdef int queued

    def __cinit__(self):
        self.table = KeyTable(sizeof(WordTally))

    @property
    def size(self):
        """The bytes of its records. The order in which they came has no effect on it."""
        return self.table.used - FIRST_RECORD

    def add_documents(
        self, Units words not None, const uint8_t[::1] data not None,
        const uint8_t[::1] contexts not None, const int64_t[::1] starts not None,
        const int64_t[::1] stops not None, const int64_t[::1] separators not None,
        const int64_t[::1] groups not None, const int64_t[::1] chosen not None,
    ):
        """Add the words of some documents, from `padded` data. A marker between parts is a word too."""
        cdef Py_ssize_t i, part, word, longest = check_parts(starts, stops, groups, contexts.shape[0])
        cdef uint8_t[::1] marks = np.empty(longest + SPARE_MARKS, np.uint8)
        cdef int32_t[::1] cuts = np.empty(longest + 1, np.int32)
        if data.shape[0] < contexts.shape[0] + KEY_BLOCK or separators.shape[0] != starts.shape[0]:
            raise ValueError("the data must be padded, and each part needs a separator")
        if chosen.shape[0] and not 0 <= np.min(chosen) <= np.max(chosen) < groups.shape[0] - 1:
            raise ValueError("there is no such document")
        with nogil:
            for i in range(chosen.shape[0]):
                self.document += 1
                for part in range(groups[chosen[i]], groups[chosen[i] + 1]):
                    words.mark(data, starts[part], stops[part], stops[part], AT_START, marks)
                    for word in range(index_words(stops[part] - starts[part], marks, cuts)):
                        self.add_word(data, contexts, starts[part] + cuts[word], starts[part] + cuts[word + 1])
                    if separators[part] >= 0 and part + 1 < groups[chosen[i] + 1]:
                        self.add_word(data, contexts, stops[part], starts[part + 1])
                self.send_queue(data, contexts)

    cdef inline int add_word(
        self, const uint8_t[::1] data, const uint8_t[::1] contexts, Py_ssize_t start, Py_ssize_t stop
    ) except -1 nogil:
        cdef Py_ssize_t cut
        while start < stop:
            cut = min(stop, start + LONGEST_WORD)
            while cut < stop and cut > start + LONGEST_WORD - LONGEST_CHARACTER and is_continuation(data[cut]):
                cut -= 1
            self.queue[self.queued] = Span(key_hash(data, start, cut - start), tally_of(1), start, cut - start)
            self.queued, start = self.queued + 1, cut
            if self.queued == QUEUE:
                self.send_queue(data, contexts)
        return 0

    cdef int send_queue(self, const uint8_t[::1] data, const uint8_t[::1] contexts) except -1 nogil:
        """A word's letters are at its end, so its last byte tells its sentence."""
        cdef int i, count = self.queued
        cdef uint32_t before, document = self.document
        cdef uint8_t context
        cdef WordTally *word
        self.queued = 0
        self.table.add_all(data, self.queue, count)
        for i in range(count):
            word = word_at(self.table.records, self.table.places[i])
            context = contexts[self.queue[i].start + self.queue[i].size - 1]
            before = word.in_document * (word.last_document == document)  # a branch would be a coin toss
            word.damped_uses += ROOT_STEPS[before] if before < KNOWN_ROOTS else root_step(before)
            word.documents += before == 0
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
