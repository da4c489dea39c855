# A double-array trie: the child of a node for byte c lies at the node's base + c.
#
# No two nodes share a base, so a slot's label is enough to tell whose child it is. Nodes are
# placed depth first, which keeps the tail of a token within few cache lines, and in tiers by how
# often they are likely to be visited, which keeps the busy ones within few pages.

cdef struct Node:
    uint32_t base
    uint32_t fail   # the node of the longest proper suffix
    uint32_t token  # the longest token that ends here
    uint16_t label
    uint16_t depth

NODE = np.dtype(
    [("base", "u4"), ("fail", "u4"), ("token", "u4"), ("label", "u2"), ("depth", "u2")]
)

TIERS = (1e-3, 4e-5, 0)  # the least heat of each

cdef enum:
    ROOT = 0
    NO_BASE = 0
    NO_LABEL = 256
    LOOK_BACK = 768  # free slots further than this behind the last used one are given up

cdef extern from *:
    const uint32_t NO_TOKEN "UINT32_MAX"


cdef inline uint64_t bits_from(const uint64_t[::1] bits, Py_ssize_t at) noexcept nogil:
    return bits[at >> 6] >> (at & 63) | (bits[(at >> 6) + 1] << 1) << (63 - (at & 63))


cdef inline void set_bit(uint64_t[::1] bits, Py_ssize_t at) noexcept nogil:
    bits[at >> 6] |= <uint64_t>1 << (at & 63)


@cython.final
cdef class TrieBuilder:
    """Builds the trie of the tokens in `order`. Of tokens with equal bytes, the first wins."""

    cdef const uint8_t[::1] data
    cdef const int64_t[::1] offsets
    cdef uint64_t[::1] keys, spare  # (next byte + 1, or 0 at the token's end) << 32 | token
    cdef Node[::1] nodes
    cdef uint32_t[::1] parents
    cdef uint64_t[::1] used_slots, used_bases
    cdef Py_ssize_t size, first_free
    cdef Ids deferred  # (node, low, high) of the subtrees that are left to a colder tier
    cdef double least_heat

    def __cinit__(self, data, offsets, order):
        self.data, self.offsets = data, offsets
        self.keys = np.array(order, np.uint64)
        self.spare = np.empty(len(order), np.uint64)
        self.nodes, self.parents = np.zeros(0, NODE), np.zeros(0, np.uint32)
        self.used_slots = self.used_bases = np.zeros(0, np.uint64)
        self.size = self.first_free = 1
        self.grow(4096 + 4 * len(order))
        self.nodes[ROOT] = Node(NO_BASE, ROOT, NO_TOKEN, NO_LABEL, 0)
        subtrees = np.array([ROOT, 0, len(order)], np.uint32)
        for self.least_heat in TIERS:
            self.deferred = Ids()
            self.add_subtrees(subtrees)
            subtrees = self.deferred.take_array()

    cdef int add_subtrees(self, const uint32_t[::1] subtrees) except -1:
        cdef Py_ssize_t i
        with nogil:
            for i in range(0, subtrees.shape[0], 3):
                self.add_children(subtrees[i], subtrees[i + 1], subtrees[i + 2])
        return 0

    cdef bint is_cold(self, Py_ssize_t low, Py_ssize_t high) noexcept nogil:
        """Vocabularies list common tokens first, so Zipf's law estimates a subtree's traffic."""
        cdef double heat = 0
        while low < high and heat < self.least_heat:
            heat += 1.0 / (<uint32_t>self.keys[low] + 1)
            low += 1
        return heat < self.least_heat

    cdef int grow(self, Py_ssize_t slots) except -1:
        if slots >= 1 << 32:
            raise MemoryError("the tokens need more than 2**32 trie nodes")
        self.nodes = extended(self.nodes.base, slots)
        self.parents = extended(self.parents.base, slots)
        self.used_slots = extended(self.used_slots.base, slots // 64 + 2)
        self.used_bases = extended(self.used_bases.base, slots // 64 + 2)
        return 0

    cdef void sort_by_byte(self, Py_ssize_t low, Py_ssize_t high, int depth) noexcept nogil:
        """Stably sort the tokens keys[low:high] by their byte at `depth`."""
        cdef Py_ssize_t i, j, at
        cdef uint64_t key
        for i in range(low, high):
            key = <uint32_t>self.keys[i]
            at = self.offsets[key] + depth
            if at < self.offsets[key + 1]:
                key |= <uint64_t>(self.data[at] + 1) << 32
            self.keys[i] = key
        if high - low > 32:
            self.counting_sort(low, high)
            return
        for i in range(low + 1, high):
            key, j = self.keys[i], i
            while j > low and self.keys[j - 1] >> 32 > key >> 32:
                self.keys[j] = self.keys[j - 1]
                j -= 1
            self.keys[j] = key

    cdef void counting_sort(self, Py_ssize_t low, Py_ssize_t high) noexcept nogil:
        cdef uint32_t places[258]
        cdef Py_ssize_t i
        memset(places, 0, sizeof(places))
        for i in range(low, high):
            places[(self.keys[i] >> 32) + 1] += 1
        for i in range(257):
            places[i + 1] += places[i]
        for i in range(low, high):
            self.spare[places[self.keys[i] >> 32]] = self.keys[i]
            places[self.keys[i] >> 32] += 1
        for i in range(low, high):
            self.keys[i] = self.spare[i - low]

    cdef Py_ssize_t find_base(self, const uint8_t *labels, int count) noexcept nogil:
        """An unused base with a free slot for each label, tried 64 bases at a time."""
        cdef Py_ssize_t base
        cdef uint64_t taken
        cdef int i
        self.first_free = max(self.first_free, self.size - LOOK_BACK)
        base = max(self.first_free - labels[0], 1)
        if count == 1:
            base = max(base, self.size - 4 - labels[0])  # stay close to the parent
        while True:
            taken = bits_from(self.used_bases, base)
            for i in range(count):
                taken |= bits_from(self.used_slots, base + labels[i])
            if ~taken:
                return base + lowest_bit(~taken)
            base += 64

    cdef int place_children(self, Py_ssize_t node, Py_ssize_t low, Py_ssize_t high) except -1 nogil:
        cdef uint8_t labels[256]
        cdef int count = 0
        cdef Py_ssize_t i, base
        cdef uint16_t depth = self.nodes[node].depth + 1
        for i in range(low, high):
            if i == low or self.keys[i] >> 32 != self.keys[i - 1] >> 32:
                labels[count] = <uint8_t>((self.keys[i] >> 32) - 1)
                count += 1
        if self.size + 1024 > self.nodes.shape[0]:
            with gil:
                self.grow(2 * self.size + 1024)
        base = self.find_base(labels, count)
        set_bit(self.used_bases, base)
        self.nodes[node].base = base
        for i in range(count):
            set_bit(self.used_slots, base + labels[i])
            self.nodes[base + labels[i]] = Node(NO_BASE, ROOT, NO_TOKEN, labels[i], depth)
            self.parents[base + labels[i]] = node
        self.size = max(self.size, base + labels[count - 1] + 1)
        return 0

    cdef int add_children(self, Py_ssize_t node, Py_ssize_t low, Py_ssize_t high) except -1 nogil:
        """Build all below `node`, which is the prefix of the tokens keys[low:high]."""
        cdef Py_ssize_t stop
        cdef uint64_t label
        if self.is_cold(low, high):
            self.deferred.push(node)
            self.deferred.push(low)
            return self.deferred.push(high)
        self.sort_by_byte(low, high, self.nodes[node].depth)
        if self.keys[low] >> 32 == 0:
            self.nodes[node].token = <uint32_t>self.keys[low]
        while low < high and self.keys[low] >> 32 == 0:
            low += 1
        if low < high:
            self.place_children(node, low, high)
        while low < high:
            label, stop = self.keys[low] >> 32, low + 1
            while stop < high and self.keys[stop] >> 32 == label:
                stop += 1
            self.add_children(self.nodes[node].base + label - 1, low, stop)
            low = stop
        return 0

    cdef object finished_nodes(self):
        """The nodes, padded so that any base + any byte is a slot."""
        nodes = self.nodes.base[:self.size + 256].copy()
        nodes["label"][nodes["depth"] == 0] = NO_LABEL
        return nodes


cdef object extended(array, Py_ssize_t size):
    longer = np.zeros(size, array.dtype)
    longer[:len(array)] = array
    return longer
