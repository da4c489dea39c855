# An Aho-Corasick automaton that finds, at each byte, every token that ends there.
#
# A token's row of `edges` lists itself and the tokens of two or more bytes that are its suffixes,
# longest first and padded by repeating the last, so that costing needs almost no branch. An edge
# is preference << LENGTH_BITS | (2**LENGTH_BITS - 2 * length). Of two equal costs the longer token
# is the smaller number, and the low bits are an offset in words into the lattice's cells.

cdef enum:
    LENGTH_BITS = 13
    LENGTH_MASK = 8191
    LONGEST_TOKEN = 2048
    ROW = 8    # words in a row of edges
    MORE = 7   # the last word: the token whose row continues the list, if any

MAX_TOKEN_BYTES = LONGEST_TOKEN


cdef inline uint32_t make_edge(uint64_t token, uint32_t length) noexcept nogil:
    cdef uint64_t preference = ((token + 100) << 24) // (100 * (token + 100100))
    return <uint32_t>preference << LENGTH_BITS | (LENGTH_MASK + 1 - 2 * length)


cdef inline int edge_length(uint64_t edge) noexcept nogil:
    return (LENGTH_MASK + 1 - (edge & LENGTH_MASK)) >> 1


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
