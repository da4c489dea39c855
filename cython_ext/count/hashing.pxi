# One hash of bytes for counting and sampling, and a Bloom filter over it.
#
# It is a polynomial, so the hash of any span follows from two prefix sums. A collision can only
# make counting do more work: counts are always kept by the bytes themselves.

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


cdef inline Py_ssize_t scaled(uint64_t hash, Py_ssize_t size) noexcept nogil:
    """The hash's upper half as a number below `size`, which is at most 2**32."""
    return (hash >> 32) * <uint64_t>size >> 32


cdef inline uint64_t bloom_bits(uint64_t hash) noexcept nogil:
    cdef uint64_t one = 1
    return one << (hash & 63) | one << (hash >> 6 & 63) | one << (hash >> 12 & 63)


def hash_strings(const uint8_t[::1] data not None, const int64_t[::1] offsets not None):
    """The 64-bit hash of each string."""
    cdef Py_ssize_t i
    check_offsets(offsets, data.shape[0])
    cdef uint64_t[::1] hashes = np.empty(offsets.shape[0] - 1, np.uint64)
    with nogil:
        for i in range(hashes.shape[0]):
            hashes[i] = hash_span(data, offsets[i], offsets[i + 1])
    return hashes.base


def bloom_filter(const uint64_t[::1] hashes not None):
    """A filter of 16 bits for each hash. It passes about 1% of other hashes."""
    cdef Py_ssize_t i
    cdef uint64_t[::1] words = np.zeros(hashes.shape[0] // 4 + 1, np.uint64)
    with nogil:
        for i in range(hashes.shape[0]):
            words[scaled(hashes[i], words.shape[0])] |= bloom_bits(hashes[i])
    return words.base
