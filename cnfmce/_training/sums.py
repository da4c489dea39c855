"""Summing one large array of counters over all the tasks, a slice in each reducer."""

from collections.abc import Callable, Iterator
from functools import partial
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.strings import Bytes
from cnfmce._corpus.model import Batch
from cnfmce._engines.protocol import Corpus
from cnfmce._kernels import add_counters, pack_counters

_SLICE = 1 << 20  # counters in a blob
_START_BYTES = 8  # a blob begins with the number of its first counter


def sum_counters(
    corpus: Corpus,
    title: str,
    count: Callable[[Iterator[Batch]], NDArray[Any]],
    size: int,
    dtype: type[np.unsignedinteger[Any]],
) -> NDArray[Any]:
    """One pass, in which each task makes `size` counters from its batches."""
    reducers = min(ceil(size / _SLICE), corpus.parallelism)
    mapper, reducer = partial(_slices, count, reducers), partial(_add_slices, size, dtype)
    totals = np.zeros(size, dtype)
    for summed in corpus.map_reduce(title, mapper, reducer, reducers):
        for start, packed in summed.items():
            add_counters(packed, totals[start : start + _SLICE])
    return totals


def _slices(
    count: Callable[[Iterator[Batch]], NDArray[Any]], reducers: int, batches: Iterator[Batch]
) -> Iterator[tuple[int, bytes]]:
    counters = count(batches)
    for number, start in enumerate(range(0, len(counters), _SLICE)):
        packed = pack_counters(counters[start : start + _SLICE])
        yield number % reducers, start.to_bytes(_START_BYTES, "little") + packed.data


def _add_slices(size: int, dtype: Any, blobs: Iterator[Bytes]) -> dict[int, bytes]:
    totals: dict[int, NDArray[Any]] = {}
    for blob in blobs:
        start = int.from_bytes(blob[:_START_BYTES].tobytes(), "little")
        if start not in totals:
            totals[start] = np.zeros(min(_SLICE, size - start), dtype)
        add_counters(blob[_START_BYTES:], totals[start])
    return {start: pack_counters(totals.pop(start)).tobytes() for start in list(totals)}
