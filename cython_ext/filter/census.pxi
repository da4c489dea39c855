# What the filter's limits need to know: characters, and the documents that hold a token.

cdef enum:
    CODE_POINTS = 0x110000
    READ_AHEAD = 16  # positions between a prefetch and its use

cdef struct DocumentTally:
    uint32_t shorter, last_document
    int64_t documents

DOCUMENT_TALLY = np.dtype([("shorter", "u4"), ("last_document", "u4"), ("documents", "i8")])


def add_characters(
    const uint8_t[::1] data not None, const int64_t[::1] starts not None,
    const int64_t[::1] stops not None, int64_t[::1] counts not None,
):
    """Count the parts' characters by code point, and return a code point above all of them.

    Bytes that are not UTF-8 are left out.
    """
    cdef Py_ssize_t part, at, end, i
    cdef uint32_t code = 0, highest = ASCII_CHARACTERS
    cdef int size
    check_parts(starts, stops, np.array([0, starts.shape[0]]), data.shape[0])
    if counts.shape[0] != CODE_POINTS:
        raise ValueError("each code point needs a count")
    with nogil:
        for part in range(starts.shape[0]):
            at, end = starts[part], stops[part]
            while at < end:
                if at + ASCII_RUN <= end and is_ascii_run(&data[at]):
                    for i in range(ASCII_RUN):
                        counts[data[at + i]] += 1
                    at += ASCII_RUN
                    continue
                code, size = data[at], 1
                if code >= ASCII_CHARACTERS:
                    size = read_character(data, at, end, &code)
                if size:
                    counts[code] += 1
                    highest = max(highest, code)
                at += max(size, 1)
    return highest + 1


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
        self, const uint8_t[::1] data not None, const int64_t[::1] starts not None,
        const int64_t[::1] stops not None, const int64_t[::1] groups not None,
    ):
        """`groups` gather the parts into documents."""
        cdef Py_ssize_t document, part
        check_parts(starts, stops, groups, data.shape[0])
        with nogil:
            for document in range(groups.shape[0] - 1):
                self.document += 1
                for part in range(groups[document], groups[document + 1]):
                    self.add_part(data, starts[part], stops[part], 0)

    def add_words(
        self, const uint8_t[::1] data not None, const int64_t[::1] offsets not None,
        const int64_t[::1] documents not None,
    ):
        """Raise each token's count to the documents of any word that holds it."""
        cdef Py_ssize_t word
        check_offsets(offsets, data.shape[0])
        if documents.shape[0] != offsets.shape[0] - 1:
            raise ValueError("each word needs its documents")
        with nogil:
            for word in range(documents.shape[0]):
                if documents[word] > 1:
                    self.document += 1
                    self.add_part(data, offsets[word], offsets[word + 1], documents[word])

    def totals(self):
        return self.tallies.base["documents"].copy()

    cdef void add_part(
        self, const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t end, int64_t at_least
    ) noexcept nogil:
        cdef Py_ssize_t size
        cdef uint32_t node = ROOT
        while start < end:
            size = min(end - start, <Py_ssize_t>BLOCK)
            node = self.matcher.match(&text[start], size, node, NULL, 0, &self.longest[0])
            self.add_matches(size, at_least)
            start += size

    cdef void add_matches(self, Py_ssize_t size, int64_t at_least) noexcept nogil:
        """If `at_least` is 0, each token gets one more document."""
        cdef Py_ssize_t at
        cdef uint32_t token
        for at in range(size):
            prefetch(&self.tallies[self.longest[at + READ_AHEAD]])
            token = self.longest[at]
            # Once a token has been seen, so have all its suffixes.
            while token != NO_TOKEN and self.tallies[token].last_document != self.document:
                self.tallies[token].last_document = self.document
                self.tallies[token].documents = max(self.tallies[token].documents + (at_least == 0), at_least)
                token = self.tallies[token].shorter
