"""Summing one large array of counters over all the tasks, a slice in each reducer."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnfmce._corpus.model import Batch
from cnfmce._engines.protocol import Engine, compress, decompress
from cnfmce._kernels import add_counters, pack_counters

_SLICE = 1 << 20  # counters in a blob


def sum_counters(
    engine: Engine,
    title: str,
    count: Callable[[Iterator[Batch]], NDArray[Any]],
    size: int,
    dtype: type[np.unsignedinteger[Any]],
) -> NDArray[Any]:
    slices = -(-size // _SLICE)
    shards = min(slices, engine.cores)
    mapper, reducer = partial(_slices, count, shards), partial(_add_slices, size, dtype)
    totals = np.zeros(size, dtype)
    for summed in engine.run(title, mapper, reducer, shards):
        for start, blob in summed.items():
            add_counters(decompress(blob), totals[start : start + _SLICE])
    return totals


def _slices(
    count: Callable[[Iterator[Batch]], NDArray[Any]], shards: int, batches: Iterator[Batch]
) -> Iterator[tuple[int, bytes]]:
    counters = count(batches)
    for number, start in enumerate(range(0, len(counters), _SLICE)):
        packed = compress(pack_counters(counters[start : start + _SLICE]))
        yield number % shards, start.to_bytes(8, "little") + packed


def _add_slices(size: int, dtype: Any, _: int, blobs: Iterator[bytes]) -> dict[int, bytes]:
    totals: dict[int, NDArray[Any]] = {}
    for blob in blobs:
        start = int.from_bytes(blob[:8], "little")
        if start not in totals:
            totals[start] = np.zeros(min(_SLICE, size - start), dtype)
        add_counters(decompress(blob[8:]), totals[start])
    return {start: compress(pack_counters(counters)) for start, counters in totals.items()}
