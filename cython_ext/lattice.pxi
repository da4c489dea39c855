# The dynamic programme of min-cost encoding, one block of text at a time.
#
# Costs are kept shifted by LENGTH_BITS, so that one comparison settles cost and tie together.
# Each position has a code: twice the index of its unit, less one if it starts that unit. Twice
# the index of a token's last unit, less the code of its start, then picks the penalty.

cdef enum:
    BLOCK = 8192
    PENALTIES = 2 * LONGEST_TOKEN + 2
    PREFETCH_AHEAD = 12

cdef int64_t BASE_COST = <int64_t>1 << (24 + LENGTH_BITS)
cdef int64_t STRADDLE_COST = <int64_t>((1 << 24) // 20) << LENGTH_BITS
cdef int64_t FORBIDDEN = <int64_t>1 << 60


cdef object penalty_table(bint boundary):
    """Penalties for tokens that end inside a unit, and then for those that end with one."""
    table = np.zeros((2, PENALTIES), np.int64)
    if boundary:
        table[:, 2:4] = STRADDLE_COST
        table[:, 4:] = FORBIDDEN
        table[1, 1::2] = 0
    return table.reshape(-1)


cdef struct Cursor:  # with the last costs and codes, all that is needed to go on from `at`
    Py_ssize_t at
    uint32_t node
    uint8_t unit_state


@cython.final
cdef class Lattice:
    """The moving front of the programme. One thread uses it at a time."""

    cdef Automaton automaton
    cdef Units units
    cdef const int64_t[::1] penalties
    cdef Cursor cursor
    cdef Py_ssize_t reach  # costs[reach] and codes[reach] belong to the cursor's position
    cdef int64_t[::1] costs, codes
    cdef uint8_t[::1] marks
    cdef uint32_t[::1] found

    def __cinit__(self, Automaton automaton not None, Units units not None, penalties not None):
        self.automaton, self.units, self.penalties = automaton, units, penalties
        self.reach = automaton.longest
        self.costs = np.zeros(self.reach + BLOCK + 1, np.int64)
        self.codes = np.zeros(self.reach + BLOCK + 1, np.int64)
        self.marks = np.zeros(BLOCK + 16, np.uint8)
        self.found = np.zeros(BLOCK + PREFETCH_AHEAD, np.uint32)

    cdef void begin(self, Py_ssize_t start) noexcept nogil:
        self.cursor = Cursor(start, ROOT, AT_START)
        self.costs[self.reach], self.codes[self.reach] = 0, -1

    cdef void advance(
        self, const uint8_t[::1] text, Py_ssize_t end, uint64_t[::1] steps, Py_ssize_t origin
    ) noexcept nogil:
        """Solve one more block. steps[i] says how best to reach position origin + i + 1."""
        cdef Py_ssize_t start = self.cursor.at, size = min(<Py_ssize_t>BLOCK, end - start)
        self.units.mark(
            text, start, min(start + size + 2, end), end, self.cursor.unit_state, self.marks
        )
        while self.marks[size] & CONTINUES_CHARACTER:
            size -= 1
        self.cursor = Cursor(
            start + size,
            match(self.automaton.nodes, text, start, size, self.cursor.node, self.found),
            self.marks[size - 1] & STATE,
        )
        relax(
            self.automaton.edges, self.automaton.byte_edges, self.penalties, text, start, size,
            self.marks, self.found, self.costs, self.codes, self.reach, steps, start - origin,
        )
        if start + size < end:
            self.slide(size)

    cdef void slide(self, Py_ssize_t size) noexcept nogil:
        """Move the last costs to the front, and rebase them so that they never overflow."""
        cdef Py_ssize_t i
        cdef int64_t cost = self.costs[self.reach + size]
        for i in range(self.reach + 1):
            self.costs[i], self.codes[i] = self.costs[size + i] - cost, self.codes[size + i]

    cdef object checkpoint(self):
        front = slice(self.reach + 1)
        return self.cursor, self.costs.base[front].copy(), self.codes.base[front].copy()

    cdef int restore(self, checkpoint) except -1:
        front = slice(self.reach + 1)
        self.cursor, self.costs.base[front], self.codes.base[front] = checkpoint
        return 0


# A step is the longest token that ends at a position << 32 | the length of the best one.
cdef inline int step_length(uint64_t step) noexcept nogil:
    return <uint32_t>step


cdef inline int64_t cost_by(
    uint32_t edge, const int64_t[::1] costs, const int64_t[::1] codes, Py_ssize_t before,
    const int64_t[::1] penalties, Py_ssize_t penalty,
) noexcept nogil:
    cdef Py_ssize_t start = before + (edge & LENGTH_MASK)
    return costs[start] + penalties[penalty - codes[start]] + edge


cdef inline void relax(
    const uint32_t[::1] edges, const uint32_t *byte_edges, const int64_t[::1] penalties,
    const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t size, const uint8_t[::1] marks,
    const uint32_t[::1] found, int64_t[::1] costs, int64_t[::1] codes, Py_ssize_t reach,
    uint64_t[::1] steps, Py_ssize_t first_step,
) noexcept nogil:
    """Find the cheapest last token for each position of a block."""
    cdef Py_ssize_t i, k, row, before, penalty, ends_unit
    cdef Py_ssize_t unit = codes[reach] + (codes[reach] & 1)  # twice the current unit's index
    cdef int64_t best, cost = costs[reach], base = BASE_COST
    cdef uint32_t no_token = NO_TOKEN
    for i in range(size):
        prefetch(&edges[<Py_ssize_t>found[i + PREFETCH_AHEAD] * ROW])
        ends_unit = starts_unit(marks, i + 1)
        before, penalty = reach + i + 1 - LENGTH_MASK, unit + ends_unit * PENALTIES
        row = <Py_ssize_t>found[i] * ROW
        best = FORBIDDEN
        while True:
            for k in range(4):
                best = min(best, cost_by(edges[row + k], costs, codes, before, penalties, penalty))
            if edges[row + 4] == edges[row + 3]:
                break
            for k in range(4, MORE):
                best = min(best, cost_by(edges[row + k], costs, codes, before, penalties, penalty))
            if edges[row + MORE] == no_token:
                break
            row = <Py_ssize_t>edges[row + MORE] * ROW
        best = min(best, cost + byte_edges[text[start + i]])
        cost = (best & ~<int64_t>LENGTH_MASK) + base
        unit += 2 * ends_unit
        costs[reach + i + 1], codes[reach + i + 1] = cost, unit - ends_unit
        steps[first_step + i] = <uint64_t>found[i] << 32 | edge_length(best)
