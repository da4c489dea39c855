"""Documents with a place each: sending them to reducers, and sorting them in bounded memory."""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from cnfmce._base.batching import batched
from cnfmce._base.hashing import Hashes
from cnfmce._base.strings import Bytes, Integers, Strings
from cnfmce._engines.scratch import Extent, ScratchFile
from cnfmce._kernels import hash_strings

# What is sorted at once is encoded as one batch, so this decides Parquet's row groups.
_SORTED_AT_ONCE = 8 << 20
_MOST_RANGES = 256
_BYTES_BESIDE_A_TEXT = 32
_BLOB_BYTES = 1 << 20  # Spark buffers blobs by their number, not by their size


@dataclass(frozen=True)
class Placed:
    documents: Strings
    sources: Integers
    places: Hashes
    bins: Integers  # where each is to go next

    @classmethod
    def join(cls, parts: Sequence["Placed"]) -> "Placed":
        return cls(
            Strings.join([part.documents for part in parts]),
            np.concatenate([part.sources for part in parts]),
            np.concatenate([part.places for part in parts]),
            np.concatenate([part.bins for part in parts]),
        )

    @classmethod
    def from_blob(cls, blob: Bytes) -> "Placed":
        placed: Placed = pickle.loads(blob.data)
        return placed

    @property
    def size(self) -> int:
        return len(self.documents.data) + _BYTES_BESIDE_A_TEXT * len(self.documents)

    def take(self, chosen: Integers) -> "Placed":
        return Placed(
            self.documents.take(chosen),
            self.sources[chosen],
            self.places[chosen],
            self.bins[chosen],
        )


def scatter(parts: Iterable[Placed], buffer_bytes: int) -> Iterator[tuple[int, Placed]]:
    """The documents by their bins, gathered so that the pieces are not too many."""
    for held in batched(parts, lambda part: part.size, buffer_bytes):
        joined = Placed.join(held)
        held.clear()
        order = np.argsort(joined.bins, kind="stable")
        bins, blobs = joined.bins[order], np.cumsum(joined.documents.lengths[order]) // _BLOB_BYTES
        cuts = np.flatnonzero(np.diff(bins) | np.diff(blobs)) + 1
        for start, stop in pairwise([0, *cuts, len(order)]):
            yield int(bins[start]), joined.take(order[start:stop])


def in_order(parts: Iterable[Placed], buffer_bytes: int) -> Iterator[Placed]:
    """By place. The batches are the same in whatever order and pieces the documents arrive."""
    with ScratchFile() as file:
        pile = _Pile(file)
        for part in parts:
            pile.add(part)
        yield from pile.in_order(buffer_bytes)


class _Pile:
    """Documents on the scratch disk. If they are too many to sort, they are dealt by range."""

    def __init__(self, file: ScratchFile) -> None:
        self._file, self._stored = file, list[list[Extent]]()
        self._size, self._low, self._high = 0, 2**64, 0

    def add(self, part: Placed) -> None:
        self._stored.append(self._file.add_object(part))
        self._size += part.size
        self._low, self._high = (
            min(self._low, int(part.places.min())),
            max(self._high, int(part.places.max())),
        )

    def in_order(self, buffer_bytes: int) -> Iterator[Placed]:
        parts = map(self._file.read_object, self._stored)
        if self._size > _SORTED_AT_ONCE and self._low < self._high:
            count = min(2 * self._size // _SORTED_AT_ONCE + 1, _MOST_RANGES)
            low, width = np.uint64(self._low), np.uint64((self._high - self._low) // count + 1)
            binned = (
                replace(part, bins=((part.places - low) // width).astype(np.int64))
                for part in parts
            )
            with ScratchFile() as file:
                piles = [_Pile(file) for _ in range(count)]
                for number, part in scatter(binned, buffer_bytes):
                    piles[number].add(part)
                for pile in piles:
                    yield from pile.in_order(buffer_bytes)
        elif self._stored:
            joined = Placed.join(list(parts))
            yield joined.take(_order_of(joined))


def _order_of(placed: Placed) -> Integers:
    """Among billions of documents a few draw the same place. Their text then decides."""
    order = np.argsort(placed.places)
    if np.diff(placed.places[order]).all():
        return order
    return np.lexsort(
        (hash_strings(placed.documents.data, placed.documents.offsets), placed.places)
    )
