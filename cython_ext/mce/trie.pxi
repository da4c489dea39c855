# A double-array trie: the child of a node for byte c lies at the node's base + c.
#
# No two nodes share a base, so a slot's label is enough to tell whose child it is. Nodes are
# placed depth first, which keeps the tail of a token within few cache lines, and in tiers by how
# often they are likely to be visited, which keeps the busy ones within few pages.

cdef struct Node:
    uint32_t base
    uint32_t fail   # the node of the longest proper suffix; until the nodes are linked, the parent
    uint32_t token  # the longest token that ends here
    uint16_t label
    uint16_t depth

NODE = np.dtype(
    [("base", "u4"), ("fail", "u4"), ("token", "u4"), ("label", "u2"), ("depth", "u2")]
)

cdef struct Entry:  # a token on its way down the trie
    int64_t start   # of its bytes
    uint32_t token
    uint16_t length
    uint16_t symbol  # at the depth in hand: its byte + 1, or TOKEN_END

ENTRY = np.dtype([("start", "i8"), ("token", "u4"), ("length", "u2"), ("symbol", "u2")])

TIERS = (1e-3, 4e-5, 0)  # the least heat of each; see `is_cold`

cdef enum:
    ROOT = 0
    NO_BASE = 0
    NO_LABEL = 256
    TOKEN_END = 0
    SYMBOLS = 257
    FEW_ENTRIES = 32    # are sorted by insertion, and more by counting
    LOOK_BACK = 768     # free slots further than this behind the last used one are given up
    NODES_PER_LINE = 4  # of the cache
    SPARE_SLOTS = 1024  # placing one node's children looks no further beyond the last used slot
    # Building waits for memory, so each of a chain of reads is started this many items earlier.
    LOOK_AHEAD = 16

cdef extern from *:
    const uint32_t NO_TOKEN "UINT32_MAX"


cdef inline uint64_t bits_from(const uint64_t[::1] bits, size_t at) noexcept nogil:
    """The 64 bits that start at bit `at`."""
    cdef size_t word = at // 64, skipped = at % 64
    if skipped == 0:
        return bits[word]
    return bits[word] >> skipped | bits[word + 1] << (64 - skipped)


cdef inline void set_bit(uint64_t[::1] bits, size_t at) noexcept nogil:
    bits[at // 64] |= <uint64_t>1 << at % 64


cdef inline Py_ssize_t first_two_symbols(
    const uint8_t[::1] data, const int64_t[::1] offsets, Py_ssize_t token
) noexcept nogil:
    cdef Py_ssize_t start = offsets[token]
    cdef int second = data[start + 1] + 1 if start + 1 < offsets[token + 1] else TOKEN_END
    return data[start] * SYMBOLS + second


cdef tuple grouped_entries(
    const uint8_t[::1] data, const int64_t[::1] offsets, const uint32_t[::1] order
):
    """The tokens' entries and a copy of their bytes, both stably sorted by the first two bytes.

    Building a subtree then reads one small part of memory.
    """
    cdef int64_t[::1] next_entry = np.zeros(256 * SYMBOLS + 1, np.int64)
    cdef int64_t[::1] next_byte = np.zeros(256 * SYMBOLS + 1, np.int64)
    cdef Py_ssize_t i, group, length
    for i in range(order.shape[0]):
        group = first_two_symbols(data, offsets, order[i])
        next_entry[group + 1] += 1
        next_byte[group + 1] += offsets[order[i] + 1] - offsets[order[i]]
    next_entry, next_byte = np.cumsum(next_entry), np.cumsum(next_byte)
    cdef Entry[::1] entries = np.empty(order.shape[0], ENTRY)
    cdef uint8_t[::1] copied = np.empty(next_byte[256 * SYMBOLS], np.uint8)
    with nogil:
        for i in range(order.shape[0]):
            group = first_two_symbols(data, offsets, order[i])
            length = offsets[order[i] + 1] - offsets[order[i]]
            entries[next_entry[group]] = Entry(next_byte[group], order[i], length, TOKEN_END)
            memcpy(&copied[next_byte[group]], &data[offsets[order[i]]], length)
            next_entry[group] += 1
            next_byte[group] += length
    return entries, copied


@cython.final
cdef class TrieBuilder:
    """Builds the trie of the tokens in `order`. Of tokens with equal bytes, the first wins."""

    cdef const uint8_t[::1] data
    cdef Entry[::1] entries, spare
    cdef Node[::1] nodes
    cdef uint64_t[::1] used_slots, used_bases  # a bit for each
    cdef Py_ssize_t size
    cdef Ids deferred  # (node, low, high) of the subtrees that are left to a colder tier
    cdef double least_heat

    def __cinit__(self, data, offsets, order):
        self.entries, self.data = grouped_entries(data, offsets, order)
        self.spare = np.empty(len(order), ENTRY)
        self.nodes = np.zeros(0, NODE)
        self.used_slots = self.used_bases = np.zeros(0, np.uint64)
        self.size = 1
        self.grow(4 * len(order) + SPARE_SLOTS)
        self.nodes[ROOT] = Node(NO_BASE, ROOT, NO_TOKEN, NO_LABEL, 0)
        subtrees = np.array([ROOT, 0, len(order)], np.uint32)
        for least_heat in TIERS:
            self.least_heat, self.deferred = least_heat, Ids()
            self.add_subtrees(subtrees.reshape(-1, 3))
            subtrees = self.deferred.take_array()

    cdef int add_subtrees(self, const uint32_t[:, ::1] subtrees) except -1:
        cdef Py_ssize_t i
        with nogil:
            for i in range(subtrees.shape[0]):
                if i + LOOK_AHEAD < subtrees.shape[0]:
                    prefetch(&self.data[self.entries[subtrees[i + LOOK_AHEAD, 1]].start])
                self.add_subtree(subtrees[i, 0], subtrees[i, 1], subtrees[i, 2])
        return 0

    cdef int add_subtree(self, Py_ssize_t node, Py_ssize_t low, Py_ssize_t high) except -1 nogil:
        """Build all below `node`, which is the prefix of the tokens entries[low:high]."""
        cdef Py_ssize_t stop
        cdef uint16_t symbol
        if self.is_cold(low, high):
            self.deferred.push(node)
            self.deferred.push(low)
            return self.deferred.push(high)
        if high - low == 1:
            return self.add_tail(node, self.entries[low])
        self.sort_by_symbol(low, high, self.nodes[node].depth)
        if self.entries[low].symbol == TOKEN_END:
            self.nodes[node].token = self.entries[low].token
        while low < high and self.entries[low].symbol == TOKEN_END:
            low += 1
        if low < high:
            self.add_children(node, low, high)
        while low < high:
            symbol, stop = self.entries[low].symbol, low + 1
            while stop < high and self.entries[stop].symbol == symbol:
                stop += 1
            self.add_subtree(self.nodes[node].base + symbol - 1, low, stop)
            low = stop
        return 0

    cdef int add_tail(self, Py_ssize_t node, Entry entry) except -1 nogil:
        """Build the rest of the only token below `node`."""
        cdef Py_ssize_t at
        for at in range(entry.start + self.nodes[node].depth, entry.start + entry.length):
            node = self.place_children(node, &self.data[at], 1) + self.data[at]
        self.nodes[node].token = entry.token
        return 0

    cdef bint is_cold(self, Py_ssize_t low, Py_ssize_t high) noexcept nogil:
        """Vocabularies list common tokens first, so Zipf's law estimates a subtree's traffic."""
        cdef double heat = 0
        while low < high and heat < self.least_heat:
            heat += 1.0 / (self.entries[low].token + 1)
            low += 1
        return heat < self.least_heat

    cdef void sort_by_symbol(self, Py_ssize_t low, Py_ssize_t high, int depth) noexcept nogil:
        """Stably sort entries[low:high] by their symbol at `depth`."""
        cdef Py_ssize_t i
        cdef Entry *entry
        for i in range(low, high):
            entry = &self.entries[i]
            entry.symbol = self.data[entry.start + depth] + 1 if depth < entry.length else TOKEN_END
        if depth < 2:
            return  # `grouped_entries` has done it
        if high - low <= FEW_ENTRIES:
            self.insertion_sort(low, high)
        else:
            self.counting_sort(low, high)

    cdef void insertion_sort(self, Py_ssize_t low, Py_ssize_t high) noexcept nogil:
        cdef Py_ssize_t i, place
        cdef Entry entry
        for i in range(low + 1, high):
            entry, place = self.entries[i], i
            while place > low and self.entries[place - 1].symbol > entry.symbol:
                self.entries[place] = self.entries[place - 1]
                place -= 1
            self.entries[place] = entry

    cdef void counting_sort(self, Py_ssize_t low, Py_ssize_t high) noexcept nogil:
        cdef uint32_t places[SYMBOLS + 1]
        cdef Py_ssize_t i
        memset(places, 0, sizeof(places))
        for i in range(low, high):
            places[self.entries[i].symbol + 1] += 1
        for i in range(SYMBOLS):
            places[i + 1] += places[i]
        for i in range(low, high):
            self.spare[places[self.entries[i].symbol]] = self.entries[i]
            places[self.entries[i].symbol] += 1
        memcpy(&self.entries[low], &self.spare[0], (high - low) * sizeof(Entry))

    cdef int add_children(self, Py_ssize_t node, Py_ssize_t low, Py_ssize_t high) except -1 nogil:
        """A child for each distinct symbol of the sorted entries[low:high]."""
        cdef uint8_t labels[256]
        cdef int count = 0
        cdef Py_ssize_t i
        for i in range(low, high):
            if i == low or self.entries[i].symbol != self.entries[i - 1].symbol:
                labels[count] = self.entries[i].symbol - 1
                count += 1
        self.place_children(node, labels, count)
        return 0

    cdef inline Py_ssize_t place_children(
        self, Py_ssize_t node, const uint8_t *labels, int count
    ) except -1 nogil:
        """Give a node the children with these rising labels, and return its base."""
        cdef uint16_t depth = self.nodes[node].depth + 1
        cdef int i
        if self.size + SPARE_SLOTS > self.nodes.shape[0]:
            with gil:
                self.grow(2 * self.size + SPARE_SLOTS)
        cdef Py_ssize_t base = self.find_base(labels, count)
        set_bit(self.used_bases, base)
        self.nodes[node].base = base
        for i in range(count):
            set_bit(self.used_slots, base + labels[i])
            self.nodes[base + labels[i]] = Node(NO_BASE, node, NO_TOKEN, labels[i], depth)
        self.size = max(self.size, base + labels[count - 1] + 1)
        return base

    cdef inline Py_ssize_t find_base(self, const uint8_t *labels, int count) noexcept nogil:
        """An unused base with a free slot for each label, tried 64 bases at a time."""
        cdef Py_ssize_t look_back = NODES_PER_LINE if count == 1 else LOOK_BACK
        cdef Py_ssize_t base = max(self.size - look_back - labels[0], NO_BASE + 1)
        cdef uint64_t taken
        cdef int i
        while True:
            taken = bits_from(self.used_bases, base)
            for i in range(count):
                taken |= bits_from(self.used_slots, base + labels[i])
            if ~taken:
                return base + lowest_bit(~taken)
            base += 64

    cdef int grow(self, Py_ssize_t slots) except -1:
        if slots >= 1 << 32:
            raise MemoryError("the tokens need more than 2**32 trie nodes")
        self.nodes = extended(self.nodes.base, slots)
        self.used_slots = extended(self.used_slots.base, slots // 64 + 2)
        self.used_bases = extended(self.used_bases.base, slots // 64 + 2)
        return 0

    cdef object finished_nodes(self):
        """The nodes, padded so that any base + any byte is a slot."""
        cdef Py_ssize_t slot, size = self.size + 256
        for slot in range(size):
            if self.nodes[slot].depth == 0:
                self.nodes[slot].label = NO_LABEL
        return self.nodes.base[:size]  # the rest was never written, so it takes no memory


cdef object extended(array, Py_ssize_t size):
    longer = np.zeros(size, array.dtype)
    longer[:len(array)] = array
    return longer
