# An exact table from bytes to tallies.
#
# A tally is a weighted count and a flag that the key has been seen twice: the order of candidates
# goes by weighted counts, but their minimum count is unweighted.

cdef struct Span:
    uint64_t hash
    uint64_t tally
    Py_ssize_t start
    Py_ssize_t size

cdef enum:
    QUEUE = 256  # spans looked up together, so that their cache misses overlap
    SEEN_TWICE = 1  # the lowest bit of a tally
    # A record is a tally, a size and the key. It starts at a multiple of RECORD_ALIGNMENT.
    SIZE_OFFSET = 8
    KEY_OFFSET = 12
    RECORD_ALIGNMENT = 8
    FIRST_RECORD = 8  # none lies at 0, so that a slot of 0 is empty
    FIRST_SLOTS = 1024
    FIRST_RECORD_BYTES = 4096
    MOST_RESERVED_BYTES = 1 << 28


cdef inline uint64_t tally_of(uint64_t count) noexcept nogil:
    return count << 1


cdef inline uint64_t count_of(uint64_t tally) noexcept nogil:
    return tally >> 1


cdef inline Py_ssize_t record_bytes(Py_ssize_t size) noexcept nogil:
    return (KEY_OFFSET + size + RECORD_ALIGNMENT - 1) & -RECORD_ALIGNMENT


cdef inline uint64_t *tally_at(uint8_t[::1] records, Py_ssize_t record) noexcept nogil:
    return <uint64_t *>&records[record]


cdef inline uint32_t *size_at(uint8_t[::1] records, Py_ssize_t record) noexcept nogil:
    return <uint32_t *>&records[record + SIZE_OFFSET]


# A slot holds a tag, which is the lower half of its key's hash, and the place of its record.

cdef inline uint64_t make_slot(uint32_t tag, Py_ssize_t record) noexcept nogil:
    return <uint64_t>tag << 32 | <uint64_t>record // RECORD_ALIGNMENT


cdef inline uint32_t tag_of(uint64_t slot) noexcept nogil:
    return slot >> 32


cdef inline Py_ssize_t record_of(uint64_t slot) noexcept nogil:
    return <Py_ssize_t><uint32_t>slot * RECORD_ALIGNMENT


cdef inline Py_ssize_t add_spans(
    uint64_t[::1] slots, uint8_t[::1] records, Py_ssize_t *used, const uint8_t[::1] text,
    const Span *spans, int count, Py_ssize_t extra, Py_ssize_t *places,
) noexcept nogil:
    """Add spans to a table that has room for them all, and note their records. Count the new ones."""
    cdef Py_ssize_t i, at, record, new = 0, end = used[0], mask = slots.shape[0] - 1
    cdef Py_ssize_t likely[QUEUE]
    cdef Span span
    for i in range(count):
        at = spans[i].hash & mask
        while (slots[at] != 0) & (tag_of(slots[at]) != <uint32_t>spans[i].hash):
            at = (at + 1) & mask
        likely[i], record = at, record_of(slots[at])
        prefetch(&records[record] - extra)
        prefetch(&records[record] + KEY_OFFSET + max(spans[i].size, KEY_BLOCK) - 1)
    for i in range(count):
        span, at = spans[i], likely[i]
        while slots[at]:
            record = record_of(slots[at])
            if (
                tag_of(slots[at]) == <uint32_t>span.hash
                and size_at(records, record)[0] == span.size
                and keys_equal(records, record + KEY_OFFSET, text, span.start, span.size)
            ):
                tally_at(records, record)[0] += tally_of(count_of(span.tally))
                tally_at(records, record)[0] |= SEEN_TWICE
                break
            at = (at + 1) & mask
        else:
            record = end + extra
            if extra:
                memset(&records[end], 0, extra)
            slots[at] = make_slot(<uint32_t>span.hash, record)
            tally_at(records, record)[0], size_at(records, record)[0] = span.tally, span.size
            memcpy(&records[record + KEY_OFFSET], &text[span.start], span.size)
            end = record + record_bytes(span.size)
            new += 1
        places[i] = record
    used[0] = end
    return new


@cython.final
cdef class KeyTable:
    """Open addressing over slots, at most half of which are taken. Records lie in order of entry."""

    cdef uint64_t[::1] slots
    cdef uint8_t[::1] records
    cdef Py_ssize_t count, used
    cdef Py_ssize_t extra          # bytes before each record, for a `Bag`
    cdef Py_ssize_t places[QUEUE]  # the records of the spans that were added last

    def __cinit__(self, uint8_t extra=0):
        self.extra = extra
        self.clear()

    cdef int reserve(self, Py_ssize_t keys, Py_ssize_t budget) except -1:
        """Make an empty table large enough at once, since each step of growth takes new pages."""
        cdef Py_ssize_t slots = FIRST_SLOTS
        while slots < 2 * keys and 2 * slots * <Py_ssize_t>sizeof(uint64_t) <= budget // 2:
            slots *= 2
        self.slots = np.zeros(slots, np.uint64)
        # Pages that are never written cost nothing.
        self.records = np.empty(min(max(budget, FIRST_RECORD_BYTES), MOST_RESERVED_BYTES), np.uint8)
        return 0

    cdef int clear(self) except -1:
        self.slots = np.zeros(FIRST_SLOTS, np.uint64)
        self.records = np.empty(FIRST_RECORD_BYTES, np.uint8)
        self.count, self.used = 0, FIRST_RECORD
        return 0

    cdef inline Py_ssize_t memory(self) noexcept nogil:
        return self.slots.shape[0] * sizeof(uint64_t) + self.used

    @property
    def nbytes(self):
        return self.memory()

    cdef int grow_records(self, Py_ssize_t needed) except -1:
        if needed >= <Py_ssize_t>RECORD_ALIGNMENT << 32:
            raise MemoryError("a table of counts has outgrown 32 GB")
        records = np.empty(2 * needed, np.uint8)
        records[:self.used] = self.records.base[:self.used]
        self.records = records
        return 0

    cdef int grow_slots(self) except -1:
        cdef uint64_t[::1] old = self.slots, slots = np.zeros(2 * self.slots.shape[0], np.uint64)
        cdef Py_ssize_t i, at, taken = 0, mask = slots.shape[0] - 1
        with nogil:
            for i in range(old.shape[0]):  # gathered first: a branch here would be a coin toss
                old[taken] = old[i]
                taken += old[i] != 0
            for i in range(taken):
                at = tag_of(old[i]) & mask
                while slots[at]:
                    at = (at + 1) & mask
                slots[at] = old[i]
        self.slots = slots
        return 0

    cdef int add_all(self, const uint8_t[::1] text, const Span *spans, int count) except -1 nogil:
        """Add at most QUEUE spans of a padded text."""
        cdef Py_ssize_t i, mask, needed = self.used + KEY_BLOCK
        if 2 * (self.count + count) > self.slots.shape[0]:
            with gil:
                self.grow_slots()
        mask = self.slots.shape[0] - 1
        for i in range(count):
            prefetch(&self.slots[spans[i].hash & mask])
            needed += self.extra + record_bytes(spans[i].size)
        if needed > self.records.shape[0]:
            with gil:
                self.grow_records(needed)
        self.count += add_spans(self.slots, self.records, &self.used, text, spans, count, self.extra, self.places)
        return 0

    cdef list drain(self, Py_ssize_t groups):
        """Empty the table into buffers of (tally, size, key), with varints. Hashes choose them."""
        cdef uint8_t[::1] records = self.records
        cdef uint32_t[::1] homes = np.empty(self.count, np.uint32)
        cdef int64_t[::1] ends = np.zeros(groups + 1, np.int64)
        cdef Py_ssize_t i, at, size, record = FIRST_RECORD
        with nogil:
            for i in range(self.count):
                size = size_at(records, record)[0]
                homes[i] = scaled(key_hash(records, record + KEY_OFFSET, size), groups)
                ends[homes[i] + 1] += varint_size(tally_at(records, record)[0])
                ends[homes[i] + 1] += varint_size(size) + size
                record += record_bytes(size)
        cuts = np.cumsum(ends)
        ends, record = cuts.copy(), FIRST_RECORD
        cdef uint8_t[::1] out = np.empty(cuts[groups], np.uint8)
        with nogil:
            for i in range(self.count):
                size = size_at(records, record)[0]
                at = put_varint(out, ends[homes[i]], tally_at(records, record)[0])
                at = put_varint(out, at, size)
                memcpy(&out[at], &records[record + KEY_OFFSET], size)
                ends[homes[i]] = at + size
                record += record_bytes(size)
        self.clear()
        return np.split(out.base, cuts[1:groups])

    def merge(self, const uint8_t[::1] packed not None, uint64_t part=0, uint64_t parts=1):
        """Add the keys of a drained buffer whose hash falls in one part of `parts`."""
        cdef Span spans[QUEUE]
        cdef const uint8_t[::1] text = padded(packed)
        cdef Py_ssize_t at = 0
        cdef uint64_t tally = 0, size = 0, hash
        cdef int count = 0
        if part >= parts:
            raise ValueError("there is no such part")
        with nogil:
            while at < packed.shape[0]:
                at = get_varint(packed, get_varint(packed, at, &tally), &size)
                if not 0 < size <= <uint64_t>(packed.shape[0] - at):
                    raise ValueError("a packed key is cut short")
                hash = key_hash(text, at, size)
                # Mixed again, since the hash's own bits chose this reducer and choose the slot.
                if parts == 1 or folded_product(hash, FIRST_SALT) % parts == part:
                    spans[count] = Span(hash, tally, at, size)
                    count += 1
                at += size
                if count == QUEUE or at == packed.shape[0]:
                    self.add_all(text, spans, count)
                    count = 0

    def frequent(self, uint64_t min_count):
        """(data, offsets, counts) of the keys seen twice or more that reach `min_count`."""
        cdef uint8_t[::1] records = self.records, data = np.empty(self.used, np.uint8)
        cdef int64_t[::1] offsets = np.zeros(self.count + 1, np.int64)
        cdef int64_t[::1] counts = np.empty(self.count, np.int64)
        cdef Py_ssize_t size, kept = 0, record = FIRST_RECORD
        cdef uint64_t tally
        with nogil:
            while record < self.used:
                tally, size = tally_at(records, record)[0], size_at(records, record)[0]
                if tally & SEEN_TWICE and count_of(tally) >= min_count:
                    memcpy(&data[offsets[kept]], &records[record + KEY_OFFSET], size)
                    offsets[kept + 1], counts[kept] = offsets[kept] + size, count_of(tally)
                    kept += 1
                record += record_bytes(size)
        return data.base[:offsets[kept]], offsets.base[:kept + 1], counts.base[:kept]
