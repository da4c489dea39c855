# Word-like units, found by a state machine that leaves one mark for each byte.
#
# A mark holds the machine's state after that byte's character, and flags. Each character class
# has a 64-bit row with one byte for each state, so a step is one shift and no branch.

cdef enum:  # character classes, numbered as in the class table; U+0020 has its own
    LINE_BREAK, BLANK, DIGIT, MARK, UNSPACED, LETTER, SYMBOL, SPACE

cdef enum:  # states, as shifts into a row
    IN_WORD = 0
    IN_SYMBOL = 8
    IN_LINE_BREAK = 16
    IN_BLANK = 24
    AFTER_SPACE = 32
    AFTER_ONE_DIGIT = 40
    AFTER_TWO_DIGITS = 48
    AFTER_LAST_DIGIT = 56
    AT_START = 56  # nothing joins a full group of digits, so it serves as the first state too

cdef enum:  # the bits of a mark
    CONTINUES_CHARACTER = 1
    STATE = 56
    STARTS_UNIT = 64
    TAKES_SPACE = 128  # the unit starts one byte earlier, at the space


cdef int transition(int state, int kind, int max_digits) noexcept:
    """The mark of a character of class `kind` that is read in `state`."""
    cdef int opens = TAKES_SPACE if state == AFTER_SPACE else STARTS_UNIT
    cdef bint in_blanks = state == IN_BLANK or state == AFTER_SPACE
    if kind == MARK and state == IN_SYMBOL:
        return IN_SYMBOL
    if kind == LETTER or kind == MARK:
        return IN_WORD if state == IN_WORD else IN_WORD | opens
    if kind == DIGIT and (state == AFTER_ONE_DIGIT or state == AFTER_TWO_DIGITS):
        return state + 8
    if kind == DIGIT:
        return (AFTER_LAST_DIGIT if max_digits == 1 else AFTER_ONE_DIGIT) | opens
    if kind == SYMBOL:
        return IN_SYMBOL | opens
    if kind == UNSPACED:
        return IN_SYMBOL | STARTS_UNIT
    if kind == LINE_BREAK:
        return IN_LINE_BREAK | (0 if state == IN_LINE_BREAK else STARTS_UNIT)
    return (AFTER_SPACE if kind == SPACE else IN_BLANK) | (0 if in_blanks else STARTS_UNIT)


cdef inline int read_character(
    const uint8_t[::1] text, Py_ssize_t at, Py_ssize_t end, uint32_t *code
) noexcept nogil:
    """The size of the multi-byte character at `at`, or 0 where strict UTF-8 has none."""
    cdef uint32_t lead = text[at], point
    cdef int i, size = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    if lead < 0xC2 or lead > 0xF4 or at + size > end:
        return 0
    point = lead & (0x7F >> size)
    for i in range(1, size):
        if text[at + i] & 0xC0 != 0x80:
            return 0
        point = point << 6 | text[at + i] & 0x3F
    if size == 3 and (point < 0x800 or 0xD800 <= point <= 0xDFFF):
        return 0
    if size == 4 and not 0x10000 <= point <= 0x10FFFF:
        return 0
    code[0] = point
    return size


cdef inline bint is_ascii(const uint8_t *eight) noexcept nogil:
    cdef uint64_t word = 0
    memcpy(&word, eight, 8)
    return word & 0x8080808080808080ULL == 0


cdef inline bint starts_unit(const uint8_t[::1] marks, Py_ssize_t at) noexcept nogil:
    return (marks[at] >> 6 | marks[at + 1] >> 7) & 1


@cython.final
cdef class Units:
    """The unit rules for one class table (a class for each code point) and one digit rule."""

    cdef const uint8_t[::1] classes
    cdef uint64_t rows[8]
    cdef uint64_t ascii_rows[128]

    def __cinit__(self, const uint8_t[::1] classes not None, int max_digits):
        cdef int kind, state, code
        if classes.shape[0] != 0x110000 or max_digits not in (1, 3):
            raise ValueError("units need a class for each code point, and max_digits of 1 or 3")
        self.classes = classes
        for kind in range(8):
            for state in range(0, 64, 8):
                self.rows[kind] |= <uint64_t>transition(state, kind, max_digits) << state
        for code in range(128):
            self.ascii_rows[code] = self.rows[SPACE if code == 32 else classes[code] & 7]

    cdef void mark(
        self, const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t end,
        uint64_t state, uint8_t[::1] marks,
    ) noexcept nogil:
        """Mark text[start:stop] of a text that ends at `end`, writing up to 5 marks beyond."""
        cdef Py_ssize_t at = start
        cdef uint32_t code = 0
        cdef int i, size
        while at < stop:
            if at + 8 <= stop and is_ascii(&text[at]):
                for i in range(8):
                    state = self.ascii_rows[text[at + i]] >> (state & 63)
                    marks[at - start + i] = <uint8_t>state
                at += 8
                continue
            if text[at] < 128:
                state = self.ascii_rows[text[at]] >> (state & 63)
                marks[at - start] = <uint8_t>state
                at += 1
                continue
            size = read_character(text, at, end, &code)
            state = self.rows[self.classes[code] & 7 if size else SYMBOL] >> (state & 63)
            marks[at - start] = <uint8_t>state
            for i in range(1, 4):
                marks[at - start + i] = state & STATE | CONTINUES_CHARACTER
            at += max(size, 1)
        marks[at - start] = STARTS_UNIT
        marks[at - start + 1] = 0

    def starts(self, const uint8_t[::1] text not None):
        """The offset of each unit of the text."""
        cdef Py_ssize_t at, size = text.shape[0]
        cdef uint8_t[::1] marks = np.empty(size + 8, np.uint8)
        self.mark(text, 0, size, size, AT_START, marks)
        return [at for at in range(size) if starts_unit(marks, at)]
