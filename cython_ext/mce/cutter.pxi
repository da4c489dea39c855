# Cutting text at special or atomic tokens: the leftmost first, and the longest of those.
#
# The tokens are sorted, so those that agree with the text so far are one range of them, which each
# further byte narrows. At most positions the first byte's range is empty.

cdef enum:
    NOT_FOUND = -1


@cython.final
cdef class Cutter:
    """Finds distinct tokens that are given in sorted order. Any number of threads may share it."""

    cdef const uint8_t[::1] tokens
    cdef const int64_t[::1] offsets
    cdef const int64_t[::1] ids
    cdef Py_ssize_t first[257]  # the tokens that start with byte b are first[b] to first[b + 1]
    cdef uint8_t starts_token[256]
    cdef bint start_alike  # as special tokens do, so that memchr finds each place worth a look

    def __cinit__(
        self, const uint8_t[::1] tokens not None, const int64_t[::1] offsets not None,
        const int64_t[::1] ids not None,
    ):
        cdef Py_ssize_t i, byte, count = offsets.shape[0] - 1
        check_offsets(offsets, tokens.shape[0])
        listed = [b""] + [bytes(tokens[offsets[i]:offsets[i + 1]]) for i in range(count)]
        if ids.shape[0] != count or listed != sorted(set(listed)):
            raise ValueError("the tokens must be sorted, distinct and not empty, each with an id")
        self.tokens, self.offsets, self.ids = tokens, offsets, ids
        for byte in range(257):
            self.first[byte] = self.first_with(0, count, 0, byte)
        for byte in range(256):
            self.starts_token[byte] = self.first[byte] < self.first[byte + 1]
        self.start_alike = len({token[:1] for token in listed[1:]}) == 1

    cdef inline Py_ssize_t length(self, Py_ssize_t token) noexcept nogil:
        return self.offsets[token + 1] - self.offsets[token]

    cdef inline Py_ssize_t first_with(
        self, Py_ssize_t low, Py_ssize_t high, Py_ssize_t depth, int byte
    ) noexcept nogil:
        """The first token of a range whose byte at `depth` is at least `byte`."""
        cdef Py_ssize_t middle
        while low < high:
            middle = (low + high) // 2
            if self.tokens[self.offsets[middle] + depth] < byte:
                low = middle + 1
            else:
                high = middle
        return low

    cdef Py_ssize_t longest_at(
        self, const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t end
    ) noexcept nogil:
        cdef Py_ssize_t low = self.first[text[start]], high = self.first[text[start] + 1]
        cdef Py_ssize_t depth = 1, longest = NOT_FOUND
        while low < high:
            if self.length(low) == depth:  # a token sorts before those that it starts
                longest = low
                low += 1
            if start + depth == end:
                break
            low = self.first_with(low, high, depth, text[start + depth])
            high = self.first_with(low, high, depth, text[start + depth] + 1)
            depth += 1
        return longest

    cdef Py_ssize_t cut_part(
        self, const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t end, int64_t separator,
        int64_t[:, ::1] out, Py_ssize_t count,
    ) noexcept nogil:
        """Add the parts of text[start:end] after the first `count`. Return the new count."""
        cdef Py_ssize_t token, at = start
        cdef const uint8_t *found
        while at < end:
            if self.start_alike:
                found = <const uint8_t *>memchr(&text[at], self.tokens[0], end - at)
                if found == NULL:
                    break
                at += found - &text[at]
            token = self.longest_at(text, at, end) if self.starts_token[text[at]] else NOT_FOUND
            if token == NOT_FOUND:
                at += 1
                continue
            put_part(out, count, start, at, self.ids[token])
            count += 1
            at += self.length(token)
            start = at
        put_part(out, count, start, end, separator)
        return count + 1

    def cut(
        self, const uint8_t[::1] data not None, const int64_t[::1] starts not None,
        const int64_t[::1] stops not None, const int64_t[::1] separators not None,
    ):
        """Cut the parts that `Encoder.encode_parts` takes, with each token found as a separator.

        Returns the new starts, stops and separators as the rows of one array, and the offsets that
        group them by the part they came from.
        """
        cdef Py_ssize_t i, count = starts.shape[0], room = count
        cdef int64_t[::1] groups = np.zeros(count + 1, np.int64)
        cdef int64_t[:, ::1] out
        if stops.shape[0] != count or separators.shape[0] != count:
            raise ValueError("each part needs a start, a stop and a separator")
        for i in range(count):
            if not 0 <= starts[i] <= stops[i] <= data.shape[0]:
                raise ValueError("a part lies outside the data")
        while True:  # once if no token is found; otherwise the first pass only counts
            parts = np.empty((3, room), np.int64)
            out = parts
            with nogil:
                for i in range(count):
                    groups[i + 1] = self.cut_part(
                        data, starts[i], stops[i], separators[i], out, groups[i]
                    )
            if groups[count] == room:
                return parts, groups.base
            room = groups[count]


cdef inline void put_part(
    int64_t[:, ::1] out, Py_ssize_t index, int64_t start, int64_t stop, int64_t separator
) noexcept nogil:
    if index < out.shape[1]:
        out[0, index], out[1, index], out[2, index] = start, stop, separator
