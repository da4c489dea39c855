# Finding e-mail addresses, keys, passwords and phone numbers, so that training can leave them out.
#
# These show in their shape, and tests/reference.py has them as regular expressions. It also finds
# the names that may be a secret's, for cnfmce/_training/secrets.py.

cdef enum:
    EMAIL_ADDRESS, KEY, PASSWORD, PHONE_NUMBER, NAME

SECRET_KINDS = ("e-mail addresses", "keys and tokens", "passwords", "phone numbers")

cdef enum:
    SHORTEST_KEY = 16
    CHARACTERS_FOR_A_BREAK = 4  # a key changes case, or from letters to digits, at least this often
    FEWEST_DIGIT_RUNS = 3  # in a long word that has fewer breaks
    LONGEST_HEX_LITERAL = 18  # 0x and 64 bits
    FEWEST_PHONE_DIGITS = 9
    MOST_PHONE_DIGITS = 15
    FEWEST_PHONE_GROUPS = 3
    IP_ADDRESS_GROUPS = 4
    IP_GROUP_DIGITS = 3
    LONGEST_NAME = 128
    WINDOW = 64  # the bytes that are sifted at once
    WINDOW_STEP = WINDOW - SHORTEST_KEY

cdef enum:  # what a byte can be, as bits
    IN_KEY = 1
    SMALL = 4
    CAPITAL = 8
    FIGURE = 16
    IN_ADDRESS = 32
    IN_NAME = 64
    ASCII_LETTER = SMALL | CAPITAL
    ALPHANUMERIC = ASCII_LETTER | FIGURE

cdef uint8_t BYTE_ROLES[256]

# Each word of these lists ends with a space.
cdef const char *KEY_PREFIXES = (
    b"sk- sk_ pk_ rk_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- hf_ xoxa- xoxb- xoxp- npm_ pypi- "
    b"gsk_ AKIA ASIA AIza eyJ "
)
cdef const char *NAME_WORDS = b"pass pwd secr key toke "


cdef void fill_byte_roles():
    small, figures = bytes(range(ord("a"), ord("z") + 1)), b"0123456789"
    alphanumeric = small + small.upper() + figures
    for role, members in {
        IN_KEY: alphanumeric + b"_-+/",
        SMALL: small,
        CAPITAL: small.upper(),
        FIGURE: figures,
        IN_ADDRESS: alphanumeric + b"._%+-",
        IN_NAME: alphanumeric + b"_-",
    }.items():
        for byte in members:
            BYTE_ROLES[byte] |= role


fill_byte_roles()


cdef extern from "sifting.h":
    void sift_sixteen(const uint8_t *text, uint8_t *flags) noexcept nogil


cdef inline uint64_t sift(const uint8_t *window, uint64_t *key_starts) noexcept nogil:
    """A bit for each byte that is worth a look. The window starts two bytes before the first."""
    cdef uint8_t flags[WINDOW]
    cdef uint64_t eight = 0, runs = 0, looks = 0
    cdef Py_ssize_t i
    for i in range(WINDOW // 16):
        sift_sixteen(&window[2 + 16 * i], &flags[16 * i])
    for i in range(WINDOW // 8):
        memcpy(&eight, &flags[8 * i], 8)
        runs, looks = runs | gathered(eight) << 8 * i, looks | gathered(eight >> 1) << 8 * i
    for i in range(4):  # which leaves the bits that SHORTEST_KEY in a row start with
        runs &= runs >> (1 << i)
    key_starts[0] = runs & ~(runs << 1) & (<uint64_t>1 << WINDOW_STEP) - 1
    return looks & (<uint64_t>1 << WINDOW_STEP) - 1


@cython.final
cdef class SecretFinder:
    """One thread uses it at a time."""

    cdef const uint8_t[::1] classes, text
    cdef Py_ssize_t start, end  # of the document
    cdef Py_ssize_t number_end, name_end, address_end  # what lies before these was looked at already
    cdef Ids found

    def __cinit__(self, Units units not None):
        self.classes = units.classes

    def find(self, const uint8_t[::1] data not None, const int64_t[::1] offsets not None):
        """A row of (start, stop, kind) for each secret and name in the documents. They may overlap."""
        cdef Py_ssize_t document
        check_offsets(offsets, data.shape[0])
        if data.shape[0] >> 32:
            raise ValueError("a batch must be smaller than 4 GB")
        self.text, self.found = data, Ids()
        with nogil:
            for document in range(offsets.shape[0] - 1):
                self.start, self.end = offsets[document], offsets[document + 1]
                self.scan(data)
        return self.found.take_array().astype(np.int64).reshape(-1, 3)

    cdef int scan(self, const uint8_t[::1] text) except -1 nogil:
        cdef uint8_t window[2 + WINDOW]
        cdef uint64_t looks, keys = 0
        cdef Py_ssize_t i, at = self.start
        self.number_end = self.name_end = self.address_end = self.start
        while at < self.end:
            if self.start + 2 <= at <= self.end - WINDOW:
                looks = sift(&text[at - 2], &keys)
            else:
                for i in range(2 + WINDOW):
                    window[i] = self.byte(at - 2 + i)
                looks = sift(window, &keys)
            while keys:
                if not self.role(at + lowest_bit(keys) - 1, IN_KEY):
                    self.look_at_key(at + lowest_bit(keys))
                keys &= keys - 1
            while looks:
                self.look_at(at + lowest_bit(looks))
                looks &= looks - 1
            at += WINDOW_STEP
        return 0

    cdef inline int look_at(self, Py_ssize_t at) except -1 nogil:
        cdef uint8_t byte = self.text[at]
        if BYTE_ROLES[byte] & FIGURE:
            if at >= self.number_end:
                self.look_at_number(at)
            if byte == ord("0") and self.byte(at - 1) == ord("4") and self.byte(at - 2) == ord("%"):
                self.look_at_address(at - 2, at + 1)
        elif byte == ord("@"):
            self.look_at_address(at, at + 1)
        elif byte == ord(":"):
            if self.byte(at + 1) == self.byte(at + 2) == ord("/"):
                self.look_at_url(at + 3)
        elif at >= self.name_end and self.ends_with(at + 1, NAME_WORDS):
            self.look_at_name(at)
        return 0

    cdef inline uint8_t byte(self, Py_ssize_t at) noexcept nogil:
        """NUL outside the document."""
        return self.text[at] if self.start <= at < self.end else 0

    cdef inline int role(self, Py_ssize_t at, int roles) noexcept nogil:
        return BYTE_ROLES[self.byte(at)] & roles

    cdef inline bint is_among(self, Py_ssize_t at, const char *some) noexcept nogil:
        return self.byte(at) != 0 and strchr(some, self.byte(at)) != NULL

    cdef int add(self, Py_ssize_t start, Py_ssize_t stop, int kind) except -1 nogil:
        self.found.push(start)
        self.found.push(stop)
        return self.found.push(kind)

    cdef int look_at_key(self, Py_ssize_t start) except -1 nogil:
        """A long run with a vendor's prefix, a long word of mixed digits, or no words to speak of."""
        cdef Py_ssize_t at = start, word = 0, digit_runs = 0, characters = 0, breaks = 0
        cdef int now, before = 0
        cdef bint is_key = False
        while self.role(at, IN_KEY):
            now = self.role(at, ALPHANUMERIC)
            if now and not before:
                is_key |= self.has_key_prefix(at)
            elif now and now != before:  # one capital before small letters is no break
                breaks += before != CAPITAL or now != SMALL or self.role(at - 2, CAPITAL) != 0
            word = word + 1 if now else 0
            digit_runs = digit_runs + (now == FIGURE and before != FIGURE) if now else 0
            is_key |= word >= SHORTEST_KEY and digit_runs >= FEWEST_DIGIT_RUNS
            characters += now != 0
            before = now
            at += 1
        is_key |= characters >= SHORTEST_KEY and breaks * CHARACTERS_FOR_A_BREAK >= characters
        if at - start <= LONGEST_HEX_LITERAL and self.byte(start) == ord("0") and self.byte(start + 1) == ord("x"):
            return 0
        return self.add(start, at, KEY) if is_key else 0

    cdef bint has_key_prefix(self, Py_ssize_t at) noexcept nogil:
        cdef const char *prefix = KEY_PREFIXES
        cdef Py_ssize_t size, i
        while prefix[0]:
            size = 0
            while prefix[size] != ord(" ") and prefix[size] == self.byte(at + size):
                size += 1
            if prefix[size] == ord(" "):
                for i in range(size, size + SHORTEST_KEY):
                    if not self.role(at + i, IN_KEY):
                        return False
                return True
            prefix = strchr(prefix, ord(" ")) + 1
        return False

    cdef int look_at_name(self, Py_ssize_t start) except -1 nogil:
        """The identifier around a word such as `password`."""
        self.name_end = start
        while self.role(self.name_end, IN_NAME):
            self.name_end += 1
        while self.role(start - 1, IN_NAME):
            start -= 1
        return self.add(max(start, self.name_end - LONGEST_NAME), self.name_end, NAME)

    cdef bint ends_with(self, Py_ssize_t stop, const char *names) noexcept nogil:
        """In any case."""
        cdef Py_ssize_t size, i
        while names[0]:
            size, i = strchr(names, ord(" ")) - names, 1
            while i <= size and self.byte(stop - i) | ord(" ") == names[size - i]:
                i += 1
            if i > size:
                return True
            names += size + 1
        return False

    cdef int look_at_url(self, Py_ssize_t start) except -1 nogil:
        """The `user:password` of `://user:password@host`."""
        cdef Py_ssize_t at = start, stop = start
        cdef bint has_colon = False
        while self.byte(at) > ord(" ") and self.byte(at) != ord("/"):
            has_colon |= self.byte(at) == ord(":")
            if has_colon and self.byte(at) == ord("@"):
                stop = at
            at += 1
        return self.add(start, stop, PASSWORD) if stop > start else 0

    cdef int look_at_address(self, Py_ssize_t sign, Py_ssize_t host) except -1 nogil:
        """The sign is `@`, or `%40` as a URL has it."""
        cdef Py_ssize_t size, step, start = sign, at = host, stop = 0
        if sign < self.address_end:
            return 0
        while size := self.address_character_before(start):
            start -= size
        while size := self.address_character(at):
            if self.byte(at) == ord(".") and at > host and self.letter(at + 1):
                stop = at + 1
                while step := self.letter(stop) or self.role(stop, FIGURE) != 0:
                    stop += step
            at += size
        self.address_end = at
        return self.add(start, stop, EMAIL_ADDRESS) if start < sign < stop else 0

    cdef Py_ssize_t address_character(self, Py_ssize_t at) noexcept nogil:
        """The size of the character at `at`, or 0 if no address holds it."""
        return self.letter(at) or self.role(at, IN_ADDRESS) != 0

    cdef Py_ssize_t letter(self, Py_ssize_t at) noexcept nogil:
        """The size of the letter at `at`, in a script that has spaces, or 0."""
        cdef Py_ssize_t stop = at
        if self.byte(at) < ASCII_CHARACTERS:
            return self.role(at, ASCII_LETTER) != 0
        return stop - at if next_class(self.classes, self.text, &stop, self.end) in (LETTER, MARK) else 0

    cdef Py_ssize_t address_character_before(self, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t size = 1
        while size < LONGEST_CHARACTER and is_continuation(self.byte(stop - size)):
            size += 1
        return size if self.address_character(stop - size) == size else 0

    cdef Py_ssize_t separator(self, Py_ssize_t at) noexcept nogil:
        """The size of the space, dot or dash at `at`, of any width, or 0."""
        cdef uint32_t point = 0
        cdef Py_ssize_t size
        if self.byte(at) < ASCII_CHARACTERS:
            return self.is_among(at, b" .-")
        size = read_character(self.text, at, self.end, &point)
        return size if size and (self.classes[point] == BLANK or ord("‐") <= point <= ord("–")) else 0

    cdef int look_at_number(self, Py_ssize_t first) except -1 nogil:
        """Groups of digits, with a separator or brackets between them."""
        cdef Py_ssize_t group, start = first, at = first, digits = 0, groups = 0, dotted = 0
        cdef bint has_dash = False  # then a longer run may be several numbers in a row
        cdef bint has_ip_address = False
        while self.role(at, FIGURE):
            has_dash |= groups > 0 and self.byte(at - 1) == ord("-")
            groups, group = groups + 1, at
            while self.role(at, FIGURE):
                at, digits = at + 1, digits + 1
            dotted *= group == self.number_end + 1 and self.byte(group - 1) == ord(".")
            dotted = dotted + 1 if at - group <= IP_GROUP_DIGITS else 0
            has_ip_address |= dotted == IP_ADDRESS_GROUPS
            self.number_end = at
            at += self.byte(at) == ord(")")
            at += self.separator(at)
            at += self.byte(at) == ord("(")
        if digits >= FEWEST_PHONE_DIGITS and self.byte(first - 1) == ord("+"):
            return self.add(first - 1, self.number_end, PHONE_NUMBER)
        if has_ip_address or (
            digits >= FEWEST_PHONE_DIGITS
            and (digits <= MOST_PHONE_DIGITS or has_dash)
            and groups >= FEWEST_PHONE_GROUPS
        ):
            start -= self.byte(first - 1) == ord("(")
            return self.add(start, self.number_end, PHONE_NUMBER)
        return 0
