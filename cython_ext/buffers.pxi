# Buffers that the kernels share: packed strings, growing id lists and varints.

ctypedef fused counter_t:
    uint32_t
    uint64_t


cdef Py_ssize_t check_offsets(const int64_t[::1] offsets, Py_ssize_t size) except -1:
    """Check that the offsets cut a buffer of `size` bytes into strings. Return the longest."""
    cdef Py_ssize_t i, longest = 0, count = offsets.shape[0] - 1
    if count < 0 or offsets[0] < 0 or offsets[count] > size:
        raise ValueError("the offsets lie outside the data")
    for i in range(count):
        if offsets[i + 1] < offsets[i]:
            raise ValueError("the offsets are not in order")
        longest = max(longest, offsets[i + 1] - offsets[i])
    return longest


cdef Py_ssize_t check_parts(
    const int64_t[::1] starts, const int64_t[::1] stops, const int64_t[::1] groups, Py_ssize_t size
) except -1:
    """Check parts of a buffer, and the offsets that gather them into documents. Return the longest."""
    cdef Py_ssize_t part, longest = 0
    check_offsets(groups, min(starts.shape[0], stops.shape[0]))
    for part in range(groups[groups.shape[0] - 1]):
        if not 0 <= starts[part] <= stops[part] <= size:
            raise ValueError("a part lies outside the data")
        longest = max(longest, stops[part] - starts[part])
    return longest


cdef inline uint64_t gathered(uint64_t flags) noexcept nogil:
    """The lowest bit of each of eight bytes, as one byte."""
    return (flags & 0x0101010101010101ULL) * 0x0102040810204080ULL >> 56


cdef object aligned_empty(Py_ssize_t rows, Py_ssize_t columns):
    """A uint32 table whose rows never straddle a cache line."""
    flat = np.empty(rows * columns + 16, np.uint32)
    skip = -flat.ctypes.data % 64 // 4
    return flat[skip:skip + rows * columns].reshape(rows, columns)


cdef enum:
    SHARED_IDS = 1 << 18
    IDS_AHEAD = 16  # an object is fetched this early, and its pointer twice as early

cdef PyObject *shared_ids[SHARED_IDS]  # each is made when it is first needed, under the GIL


cdef inline object as_object(uint32_t token):
    """Lists share one object for each id, which is quicker and smaller than one for each use."""
    if token >= SHARED_IDS:
        return token
    if shared_ids[token] == NULL:
        made = <object>token
        Py_INCREF(made)
        shared_ids[token] = <PyObject *>made
    return <object>shared_ids[token]


@cython.final
cdef class Ids:
    """A growing list of ids. It grows by realloc, which moves large blocks without a copy."""

    cdef uint32_t *items
    cdef Py_ssize_t size, capacity

    def __dealloc__(self):
        free(self.items)

    cdef int reserve(self, Py_ssize_t extra) except -1 nogil:
        cdef Py_ssize_t capacity = self.size + extra
        cdef void *items
        if capacity <= self.capacity:
            return 0
        capacity += self.size // 2
        items = realloc(self.items, capacity * sizeof(uint32_t))
        if items == NULL:
            raise MemoryError("no memory for the ids")
        self.items, self.capacity = <uint32_t *>items, capacity
        return 0

    cdef int push(self, uint32_t token) except -1 nogil:
        self.reserve(1)
        self.items[self.size] = token
        self.size += 1
        return 0

    cdef void reverse_from(self, Py_ssize_t first) noexcept nogil:
        cdef Py_ssize_t last = self.size - 1
        while first < last:
            self.items[first], self.items[last] = self.items[last], self.items[first]
            first += 1
            last -= 1

    def to_list(self, Py_ssize_t start=0, stop=None):
        cdef Py_ssize_t i, end = self.size if stop is None else stop
        if not 0 <= start <= end <= self.size:
            raise ValueError("the range lies outside the ids")
        cdef list ids = PyList_New(end - start)
        for i in range(start, end):
            if i + 2 * IDS_AHEAD < end:
                prefetch(&shared_ids[self.items[i + 2 * IDS_AHEAD] % SHARED_IDS])
                prefetch(shared_ids[self.items[i + IDS_AHEAD] % SHARED_IDS])
            token = as_object(self.items[i])
            Py_INCREF(token)
            PyList_SET_ITEM(ids, i - start, token)
        return ids

    def take_array(self):
        """Hand the ids to a NumPy array without copying them. This list is then empty."""
        cdef cython_array owner
        cdef void *items
        if self.size == 0:
            return np.empty(0, np.uint32)
        owner = cython_array((self.size,), 4, "I", allocate_buffer=False)
        items = realloc(self.items, self.size * sizeof(uint32_t))
        owner.data = <char *>(items if items != NULL else <void *>self.items)
        owner.callback_free_data = free
        self.items, self.size, self.capacity = NULL, 0, 0
        return np.asarray(owner)


cdef inline Py_ssize_t varint_size(uint64_t value) noexcept nogil:
    cdef Py_ssize_t size = 1
    while value >= 128:
        value >>= 7
        size += 1
    return size


cdef inline Py_ssize_t put_varint(uint8_t[::1] out, Py_ssize_t at, uint64_t value) noexcept nogil:
    while value >= 128:
        out[at] = <uint8_t>(value | 128)
        value >>= 7
        at += 1
    out[at] = <uint8_t>value
    return at + 1


cdef inline Py_ssize_t get_varint(
    const uint8_t[::1] data, Py_ssize_t at, uint64_t *value
) except -1 nogil:
    cdef int shift = 0
    value[0] = 0
    while at < data.shape[0] and shift < 64:
        value[0] |= <uint64_t>(data[at] & 127) << shift
        if data[at] < 128:
            return at + 1
        at += 1
        shift += 7
    raise ValueError("a packed number is cut short")


def pack_counters(const counter_t[:] counters):
    """The counters as varints. A zero is followed by the number of zeros after it."""
    cdef Py_ssize_t first, i = 0, at = 0, size = counters.shape[0]
    packed = np.empty(size * (sizeof(counter_t) * 5 // 4), np.uint8)
    cdef uint8_t[::1] out = packed
    with nogil:
        while i < size:
            at = put_varint(out, at, counters[i])
            i += 1
            if counters[i - 1] == 0:
                first = i
                while i < size and counters[i] == 0:
                    i += 1
                at = put_varint(out, at, i - first)
    return packed[:at]


def add_counters(const uint8_t[::1] packed, counter_t[::1] totals, bint are_bits=False):
    """Add what `pack_counters` wrote to the totals, which saturate rather than wrap.

    Sets of bits are merged by OR.
    """
    cdef Py_ssize_t i = 0, at = 0, size = totals.shape[0]
    cdef uint64_t value = 0
    cdef counter_t most = <counter_t>-1
    with nogil:
        while i < size:
            at = get_varint(packed, at, &value)
            if not are_bits:
                totals[i] += <counter_t>min(value, <uint64_t>(most - totals[i]))
            else:
                totals[i] |= <counter_t>value
            i += 1
            if value == 0:
                at = get_varint(packed, at, &value)
                i += min(value, <uint64_t>size)
    if at != packed.shape[0] or i != size:
        raise ValueError("more counters were packed than there are totals")
