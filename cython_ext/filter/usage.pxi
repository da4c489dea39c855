# The usage table: how much an encoded corpus uses each token.

cdef enum:  # its columns
    USES, DAMPED_USES, DOCUMENTS, USES_IN_DOCUMENT


cdef inline uint64_t integer_root(uint64_t value) noexcept nogil:
    cdef uint64_t root = <uint64_t>sqrt(<double>value)
    while root * root > value:
        root -= 1
    while (root + 1) * (root + 1) <= value:
        root += 1
    return root


def add_usage(
    const uint32_t[::1] ids not None, const int64_t[::1] offsets not None, uint64_t weight,
    uint64_t[:, ::1] table not None,
):
    """Add encoded documents to a table of (uses, damped uses, documents, scratch) by token.

    A document that uses a token k times adds k and isqrt(k << 16), each times the weight, and 1.
    """
    cdef Py_ssize_t document, i, token
    cdef uint64_t uses
    check_offsets(offsets, ids.shape[0])
    if table.shape[1] != 4 or (ids.shape[0] and np.max(ids) >= table.shape[0]):
        raise ValueError("the table needs four columns and a row for each id")
    with nogil:
        for document in range(offsets.shape[0] - 1):
            for i in range(offsets[document], offsets[document + 1]):
                table[ids[i], <Py_ssize_t>USES_IN_DOCUMENT] += 1
            for i in range(offsets[document], offsets[document + 1]):
                token = ids[i]
                uses = table[token, <Py_ssize_t>USES_IN_DOCUMENT]
                if uses:
                    table[token, <Py_ssize_t>USES] += weight * uses
                    table[token, <Py_ssize_t>DAMPED_USES] += weight * integer_root(uses << 16)
                    table[token, <Py_ssize_t>DOCUMENTS] += 1
                    table[token, <Py_ssize_t>USES_IN_DOCUMENT] = 0
