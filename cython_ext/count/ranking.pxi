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


def find_fragments(
    const uint8_t[::1] data not None, const int64_t[::1] offsets not None,
    const int64_t[::1] counts not None, const uint8_t[::1] may_stand_in not None,
):
    """For each candidate, whether it occurs only inside one that has one more character.

    Such a fragment has the count of that candidate, which must be one that `may_stand_in`.
    """
    cdef Span spans[QUEUE]
    cdef KeyTable table = KeyTable(RECORD_ALIGNMENT)  # each record's place among the candidates, from 1
    cdef Py_ssize_t i, side, first, count, start, stop, total = counts.shape[0]
    cdef int64_t *place
    cdef uint8_t[::1] is_fragment = np.zeros(total + 1, np.uint8)
    check_offsets(offsets, data.shape[0])
    if offsets.shape[0] != total + 1 or may_stand_in.shape[0] != total or not np.diff(offsets).all():
        raise ValueError("each candidate needs bytes, a count and a flag")
    table.reserve(total + QUEUE, MOST_RESERVED_BYTES)
    data = padded(data)
    with nogil:
        for side in range(3):  # the candidates themselves, then without their first and their last
            first = 0
            while first < total:
                count = min(total - first, <Py_ssize_t>QUEUE)
                for i in range(count):
                    start, stop = offsets[first + i], offsets[first + i + 1]
                    start, stop = start + (side == 1), stop - (side == 2)
                    while side == 1 and start < stop and is_continuation(data[start]):
                        start += 1
                    while side == 2 and start < stop and is_continuation(data[stop]):
                        stop -= 1
                    spans[i] = Span(0, tally_of(0 if side else counts[first + i]), start, stop - start)
                hash_spans(data, spans, count)
                table.add_all(data, spans, count)
                for i in range(count):
                    place = <int64_t *>&table.records[table.places[i] - RECORD_ALIGNMENT]
                    if side == 0:
                        place[0] = first + i + 1
                    elif count_of(tally_at(table.records, table.places[i])[0]) == <uint64_t>counts[first + i]:
                        is_fragment[place[0]] |= may_stand_in[first + i]
                first += count
    return is_fragment.base[1:].view(bool)
