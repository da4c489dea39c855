# Phrase dropout: choosing the unit ends at which a token boundary is forced.
#
# The choice at an offset is a hash of the seed, the text and that offset, in integers. So it is
# the same on every machine, and does not depend on which blocks, threads or tasks did the work.

cdef extern from *:  # Cython has no 64-bit constants of its own; these three are SplitMix64's
    const uint64_t SPLITMIX_STEP "0x9E3779B97F4A7C15ULL"
    const uint64_t SPLITMIX_FIRST "0xBF58476D1CE4E5B9ULL"
    const uint64_t SPLITMIX_SECOND "0x94D049BB133111EBULL"

cdef enum:
    DRAW_BITS = 32
    WORD_BYTES = 8

cdef struct Draws:  # the random numbers of one text
    uint64_t threshold  # a draw below this forces a boundary, so 0 turns dropout off
    uint64_t key
    Py_ssize_t origin   # where the text starts in its buffer


cdef inline uint64_t splitmix(uint64_t value) noexcept nogil:
    value = (value ^ value >> 30) * SPLITMIX_FIRST
    value = (value ^ value >> 27) * SPLITMIX_SECOND
    return value ^ value >> 31


cdef inline uint64_t little_endian(const uint8_t *data, Py_ssize_t size) noexcept nogil:
    cdef uint64_t word = 0
    cdef Py_ssize_t i
    for i in range(size):
        word |= <uint64_t>data[i] << 8 * i
    return word


cdef uint64_t key_of_text(
    const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t end, uint64_t seed
) noexcept nogil:
    cdef uint64_t key = splitmix(splitmix(seed) + <uint64_t>(end - start))
    while start + WORD_BYTES <= end:
        key = splitmix(key ^ little_endian(&text[start], WORD_BYTES))
        start += WORD_BYTES
    if start < end:
        key = splitmix(key ^ little_endian(&text[start], end - start))
    return key


cdef inline bint forces_boundary(const Draws *draws, Py_ssize_t at) noexcept nogil:
    cdef uint64_t bits = splitmix(draws.key + <uint64_t>(at - draws.origin) * SPLITMIX_STEP)
    return bits >> (64 - DRAW_BITS) < draws.threshold


cdef inline Py_ssize_t choose_cuts(
    const Draws *draws, Py_ssize_t start, const uint8_t[::1] unit_ends, Py_ssize_t size,
    uint16_t[::1] cuts,
) noexcept nogil:
    """List the forced boundaries of the block at `start`, and return how many there are."""
    cdef Py_ssize_t i, unit_count = 0, cut_count = 0
    if draws.threshold == 0:
        return 0
    for i in range(size):  # an item is written over unless it is kept, which needs no branch
        cuts[unit_count] = i + 1
        unit_count += unit_ends[i]
    for i in range(unit_count):
        cuts[cut_count] = cuts[i]
        cut_count += 1 if forces_boundary(draws, start + cuts[i]) else 0
    return cut_count


@cython.final
cdef class Dropout:
    """Forces a token boundary at the share `rate` of the unit ends.

    Unless it is `repeatable`, equal texts in one call get different boundaries.
    """

    cdef uint64_t threshold, seed
    cdef bint repeatable

    def __cinit__(self, double rate, uint64_t seed, bint repeatable):
        if not 0 <= rate <= 1:
            raise ValueError("the rate must be from 0 to 1")
        self.threshold = <uint64_t>(rate * (<uint64_t>1 << DRAW_BITS))
        self.seed, self.repeatable = seed, repeatable

    cdef Draws draws_for(
        self, const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t end
    ) noexcept nogil:
        cdef uint64_t seed = self.seed if self.repeatable else self.seed + start
        if self.threshold == 0:
            return Draws(0, 0, start)
        return Draws(self.threshold, key_of_text(text, start, end, seed), start)


cdef Dropout NO_DROPOUT = Dropout(0, 0, True)
