# The hash that decides which documents are in a sample. It must never change.

cdef extern from *:
    const uint64_t MULTIPLIER "0x9E3779B97F4A7C15ULL"
    const uint64_t SCRAMBLER "0xD6E8FEB86659FD93ULL"


cdef inline uint64_t extend_hash(uint64_t prefix, uint8_t byte) noexcept nogil:
    return prefix * MULTIPLIER + byte + 1


cdef inline uint64_t finish_hash(uint64_t value) noexcept nogil:
    value = (value ^ value >> 32) * SCRAMBLER
    value = (value ^ value >> 32) * SCRAMBLER
    return value ^ value >> 32


cdef inline uint64_t hash_span(
    const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef uint64_t value = 0
    cdef Py_ssize_t at
    for at in range(start, stop):
        value = extend_hash(value, text[at])
    return finish_hash(value)


def hash_strings(const uint8_t[::1] data not None, const int64_t[::1] offsets not None):
    """The 64-bit hash of each string."""
    cdef Py_ssize_t i
    check_offsets(offsets, data.shape[0])
    cdef uint64_t[::1] hashes = np.empty(offsets.shape[0] - 1, np.uint64)
    with nogil:
        for i in range(hashes.shape[0]):
            hashes[i] = hash_span(data, offsets[i], offsets[i + 1])
    return hashes.base
