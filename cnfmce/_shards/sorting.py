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
class KeyedDocuments:
    documents: Strings
    sources: Integers
    places: Hashes
    bins: Integers  # where each is to go next

    @classmethod
    def join(cls, batches: Sequence["KeyedDocuments"]) -> "KeyedDocuments":
        return cls(
            Strings.join([batch.documents for batch in batches]),
            np.concatenate([batch.sources for batch in batches]),
            np.concatenate([batch.places for batch in batches]),
            np.concatenate([batch.bins for batch in batches]),
        )

    @classmethod
    def from_blob(cls, blob: Bytes) -> "KeyedDocuments":
        keyed: KeyedDocuments = pickle.loads(blob.data)
        return keyed

    @property
    def size(self) -> int:
        return len(self.documents.data) + _BYTES_BESIDE_A_TEXT * len(self.documents)

    def take(self, chosen: Integers) -> "KeyedDocuments":
        return KeyedDocuments(
            self.documents.take(chosen),
            self.sources[chosen],
            self.places[chosen],
            self.bins[chosen],
        )


def scatter(
    batches: Iterable[KeyedDocuments], buffer_bytes: int
) -> Iterator[tuple[int, KeyedDocuments]]:
    """Yield the documents by their bins, gathered so that each bin gets few batches."""
    for held in batched(batches, lambda batch: batch.size, buffer_bytes):
        joined = KeyedDocuments.join(held)
        held.clear()
        order = np.argsort(joined.bins, kind="stable")
        bins, blobs = joined.bins[order], np.cumsum(joined.documents.lengths[order]) // _BLOB_BYTES
        edges = np.flatnonzero(np.diff(bins) | np.diff(blobs)) + 1
        for start, stop in pairwise([0, *edges, len(order)]):
            yield int(bins[start]), joined.take(order[start:stop])


def in_order(batches: Iterable[KeyedDocuments], buffer_bytes: int) -> Iterator[KeyedDocuments]:
    """Sort documents by their places.

    The batches are the same in whatever order and batches the documents arrive.
    """
    with ScratchFile() as file:
        run = _SpillRun(file)
        for batch in batches:
            run.add(batch)
        yield from run.in_order(buffer_bytes)


class _SpillRun:
    """This holds documents on the scratch disk.

    If they are too many to sort, they are divided by range.
    """

    def __init__(self, file: ScratchFile) -> None:
        self._file, self._stored = file, list[list[Extent]]()
        self._size, self._low, self._high = 0, 2**64, 0

    def add(self, batch: KeyedDocuments) -> None:
        self._stored.append(self._file.add_object(batch))
        self._size += batch.size
        self._low = min(self._low, int(batch.places.min()))
        self._high = max(self._high, int(batch.places.max()))

    def in_order(self, buffer_bytes: int) -> Iterator[KeyedDocuments]:
        batches = map(self._file.read_object, self._stored)
        if self._size > _SORTED_AT_ONCE and self._low < self._high:
            count = min(2 * self._size // _SORTED_AT_ONCE + 1, _MOST_RANGES)
            low, width = np.uint64(self._low), np.uint64((self._high - self._low) // count + 1)
            binned = (
                replace(batch, bins=((batch.places - low) // width).astype(np.int64))
                for batch in batches
            )
            with ScratchFile() as file:
                runs = [_SpillRun(file) for _ in range(count)]
                for number, batch in scatter(binned, buffer_bytes):
                    runs[number].add(batch)
                for run in runs:
                    yield from run.in_order(buffer_bytes)
        elif self._stored:
            joined = KeyedDocuments.join(list(batches))
            yield joined.take(_order_of(joined))


def _order_of(keyed: KeyedDocuments) -> Integers:
    """Return the order of the documents by their places.

    Among billions of documents a few draw the same place. Their text then decides.
    """
    order = np.argsort(keyed.places)
    if np.diff(keyed.places[order]).all():
        return order
    return np.lexsort((hash_strings(keyed.documents.data, keyed.documents.offsets), keyed.places))
