# Decoding is concatenation.

cdef enum:
    COPY = 16  # short tokens are copied as this many bytes, which needs no call and no loop


@cython.final
cdef class Decoder:
    """Joins tokens. An id that is out of range or has no bytes raises KeyError with that id."""

    cdef const uint8_t[::1] data
    cdef const int64_t[::1] offsets

    def __cinit__(self, const uint8_t[::1] data not None, const int64_t[::1] offsets not None):
        check_offsets(offsets, data.shape[0])
        self.data, self.offsets = data, offsets

    def decode_list(self, list ids not None):
        cdef Py_ssize_t i, count = len(ids)
        cdef int64_t[::1] array = np.empty(count, np.int64)
        for i in range(count):
            token = ids[i]
            if type(token) is not int:
                raise TypeError(token)
            try:
                array[i] = token
            except OverflowError:
                raise KeyError(token) from None
        return self.decode(array)

    cpdef bytes decode(self, const int64_t[::1] ids):
        """The ids must not change meanwhile."""
        cdef Py_ssize_t i, at = 0, size = 0, start, length
        for i in range(ids.shape[0]):
            if not 0 <= ids[i] < self.offsets.shape[0] - 1:
                raise KeyError(ids[i])
            length = self.offsets[ids[i] + 1] - self.offsets[ids[i]]
            if length == 0:
                raise KeyError(ids[i])
            size += length
        cdef bytes text = PyBytes_FromStringAndSize(NULL, size)
        cdef char *out = PyBytes_AS_STRING(text)
        with nogil:
            for i in range(ids.shape[0]):
                start = self.offsets[ids[i]]
                length = self.offsets[ids[i] + 1] - start
                if length <= COPY and at + COPY <= size and start + COPY <= self.data.shape[0]:
                    memcpy(out + at, &self.data[start], COPY)
                else:
                    memcpy(out + at, &self.data[start], length)
                at += length
        return text
