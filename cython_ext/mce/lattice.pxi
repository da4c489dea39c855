# Solving a text one block at a time: mark its units, match its tokens, and cost its positions.

cdef enum:
    SPAN = 8 * BLOCK  # the most positions whose steps are held at once

cdef object NO_FENCES = np.zeros(0, np.int64)

cdef struct Cursor:  # with what the costing carries, all that is needed to go on from `at`
    Py_ssize_t at
    uint32_t node
    uint8_t into_character  # the bytes of a character that lie before `at`
    uint8_t unit_state      # before that character


@cython.final
cdef class Steps:
    """How best to reach each position after `origin`. Item i is for position origin + i + 1."""

    cdef Py_ssize_t origin
    cdef uint32_t[::1] longest_tokens  # the best token is this one, or one of its suffixes
    cdef uint16_t[::1] best_lengths

    def __cinit__(self):
        self.longest_tokens = np.zeros(SPAN + BLOCK_PADDING, np.uint32)
        self.best_lengths = np.zeros(SPAN + BLOCK_PADDING, np.uint16)

    cdef inline Py_ssize_t before(self, Py_ssize_t at) noexcept nogil:
        """Where the last token of the best path to `at` starts."""
        return at - self.best_lengths[at - self.origin - 1]

    cdef void keep(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Forget the steps up to `start`, and move those up to `stop` to the front."""
        cdef Py_ssize_t first = start - self.origin, count = stop - start
        if first and count:
            memmove(&self.longest_tokens[0], &self.longest_tokens[first], count * sizeof(uint32_t))
            memmove(&self.best_lengths[0], &self.best_lengths[first], count * sizeof(uint16_t))
        self.origin = start


@cython.final
cdef class Lattice:
    """The moving front of the programme. One thread uses it at a time."""

    cdef Units units
    cdef Matcher matcher
    cdef Costing costing
    cdef bint boundary  # the portable cost needs the units only for dropout
    cdef Cursor cursor
    cdef Draws draws
    cdef uint8_t[::1] marks, unit_ends
    cdef uint16_t[::1] cuts  # the positions of the block at which a boundary is forced
    cdef const int64_t[::1] fences  # offsets at which one is forced in any case, in order

    def __cinit__(
        self, Units units not None, Matcher matcher not None, Costing costing not None, bint boundary
    ):
        self.units, self.matcher, self.costing, self.boundary = units, matcher, costing, boundary
        self.marks, self.unit_ends = np.zeros((2, BLOCK + BLOCK_PADDING), np.uint8)
        self.cuts, self.fences = np.zeros(BLOCK + 1, np.uint16), NO_FENCES

    cdef void begin(self, Py_ssize_t start, Draws draws) noexcept nogil:
        self.cursor, self.draws = Cursor(start, ROOT, 0, AT_START), draws
        self.costing.begin()

    cdef void advance(self, const uint8_t[::1] text, Py_ssize_t end, Steps steps) noexcept nogil:
        """Solve one more block of a text that ends at `end`."""
        cdef Py_ssize_t start = self.cursor.at, size = min(<Py_ssize_t>BLOCK, end - start)
        cdef uint32_t *longest_tokens = &steps.longest_tokens[start - steps.origin]
        cdef uint16_t *best_lengths = &steps.best_lengths[start - steps.origin]
        cdef Block block = Block(
            size, &text[start], &self.unit_ends[0], longest_tokens, best_lengths
        )
        if self.boundary or self.draws.threshold:
            self.find_unit_ends(text, size, end)
        cdef Py_ssize_t cut_count = choose_cuts(&self.draws, start, self.unit_ends, size, self.cuts)
        if self.fences.shape[0]:
            cut_count = self.cut_at_fences(start, size)
        self.cursor.node = self.matcher.match(
            block.text, size, self.cursor.node, &self.cuts[0], cut_count, longest_tokens
        )
        self.costing.prefetch_first_rows(&block)
        self.costing.cost_block(&block)
        self.cursor.at = start + size

    cdef Py_ssize_t cut_at_fences(self, Py_ssize_t start, Py_ssize_t size) noexcept nogil:
        cdef Py_ssize_t middle, count = 0, low = 0, high = self.fences.shape[0]
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if self.fences[middle] <= start else (low, middle)
        while low + count < self.fences.shape[0] and self.fences[low + count] <= start + size:
            self.cuts[count] = self.fences[low + count] - start
            count += 1
        return count

    cdef void find_unit_ends(
        self, const uint8_t[::1] text, Py_ssize_t size, Py_ssize_t end
    ) noexcept nogil:
        """Whether a unit ends after a byte shows in the next two, so those are marked as well."""
        cdef Py_ssize_t at = self.cursor.at, lag = self.cursor.into_character, last = lag + size
        cdef Py_ssize_t stop = min(at + size + 2, end)
        self.units.mark(text, at - lag, stop, end, self.cursor.unit_state, self.marks)
        copy_unit_starts(self.marks, lag + 1, size, self.unit_ends)
        while self.marks[last] & CONTINUES_CHARACTER:
            last -= 1
        self.cursor.into_character = lag + size - last
        self.cursor.unit_state = self.marks[last - 1] & STATE

    cdef object checkpoint(self):
        return self.cursor, self.costing.carried.copy()

    cdef int restore(self, checkpoint) except -1:
        self.cursor, self.costing.carried[:] = checkpoint
        return 0


cdef inline void copy_unit_starts(
    const uint8_t[::1] marks, Py_ssize_t first, Py_ssize_t size, uint8_t[::1] flags
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        flags[i] = starts_unit(marks, first + i)
