# Stretches of running text as the keys of a bag, so that copies are kept once.
#
# A key is a header, the text's size in two bytes, the text, and then its contexts, as pairs of a
# context and the number of bytes that have it.

cdef enum:
    HEADER_BYTES = 12
    TEXT_OFFSET = HEADER_BYTES + 2
    LONGEST_RUN = 255


def pack_stretches(
    const uint8_t[::1] data not None, const uint8_t[::1] contexts not None,
    const int64_t[::1] starts not None, const int64_t[::1] stops not None,
    const uint8_t[:, ::1] headers not None,
):
    """The (data, offsets) of the keys."""
    cdef Py_ssize_t i, at, size, run, end = 0, count = starts.shape[0]
    if check_parts(starts, stops, np.array([0, count]), min(data.shape[0], contexts.shape[0])) >> 16:
        raise ValueError("a stretch is too long")
    if headers.shape[0] != count or headers.shape[1] != HEADER_BYTES:
        raise ValueError("each stretch needs a header")
    cdef uint8_t[::1] keys = np.empty(count * TEXT_OFFSET + 3 * np.subtract(stops, starts).sum() + 1, np.uint8)
    cdef int64_t[::1] offsets = np.zeros(count + 1, np.int64)
    with nogil:
        for i in range(count):
            at, size = starts[i], stops[i] - starts[i]
            memcpy(&keys[end], &headers[i, 0], HEADER_BYTES)
            keys[end + HEADER_BYTES], keys[end + HEADER_BYTES + 1] = size % 256, size // 256
            memcpy(&keys[end + TEXT_OFFSET], &data[at], size)
            end += TEXT_OFFSET + size
            while at < stops[i]:
                run = run_at(contexts, at, min(stops[i], at + LONGEST_RUN))
                keys[end], keys[end + 1] = contexts[at], run
                at, end = at + run, end + 2
            offsets[i + 1] = end
    return keys.base[:end], offsets.base


cdef inline Py_ssize_t run_at(const uint8_t[::1] data, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t at = start + 1
    while at + WORD_BYTES <= stop and memcmp(&data[at], &data[at - 1], WORD_BYTES) == 0:
        at += WORD_BYTES
    while at < stop and data[at] == data[start]:
        at += 1
    return at - start


def unpack_stretches(
    const uint8_t[::1] keys not None, const int64_t[::1] starts not None, const int64_t[::1] stops not None
):
    """The (data, offsets, contexts) of some keys."""
    cdef Py_ssize_t i, at, size, done, count = starts.shape[0]
    cdef int64_t[::1] offsets = np.zeros(count + 1, np.int64)
    check_parts(starts, stops, np.array([0, count]), keys.shape[0])
    for i in range(count):
        at = starts[i] + HEADER_BYTES
        size = keys[at] + 256 * keys[at + 1] if at + 2 < stops[i] else 0
        if not 0 < size < stops[i] - starts[i] - TEXT_OFFSET:
            raise ValueError("a stretch is cut short")
        offsets[i + 1] = offsets[i] + size
    cdef uint8_t[::1] data = np.empty(offsets[count], np.uint8), contexts = np.zeros(offsets[count], np.uint8)
    with nogil:
        for i in range(count):
            done, at = offsets[i], starts[i] + TEXT_OFFSET + offsets[i + 1] - offsets[i]
            memcpy(&data[done], &keys[starts[i] + TEXT_OFFSET], offsets[i + 1] - done)
            while at + 1 < stops[i] and done < offsets[i + 1]:
                size = min(<Py_ssize_t>keys[at + 1], offsets[i + 1] - done)
                memset(&contexts[done], keys[at], size)
                at, done = at + 2, done + size
    return data.base, offsets.base, contexts.base
