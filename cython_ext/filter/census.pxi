# What the filter's limits need to know: characters, and the documents that hold a token.

cdef enum:
    CODE_POINTS = 0x110000
    READ_AHEAD = 16  # positions between a prefetch and its use

cdef struct DocumentTally:
    uint32_t shorter, last_document
    int64_t documents

DOCUMENT_TALLY = np.dtype([("shorter", "u4"), ("last_document", "u4"), ("documents", "i8")])


def add_characters(
    const uint8_t[::1] data not None, const int64_t[::1] offsets not None,
    int64_t[::1] counts not None,
):
    """Count the documents' characters by code point. Bytes that are not UTF-8 are left out."""
    cdef Py_ssize_t document, at, end
    cdef uint32_t code = 0
    cdef int size
    check_offsets(offsets, data.shape[0])
    if counts.shape[0] != CODE_POINTS:
        raise ValueError("each code point needs a count")
    with nogil:
        for document in range(offsets.shape[0] - 1):
            at, end = offsets[document], offsets[document + 1]
            while at < end:
                code, size = data[at], 1
                if code >= 128:
                    size = read_character(data, at, end, &code)
                if size:
                    counts[code] += 1
                at += max(size, 1)


@cython.final
cdef class OccurrenceCounter:
    """Counts, for each token, the documents whose bytes hold it."""

    cdef Matcher matcher
    cdef DocumentTally[::1] tallies
    cdef uint32_t[::1] longest  # for each byte of a block, the longest token that ends there
    cdef uint32_t document

    def __cinit__(self, Automaton automaton not None):
        tallies = np.zeros(automaton.shorter.shape[0], DOCUMENT_TALLY)
        tallies["shorter"] = automaton.shorter
        self.matcher, self.tallies = Matcher(automaton), tallies
        self.longest = np.zeros(BLOCK + READ_AHEAD, np.uint32)

    def add(
        self, const uint8_t[::1] data not None, const int64_t[::1] offsets not None,
        const int64_t[::1] groups not None,
    ):
        """`offsets` cut the data into parts, and `groups` gather those into documents."""
        cdef Py_ssize_t document, part
        check_offsets(offsets, data.shape[0])
        check_offsets(groups, offsets.shape[0] - 1)
        with nogil:
            for document in range(groups.shape[0] - 1):
                self.document += 1
                for part in range(groups[document], groups[document + 1]):
                    self.add_part(data, offsets[part], offsets[part + 1])

    def totals(self):
        return self.tallies.base["documents"].copy()

    cdef void add_part(
        self, const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t end
    ) noexcept nogil:
        cdef Py_ssize_t size
        cdef uint32_t node = ROOT
        while start < end:
            size = min(end - start, <Py_ssize_t>BLOCK)
            node = self.matcher.match(&text[start], size, node, NULL, 0, &self.longest[0])
            self.add_matches(size)
            start += size

    cdef void add_matches(self, Py_ssize_t size) noexcept nogil:
        cdef Py_ssize_t at
        cdef uint32_t token
        for at in range(size):
            prefetch(&self.tallies[self.longest[at + READ_AHEAD]])
            token = self.longest[at]
            # Once a token has been seen, so have all its suffixes.
            while token != NO_TOKEN and self.tallies[token].last_document != self.document:
                self.tallies[token].last_document = self.document
                self.tallies[token].documents += 1
                token = self.tallies[token].shorter
