# For the savings filter: how each token is spelled by the others that are still alive.

cdef struct Link:
    uint32_t shorter
    uint32_t edge  # 0 once the token is dropped

OLDLINK = np.dtype([("shorter", "u4"), ("edge", "u4")])


@cython.final
cdef class Speller:
    """Keeps the min-cost spelling of tokens, without themselves, while tokens are dropped.

    Dropping a token changes only the spellings that used it, so only those are worked out again.
    """

    cdef Encoder encoder
    cdef const Node[::1] nodes
    cdef const uint8_t[::1] data
    cdef const int64_t[::1] offsets, penalties
    cdef Link[::1] links
    cdef uint32_t[::1] spellings  # a token's spelling starts at its own offset
    cdef uint16_t[::1] sizes      # 0 until it has been spelled

    def __cinit__(
        self, Encoder encoder not None, const uint8_t[::1] data not None,
        const int64_t[::1] offsets not None,
    ):
        cdef Py_ssize_t count = encoder.automaton.shorter.shape[0]
        if check_offsets(offsets, data.shape[0]) > LONGEST_TOKEN or offsets.shape[0] != count + 1:
            raise ValueError("these are not the encoder's tokens")
        links = np.empty(count, OLDLINK)
        links["shorter"] = encoder.automaton.shorter
        links["edge"] = np.asarray(encoder.automaton.edges)[::ROW_WORDS]
        self.encoder, self.nodes, self.penalties = encoder, encoder.automaton.nodes, encoder.penalties
        self.data, self.offsets, self.links = data, offsets, links
        self.spellings = np.empty(data.shape[0], np.uint32)
        self.sizes = np.zeros(count, np.uint16)

    cdef int check(self, const int64_t[::1] tokens) except -1:
        cdef Py_ssize_t i
        for i in range(tokens.shape[0]):
            if not 0 <= tokens[i] < self.sizes.shape[0]:
                raise ValueError(f"there is no token {tokens[i]}")
            if self.offsets[tokens[i] + 1] - self.offsets[tokens[i]] < 2:
                raise ValueError(f"token {tokens[i]} is too short to be spelled or dropped")
        return 0

    def drop(self, const int64_t[::1] tokens not None):
        cdef Py_ssize_t i
        self.check(tokens)
        for i in range(tokens.shape[0]):
            self.links[tokens[i]].edge = 0

    def spell(self, const int64_t[::1] tokens not None):
        """The number of tokens that each needs. Threads may spell different tokens at once."""
        cdef Py_ssize_t i
        cdef uint8_t[::1] marks = np.empty(LONGEST_TOKEN + 8, np.uint8)
        cdef int64_t[:, ::1] table = np.empty((LONGEST_TOKEN + 1, 3), np.int64)
        cdef int64_t[::1] sizes = np.empty(tokens.shape[0], np.int64)
        self.check(tokens)
        with nogil:
            for i in range(tokens.shape[0]):
                if self.is_stale(tokens[i]):
                    self.solve(tokens[i], marks, table)
                sizes[i] = self.sizes[tokens[i]]
        return sizes.base

    def redistribute(self, const int64_t[::1] tokens not None, const int64_t[::1] amounts not None):
        """What each token receives when `tokens` give their amounts to their last spellings."""
        cdef Py_ssize_t i, k
        cdef int64_t[::1] received = np.zeros(self.sizes.shape[0], np.int64)
        self.check(tokens)
        if amounts.shape[0] != tokens.shape[0]:
            raise ValueError("each token needs an amount")
        with nogil:
            for i in range(tokens.shape[0]):
                for k in range(self.sizes[tokens[i]]):
                    received[self.spellings[self.offsets[tokens[i]] + k]] += amounts[i]
        return received.base

    def found_inside(self, const int64_t[::1] tokens not None):
        """For every token, whether it is one of `tokens` or lies inside one."""
        cdef Py_ssize_t i, at
        cdef uint32_t node, token
        cdef uint8_t[::1] inside = np.zeros(self.sizes.shape[0], np.uint8)
        self.check(tokens)
        with nogil:
            for i in range(tokens.shape[0]):
                node = ROOT
                for at in range(self.offsets[tokens[i]], self.offsets[tokens[i] + 1]):
                    node = follow(self.nodes, node, self.data[at])
                    token = self.nodes[node].token
                    while token != NO_TOKEN and not inside[token]:
                        inside[token] = True
                        token = self.links[token].shorter
        return inside.base.view(bool)

    cdef bint is_stale(self, Py_ssize_t token) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.sizes[token]):
            if self.links[self.spellings[self.offsets[token] + k]].edge == 0:
                return True
        return self.sizes[token] == 0

    cdef void solve(self, Py_ssize_t whole, uint8_t[::1] marks, int64_t[:, ::1] table) noexcept nogil:
        """The lattice's programme for one short text. A row is (cost, code, last token)."""
        cdef Py_ssize_t start = self.offsets[whole], size = self.offsets[whole + 1] - start
        cdef Py_ssize_t at, before, ends_unit, unit = 0, count = 0
        cdef int64_t cost, best
        cdef uint32_t token, edge, node = ROOT
        self.encoder.units.mark(self.data, start, start + size, start + size, AT_START, marks)
        table[0, 0], table[0, 1] = 0, start_code(0, True)
        for at in range(1, size + 1):
            node = follow(self.nodes, node, self.data[start + at - 1])
            ends_unit, best, token = starts_unit(marks, at), FORBIDDEN, self.nodes[node].token
            while token != NO_TOKEN:
                edge = self.links[token].edge
                if edge and edge_length(edge) < size:
                    before = at - edge_length(edge)
                    cost = self.penalties[end_code(unit, ends_unit) + table[before, 1]]
                    cost += table[before, 0] + edge
                    if cost < best:
                        best, table[at, 2] = cost, token
                token = self.links[token].shorter
            unit += ends_unit
            table[at, 0], table[at, 1] = path_cost(best), start_code(unit, ends_unit)
        while size:
            self.spellings[start + count] = table[size, 2]
            size -= edge_length(self.links[table[size, 2]].edge)
            count += 1
        self.sizes[whole] = count
