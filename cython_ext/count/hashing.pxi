# Hashing and comparing keys 16 bytes at a time, and a Bloom filter over that hash.
#
# A collision can only make counting do more work: counts are always kept by the bytes themselves.
# These read a whole block even where a key ends inside it, so every buffer of keys is `padded`.

cdef extern from *:
    """
    static inline uint64_t folded_product(uint64_t a, uint64_t b) {
        __uint128_t product = (__uint128_t)a * b;
        return (uint64_t)product ^ (uint64_t)(product >> 64);
    }
    """
    uint64_t folded_product(uint64_t a, uint64_t b) noexcept nogil
    const uint64_t FIRST_SALT "0xC2B2AE3D27D4EB4FULL"
    const uint64_t SECOND_SALT "0xA3B195354A39B70DULL"

cdef enum:
    KEY_BLOCK = 16
    BLOOM_KEYS_IN_A_WORD = 4  # with three bits for each, it passes about 1% of other keys

cdef struct KeyBlock:
    uint64_t first
    uint64_t second

cdef KeyBlock KEY_BLOCK_MASKS[KEY_BLOCK + 1]  # by the number of bytes to keep


cdef void fill_block_masks() noexcept:
    cdef int size
    for size in range(KEY_BLOCK + 1):
        memset(&KEY_BLOCK_MASKS[size], 0xFF, size)


fill_block_masks()


cpdef object padded(const uint8_t[::1] data):
    return np.concatenate([data, np.zeros(KEY_BLOCK, np.uint8)])


cdef inline KeyBlock block_at(const uint8_t[::1] text, Py_ssize_t at, Py_ssize_t size) noexcept nogil:
    """The `size` bytes at `at`, and then zeros."""
    cdef KeyBlock block
    cdef const uint8_t *last = &text[at + KEY_BLOCK - 1]  # which a checked build checks
    memcpy(&block, last - (KEY_BLOCK - 1), KEY_BLOCK)
    return KeyBlock(block.first & KEY_BLOCK_MASKS[size].first, block.second & KEY_BLOCK_MASKS[size].second)


cdef inline uint64_t key_hash(
    const uint8_t[::1] text, Py_ssize_t at, Py_ssize_t size
) noexcept nogil:
    cdef uint64_t state = SECOND_SALT * <uint64_t>size
    cdef KeyBlock block
    while size > KEY_BLOCK:
        block = block_at(text, at, KEY_BLOCK)
        state = folded_product(block.first ^ FIRST_SALT, block.second ^ state)
        at, size = at + KEY_BLOCK, size - KEY_BLOCK
    block = block_at(text, at, size)
    state = folded_product(block.first ^ FIRST_SALT, block.second ^ state)
    return folded_product(state, SECOND_SALT)


cdef inline bint keys_equal(
    const uint8_t[::1] text, Py_ssize_t at, const uint8_t[::1] other, Py_ssize_t other_at,
    Py_ssize_t size,
) noexcept nogil:
    cdef KeyBlock one, two
    cdef uint64_t difference = 0
    while size > 0:
        one = block_at(text, at, min(size, KEY_BLOCK))
        two = block_at(other, other_at, min(size, KEY_BLOCK))
        difference |= one.first ^ two.first | one.second ^ two.second
        at, other_at, size = at + KEY_BLOCK, other_at + KEY_BLOCK, size - KEY_BLOCK
    return difference == 0


cdef inline Py_ssize_t scaled(uint64_t hash, Py_ssize_t size) noexcept nogil:
    """The hash's upper half as a number below `size`, which is at most 2**32."""
    return (hash >> 32) * <uint64_t>size >> 32


cdef inline uint64_t bloom_bits(uint64_t hash) noexcept nogil:
    cdef uint64_t one = 1
    return one << (hash & 63) | one << (hash >> 6 & 63) | one << (hash >> 12 & 63)


cdef inline Py_ssize_t shortest_known(Py_ssize_t counted) noexcept nogil:
    """Shorter parts are seldom the longest that ends somewhere, and would only swell the filter."""
    return max(counted // 2 + 1, 2)


def known_parts(const uint8_t[::1] data not None, const int64_t[::1] offsets not None, Py_ssize_t counted):
    """A `SpanFinder`'s Bloom filter, of the top after counting up to `counted` bytes."""
    cdef Py_ssize_t i, size, shortest = shortest_known(counted)
    cdef uint64_t hash
    check_offsets(offsets, data.shape[0])
    keys = np.count_nonzero(np.diff(offsets) >= shortest)
    cdef uint64_t[::1] words = np.zeros(keys // BLOOM_KEYS_IN_A_WORD + 1, np.uint64)
    data = padded(data)
    with nogil:
        for i in range(offsets.shape[0] - 1):
            size = offsets[i + 1] - offsets[i]
            if size >= shortest:
                hash = key_hash(data, offsets[i], size)
                words[scaled(hash, words.shape[0])] |= bloom_bits(hash)
    return words.base


def hash_documents(const uint8_t[::1] data not None, const int64_t[::1] offsets not None):
    """A hash of each string. It is faster than `hash_strings`, and may change between releases."""
    cdef Py_ssize_t i
    check_offsets(offsets, data.shape[0])
    cdef uint64_t[::1] hashes = np.empty(offsets.shape[0] - 1, np.uint64)
    if offsets[hashes.shape[0]] + KEY_BLOCK > data.shape[0]:
        data = padded(data)
    with nogil:
        for i in range(hashes.shape[0]):
            hashes[i] = key_hash(data, offsets[i], offsets[i + 1] - offsets[i])
    return hashes.base
