# The two ways to count spans: roughly, in a sketch, and exactly, in a table.

cdef extern from "<stdint.h>":
    const uint64_t UINT32_MAX


cdef class SpanSink:
    """Where a `SpanFinder` sends the candidates that it finds."""

    cdef int take(self, const uint8_t[::1] text, Span *spans, int count) except -1 nogil:
        return 0


@cython.final
cdef class Sketch(SpanSink):
    """Sums spans into hashed counters. A counter is never below the count of a span in it."""

    cdef uint32_t[::1] counters

    def __cinit__(self, uint32_t[::1] counters not None):
        if not 0 < counters.shape[0] <= 1 << 32:
            raise ValueError("a sketch needs from 1 to 2**32 counters")
        self.counters = counters

    cdef int take(self, const uint8_t[::1] text, Span *spans, int count) except -1 nogil:
        cdef Py_ssize_t i, at, size = self.counters.shape[0]
        for i in range(count):
            prefetch(&self.counters[scaled(spans[i].hash, size)])
        for i in range(count):
            at = scaled(spans[i].hash, size)
            self.counters[at] = min(self.counters[at] + count_of(spans[i].tally), UINT32_MAX)
        return 0


@cython.final
cdef class ExactCounter(SpanSink):
    """Counts the spans whose bit is set in `promising`, which has one for each sketch counter.

    Past `budget` bytes, and at `flush`, it calls `spill` with its keys in `groups` buffers.
    """

    cdef const uint8_t[::1] promising
    cdef KeyTable table
    cdef Py_ssize_t groups, budget
    cdef object spill

    def __cinit__(
        self, const uint8_t[::1] promising not None, Py_ssize_t expected_keys, Py_ssize_t groups,
        Py_ssize_t budget, spill,
    ):
        if not 0 < 8 * promising.shape[0] <= 1 << 32 or not 0 < groups < 1 << 31:
            raise ValueError("an exact counter needs a sketch's bits and at least one group")
        self.promising, self.groups, self.budget, self.spill = promising, groups, budget, spill
        self.table = KeyTable()
        self.table.reserve(expected_keys, budget)

    cdef int take(self, const uint8_t[::1] text, Span *spans, int count) except -1 nogil:
        cdef size_t bit, bits = self.promising.shape[0] * 8
        cdef int i, kept = 0
        for i in range(count):
            prefetch(&self.promising[scaled(spans[i].hash, bits) // 8])
        for i in range(count):
            bit = scaled(spans[i].hash, bits)
            spans[kept] = spans[i]
            kept += self.promising[bit // 8] >> bit % 8 & 1  # a branch would be a coin toss
        self.table.add_all(text, spans, kept)
        if self.table.memory() > self.budget:
            with gil:
                self.flush()
        return 0

    def flush(self):
        self.spill(self.table.drain(self.groups))
