# The dynamic programme, which finds the cheapest last token at each position of a block.
#
# There are two versions with the same results. `PlainCosting` runs on any processor.
# `VectorCosting` needs AVX2 and tokens of at most 64 bytes.

cdef extern from "mce/costing_avx2.h" nogil:
    enum:
        LONGEST_FOR_VECTORS
    ctypedef struct History:
        pass
    void begin_history(History *history)
    bint has_avx2()
    void cost_block_avx2(
        const uint32_t *edges, const uint32_t *longest_tokens, const uint8_t *unit_ends,
        Py_ssize_t size, bint boundary, History *history, uint16_t *best_lengths,
    )

cdef enum:
    USUAL_EDGES = 4  # nine positions in ten have no more, apart from their byte

cdef struct Block:  # its arrays have an item for each byte, and BLOCK_PADDING more
    Py_ssize_t size
    const uint8_t *text
    const uint8_t *unit_ends        # 1 where a unit ends after the byte
    const uint32_t *longest_tokens  # the longest that ends after the byte
    uint16_t *best_lengths          # the result: of the last token on the cheapest path to there


cdef class Costing:
    """Costs the blocks of one text in order."""

    cdef const uint32_t[::1] edges
    cdef object carried  # an array of all that one block leaves to the next

    cdef void begin(self) noexcept nogil:
        """Start a text."""

    cdef void cost_block(self, const Block *block) noexcept nogil:
        """Fill in the block's best lengths."""

    cdef void prefetch_first_rows(self, const Block *block) noexcept nogil:
        """`cost_block` fetches the others as it goes."""
        cdef Py_ssize_t i
        for i in range(min(block.size, <Py_ssize_t>ROWS_AHEAD)):
            prefetch(&self.edges[<size_t>block.longest_tokens[i] * ROW_WORDS])


@cython.final
cdef class VectorCosting(Costing):
    cdef History *history
    cdef bint boundary

    def __cinit__(self, Automaton automaton not None, bint boundary):
        cdef uint8_t[::1] memory = np.zeros(sizeof(History), np.uint8)
        self.edges, self.boundary = automaton.edges, boundary
        self.carried, self.history = memory.base, <History *>&memory[0]

    cdef void begin(self) noexcept nogil:
        begin_history(self.history)

    cdef void cost_block(self, const Block *block) noexcept nogil:
        cost_block_avx2(
            &self.edges[0], block.longest_tokens, block.unit_ends, block.size, self.boundary,
            self.history, block.best_lengths,
        )


cdef struct Starts:  # what is known of the starts of tokens that end at one position
    const int64_t *costs      # indexed by an edge's low bits
    const int64_t *codes      # likewise
    const int64_t *penalties  # indexed by a start code


cdef inline int64_t cost_by(uint64_t edge, Starts starts) noexcept nogil:
    cdef Py_ssize_t start = edge & LENGTH_MASK
    return starts.costs[start] + edge + starts.penalties[starts.codes[start]]


cdef inline int64_t least_cost(const uint32_t *edges, size_t token, Starts starts) noexcept nogil:
    """Over a token and its suffixes, though not always over its last byte."""
    cdef const uint32_t *row = &edges[token * ROW_WORDS]
    cdef int64_t best = cost_by(row[0], starts)
    cdef int k
    for k in range(1, USUAL_EDGES):
        best = min(best, cost_by(row[k], starts))
    if row[USUAL_EDGES] == row[USUAL_EDGES - 1]:
        return best
    for k in range(USUAL_EDGES, LAST_WORD):
        best = min(best, cost_by(row[k], starts))
    while row[LAST_WORD] >= LINK:
        row = &edges[<size_t>(row[LAST_WORD] - LINK) * ROW_WORDS]
        for k in range(LAST_WORD):
            best = min(best, cost_by(row[k], starts))
    return best


@cython.final
cdef class PlainCosting(Costing):
    cdef const int64_t[::1] penalties
    cdef const uint32_t *byte_edges
    cdef Automaton automaton
    cdef int64_t[::1] costs, codes  # by position; the block starts at `reach`
    cdef Py_ssize_t reach

    def __cinit__(self, Automaton automaton not None, penalties not None):
        self.automaton = automaton  # which keeps `byte_edges` alive
        self.edges, self.byte_edges = automaton.edges, automaton.byte_edges
        self.penalties, self.reach = penalties, automaton.longest
        table = np.zeros((2, self.reach + BLOCK + 1), np.int64)
        self.costs, self.codes = table
        self.carried = table[:, :self.reach + 1]

    cdef void begin(self) noexcept nogil:
        self.costs[self.reach], self.codes[self.reach] = 0, start_code(0, True)

    cdef void cost_block(self, const Block *block) noexcept nogil:
        cost_positions(
            block[0], &self.edges[0], self.byte_edges, &self.penalties[0], &self.costs[self.reach],
            &self.codes[self.reach],
        )
        if block.size == BLOCK:
            self.slide()

    cdef void slide(self) noexcept nogil:
        """Move the last positions to the front, and count from the very last against overflow."""
        cdef Py_ssize_t i
        cdef int64_t cost = self.costs[BLOCK + self.reach]
        cdef int64_t units = self.codes[BLOCK + self.reach] & ~(UNIT_STEP - 1)
        for i in range(self.reach + 1):
            self.costs[i] = self.costs[BLOCK + i] - cost
            self.codes[i] = self.codes[BLOCK + i] - units


cdef inline void cost_positions(
    Block block, const uint32_t *edges, const uint32_t *byte_edges, const int64_t *penalties,
    int64_t *costs, int64_t *codes,
) noexcept nogil:
    cdef Py_ssize_t i, end
    cdef int64_t best, ends_unit, cost = 0, units = 0
    cdef Starts starts
    for i in range(block.size):
        prefetch(&edges[<size_t>block.longest_tokens[i + ROWS_AHEAD] * ROW_WORDS])
        end, ends_unit = i + 1, block.unit_ends[i]
        starts = Starts(
            costs + end - LENGTH_MASK, codes + end - LENGTH_MASK,
            penalties + end_code(units, ends_unit),
        )
        best = least_cost(edges, block.longest_tokens[i], starts)
        best = min(best, cost + byte_edges[block.text[i]])  # `cost` is at hand sooner than costs[i]
        cost, units = path_cost(best), units + ends_unit
        costs[end], codes[end] = cost, start_code(units, ends_unit)
        block.best_lengths[i] = edge_length(best)
