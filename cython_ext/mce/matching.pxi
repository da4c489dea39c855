# Finding the longest token that ends at each byte of a block.
#
# Most steps of the automaton miss the cache. So a block is cut into lanes that take turns, and the
# caller does other work between turns. Each lane but the first starts at the root, and overlooks
# tokens that began before it; at the end, the lane to its left runs on until the two agree.

cdef enum:
    LANES = 12
    SHORTEST_LANE = 24

cdef struct Lane:
    const Node *probe  # the slot to look at next
    const Node *fail   # where to go if it holds another node's child
    Py_ssize_t at
    Py_ssize_t stop

cdef struct Matcher:
    const Node *nodes
    const uint8_t *text
    uint32_t *found
    Py_ssize_t size, count, running
    Lane lanes[LANES]              # those that still run come first
    int names[LANES]               # each one's place in the block
    uint32_t last_nodes[LANES]     # by name


cdef inline void start_matching(
    Matcher *matcher, const Node *nodes, const uint8_t *text, Py_ssize_t size, uint32_t first_node,
    uint32_t *found,
) noexcept nogil:
    cdef Py_ssize_t i, at, count = max(1, min(<Py_ssize_t>LANES, size // SHORTEST_LANE))
    cdef const Node *node = &nodes[first_node]
    matcher.nodes, matcher.text, matcher.found = nodes, text, found
    matcher.size, matcher.count, matcher.running = size, count, count
    for i in range(count):
        at, matcher.names[i] = i * size // count, i
        matcher.lanes[i] = Lane(
            &nodes[node.base + text[at]], &nodes[node.fail], at, (i + 1) * size // count
        )
        node = &nodes[<Py_ssize_t>ROOT]


cdef inline void take_turns(Matcher *matcher) noexcept nogil:
    """One step in each running lane, without a branch on what it finds."""
    cdef const Node *nodes = matcher.nodes
    cdef const uint8_t *text = matcher.text
    cdef uint32_t *found = matcher.found
    cdef Lane *lane = &matcher.lanes[0] + matcher.running
    cdef const Node *node
    cdef const Node *fail
    cdef Py_ssize_t at
    cdef bint hit
    while lane != &matcher.lanes[0]:
        lane -= 1
        node, fail, at = lane.probe, lane.fail, lane.at
        hit = node.label == text[at]
        node = node if hit else fail
        found[at] = node.token  # written again until the byte is taken
        at += hit
        if at == lane.stop:
            retire(matcher, lane - &matcher.lanes[0], node - nodes)
            continue
        lane.at, lane.fail = at, &nodes[node.fail]
        lane.probe = &nodes[<size_t>node.base + text[at]]
        prefetch(lane.probe)
        prefetch(lane.fail)


cdef inline void retire(Matcher *matcher, Py_ssize_t lane, uint32_t last_node) noexcept nogil:
    matcher.last_nodes[matcher.names[lane]] = last_node
    matcher.running -= 1
    matcher.lanes[lane] = matcher.lanes[matcher.running]
    matcher.names[lane] = matcher.names[matcher.running]


cdef uint32_t finish_matching(Matcher *matcher, const Node[::1] nodes) noexcept nogil:
    """Run every lane to its end and mend the seams. Return the node after the block."""
    cdef Py_ssize_t lane, at, first
    while matcher.running:
        take_turns(matcher)
    cdef uint32_t node = matcher.last_nodes[0]
    for lane in range(1, matcher.count):
        first = lane * matcher.size // matcher.count
        for at in range(first, (lane + 1) * matcher.size // matcher.count):
            node = follow(nodes, node, matcher.text[at])
            if nodes[node].depth <= at + 1 - first:
                node = matcher.last_nodes[lane]
                break
            matcher.found[at] = nodes[node].token
    return node
