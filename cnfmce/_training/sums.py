"""Summing large rows of counters over all the tasks, a slice in each reducer."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.strings import Bytes, Integers
from cnfmce._corpus.datatypes import Batch
from cnfmce._engines.protocol import Corpus
from cnfmce._engines.scratch import Extent, ScratchFile
from cnfmce._kernels import add_counters, pack_counters

Count: TypeAlias = Callable[[Iterator[Batch]], Iterable[NDArray[Any]]]  # the rows of one task
Place: TypeAlias = tuple[int, int]  # of a slice: its row, and its first counter
_SMALLEST_SLICE, _LARGEST_SLICE = 1 << 12, 1 << 20  # counters in a blob
_PLACE_BYTES = 16  # with which a blob begins


@dataclass(frozen=True)
class Sums:
    """The totals, which stay packed until they are asked for. Most are small numbers."""

    size: int
    step: int
    dtype: Any
    packed: dict[Place, Bytes]

    def slices(self) -> Iterator[NDArray[Any]]:
        """Of the first row."""
        for start in range(0, self.size, _LARGEST_SLICE):
            yield self.add_to(
                np.zeros(min(_LARGEST_SLICE, self.size - start), self.dtype), 0, start
            )

    def add_to(self, totals: NDArray[Any], row: int, start: int = 0) -> NDArray[Any]:
        for at in range(0, len(totals), self.step):
            add_counters(self.packed[row, start + at], totals[at : at + self.step])
        return totals


def sum_rows(
    corpus: Corpus, title: str, count: Count, size: int, registers: int | None = None
) -> Integers:
    """One pass, in which each task makes rows of `size` counters from its batches.

    The row with the number `registers` has sets of bits, which are merged by OR.
    """
    sums = packed_sums(corpus, title, count, size, np.uint64, registers)
    totals = np.zeros((max(sums.packed)[0] + 1, size), np.uint64)
    for number, row in enumerate(totals):
        sums.add_to(row, number)
    return totals.view(np.int64)


def packed_sums(
    corpus: Corpus,
    title: str,
    count: Count,
    size: int,
    dtype: type[np.unsignedinteger[Any]],
    registers: int | None = None,
) -> Sums:
    step = _LARGEST_SLICE
    while step > _SMALLEST_SLICE and step * corpus.parallelism > size:  # a slice for every core
        step //= 2
    reducers = min(-(-size // step), corpus.parallelism)
    mapper = partial(_slices, count, step, reducers)
    reducer = partial(_add_slices, size, step, dtype, registers)
    results = corpus.map_reduce(title, mapper, reducer, reducers)
    return Sums(size, step, dtype, {at: data for part in results for at, data in part.items()})


def _slices(
    count: Count, step: int, reducers: int, batches: Iterator[Batch]
) -> Iterator[tuple[int, Bytes]]:
    for row, counters in enumerate(count(batches)):
        for start in range(0, len(counters), step):
            place = np.array([row, start], np.int64).view(np.uint8)
            packed = pack_counters(counters[start : start + step])
            yield (row + start // step) % reducers, np.concatenate([place, packed])


def _add_slices(
    size: int, step: int, dtype: Any, registers: int | None, blobs: Iterator[Bytes]
) -> dict[Place, Bytes]:
    """The blobs wait on disk, so that one slice at a time is in memory."""
    waiting: dict[Place, list[Extent]] = defaultdict(list)
    summed = {}
    with ScratchFile() as file:
        for blob in blobs:
            row, start = blob[:_PLACE_BYTES].view(np.int64).tolist()
            waiting[row, start].append(file.add(blob[_PLACE_BYTES:]))
        for (row, start), extents in waiting.items():
            totals = np.zeros(min(step, size - start), dtype)
            for extent in extents:
                add_counters(file.read(extent), totals, row == registers)
            summed[row, start] = pack_counters(totals).copy()
    return summed
