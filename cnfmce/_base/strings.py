"""Many byte strings in two flat arrays, which is how the kernels take tokens and documents."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Bytes: TypeAlias = NDArray[np.uint8]
Integers: TypeAlias = NDArray[np.int64]
_MOST_CONTINUATION_BYTES = 3


def offsets_of(lengths: Any) -> Integers:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def character_starts(data: Bytes, places: Integers, may_move: NDArray[np.bool_]) -> Integers:
    """Move places in UTF-8 text back to the start of their character."""
    for _ in range(_MOST_CONTINUATION_BYTES):
        places = places - (may_move & (data[places * may_move] & 0xC0 == 0x80))
    return places


def as_mask(booleans: Any) -> NDArray[np.bool_]:
    """Turn an Arrow array of booleans into NumPy's. Its own `to_numpy` would import pandas."""
    return np.from_dlpack(booleans.cast("uint8")).view(np.bool_)


def as_integers(numbers: Any) -> Integers:
    """Turn an Arrow array of integers without nulls into NumPy's."""
    return np.from_dlpack(numbers.cast("int64")).view(np.int64)


def as_arrow(numbers: NDArray[Any]) -> Any:
    """View NumPy's numbers as Arrow's. `pyarrow.array` would take half a second to load pandas."""
    import pyarrow as pa

    buffers = [None, pa.py_buffer(np.ascontiguousarray(numbers))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), buffers)


@dataclass(frozen=True, eq=False)
class Strings:
    """String i is data[offsets[i]:offsets[i + 1]], and together they cover all of the data."""

    data: Bytes
    offsets: Integers

    @classmethod
    def of(cls, strings: Sequence[bytes]) -> Strings:
        lengths = np.fromiter(map(len, strings), np.int64, len(strings))
        return cls(np.frombuffer(b"".join(strings), np.uint8), offsets_of(lengths))

    @classmethod
    def join(cls, parts: Sequence[Strings]) -> Strings:
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(np.concatenate([part.data for part in parts]), offsets_of(lengths))

    @classmethod
    def from_arrow(cls, array: Any) -> Strings:
        """View an Arrow array of strings or binaries without nulls."""
        if len(array) == 0:
            return cls.of([])
        _, offsets, data = array.cast("large_binary").buffers()
        cuts = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
        return cls(np.frombuffer(data or b"", np.uint8)[cuts[0] : cuts[-1]], cuts - cuts[0])

    def to_arrow(self) -> Any:
        import pyarrow as pa

        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.data)]
        return pa.Array.from_buffers(pa.large_binary(), len(self), buffers)

    def take(self, chosen: NDArray[Any]) -> Strings:
        """Return the strings at some indices, or where a mask is true."""
        indices = np.flatnonzero(chosen) if chosen.dtype == bool else chosen.astype(np.int64)
        return Strings.from_arrow(self.to_arrow().take(as_arrow(indices)))

    def runs(self, size: int) -> Iterator[tuple[int, Strings]]:
        """Yield views of about `size` bytes each, with the index of their first string."""
        firsts = np.flatnonzero(np.diff(self.offsets[:-1] // size, prepend=-1)).tolist()
        for first, stop in pairwise([*firsts, len(self)]):
            offsets = self.offsets[first : stop + 1]
            yield first, Strings(self.data[offsets[0] : offsets[-1]], offsets - offsets[0])

    @property
    def lengths(self) -> Integers:
        return np.diff(self.offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> bytes:
        return self.data[self.offsets[index] : self.offsets[index + 1]].tobytes()

    def __iter__(self) -> Iterator[bytes]:
        data = self.data.tobytes()
        return (data[start:stop] for start, stop in pairwise(self.offsets.tolist()))
