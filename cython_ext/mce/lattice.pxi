# The dynamic programme of min-cost encoding, one block of text at a time.
#
# Costs are kept shifted by LENGTH_BITS, so that one comparison settles cost and tie together.
# A token's penalty is at 4 * (the units it touches - 1) + 2 * (starts a unit) + (ends a unit) in a
# table. A position's code, 2 * (starts a unit) - 4 * (its unit's index), is the start's share.

cdef enum:
    BLOCK = 4096
    BETWEEN_TURNS = 9  # positions costed while the matcher waits for memory
    PREFETCH_AHEAD = 24

cdef extern from *:  # Cython has no 64-bit constants of its own
    const int64_t BASE_COST "(1LL << 24 << 13)"
    const int64_t STRADDLE_COST "((1LL << 24) / 20 << 13)"
    const int64_t FORBIDDEN "(1LL << 60)"

cdef struct Cell:
    int64_t cost
    int64_t code

CELL = np.dtype([("cost", "i8"), ("code", "i8")])

cdef struct Cursor:  # with the last cells, all that is needed to go on from `at`
    Py_ssize_t at
    uint32_t node
    uint8_t into_character  # the bytes of a character that lie before `at`
    uint8_t unit_state      # before that character


cdef object penalty_table(bint boundary):
    table = np.zeros((LONGEST_TOKEN, 4), np.int64)
    if boundary:
        table[1, :3] = STRADDLE_COST
        table[2:, :3] = FORBIDDEN
    return table.reshape(-1)


cdef inline int64_t cost_after(int64_t best) noexcept nogil:
    return (best & ~<int64_t>LENGTH_MASK) + BASE_COST


@cython.final
cdef class Lattice:
    """The moving front of the programme. One thread uses it at a time."""

    cdef Automaton automaton
    cdef Units units
    cdef const int64_t[::1] penalties
    cdef Cursor cursor
    cdef Py_ssize_t reach  # cells[reach] belongs to the cursor's position
    cdef Cell[::1] cells
    cdef uint8_t[::1] marks, ends
    # Matching runs a block ahead of costing, so there are two rows of matches that swap roles.
    cdef uint32_t[:, ::1] found
    cdef Matcher matcher
    cdef int row
    cdef bint is_matching
    cdef Draws draws
    cdef uint16_t[::1] cuts  # the positions of the block at which dropout forces a boundary

    def __cinit__(self, Automaton automaton not None, Units units not None, penalties not None):
        self.automaton, self.units, self.penalties = automaton, units, penalties
        self.reach = automaton.longest
        self.cells = np.zeros(self.reach + BLOCK + 1, CELL)
        self.marks, self.ends = np.zeros((2, BLOCK + 16), np.uint8)
        self.found = np.zeros((2, BLOCK + PREFETCH_AHEAD), np.uint32)
        self.cuts = np.zeros(BLOCK + 1, np.uint16)

    cdef void begin(self, Py_ssize_t start, Draws draws) noexcept nogil:
        self.draws = draws
        self.cursor, self.is_matching = Cursor(start, ROOT, 0, AT_START), False
        self.cells[self.reach] = Cell(0, 2)

    cdef void advance(
        self, const uint8_t[::1] text, Py_ssize_t end, uint64_t[::1] steps, Py_ssize_t origin
    ) noexcept nogil:
        """Solve one more block.

        steps[i] says how best to reach position origin + i + 1: the longest token that ends there
        << 32, and in the low bits the length of the best one, as in an edge.
        """
        cdef Py_ssize_t start = self.cursor.at, size = min(<Py_ssize_t>BLOCK, end - start)
        if not self.is_matching:
            self.match_next(text, end)
        self.find_unit_ends(text, size, end)
        self.cursor.node = finish_matching(&self.matcher, self.automaton.nodes)
        self.cursor.at = start + size
        cdef const uint32_t *found = self.matcher.found
        self.match_next(text, end)
        cdef Py_ssize_t i, stop, done = 0, cuts = self.choose_cuts(start, size)
        for i in range(cuts + 1):
            stop = self.cuts[i] if i < cuts else size
            relax(
                self.automaton.edges, self.automaton.byte_edges, self.penalties, &text[start],
                done, stop, found, self.ends, self.cells, self.reach, steps, start - origin,
                &self.matcher,
            )
            if i < cuts:
                self.forbid_crossing(stop, self.reach if i == 0 else min(self.reach, stop - done))
            done = stop
        if start + size < end:
            self.slide(size)

    cdef Py_ssize_t choose_cuts(self, Py_ssize_t start, Py_ssize_t size) noexcept nogil:
        """Fill `cuts` for the block at `start`, and return how many there are."""
        cdef Py_ssize_t i, unit_ends = 0, count = 0
        if self.draws.threshold == 0:
            return 0
        for i in range(size):  # each slot is written until it is kept, which needs no branch
            self.cuts[unit_ends] = i + 1
            unit_ends += self.ends[i]
        for i in range(unit_ends):
            self.cuts[count] = self.cuts[i]
            count += forces_boundary(&self.draws, start + self.cuts[i])
        return count

    cdef void forbid_crossing(self, Py_ssize_t cut, Py_ssize_t count) noexcept nogil:
        """Let no more tokens start at the `count` positions before the cut."""
        cdef Py_ssize_t i
        for i in range(self.reach + cut - count, self.reach + cut):
            self.cells[i].cost = FORBIDDEN

    cdef void match_next(self, const uint8_t[::1] text, Py_ssize_t end) noexcept nogil:
        cdef Py_ssize_t size = min(<Py_ssize_t>BLOCK, end - self.cursor.at)
        self.is_matching, self.row = size > 0, 1 - self.row
        if size:
            start_matching(
                &self.matcher, &self.automaton.nodes[0], &text[self.cursor.at], size,
                self.cursor.node, &self.found[self.row, 0],
            )

    cdef void find_unit_ends(
        self, const uint8_t[::1] text, Py_ssize_t size, Py_ssize_t end
    ) noexcept nogil:
        cdef Py_ssize_t at = self.cursor.at, lag = self.cursor.into_character, last = lag + size
        self.units.mark(text, at - lag, min(at + size + 2, end), end, self.cursor.unit_state, self.marks)
        copy_unit_starts(self.marks, lag + 1, size, self.ends)
        while self.marks[last] & CONTINUES_CHARACTER:
            last -= 1
        self.cursor.into_character = lag + size - last
        self.cursor.unit_state = self.marks[last - 1] & STATE

    cdef void slide(self, Py_ssize_t size) noexcept nogil:
        """Move the last cells to the front, and rebase their costs so that they never overflow."""
        cdef Py_ssize_t i
        cdef int64_t cost = self.cells[self.reach + size].cost
        for i in range(self.reach + 1):
            self.cells[i] = Cell(self.cells[size + i].cost - cost, self.cells[size + i].code)

    cdef object checkpoint(self):
        return self.cursor, self.cells.base[:self.reach + 1].copy()

    cdef int restore(self, checkpoint) except -1:
        self.cursor, self.cells.base[:self.reach + 1] = checkpoint
        self.is_matching = False
        return 0


cdef inline void copy_unit_starts(
    const uint8_t[::1] marks, Py_ssize_t first, Py_ssize_t size, uint8_t[::1] flags
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        flags[i] = starts_unit(marks, first + i)


cdef inline int64_t cost_by(uint64_t edge, const Cell *window, const int64_t *penalties) noexcept nogil:
    cdef const Cell *start = <const Cell *>(<const int64_t *>window + (edge & LENGTH_MASK))
    return start.cost + edge + penalties[start.code]


cdef inline int64_t least_cost(
    const uint32_t *edges, const uint32_t *row, const Cell *window, const int64_t *penalties
) noexcept nogil:
    """Over a token and its suffixes. Nine times in ten there are no more than four."""
    cdef int k
    cdef int64_t best = cost_by(row[0], window, penalties)
    for k in range(1, 4):
        best = min(best, cost_by(row[k], window, penalties))
    if row[4] == row[3]:
        return best
    for k in range(4, MORE):
        best = min(best, cost_by(row[k], window, penalties))
    while row[MORE] != NO_TOKEN:
        row = edges + <size_t>row[MORE] * ROW
        for k in range(MORE):
            best = min(best, cost_by(row[k], window, penalties))
    return best


cdef inline void relax(
    const uint32_t[::1] edges, const uint32_t *byte_edges, const int64_t[::1] penalties,
    const uint8_t *text, Py_ssize_t start, Py_ssize_t stop, const uint32_t *found,
    const uint8_t[::1] ends, Cell[::1] cells, Py_ssize_t reach, uint64_t[::1] steps,
    Py_ssize_t first_step, Matcher *ahead,
) noexcept nogil:
    """Find the cheapest last token for each position of a block, while matching the next."""
    cdef Py_ssize_t i, turn, first
    cdef Cell *cell
    cdef int64_t best, ends_unit
    cdef int64_t cost = cells[reach + start].cost, unit = -(cells[reach + start].code & ~3)
    for turn in range((stop - start + BETWEEN_TURNS - 1) // BETWEEN_TURNS):
        first = start + turn * BETWEEN_TURNS
        take_turns(ahead)
        for i in range(first, min(first + BETWEEN_TURNS, stop)):
            prefetch(&edges[<size_t>found[i + PREFETCH_AHEAD] * ROW])
            cell, ends_unit = &cells[reach + i + 1], ends[i]
            best = least_cost(
                &edges[0], &edges[<size_t>found[i] * ROW], cell - (LENGTH_MASK + 1) // 2,
                &penalties[0] + (unit + ends_unit),
            )
            best = min(best, cost + byte_edges[text[i]])
            cost, unit = cost_after(best), unit + 4 * ends_unit
            cell.cost, cell.code = cost, 2 * ends_unit - unit
            steps[first_step + i] = <uint64_t>found[i] << 32 | <uint32_t>best
