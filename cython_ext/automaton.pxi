# An Aho-Corasick automaton that finds, at each byte, every token that ends there.
#
# A token's row of `edges` lists itself and the tokens of two or more bytes that are its suffixes,
# longest first and padded by repeating the last, so that costing needs almost no branch. An edge
# is preference << LENGTH_BITS | (LENGTH_MASK - length): of two equal costs, the longer token is
# the smaller number.

cdef enum:
    LENGTH_BITS = 12
    LENGTH_MASK = 4095
    LONGEST_TOKEN = 2048
    ROW = 8    # words in a row of edges
    MORE = 7   # the last word: the token whose row continues the list, if any
    LANES = 16
    SHORTEST_LANE = 24

MAX_TOKEN_BYTES = LONGEST_TOKEN


cdef inline uint32_t make_edge(uint64_t token, uint32_t length) noexcept nogil:
    cdef uint64_t preference = ((token + 100) << 24) // (100 * (token + 100100))
    return <uint32_t>preference << LENGTH_BITS | (LENGTH_MASK - length)


cdef inline int edge_length(uint64_t edge) noexcept nogil:
    return LENGTH_MASK - (edge & LENGTH_MASK)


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
    cdef Py_ssize_t i, count = offsets.shape[0] - 1
    cdef TrieBuilder trie
    check_offsets(offsets, data.shape[0])
    if order.shape[0] < 256:
        raise ValueError("each of the 256 bytes must be a token")
    for i in range(order.shape[0]):
        if order[i] >= count or not 0 < offsets[order[i] + 1] - offsets[order[i]] <= LONGEST_TOKEN:
            raise ValueError(f"token {order[i]} is missing, empty or too long")
    trie = TrieBuilder(data, offsets, order)
    nodes = trie.finished_nodes()
    if np.count_nonzero((nodes["depth"] == 1) & (nodes["token"] != NO_TOKEN)) != 256:
        raise ValueError("each of the 256 bytes must be a token")
    edges, shorter = aligned_empty(count, ROW), np.full(count, NO_TOKEN, np.uint32)
    edges[:] = 0
    by_depth = np.argsort(nodes["depth"], kind="stable")
    link_nodes(nodes, trie.parents, by_depth, edges.reshape(-1), shorter)
    return nodes, edges.reshape(-1), shorter


cdef void link_nodes(
    Node[::1] nodes, const uint32_t[::1] parents, const Py_ssize_t[::1] by_depth,
    uint32_t[::1] edges, uint32_t[::1] shorter,
) noexcept nogil:
    """Fill in the failure links and the edges, shallow nodes first."""
    cdef Py_ssize_t i, node
    cdef uint32_t fail, token
    for i in range(by_depth.shape[0]):
        node = by_depth[i]
        if nodes[node].depth == 0:
            continue
        fail = ROOT
        if nodes[node].depth > 1:
            fail = follow(nodes, nodes[parents[node]].fail, <uint8_t>nodes[node].label)
        nodes[node].fail, token = fail, nodes[node].token
        if token == NO_TOKEN:
            nodes[node].token = nodes[fail].token
        else:
            shorter[token] = nodes[fail].token
            fill_row(edges, shorter, token, nodes[node].depth)
        if nodes[node].base == NO_BASE:  # a leaf would fail on any byte: do that now, once
            nodes[node].base, nodes[node].fail = nodes[fail].base, nodes[fail].fail


cdef void fill_row(
    uint32_t[::1] edges, const uint32_t[::1] shorter, Py_ssize_t token, int length
) noexcept nogil:
    cdef Py_ssize_t i, row = token * ROW, suffix = shorter[token]
    cdef bint alone = length == 1 or edge_length(edges[suffix * ROW]) == 1
    edges[row] = make_edge(token, length)
    for i in range(1, MORE):
        edges[row + i] = edges[row] if alone else edges[suffix * ROW + i - 1]
    edges[row + MORE] = NO_TOKEN
    if not alone and edges[suffix * ROW + MORE - 1] != edges[suffix * ROW + MORE - 2]:
        for i in range(1, MORE):
            suffix = shorter[suffix]
        edges[row + MORE] = suffix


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
            self.byte_edges[byte] = edges[ROW * self.nodes[follow(self.nodes, ROOT, byte)].token]


cdef uint32_t match(
    const Node[::1] nodes, const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t size,
    uint32_t node, uint32_t[::1] found,
) noexcept nogil:
    """Set found[i] to the longest token that ends with text[start + i]. Return the last node.

    Nearly every step misses the cache, so the text is cut into lanes that take turns. Each lane
    starts at the root and so overlooks tokens that began before it; the lane to its left then
    runs on until the two agree.
    """
    cdef uint32_t last_nodes[LANES]
    cdef Py_ssize_t lane, at, first, stop, lanes = max(1, min(<Py_ssize_t>LANES, size // SHORTEST_LANE))
    run_lanes(nodes, text, start, size, lanes, node, found, last_nodes)
    node = last_nodes[0]
    for lane in range(1, lanes):
        first, stop = lane * size // lanes, (lane + 1) * size // lanes
        for at in range(first, stop):
            node = follow(nodes, node, text[start + at])
            if nodes[node].depth <= at + 1 - first:
                node = last_nodes[lane]
                break
            found[at] = nodes[node].token
    return node


cdef struct Lane:
    uint32_t probe  # the slot to look at next
    uint32_t fail   # where to go if it holds another node's child
    uint32_t at
    uint32_t stop


cdef inline void run_lanes(
    const Node[::1] nodes, const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t size,
    Py_ssize_t running, uint32_t first_node, uint32_t[::1] found, uint32_t *last_nodes,
) noexcept nogil:
    cdef Lane lanes[LANES]
    cdef int names[LANES]
    cdef Py_ssize_t i, at
    cdef uint32_t node, hit
    for i in range(running):
        node, at, names[i] = first_node if i == 0 else <uint32_t>ROOT, i * size // running, i
        lanes[i] = Lane(
            nodes[node].base + text[start + at], nodes[node].fail, at, (i + 1) * size // running
        )
    while running:
        i = running
        while i:
            i -= 1
            at = lanes[i].at
            hit = nodes[lanes[i].probe].label == text[start + at]
            node = lanes[i].fail ^ (lanes[i].fail ^ lanes[i].probe) & -hit
            found[at] = nodes[node].token  # written again until the byte is taken
            at += hit
            if at == lanes[i].stop:
                running -= 1
                last_nodes[names[i]] = node
                lanes[i], names[i] = lanes[running], names[running]
                continue
            lanes[i].at, lanes[i].fail = at, nodes[node].fail
            lanes[i].probe = nodes[node].base + text[start + at]
            prefetch(&nodes[lanes[i].probe])
