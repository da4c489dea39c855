"""A pass over an RDD of records: map, shuffle and reduce."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from pyspark import RDD, StorageLevel

from cnfmce._base.settings import Source
from cnfmce._base.strings import Bytes
from cnfmce._engines.protocol import Blob, Corpus, Engine, Mapper, Reducer, T
from cnfmce._engines.spark.jobs import collect, errors_for_the_driver
from cnfmce._engines.spark.session import is_local
from cnfmce._engines.tasks import Receipt, Record

Rows: TypeAlias = Iterable[tuple[int, bytes]]
_RECEIPT_KEY = -1
_SIZE_BYTES = 8  # before a compressed blob
_ZSTD_LEVEL_FOR_A_NETWORK, _ZSTD_LEVEL_FOR_A_DISK = 1, -20


class SparkCorpus(Corpus):
    def __init__(
        self, engine: Engine, sources: Sequence[Source], text_bytes: int, records: "RDD[Record]"
    ) -> None:
        super().__init__(engine, sources, text_bytes, records.getNumPartitions())
        self._records = records

    def cache(self) -> Callable[[], bool]:
        """Keep the records on the executors' disks, until the result is called.

        Spark sends each task to the executor that has its records, and reads a lost one's again.
        """
        self._records.persist(StorageLevel.DISK_ONLY)
        return self._drop_cache

    def _drop_cache(self) -> bool:
        was_cached = self._records.is_cached
        if was_cached:
            self._records.unpersist(blocking=True)
        return was_cached

    def _run(
        self, title: str, mapper: Mapper, reducer: Reducer[T], reducers: int
    ) -> tuple[list[T], list[Receipt]]:
        is_alone = is_local(self._records.context)
        level = _ZSTD_LEVEL_FOR_A_DISK if is_alone else _ZSTD_LEVEL_FOR_A_NETWORK
        mapped = self._records.mapPartitionsWithIndex(partial(_map_task, mapper, level))
        shuffled = mapped.partitionBy(reducers, _reducer_of)
        reduced = collect(shuffled.mapPartitions(partial(_reduce_task, reducer)), title)
        _, receipts = reduced[_reducer_of(_RECEIPT_KEY)]
        return [result for result, _ in reduced], [receipts[task] for task in sorted(receipts)]


def _reducer_of(key: int) -> int:
    return 0 if key == _RECEIPT_KEY else key


def _map_task(mapper: Mapper, level: int, task: int, records: Iterable[Record]) -> Rows:
    receipt = Receipt()
    with errors_for_the_driver():
        for number, blob in mapper(receipt.batches_of(records)):
            compressed = _compress(blob, level)
            receipt.shuffled_bytes += len(compressed)
            yield number, compressed
    yield _RECEIPT_KEY, pickle.dumps({task: receipt})


def _reduce_task(reducer: Reducer[Any], rows: Rows) -> Iterator[tuple[Any, dict[int, Receipt]]]:
    receipts: dict[int, Receipt] = {}

    def blobs() -> Iterator[Bytes]:
        for key, blob in rows:
            if key == _RECEIPT_KEY:
                receipts.update(pickle.loads(blob))
            else:
                yield _decompress(blob)

    with errors_for_the_driver():
        yield reducer(blobs()), receipts


def _compress(blob: Blob, level: int) -> bytes:
    packed: bytes = pa.Codec("zstd", level).compress(blob, asbytes=True)
    return len(blob).to_bytes(_SIZE_BYTES, "little") + packed


def _decompress(blob: bytes) -> Bytes:
    size = int.from_bytes(blob[:_SIZE_BYTES], "little")
    return np.frombuffer(
        pa.Codec("zstd").decompress(memoryview(blob)[_SIZE_BYTES:], size), np.uint8
    )
