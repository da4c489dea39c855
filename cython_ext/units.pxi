# Word-like units, found by a state machine that leaves one mark for each byte.
#
# A mark holds the machine's state after that byte's character, and flags. Each character class
# has a 64-bit row with one byte for each state, so a step is one shift and no branch.

cdef enum:  # character classes, numbered as in the class table; U+0020 has its own
    LINE_BREAK, BLANK, DIGIT, MARK, UNSPACED, LETTER, SYMBOL, SPACE, CLASS_COUNT

cdef enum:
    LAST_CODE_POINT = 0x10FFFF
    FIRST_SURROGATE = 0xD800
    LAST_SURROGATE = 0xDFFF
    ASCII_CHARACTERS = 128
    LONGEST_CHARACTER = 4  # in bytes
    ASCII_RUN = 8          # the bytes that are checked at once, and marked without a branch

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
    if kind == DIGIT and state == AFTER_ONE_DIGIT:
        return AFTER_TWO_DIGITS
    if kind == DIGIT and state == AFTER_TWO_DIGITS:
        return AFTER_LAST_DIGIT
    if kind == DIGIT:
        return (AFTER_LAST_DIGIT if max_digits == 1 else AFTER_ONE_DIGIT) | opens
    if kind == SYMBOL:
        return IN_SYMBOL | opens
    if kind == UNSPACED:
        return IN_SYMBOL | STARTS_UNIT
    if kind == LINE_BREAK:
        return IN_LINE_BREAK | (0 if state == IN_LINE_BREAK else STARTS_UNIT)
    return (AFTER_SPACE if kind == SPACE else IN_BLANK) | (0 if in_blanks else STARTS_UNIT)


cdef int word_transition(int state, int kind) noexcept:
    """As `transition`, for the words of a digest. Each is a run of whole units, much as a BPE has.

    Letters of any scripts make one word, and so do digits. Letters or line breaks may follow symbols.
    """
    cdef int mark = transition(state, kind, 3)
    if kind == DIGIT:
        return AFTER_ONE_DIGIT if state == AFTER_ONE_DIGIT else mark
    if kind == UNSPACED:
        mark = IN_WORD | STARTS_UNIT
    if state == IN_SYMBOL and kind != SPACE and kind != BLANK:
        return mark & STATE
    return IN_WORD if state == IN_WORD and kind == UNSPACED else mark


cdef inline bint is_continuation(uint8_t byte) noexcept nogil:
    return byte & 0xC0 == 0x80


cdef inline uint32_t with_bits_of(uint32_t point, uint8_t continuation) noexcept nogil:
    return point << 6 | continuation & 0x3F


cdef inline int read_character(
    const uint8_t[::1] text, Py_ssize_t at, Py_ssize_t end, uint32_t *point
) noexcept nogil:
    """The size of the multi-byte character at `at`, or 0 where strict UTF-8 has none."""
    cdef uint32_t lead = text[at]
    if lead < 0xC2 or at + 2 > end or not is_continuation(text[at + 1]):
        return 0
    if lead < 0xE0:
        point[0] = with_bits_of(lead - 0xC0, text[at + 1])
        return 2
    if at + 3 > end or not is_continuation(text[at + 2]):
        return 0
    if lead < 0xF0:
        point[0] = with_bits_of(with_bits_of(lead - 0xE0, text[at + 1]), text[at + 2])
        return 0 if point[0] < 0x800 or FIRST_SURROGATE <= point[0] <= LAST_SURROGATE else 3
    if at + 4 > end or not is_continuation(text[at + 3]):
        return 0
    point[0] = with_bits_of(with_bits_of(lead - 0xF0, text[at + 1]), text[at + 2])
    point[0] = with_bits_of(point[0], text[at + 3])
    return 4 if 0x10000 <= point[0] <= LAST_CODE_POINT else 0


cdef inline bint is_ascii_run(const uint8_t *text) noexcept nogil:
    cdef uint64_t run = 0
    memcpy(&run, text, ASCII_RUN)
    return run & 0x8080808080808080ULL == 0  # the top bit of each byte


cdef inline uint64_t next_mark(uint64_t row, uint64_t mark) noexcept nogil:
    """The new mark is the low byte. The old one's flags are ignored."""
    return row >> mark % 64


cdef inline bint starts_unit(const uint8_t[::1] marks, Py_ssize_t at) noexcept nogil:
    return (marks[at] & STARTS_UNIT | marks[at + 1] & TAKES_SPACE) != 0


@cython.final
cdef class Units:
    """The unit rules for one class table (a class for each code point) and one digit rule.

    With `as_words`, it finds the words of a digest in their place.
    """

    cdef const uint8_t[::1] classes
    cdef uint64_t rows[CLASS_COUNT]
    cdef uint64_t ascii_rows[ASCII_CHARACTERS]

    def __cinit__(self, const uint8_t[::1] classes not None, int max_digits, bint as_words=False):
        cdef int kind, state, code, mark
        is_class_table = classes.shape[0] == LAST_CODE_POINT + 1 and np.max(classes) <= SYMBOL
        if not is_class_table or max_digits not in (1, 3):
            raise ValueError("units need a class for each code point, and max_digits of 1 or 3")
        self.classes = classes
        for kind in range(CLASS_COUNT):
            for state in range(0, 64, 8):
                mark = word_transition(state, kind) if as_words else transition(state, kind, max_digits)
                self.rows[kind] |= <uint64_t>mark << state
        for code in range(ASCII_CHARACTERS):
            self.ascii_rows[code] = self.rows[SPACE if code == ord(" ") else classes[code]]

    cdef void mark(
        self, const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t end,
        uint64_t state, uint8_t[::1] marks,
    ) noexcept nogil:
        """Mark text[start:stop] of a text that ends at `end`, writing up to 5 marks beyond."""
        cdef const uint8_t *classes = &self.classes[0]
        cdef Py_ssize_t i, size, at = start
        cdef uint32_t point = 0
        while at < stop:
            if text[at] >= ASCII_CHARACTERS:
                size = read_character(text, at, end, &point)
                state = next_mark(self.rows[classes[point] if size else <int>SYMBOL], state)
                marks[at - start] = <uint8_t>state
                for i in range(1, LONGEST_CHARACTER):  # what follows overwrites those too many
                    marks[at - start + i] = state & STATE | CONTINUES_CHARACTER
                at += size if size else 1
            elif at + ASCII_RUN <= stop and is_ascii_run(&text[at]):
                for i in range(ASCII_RUN):
                    state = next_mark(self.ascii_rows[text[at + i]], state)
                    marks[at - start + i] = <uint8_t>state
                at += ASCII_RUN
            else:
                state = next_mark(self.ascii_rows[text[at]], state)
                marks[at - start] = <uint8_t>state
                at += 1
        marks[at - start] = STARTS_UNIT
        marks[at - start + 1] = 0

    def in_words(self, const uint8_t[::1] text not None):
        """Whether each byte is in one of the letters and marks of a word."""
        cdef Py_ssize_t size = text.shape[0]
        cdef uint8_t[::1] marks = np.empty(size + 8, np.uint8)
        with nogil:
            self.mark(text, 0, size, size, AT_START, marks)
        return marks.base[:size] & STATE == IN_WORD

    def starts(self, const uint8_t[::1] text not None):
        """The offset of each unit of the text."""
        cdef Py_ssize_t at, size = text.shape[0]
        cdef uint8_t[::1] marks = np.empty(size + 8, np.uint8)
        self.mark(text, 0, size, size, AT_START, marks)
        return [at for at in range(size) if starts_unit(marks, at)]
