# Finding e-mail addresses, keys, passwords and phone numbers, so that training can leave them out.
#
# docs/reference/privacy.md describes the patterns, and tests/reference.py has them as regular
# expressions. They err towards finding too much, which only costs a little training text.

cdef enum:
    EMAIL_ADDRESS, KEY, PASSWORD, PHONE_NUMBER

SECRET_KINDS = ("e-mail addresses", "keys and tokens", "passwords", "phone numbers")

cdef enum:
    SHORTEST_KEY = 16
    CHARACTERS_FOR_A_BREAK = 4  # a key changes case, or from letters to digits, at least this often
    SHORTEST_NAMED_VALUE = 9
    FEWEST_PHONE_DIGITS = 9
    MOST_PHONE_DIGITS = 15
    FEWEST_PHONE_GROUPS = 3

cdef enum:  # what a byte can be, as bits
    IN_KEY = 1
    WORTH_A_LOOK = 2
    SMALL = 4
    CAPITAL = 8
    FIGURE = 16
    IN_ADDRESS = 32
    ENDS_VALUE = 64
    ENDS_QUOTED_VALUE = 128
    ASCII_LETTER = SMALL | CAPITAL
    ALPHANUMERIC = ASCII_LETTER | FIGURE

cdef uint8_t BYTE_ROLES[256]

# Each word of these lists ends with a space.
cdef const char *KEY_PREFIXES = (
    b"sk- sk_ pk_ rk_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- hf_ xoxa- xoxb- xoxp- npm_ pypi- "
    b"gsk_ AKIA ASIA AIza eyJ "
)
cdef const char *PASSWORD_NAMES = b"password passwd pwd "
cdef const char *KEY_NAMES = b"key token secret "


cdef void fill_byte_roles():
    small, figures = bytes(range(ord("a"), ord("z") + 1)), b"0123456789"
    alphanumeric = small + small.upper() + figures
    for role, members in {
        IN_KEY: alphanumeric + b"_-+/",
        WORTH_A_LOOK: figures + b"@:=",
        SMALL: small,
        CAPITAL: small.upper(),
        FIGURE: figures,
        IN_ADDRESS: alphanumeric + b"._%+-",
        ENDS_VALUE: bytes(range(ord(" ") + 1)) + b"\"'`,;()<>" + bytes(range(128, 256)),
        ENDS_QUOTED_VALUE: bytes(range(ord(" ") + 1)) + b"\"'",
    }.items():
        for byte in members:
            BYTE_ROLES[byte] |= role


fill_byte_roles()


@cython.final
cdef class SecretFinder:
    """One thread uses it at a time."""

    cdef const uint8_t[::1] classes, text
    cdef Py_ssize_t start, end  # of the document
    cdef Py_ssize_t number_end, value_end  # what lies before these was looked at already
    cdef Ids found

    def __cinit__(self, Units units not None):
        self.classes = units.classes

    def find(self, const uint8_t[::1] data not None, const int64_t[::1] offsets not None):
        """A row of (start, stop, kind) for each secret in the documents, in order."""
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
        cdef Py_ssize_t at, run = 0
        cdef int role
        self.number_end = self.value_end = self.start
        for at in range(self.start, self.end):
            role = BYTE_ROLES[text[at]]
            run = (run + 1) & -(role & IN_KEY)  # a branch would be a coin toss
            if run == SHORTEST_KEY:
                self.look_at_key(at + 1 - run)
            if not role & WORTH_A_LOOK:
                continue
            if role & FIGURE:
                self.look_at_number(at)
            elif text[at] == ord("@"):
                self.look_at_address(at)
            elif text[at] == ord(":") and self.byte(at + 1) == self.byte(at + 2) == ord("/"):
                self.look_at_url(at + 3)
            else:
                self.look_at_value(at)
        return 0

    cdef inline uint8_t byte(self, Py_ssize_t at) noexcept nogil:
        """NUL outside the document."""
        return self.text[at] if self.start <= at < self.end else 0

    cdef inline int role(self, Py_ssize_t at, int roles) noexcept nogil:
        return BYTE_ROLES[self.byte(at)] & roles

    cdef inline bint is_among(self, Py_ssize_t at, const char *some) noexcept nogil:
        return self.byte(at) != 0 and strchr(some, self.byte(at)) != NULL

    cdef int add(self, Py_ssize_t start, Py_ssize_t stop, int kind) except -1 nogil:
        """Secrets that overlap become one, of the kind that starts first."""
        cdef uint32_t *last
        while self.found.size and self.found.items[self.found.size - 2] > start:
            self.found.size -= 3
            last = &self.found.items[self.found.size]
            if last[0] < start or (last[0] == start and last[1] >= stop):
                start, kind = last[0], last[2]
            stop = max(stop, <Py_ssize_t>last[1])
        self.found.push(start)
        self.found.push(stop)
        return self.found.push(kind)

    cdef int look_at_key(self, Py_ssize_t start) except -1 nogil:
        """A long run with a vendor's prefix, a long word with digits, or no words to speak of."""
        cdef Py_ssize_t at = start, word = 0, characters = 0, breaks = 0
        cdef int now, before = 0, in_word = 0
        cdef bint is_key = False
        while self.role(at, IN_KEY):
            now = self.role(at, ALPHANUMERIC)
            if now and not before:
                is_key |= self.has_key_prefix(at)
            elif now and now != before:  # one capital before small letters is no break
                breaks += before != CAPITAL or now != SMALL or self.role(at - 2, CAPITAL) != 0
            word = word + 1 if now else 0
            in_word = in_word | now if now else 0
            is_key |= word >= SHORTEST_KEY and in_word & FIGURE != 0 and in_word != FIGURE
            characters += now != 0
            before = now
            at += 1
        is_key |= characters >= SHORTEST_KEY and breaks * CHARACTERS_FOR_A_BREAK >= characters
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

    cdef int look_at_value(self, Py_ssize_t sign) except -1 nogil:
        """What follows a name such as `password` or `api_key`, and a sign such as `=` or `:`."""
        cdef Py_ssize_t name_end = sign, start = sign + 1, stop
        cdef int kind = PASSWORD, ending = ENDS_VALUE
        while self.is_among(name_end - 1, b" \t"):
            name_end -= 1
        name_end -= self.is_among(name_end - 1, b"\"'")
        if not self.ends_with(name_end, PASSWORD_NAMES):
            kind = KEY
            if not self.ends_with(name_end, KEY_NAMES):
                return 0
        while self.is_among(start, b"=> \t"):
            start += 1
        if self.is_among(start, b"\"'"):
            start, ending = start + 1, ENDS_QUOTED_VALUE
        stop = max(start, self.value_end)
        while not self.role(stop, ending):
            stop += 1
        self.value_end = stop
        return self.add(start, stop, kind) if stop - start >= SHORTEST_NAMED_VALUE else 0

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

    cdef int look_at_address(self, Py_ssize_t sign) except -1 nogil:
        cdef Py_ssize_t size, step, start = sign, at = sign + 1, stop = 0
        while size := self.address_character_before(start):
            start -= size
        while size := self.address_character(at):
            if self.byte(at) == ord(".") and at > sign + 1 and self.letter(at + 1):
                stop = at + 1
                while step := self.letter(stop) or self.role(stop, FIGURE) != 0:
                    stop += step
            at += size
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

    cdef int look_at_number(self, Py_ssize_t first) except -1 nogil:
        """Groups of digits, with a space, dot, dash or brackets between them."""
        cdef Py_ssize_t start = first, at = first, digits = 0, groups = 0
        cdef bint has_dash = False  # then a longer run may be several numbers in a row
        if first < self.number_end:
            return 0
        while self.role(at, FIGURE):
            has_dash |= groups > 0 and self.byte(at - 1) == ord("-")
            groups += 1
            while self.role(at, FIGURE):
                at, digits = at + 1, digits + 1
            self.number_end = at
            at += self.byte(at) == ord(")")
            at += self.is_among(at, b" .-")
            at += self.byte(at) == ord("(")
        if digits < FEWEST_PHONE_DIGITS:
            return 0
        if self.byte(first - 1) == ord("+"):
            return self.add(first - 1, self.number_end, PHONE_NUMBER)
        if (digits <= MOST_PHONE_DIGITS or has_dash) and groups >= FEWEST_PHONE_GROUPS:
            start -= self.byte(first - 1) == ord("(")
            return self.add(start, self.number_end, PHONE_NUMBER)
        return 0
