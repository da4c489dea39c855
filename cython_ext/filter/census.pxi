# What the filter's limits need to know: characters, phrases, and the documents that hold a token.

cdef enum:
    CODE_POINTS = 0x110000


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


def find_phrases(
    Units units not None, const uint8_t[::1] data not None, const int64_t[::1] offsets not None
):
    """For each token, whether its text alone is two or more units."""
    cdef Py_ssize_t token, at, start, end, longest = check_offsets(offsets, data.shape[0])
    cdef uint8_t[::1] marks = np.empty(longest + 8, np.uint8)
    cdef uint8_t[::1] is_phrase = np.zeros(offsets.shape[0] - 1, np.uint8)
    with nogil:
        for token in range(is_phrase.shape[0]):
            start, end = offsets[token], offsets[token + 1]
            units.mark(data, start, end, end, AT_START, marks)
            for at in range(1, end - start):
                is_phrase[token] |= starts_unit(marks, at)
    return is_phrase.base.view(bool)


@cython.final
cdef class OccurrenceCounter:
    """Counts, for each token, the documents whose bytes hold it."""

    cdef Automaton automaton
    cdef int64_t[::1] counts, last_documents  # by token
    cdef int64_t document

    def __cinit__(self, Automaton automaton not None):
        self.automaton = automaton
        self.counts = np.zeros(automaton.shorter.shape[0], np.int64)
        self.last_documents = np.zeros(automaton.shorter.shape[0], np.int64)

    def add(self, const uint8_t[::1] data not None, const int64_t[::1] offsets not None):
        cdef Py_ssize_t i
        check_offsets(offsets, data.shape[0])
        with nogil:
            for i in range(offsets.shape[0] - 1):
                self.add_document(data, offsets[i], offsets[i + 1])

    def totals(self):
        return self.counts.base

    cdef void add_document(
        self, const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t end
    ) noexcept nogil:
        cdef Py_ssize_t at
        cdef uint32_t token, node = ROOT
        self.document += 1
        for at in range(start, end):
            node = follow(self.automaton.nodes, node, text[at])
            token = self.automaton.nodes[node].token
            # Once a token has been seen, so have all its suffixes.
            while token != NO_TOKEN and self.last_documents[token] != self.document:
                self.last_documents[token] = self.document
                self.counts[token] += 1
                token = self.automaton.shorter[token]
