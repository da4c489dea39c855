# The order of candidates: higher count, then shorter, then lower bytes.

from libc.stdlib cimport qsort


cdef struct Ranked:
    int64_t count
    uint64_t prefix  # the first 8 bytes as a number, which settles most ties without a cache miss
    const uint8_t *key
    uint32_t size
    uint32_t index


cdef int compare_ranks(const void *left, const void *right) noexcept nogil:
    cdef const Ranked *a = <const Ranked *>left
    cdef const Ranked *b = <const Ranked *>right
    if a.count != b.count:
        return -1 if a.count > b.count else 1
    if a.size != b.size:
        return -1 if a.size < b.size else 1
    if a.prefix != b.prefix:
        return -1 if a.prefix < b.prefix else 1
    return memcmp(a.key, b.key, a.size)


def rank_order(
    const uint8_t[::1] data not None, const int64_t[::1] offsets not None,
    const int64_t[::1] counts not None,
):
    """The indices of the keys, best first."""
    cdef Py_ssize_t i, at, total = counts.shape[0]
    cdef uint64_t prefix
    if check_offsets(offsets, data.shape[0]) > LONGEST_CANDIDATE or offsets.shape[0] != total + 1:
        raise ValueError("each candidate needs a count, and at most 255 bytes")
    data = padded(data)
    cdef int64_t[::1] order = np.empty(total, np.int64)
    cdef uint8_t[::1] memory = np.empty((total + 1) * sizeof(Ranked), np.uint8)
    cdef Ranked *ranks = <Ranked *>&memory[0]
    with nogil:
        for i in range(total):
            prefix = 0
            for at in range(offsets[i], min(offsets[i] + 8, offsets[i + 1])):
                prefix = prefix << 8 | data[at]
            ranks[i] = Ranked(counts[i], prefix, &data[offsets[i]], offsets[i + 1] - offsets[i], i)
        qsort(ranks, total, sizeof(Ranked), compare_ranks)
        for i in range(total):
            order[i] = ranks[i].index
    return order.base
