# The usage table: how much an encoded corpus uses each token.

cdef enum:  # its columns
    USES, DAMPED_USES, DOCUMENTS, USES_IN_DOCUMENT

cdef enum:
    DAMPING_BITS = 8  # a root has so many bits after the point
    USES_AHEAD = 8    # between a prefetch and its use

ONE_DAMPED_USE = 1 << DAMPING_BITS


cdef inline uint64_t integer_root(uint64_t value) noexcept nogil:
    cdef uint64_t root = <uint64_t>sqrt(<double>value)
    while root * root > value:
        root -= 1
    while (root + 1) * (root + 1) <= value:
        root += 1
    return root


# What a document stands for. One of the corpus stands for itself, and a word of a digest for all
# its occurrences.
cdef struct Factors:
    uint64_t uses, damped_uses, documents
    uint64_t registers  # see contexts.pxi


cdef int check_factors(const uint64_t[:, ::1] factors, Py_ssize_t documents) except -1:
    if factors.shape[0] != documents or factors.shape[1] * sizeof(uint64_t) != sizeof(Factors):
        raise ValueError("each document needs a row of factors")
    return 0


cdef inline uint64_t damped(uint64_t count, const Factors *factors, bint is_damped) noexcept nogil:
    if not is_damped:
        return factors.uses * count << DAMPING_BITS
    if count == 1:
        return factors.damped_uses
    return factors.damped_uses * integer_root(count << 2 * DAMPING_BITS) >> DAMPING_BITS


def add_usage(
    const uint32_t[::1] ids not None, const int64_t[::1] offsets not None,
    const uint64_t[:, ::1] factors not None, uint64_t weight, bint is_damped,
    uint64_t[:, ::1] table not None,
):
    """Add encoded documents to a table of (uses, damped uses, documents, scratch) by token.

    A document that uses a token k times adds k, the root of k, and 1, each times its factor, and
    the first two times the weight. Without damping, each use counts as a document.
    """
    cdef Py_ssize_t document, i, token, last_id = ids.shape[0] - 1
    cdef uint64_t uses
    cdef const Factors *its
    check_offsets(offsets, ids.shape[0])
    check_factors(factors, offsets.shape[0] - 1)
    if table.shape[1] != 4 or (ids.shape[0] and np.max(ids) >= table.shape[0]):
        raise ValueError("the table needs four columns and a row for each id")
    with nogil:
        for document in range(offsets.shape[0] - 1):
            its = <const Factors *>&factors[document, 0]
            for i in range(offsets[document], offsets[document + 1]):
                prefetch(&table[ids[min(i + USES_AHEAD, last_id)], 0])
                table[ids[i], <Py_ssize_t>USES_IN_DOCUMENT] += 1
            for i in range(offsets[document], offsets[document + 1]):
                token = ids[i]
                uses = table[token, <Py_ssize_t>USES_IN_DOCUMENT]
                if uses:
                    table[token, <Py_ssize_t>USES] += weight * its.uses * uses
                    table[token, <Py_ssize_t>DAMPED_USES] += weight * damped(uses, its, is_damped)
                    table[token, <Py_ssize_t>DOCUMENTS] += its.documents if is_damped else its.uses * uses
                    table[token, <Py_ssize_t>USES_IN_DOCUMENT] = 0
