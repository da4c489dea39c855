# An exact table from bytes to tallies.
#
# A tally is the weighted count << 1, with the low bit set once the key has been seen twice: the
# order of candidates goes by weighted counts, but their minimum count is unweighted.

cdef struct Span:
    uint64_t hash
    uint64_t tally
    Py_ssize_t start
    Py_ssize_t size

cdef enum:
    QUEUE = 128   # spans looked up together, so that their cache misses overlap
    HEADER = 12   # a record is a tally (8 bytes), a size (4) and the key, padded to 8


cdef inline Py_ssize_t record_bytes(Py_ssize_t size) noexcept nogil:
    return (HEADER + size + 7) & ~7


@cython.final
cdef class KeyTable:
    """Open addressing. A slot is a hash's lower half << 32 | its record's offset / 8."""

    cdef uint64_t[::1] slots
    cdef uint8_t[::1] records
    cdef Py_ssize_t count, used

    def __cinit__(self):
        self.clear()

    cdef int clear(self) except -1:
        self.slots, self.records = np.zeros(1024, np.uint64), np.empty(4096, np.uint8)
        self.count, self.used = 0, 8  # no record lies at 0, so that a slot of 0 is empty
        return 0

    cdef inline Py_ssize_t memory(self) noexcept nogil:
        return self.slots.shape[0] * 8 + self.used

    cdef inline uint64_t *tally_at(self, Py_ssize_t record) noexcept nogil:
        return <uint64_t *>&self.records[record]

    cdef inline uint32_t *size_at(self, Py_ssize_t record) noexcept nogil:
        return <uint32_t *>&self.records[record + 8]

    cdef int grow_records(self, Py_ssize_t needed) except -1:
        if needed >= <Py_ssize_t>1 << 35:
            raise MemoryError("a table of counts has outgrown 32 GB")
        records = np.empty(2 * needed, np.uint8)
        records[:self.used] = self.records.base[:self.used]
        self.records = records
        return 0

    cdef int grow_slots(self) except -1:
        cdef uint64_t[::1] slots = np.zeros(2 * self.slots.shape[0], np.uint64)
        cdef Py_ssize_t i, at, mask = slots.shape[0] - 1
        for i in range(self.slots.shape[0]):
            if self.slots[i]:
                at = self.slots[i] >> 32 & mask
                while slots[at]:
                    at = (at + 1) & mask
                slots[at] = self.slots[i]
        self.slots = slots
        return 0

    cdef int add_all(self, const uint8_t[::1] text, const Span *spans, int count) except -1 nogil:
        """Add at most QUEUE spans of the text."""
        cdef Py_ssize_t i, mask, needed = self.used
        if 2 * (self.count + count) > self.slots.shape[0]:
            with gil:
                self.grow_slots()
        mask = self.slots.shape[0] - 1
        for i in range(count):
            prefetch(&self.slots[<uint32_t>spans[i].hash & mask])
            needed += record_bytes(spans[i].size)
        if needed > self.records.shape[0]:
            with gil:
                self.grow_records(needed)
        for i in range(count):
            prefetch(&self.records[<Py_ssize_t><uint32_t>self.slots[<uint32_t>spans[i].hash & mask] * 8])
        for i in range(count):
            self.add(&text[spans[i].start], &spans[i], mask)
        return 0

    cdef inline void add(self, const uint8_t *key, const Span *span, Py_ssize_t mask) noexcept nogil:
        cdef uint64_t tag = <uint32_t>span.hash
        cdef Py_ssize_t record, at = tag & mask
        while self.slots[at]:
            record = <Py_ssize_t><uint32_t>self.slots[at] * 8
            if (
                self.slots[at] >> 32 == tag
                and self.size_at(record)[0] == span.size
                and memcmp(&self.records[record + HEADER], key, span.size) == 0
            ):
                self.tally_at(record)[0] = (self.tally_at(record)[0] | 1) + (span.tally >> 1 << 1)
                return
            at = (at + 1) & mask
        self.slots[at] = tag << 32 | self.used // 8
        self.tally_at(self.used)[0], self.size_at(self.used)[0] = span.tally, span.size
        memcpy(&self.records[self.used + HEADER], key, span.size)
        self.used += record_bytes(span.size)
        self.count += 1

    @property
    def nbytes(self):
        return self.memory()

    cdef list drain(self, Py_ssize_t shards):
        """Empty the table into one buffer for each shard, of (tally, size, key) with varints."""
        cdef uint32_t[::1] homes = np.empty(self.count, np.uint32)
        cdef int64_t[::1] ends = np.zeros(shards + 1, np.int64)
        cdef Py_ssize_t i, at, size, record = 8
        for i in range(self.count):
            size = self.size_at(record)[0]
            homes[i] = scaled(hash_span(self.records, record + HEADER, record + HEADER + size), shards)
            ends[homes[i] + 1] += varint_size(self.tally_at(record)[0]) + varint_size(size) + size
            record += record_bytes(size)
        cuts = np.cumsum(ends)
        ends, record = cuts.copy(), 8
        cdef uint8_t[::1] out = np.empty(cuts[shards], np.uint8)
        for i in range(self.count):
            size = self.size_at(record)[0]
            at = put_varint(out, put_varint(out, ends[homes[i]], self.tally_at(record)[0]), size)
            memcpy(&out[at], &self.records[record + HEADER], size)
            ends[homes[i]] = at + size
            record += record_bytes(size)
        self.clear()
        return np.split(out.base, cuts[1:shards])

    def merge(self, const uint8_t[::1] packed not None, uint64_t part=0, uint64_t parts=1):
        """Add the keys of a drained buffer whose hash falls in one part of `parts`."""
        cdef Span spans[QUEUE]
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
                hash = hash_span(packed, at, at + size)
                if parts == 1 or finish_hash(hash) % parts == part:
                    spans[count] = Span(hash, tally, at, size)
                    count += 1
                at += size
                if count == QUEUE or at == packed.shape[0]:
                    self.add_all(packed, spans, count)
                    count = 0

    def frequent(self, uint64_t least):
        """(data, offsets, counts) of the keys seen twice or more whose count is at least `least`."""
        cdef uint8_t[::1] data = np.empty(self.used, np.uint8)
        cdef int64_t[::1] offsets = np.zeros(self.count + 1, np.int64)
        cdef int64_t[::1] counts = np.empty(self.count, np.int64)
        cdef Py_ssize_t size, kept = 0, record = 8
        cdef uint64_t tally
        with nogil:
            while record < self.used:
                tally, size = self.tally_at(record)[0], self.size_at(record)[0]
                if tally & 1 and tally >> 1 >= least:
                    memcpy(&data[offsets[kept]], &self.records[record + HEADER], size)
                    offsets[kept + 1], counts[kept] = offsets[kept] + size, tally >> 1
                    kept += 1
                record += record_bytes(size)
        return data.base[:offsets[kept]], offsets.base[:kept + 1], counts.base[:kept]
