# What each token is worth in a text, in tokens saved.
#
# Let before[i] and after[i] be the fewest tokens that spell the text on each side of position i.
# The best spelling that uses a match from i to j has before[i] + 1 + after[j] tokens, and its
# "slack" is how many more that is than the best of all. A token that is not in the vocabulary gains
# wherever its slack is negative. One that is loses, at each use, the least slack among the other
# matches that cover its first byte.

cdef enum:
    UNREACHED = 1 << 30  # more tokens than any text has

cdef struct TokenFacts:
    uint32_t shorter
    uint16_t length
    uint16_t is_member

cdef struct TextPosition:
    uint32_t last        # the last token of a best spelling up to here
    int32_t before, after
    int32_t unit         # the unit of the byte that starts here
    int32_t starts_unit
    int32_t next_cut     # the first position, here or later, where the best spelling is cut
    int32_t least_slack  # at such a cut, of the other matches that cover the next byte

cdef struct Worth:
    uint64_t damped, documents
    uint64_t in_document
    int64_t last_start   # of the match that was counted last in this document

TOKEN_FACTS = np.dtype([("shorter", "u4"), ("length", "u2"), ("is_member", "u2")])
TEXT_POSITION = np.dtype("u4, i4, i4, i4, i4, i4, i4")
WORTH = np.dtype([("damped", "u8"), ("documents", "u8"), ("in_document", "u8"), ("last_start", "i8")])


@cython.final
cdef class Scorer:
    """Values an automaton's tokens against the vocabulary that some of them make up.

    That vocabulary, its "members", must include every byte. One thread uses it at a time.
    """

    cdef Matcher matcher
    cdef Units units
    cdef bint boundary
    cdef TokenFacts[::1] tokens
    cdef Worth[::1] worths
    cdef uint32_t[::1] touched  # the tokens that have a worth in this document
    cdef Py_ssize_t touched_count
    cdef TextPosition[::1] positions
    cdef uint32_t[::1] longest  # by position, the longest token that ends there
    cdef uint8_t[::1] marks

    def __cinit__(
        self, Automaton automaton not None, const int64_t[::1] offsets not None,
        Units units not None, bint boundary,
    ):
        cdef Py_ssize_t count = automaton.shorter.shape[0]
        if offsets.shape[0] != count + 1:
            raise ValueError("these are not the automaton's tokens")
        tokens = np.empty(count, TOKEN_FACTS)
        tokens["shorter"], tokens["length"] = automaton.shorter, np.diff(offsets)
        tokens["is_member"] = True
        self.matcher, self.tokens = Matcher(automaton), tokens
        self.units, self.boundary = units, boundary
        self.worths, self.touched = np.zeros(count, WORTH), np.empty(count, np.uint32)
        self.positions = np.empty(0, TEXT_POSITION)

    cdef int make_room(self, Py_ssize_t size) except -1:
        if size < self.positions.shape[0]:
            return 0
        if size >= UNREACHED:
            raise ValueError("cut documents of 1 GB or more before valuing tokens in them")
        self.positions, self.marks = np.empty(size + 1, TEXT_POSITION), np.empty(size + 8, np.uint8)
        self.longest = np.zeros(size + 1 + READ_AHEAD, np.uint32)
        return 0

    def set_members(self, is_member):
        """A single byte is a member in any case."""
        cdef Py_ssize_t i
        cdef const uint8_t[::1] flags = is_member.view(np.uint8)
        if flags.shape[0] != self.tokens.shape[0]:
            raise ValueError("each token needs a flag")
        for i in range(flags.shape[0]):
            self.tokens[i].is_member = flags[i] or self.tokens[i].length == 1

    def take_worths(self):
        """By token, the damped worth and the documents that gave any. Both start again from 0."""
        worths, self.worths = self.worths.base, np.zeros(self.tokens.shape[0], WORTH)
        return worths["damped"], worths["documents"]

    def count_tokens(self, const uint8_t[::1] data not None, const int64_t[::1] offsets not None):
        """The fewest members that spell the documents."""
        cdef Py_ssize_t i, size, needed = 0
        self.make_room(check_offsets(offsets, data.shape[0]))
        with nogil:
            for i in range(offsets.shape[0] - 1):
                size = offsets[i + 1] - offsets[i]
                self.find_matches(data, offsets[i], size)
                self.count_before(size)
                needed += self.positions[size].before
        return needed

    def add(
        self, const uint8_t[::1] data not None, const int64_t[::1] starts not None,
        const int64_t[::1] stops not None, const int64_t[::1] groups not None,
        const uint64_t[:, ::1] factors not None, uint64_t weight, bint is_damped,
    ):
        """Add documents, each a group of parts of the data. Worths are damped as in `add_usage`."""
        cdef Py_ssize_t document, part
        self.make_room(check_parts(starts, stops, groups, data.shape[0]))
        check_factors(factors, groups.shape[0] - 1)
        with nogil:
            for document in range(groups.shape[0] - 1):
                for part in reversed(range(groups[document], groups[document + 1])):
                    self.add_part(data, starts[part], stops[part])
                self.end_document(<const Factors *>&factors[document, 0], weight, is_damped)

    cdef void add_part(
        self, const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t stop
    ) noexcept nogil:
        cdef Py_ssize_t size = stop - start
        self.find_matches(text, start, size)
        self.count_before(size)
        self.mark_cuts(size)
        self.count_after(start, size)
        self.add_losses(size)

    cdef void find_matches(
        self, const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t size
    ) noexcept nogil:
        cdef Py_ssize_t at, block
        cdef int32_t unit = 0
        cdef uint32_t node = ROOT
        self.units.mark(text, start, start + size, start + size, AT_START, self.marks)
        for at in range(size + 1):
            self.positions[at].starts_unit = starts_unit(self.marks, at)
            unit += self.positions[at].starts_unit
            self.positions[at].unit = unit
            self.positions[at].after = self.positions[at].least_slack = UNREACHED
        for block in range((size + BLOCK - 1) // BLOCK):
            at = block * BLOCK
            node = self.matcher.match(
                &text[start + at], min(size - at, <Py_ssize_t>BLOCK), node, NULL, 0,
                &self.longest[at + 1],
            )

    cdef inline bint is_allowed(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """The boundary cost forbids a match on three or more units, unless they are whole."""
        if not self.boundary or self.positions[stop - 1].unit - self.positions[start].unit < 2:
            return True
        return self.positions[start].starts_unit and self.positions[stop].starts_unit

    cdef void count_before(self, Py_ssize_t size) noexcept nogil:
        cdef Py_ssize_t at, start
        cdef uint32_t token
        cdef int32_t fewest
        self.positions[0].before = 0
        for at in range(1, size + 1):
            prefetch(&self.tokens[self.longest[at + READ_AHEAD]])
            fewest, token = UNREACHED, self.longest[at]
            while token != NO_TOKEN:
                start = at - self.tokens[token].length
                if (
                    self.tokens[token].is_member
                    and self.positions[start].before < fewest
                    and self.is_allowed(start, at)
                ):
                    fewest, self.positions[at].last = self.positions[start].before, token
                token = self.tokens[token].shorter
            self.positions[at].before = fewest + 1

    cdef void mark_cuts(self, Py_ssize_t size) noexcept nogil:
        cdef Py_ssize_t at, start, cut = size
        while cut > 0:
            start = cut - self.tokens[self.positions[cut].last].length
            for at in range(start + 1, cut + 1):
                self.positions[at].next_cut = cut
            cut = start
        self.positions[0].next_cut = 0

    cdef void count_after(self, Py_ssize_t origin, Py_ssize_t size) noexcept nogil:
        """Going backwards, each match's slack is known as soon as it is met."""
        cdef Py_ssize_t at, start
        cdef uint32_t token
        cdef int32_t slack, onwards, best = self.positions[size].before
        self.positions[size].after = 0
        for at in range(size, 0, -1):
            onwards, token = self.positions[at].after + 1, self.longest[at]
            while token != NO_TOKEN:
                start = at - self.tokens[token].length
                slack = self.positions[start].before + onwards - best
                if self.tokens[token].is_member:
                    if self.is_allowed(start, at):
                        self.positions[start].after = min(self.positions[start].after, onwards)
                        self.offer_substitute(start, at, slack)
                elif slack < 0 and self.is_allowed(start, at):
                    self.add_gain(token, origin + start, origin + at, -slack)
                token = self.tokens[token].shorter

    cdef inline void offer_substitute(
        self, Py_ssize_t start, Py_ssize_t stop, int32_t slack
    ) noexcept nogil:
        """The match could stand in for each token of the best spelling that starts inside it."""
        cdef Py_ssize_t cut = self.positions[start].next_cut
        if cut == start and self.positions[start + 1].next_cut == stop:
            return  # it is that token itself
        while cut < stop:
            self.positions[cut].least_slack = min(self.positions[cut].least_slack, slack)
            cut = self.positions[cut + 1].next_cut

    cdef void add_gain(
        self, uint32_t token, Py_ssize_t start, Py_ssize_t stop, int32_t gain
    ) noexcept nogil:
        """Matches that overlap, as in a run of one character, cannot both be used."""
        if self.worths[token].in_document == 0 or stop <= self.worths[token].last_start:
            self.worths[token].last_start = start
            self.add_worth(token, gain)

    cdef void add_losses(self, Py_ssize_t size) noexcept nogil:
        cdef Py_ssize_t start, cut = size
        cdef uint32_t token
        while cut > 0:
            token = self.positions[cut].last
            start = cut - self.tokens[token].length
            if cut - start > 1 and self.positions[start].least_slack > 0:
                self.add_worth(token, self.positions[start].least_slack)
            cut = start

    cdef inline void add_worth(self, uint32_t token, int32_t saved) noexcept nogil:
        if self.worths[token].in_document == 0:
            self.touched[self.touched_count] = token
            self.touched_count += 1
        self.worths[token].in_document += saved

    cdef void end_document(self, const Factors *factors, uint64_t weight, bint is_damped) noexcept nogil:
        cdef Py_ssize_t i
        cdef Worth *worth
        for i in range(self.touched_count):
            worth = &self.worths[self.touched[i]]
            worth.damped += weight * damped(worth.in_document, factors, is_damped)
            worth.documents += factors.documents if is_damped else factors.uses * worth.in_document
            worth.in_document = 0
        self.touched_count = 0
