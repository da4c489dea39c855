# The cost of a token: base + boundary penalty + preference, as docs/reference/method.md defines it.
#
# An *edge* is a token as the dynamic programme sees it: its preference, above LENGTH_BITS bits that
# hold LENGTH_MASK - its length. All costs are kept shifted in the same way. So one comparison finds
# the cheaper of two paths and, where they tie, the one whose last token is longer.
#
# A token's penalty is in a table, at the sum of its start's `start_code` and its end's `end_code`:
# UNIT_STEP * (the units it touches - 1) + STARTS_A_UNIT (if it does) + ENDS_A_UNIT (if it does).

cdef extern from "mce/costs.h":
    enum:
        LENGTH_BITS
        LENGTH_MASK
        ROW_WORDS
        ROWS_AHEAD
        LINK
    const int64_t ONE_TOKEN
    const int64_t STRADDLE_PENALTY

cdef extern from *:  # Cython has no 64-bit constants of its own
    const int64_t FORBIDDEN "(1LL << 60)"

cdef enum:
    LONGEST_TOKEN = 2048
    ENDS_A_UNIT = 1
    STARTS_A_UNIT = 2
    UNIT_STEP = 4

MAX_TOKEN_BYTES = LONGEST_TOKEN


cdef inline uint32_t make_edge(uint64_t token, uint32_t length) noexcept nogil:
    cdef uint64_t preference = ONE_TOKEN * (token + 100) // (100 * (token + 100100))
    return <uint32_t>preference << LENGTH_BITS | (LENGTH_MASK - length)


cdef inline int edge_length(uint64_t edge) noexcept nogil:
    return LENGTH_MASK - (edge & LENGTH_MASK)


cdef inline int64_t path_cost(int64_t cost_with_edge) noexcept nogil:
    """Take the winning edge's length out of a cost, and add its base."""
    return (cost_with_edge & ~<int64_t>LENGTH_MASK) + (ONE_TOKEN << LENGTH_BITS)


cdef inline int64_t start_code(int64_t units_before, int64_t starts_unit) noexcept nogil:
    return STARTS_A_UNIT * starts_unit - UNIT_STEP * units_before


cdef inline int64_t end_code(int64_t units_before, int64_t ends_unit) noexcept nogil:
    """`units_before` does not count the unit that ends here."""
    return ENDS_A_UNIT * ends_unit + UNIT_STEP * units_before


cdef object penalty_table(bint boundary):
    """A row for each number of units touched, less one. The portable cost has no penalties."""
    table = np.zeros((LONGEST_TOKEN, UNIT_STEP), np.int64)
    if boundary:
        table[1] = STRADDLE_PENALTY << LENGTH_BITS
        table[2:] = FORBIDDEN
        table[:, STARTS_A_UNIT + ENDS_A_UNIT] = 0
    return table.reshape(-1)
