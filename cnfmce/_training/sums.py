"""Summing one large array of counters over all the tasks, a slice in each reducer."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.strings import Bytes
from cnfmce._corpus.model import Batch
from cnfmce._engines.protocol import Corpus
from cnfmce._engines.scratch import Extent, ScratchFile
from cnfmce._kernels import add_counters, pack_counters

_SLICE = 1 << 20  # counters in a blob
_START_BYTES = 8  # a blob begins with the number of its first counter


class Sums:
    """The totals, which stay packed until a slice is asked for. Most are small numbers."""

    def __init__(self, size: int, dtype: Any, packed: dict[int, bytes]) -> None:
        self.size, self._dtype, self._packed = size, dtype, packed

    def slices(self) -> Iterator[NDArray[Any]]:
        for start in range(0, self.size, _SLICE):
            totals = np.zeros(min(_SLICE, self.size - start), self._dtype)
            add_counters(self._packed[start], totals)
            yield totals

    def to_array(self) -> NDArray[Any]:
        totals = np.zeros(self.size, self._dtype)
        for start, packed in self._packed.items():
            add_counters(packed, totals[start : start + _SLICE])
        return totals


def sum_counters(
    corpus: Corpus,
    title: str,
    count: Callable[[Iterator[Batch]], NDArray[Any]],
    size: int,
    dtype: type[np.unsignedinteger[Any]],
) -> NDArray[Any]:
    """One pass, in which each task makes `size` counters from its batches."""
    return packed_sums(corpus, title, count, size, dtype).to_array()


def packed_sums(
    corpus: Corpus,
    title: str,
    count: Callable[[Iterator[Batch]], NDArray[Any]],
    size: int,
    dtype: type[np.unsignedinteger[Any]],
) -> Sums:
    reducers = min(ceil(size / _SLICE), corpus.parallelism)
    mapper, reducer = partial(_slices, count, reducers), partial(_add_slices, size, dtype)
    results = corpus.map_reduce(title, mapper, reducer, reducers)
    return Sums(size, dtype, {start: data for part in results for start, data in part.items()})


def _slices(
    count: Callable[[Iterator[Batch]], NDArray[Any]], reducers: int, batches: Iterator[Batch]
) -> Iterator[tuple[int, bytes]]:
    counters = count(batches)
    for number, start in enumerate(range(0, len(counters), _SLICE)):
        packed = pack_counters(counters[start : start + _SLICE])
        yield number % reducers, start.to_bytes(_START_BYTES, "little") + packed.data


def _add_slices(size: int, dtype: Any, blobs: Iterator[Bytes]) -> dict[int, bytes]:
    """The blobs wait on disk, so that one slice at a time is in memory."""
    waiting: dict[int, list[Extent]] = defaultdict(list)
    summed = {}
    with ScratchFile() as file:
        for blob in blobs:
            start = int.from_bytes(blob[:_START_BYTES].tobytes(), "little")
            waiting[start].append(file.add(blob[_START_BYTES:]))
        for start, extents in waiting.items():
            totals = np.zeros(min(_SLICE, size - start), dtype)
            for extent in extents:
                add_counters(file.read(extent), totals)
            summed[start] = pack_counters(totals).tobytes()
    return summed
