"""In a task under Spark Connect: between Python's objects and rows of a number and a blob."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import SparkFiles, TaskContext

from cnfmce._base.batching import batched
from cnfmce._base.strings import Strings, as_arrow, as_integers
from cnfmce._engines.spark.transport import Step

PIECE_BYTES = 8 << 20  # an object may be larger than one message of gRPC, so it goes in pieces


def run_steps(steps: Sequence[Step], batches: Iterator[Any]) -> Iterator[Any]:
    task = TaskContext.get()
    for step in steps:
        batches = iter(step(task.partitionId() if task else 0, batches))
    return batches


@lru_cache(maxsize=4)  # a worker runs one task after another
def load_shared(name: str) -> Any:
    with open(SparkFiles.get(name), "rb") as file:
        return pickle.load(file)


def own_item(items: Callable[[], list[bytes]], _: int, batches: Iterator[Any]) -> Iterator[Any]:
    for batch in batches:
        yield from (pickle.loads(items()[number]) for number in batch.column(0).to_pylist())


def called(_: int, functions: Iterator[Callable[[], Any]]) -> Iterator[Any]:
    return (function() for function in functions)


def from_objects(_: int, objects: Iterator[Any]) -> Iterator[Any]:
    """Turn objects into rows. A row's number says how many more pieces its object has."""
    for value in objects:
        data = memoryview(pickle.dumps(value, protocol=5))
        starts = range(0, len(data), PIECE_BYTES)
        for done, start in enumerate(starts, 1):
            yield _batch([(len(starts) - done, data[start : start + PIECE_BYTES])])


def to_objects(_: int, batches: Iterator[Any]) -> Iterator[Any]:
    pieces = []
    for batch in batches:
        for more, piece in zip(as_integers(batch.column(0)), batch.column(1), strict=True):
            pieces.append(piece.as_buffer())
            if not more:
                yield pickle.loads(pieces[0] if len(pieces) == 1 else b"".join(pieces))
                pieces = []


def from_pairs(
    keys: Sequence[int], partition: int, pairs: Iterator[tuple[int, bytes]]
) -> Iterator[Any]:
    """Turn a mapper's pairs into rows.

    Spark skips a task that has no rows, so the first one sends an empty blob to each.
    """
    if partition == 0:
        yield _batch([(key, b"") for key in keys])
    keyed = ((keys[number], blob) for number, blob in pairs)
    yield from map(_batch, batched(keyed, lambda row: len(row[1]), PIECE_BYTES))


def to_blobs(_: int, batches: Iterator[Any]) -> Iterator[Any]:
    blobs = (blob.as_buffer() for batch in batches for blob in batch.column(1))
    return (memoryview(blob).cast("B") for blob in blobs if len(blob))


def _batch(rows: Iterable[tuple[int, Any]]) -> Any:
    numbers, blobs = zip(*rows, strict=True)
    columns = [as_arrow(np.array(numbers, np.int64)), Strings.of(blobs).to_arrow().cast("binary")]
    return pa.record_batch(columns, ["number", "blob"])
