# Finding the longest token that ends at each byte of a block.
#
# Most steps of the automaton miss the cache. So a block is cut into stretches, each with a *lane*
# that walks it, and the lanes take turns: while one waits for memory, all the others take a step.
#
# A lane starts at the root, so it overlooks tokens that began before its stretch. A second round
# mends these seams: it goes on from the end of each stretch into the next, until the match in
# progress lies inside that one. A seam at which dropout forces a boundary is simply left unmended.
#
# The design hides reads rather than saves them. Larger nodes or look-ups of whole words would cost
# more in instructions than they spare in misses, AVX-512's gathers are slower than single reads, and
# a cache of cuts seldom hits. Even with the default's few phrases, a run of words that no token
# crosses has 13 bytes, and in 10 MB of English the runs that are known hold only 37% of the bytes.

cdef enum:
    BLOCK = 32768        # the larger it is, the fewer seams a text has
    BLOCK_PADDING = 128  # costing reads and writes a little beyond a block
    LANES = 56           # enough to wait out main memory, and few enough for a 32 KB cache
    SHORTEST_STRETCH = 16

BLOCK_BYTES = BLOCK  # for tests, whose texts must span blocks

cdef struct Stretch:
    uint32_t start
    uint32_t stop
    uint32_t last_node  # the node after its last byte
    uint8_t has_seam    # whether tokens may run into it from the stretch before
    uint8_t was_overrun  # whether mending changed `last_node`

cdef struct Lane:
    # By the bytes that a step takes. 1: the slot of the child for the next byte. 0: the failure
    # node, for when that slot holds another node's child. Indexing, unlike `if`, never branches.
    const Node *next_nodes[2]
    uint32_t at
    uint32_t stop
    uint32_t start
    uint32_t stretch


cdef inline void run_lanes(
    Lane *lanes, Py_ssize_t count, Stretch *stretches, const Node *nodes, const uint8_t *text,
    uint32_t *longest_tokens, bint is_mending,
) noexcept nogil:
    """Step each lane in turn until all are done."""
    cdef Lane *end = lanes + count
    cdef Lane *lane
    cdef const Node *node
    cdef size_t at, taken
    cdef bint is_mended
    while end != lanes:
        lane = end
        while lane != lanes:
            lane -= 1
            at = lane.at
            taken = lane.next_nodes[1].label == text[at]
            node = lane.next_nodes[taken]
            longest_tokens[at] = node.token  # written again until the byte is taken
            at += taken
            is_mended = is_mending and taken & (node.depth <= at - lane.start)
            if is_mended or at == lane.stop:
                if not is_mended:
                    stretches[lane.stretch].last_node = node - nodes
                    stretches[lane.stretch].was_overrun = is_mending
                end -= 1
                lane[0] = end[0]
                continue
            lane.at = at
            aim_lane(lane, nodes, node, text[at])


cdef inline void aim_lane(
    Lane *lane, const Node *nodes, const Node *node, uint8_t byte
) noexcept nogil:
    cdef const Node *child = &nodes[<size_t>node.base + byte]
    cdef const Node *fail = &nodes[node.fail]
    lane.next_nodes[0], lane.next_nodes[1] = fail, child
    prefetch(child)
    prefetch(fail)


@cython.final
cdef class Matcher:
    """The lanes of one thread."""

    cdef const Node[::1] nodes
    cdef Stretch stretches[BLOCK]  # with dropout, each byte may be a stretch
    cdef Lane lanes[BLOCK]
    cdef Py_ssize_t stretch_count
    cdef const uint8_t *text
    cdef uint32_t *longest_tokens

    def __cinit__(self, Automaton automaton not None):
        self.nodes = automaton.nodes

    cdef uint32_t match(
        self, const uint8_t *text, Py_ssize_t size, uint32_t first_node, const uint16_t *cuts,
        Py_ssize_t cut_count, uint32_t *longest_tokens,
    ) noexcept nogil:
        """Match a block, letting no token cross a cut. Return the node after the block."""
        cdef Py_ssize_t i, start = 0, width = max(size // LANES + 1, <Py_ssize_t>SHORTEST_STRETCH)
        self.text, self.longest_tokens, self.stretch_count = text, longest_tokens, 0
        for i in range(cut_count):
            self.add_stretches(start, cuts[i], width)
            start = cuts[i]
        self.add_stretches(start, size, width)
        self.walk_stretches(first_node)
        self.mend_seams()
        return ROOT if start == size else self.stretches[self.stretch_count - 1].last_node

    cdef void add_stretches(
        self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t width
    ) noexcept nogil:
        cdef Py_ssize_t at = start
        while at < stop:
            self.stretches[self.stretch_count] = Stretch(
                at, min(at + width, stop), ROOT, at > start, False
            )
            self.stretch_count += 1
            at += width

    cdef inline void start_lane(
        self, Py_ssize_t lane, Py_ssize_t stretch, uint32_t node
    ) noexcept nogil:
        cdef uint32_t start = self.stretches[stretch].start
        self.lanes[lane].at = self.lanes[lane].start = start
        self.lanes[lane].stop, self.lanes[lane].stretch = self.stretches[stretch].stop, stretch
        aim_lane(&self.lanes[lane], &self.nodes[0], &self.nodes[node], self.text[start])

    cdef void walk_stretches(self, uint32_t first_node) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.stretch_count):
            self.start_lane(i, i, first_node if i == 0 else ROOT)
        run_lanes(
            self.lanes, self.stretch_count, self.stretches, &self.nodes[0], self.text,
            self.longest_tokens, False,
        )

    cdef void mend_seams(self) noexcept nogil:
        cdef Py_ssize_t i, count = 0
        for i in range(1, self.stretch_count):
            if self.stretches[i].has_seam:
                self.start_lane(count, i, self.stretches[i - 1].last_node)
                count += 1
        self.run_mending_lanes(count)
        # Where a match ran through a whole stretch, the next seam was mended from the wrong node.
        for i in range(1, self.stretch_count):
            if self.stretches[i].has_seam and self.stretches[i - 1].was_overrun:
                self.start_lane(0, i, self.stretches[i - 1].last_node)
                self.run_mending_lanes(1)

    cdef void run_mending_lanes(self, Py_ssize_t count) noexcept nogil:
        run_lanes(
            self.lanes, count, self.stretches, &self.nodes[0], self.text, self.longest_tokens, True
        )
