# An Aho-Corasick automaton that finds, at each byte, every token that ends there.
#
# Each token has a row of ROW_WORDS words in `edges`. It lists the edges of the token and of those
# of its suffixes that are tokens, longest first. All but the last word are for edges of two or more
# bytes, and are padded by repeating, so that costing needs almost no branch. The last word is the
# edge of the token's last byte or, if the list is too long, LINK + the token whose row goes on.

cdef enum:
    LAST_WORD = ROW_WORDS - 1
    TRACE_BATCH = 1024


cdef inline uint32_t follow(const Node[::1] nodes, uint32_t node, uint8_t byte) noexcept nogil:
    """The node after reading a byte. The root has every child, so this ends."""
    while nodes[nodes[node].base + byte].label != byte:
        node = nodes[node].fail
    return nodes[node].base + byte


def build_automaton(
    const uint8_t[::1] data not None,
    const int64_t[::1] offsets not None,
    const uint32_t[::1] order not None,
):
    """The arrays of an `Automaton` for the tokens in `order`, which must spell every byte."""
    check_tokens(data, offsets, order)
    cdef Py_ssize_t token_count = offsets.shape[0] - 1
    cdef Node[::1] nodes = TrieBuilder(data, offsets, order).finished_nodes()
    cdef uint32_t[::1] by_depth = nodes_by_depth(nodes)
    cdef Suffix[::1] suffixes = np.empty(order.shape[0], SUFFIX)
    cdef uint32_t[::1] shorter = np.full(token_count, NO_TOKEN, np.uint32)
    edges = aligned_empty(token_count, ROW_WORDS).reshape(-1)
    edges[:] = 0
    cdef uint32_t[::1] rows = edges
    with nogil:
        fill_rows(suffixes, link_nodes(nodes, by_depth, suffixes), rows, shorter)
    return nodes.base, edges, shorter.base


cdef int check_tokens(
    const uint8_t[::1] data, const int64_t[::1] offsets, const uint32_t[::1] order
) except -1:
    cdef Py_ssize_t i, length, count = offsets.shape[0] - 1
    check_offsets(offsets, data.shape[0])
    if count >= LINK:
        raise ValueError(f"there must be fewer than {LINK} tokens")
    single_bytes = set()
    for i in range(order.shape[0]):
        length = offsets[order[i] + 1] - offsets[order[i]] if order[i] < count else 0
        if not 0 < length <= LONGEST_TOKEN:
            raise ValueError(f"token {order[i]} is missing, empty or too long")
        if length == 1:
            single_bytes.add(data[offsets[order[i]]])
    if len(single_bytes) != 256:
        raise ValueError("each of the 256 bytes must be a token")
    return 0


cdef uint32_t[::1] nodes_by_depth(const Node[::1] nodes):
    """The trie's nodes but the root, shallowest first."""
    cdef int64_t[::1] places = np.zeros(LONGEST_TOKEN + 2, np.int64)
    cdef uint32_t[::1] ordered = np.empty(nodes.shape[0], np.uint32)
    cdef Py_ssize_t node, depth
    with nogil:
        for node in range(nodes.shape[0]):
            places[nodes[node].depth + 1] += 1
        for depth in range(LONGEST_TOKEN):
            places[depth + 1] += places[depth]
        for node in range(nodes.shape[0]):
            ordered[places[nodes[node].depth]] = node
            places[nodes[node].depth] += 1
    return ordered[places[0]:]  # free slots have depth 0, too


cdef struct Suffix:
    uint32_t token
    uint32_t length
    uint32_t shorter  # the token's longest proper suffix that is a token

SUFFIX = np.dtype([("token", "u4"), ("length", "u4"), ("shorter", "u4")])


cdef Py_ssize_t link_nodes(
    Node[::1] nodes, const uint32_t[::1] by_depth, Suffix[::1] suffixes
) noexcept nogil:
    """Turn each node's parent into its failure link. List the tokens, and return their number."""
    cdef Py_ssize_t i, count = 0
    cdef Node *node
    cdef uint32_t fail
    for i in range(by_depth.shape[0]):
        if i + 5 * LOOK_AHEAD < by_depth.shape[0]:
            prefetch_for_linking(&nodes[0], &by_depth[i])
        node = &nodes[by_depth[i]]
        fail = ROOT
        if node.depth > 1:
            fail = follow(nodes, nodes[node.fail].fail, <uint8_t>node.label)
        node.fail = fail
        if node.token == NO_TOKEN:
            node.token = nodes[fail].token
        else:
            suffixes[count] = Suffix(node.token, node.depth, nodes[fail].token)
            count += 1
        if node.base == NO_BASE:  # a leaf would fail on any byte: do that now, once
            node.base, node.fail = nodes[fail].base, nodes[fail].fail
    return count


cdef inline void prefetch_for_linking(const Node *nodes, const uint32_t *upcoming) noexcept nogil:
    """Linking a node reads it and its parent, and then tries the parent's failure nodes in turn."""
    prefetch(&nodes[upcoming[5 * LOOK_AHEAD]])
    prefetch(ancestor(nodes, upcoming[4 * LOOK_AHEAD], 1))
    prefetch(ancestor(nodes, upcoming[3 * LOOK_AHEAD], 2))
    prefetch_try(nodes, upcoming[2 * LOOK_AHEAD], 2)
    prefetch_try(nodes, upcoming[<int>LOOK_AHEAD], 3)


cdef inline const Node *ancestor(const Node *nodes, uint32_t node, int hops) noexcept nogil:
    """For a node that is not linked yet, one hop is its parent, and more are failure nodes."""
    cdef int hop
    for hop in range(hops):
        node = nodes[node].fail
    return &nodes[node]


cdef inline void prefetch_try(const Node *nodes, uint32_t node, int hops) noexcept nogil:
    cdef const Node *tried = ancestor(nodes, node, hops)
    prefetch(&nodes[tried.base + nodes[node].label])
    prefetch(&nodes[tried.fail])


cdef void fill_rows(
    const Suffix[::1] suffixes, Py_ssize_t count, uint32_t[::1] edges, uint32_t[::1] shorter
) noexcept nogil:
    """The suffixes come shortest first, so each token's row is made from one that is finished."""
    cdef Py_ssize_t i
    cdef Suffix ahead
    for i in range(count):
        ahead = suffixes[min(i + 2 * LOOK_AHEAD, count - 1)]
        if ahead.shorter != NO_TOKEN:
            prefetch(&edges[<size_t>ahead.token * ROW_WORDS])
            prefetch(&edges[<size_t>ahead.shorter * ROW_WORDS])
            prefetch(&shorter[ahead.token])
        shorter[suffixes[i].token] = suffixes[i].shorter
        fill_row(suffixes[i], edges, shorter)


cdef inline void fill_row(
    Suffix suffix, uint32_t[::1] edges, const uint32_t[::1] shorter
) noexcept nogil:
    cdef uint32_t *row = &edges[<size_t>suffix.token * ROW_WORDS]
    cdef uint32_t token, edge = make_edge(suffix.token, suffix.length)
    cdef int k
    for k in range(ROW_WORDS):
        row[k] = edge
    if suffix.length == 1:
        return
    cdef const uint32_t *rest = &edges[<size_t>suffix.shorter * ROW_WORDS]
    row[LAST_WORD] = rest[LAST_WORD]
    if edge_length(rest[0]) == 1:
        return
    for k in range(1, LAST_WORD):
        row[k] = rest[k - 1]
    if rest[LAST_WORD - 1] != rest[LAST_WORD - 2]:  # that edge no longer fits
        token = suffix.token
        for k in range(LAST_WORD):
            token = shorter[token]
        row[LAST_WORD] = LINK + token


@cython.final
cdef class Automaton:
    """Wraps the arrays that `build_automaton` made, which may be mapped from files."""

    cdef const Node[::1] nodes
    cdef const uint32_t[::1] edges
    cdef const uint32_t[::1] shorter  # each token's longest proper suffix that is a token
    cdef uint32_t byte_edges[256]
    cdef Py_ssize_t longest

    def __cinit__(self, nodes not None, edges not None, shorter not None):
        cdef int byte
        self.nodes, self.edges, self.shorter = nodes, edges, shorter
        self.longest = nodes["depth"].max()
        for byte in range(256):
            self.byte_edges[byte] = self.edge_of(self.nodes[follow(self.nodes, ROOT, byte)].token)

    cdef inline uint32_t edge_of(self, size_t token) noexcept nogil:
        return self.edges[token * ROW_WORDS]

    cdef void shorten(self, uint32_t *tokens, const int *lengths, Py_ssize_t count) noexcept nogil:
        """Replace each of up to TRACE_BATCH tokens with its suffix of the given length.

        All take one step before any takes the next, so that their cache misses overlap.
        """
        cdef uint16_t too_long[TRACE_BATCH]
        cdef Py_ssize_t i, item, left
        for i in range(count):
            too_long[i] = i
        while count:
            left = 0
            for i in range(count):  # an item is written over unless it is kept
                item = too_long[left] = too_long[i]
                left += 0 if edge_length(self.edge_of(tokens[item])) == lengths[item] else 1
            for i in range(left):
                tokens[too_long[i]] = self.shorter[tokens[too_long[i]]]
            count = left
