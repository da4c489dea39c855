"""The engine that runs a job's mappers and reducers on Spark.

It uses RDDs of a few large blobs. They need no query planning, they place each shard exactly, and
they behave the same in Spark 3.5 and 4.
"""

import logging
import pickle
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
from py4j.protocol import Py4JError
from pyspark import RDD, SparkContext, SparkFiles

from cnfmce._base.errors import CnfmceError
from cnfmce._base.settings import Resources, Source
from cnfmce._corpus.model import Batch, Split
from cnfmce._corpus.plan import Plan, check_statistics, warn_of_skipped
from cnfmce._corpus.reading import read_splits
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._engines.protocol import Mapper
from cnfmce._engines.spark.jobs import collect, errors_for_the_driver
from cnfmce._engines.spark.session import spark_context
from cnfmce._mce.encoder import Tables

log = logging.getLogger(__name__)

T = TypeVar("T")
Rows: TypeAlias = Iterable[tuple[int, bytes]]
_RECEIPTS = (
    -1
)  # the key of each task's source_stats. Accumulators would double when a task is redone
TASK_BYTES = 256 << 20  # large, since each task ships a sketch and its own copy of common keys


class SparkEngine:
    def __init__(
        self,
        context: SparkContext,
        sources: Sequence[Source],
        text_bytes: int,
        read: Callable[[Mapper], "RDD[tuple[int, bytes]]"],
        cleanup: ExitStack,
    ) -> None:
        self.context, self.sources, self.text_bytes = context, sources, text_bytes
        self.source_stats: list[ReadStatistics] = []
        self.shuffled_bytes = 0
        self._read, self._cleanup = read, cleanup

    @property
    def cores(self) -> int:
        return self.context.defaultParallelism

    def share(self, value: T) -> Callable[[], T]:
        broadcast = self.context.broadcast(value)
        self._cleanup.callback(_release, broadcast)
        return partial(getattr, broadcast, "value")

    def share_tables(self, tables: Tables) -> Callable[[], Tables]:
        # Spark hands every added file to each later executor, so these last as long as it does.
        folder = Path(tempfile.mkdtemp(prefix="cnfmce-", dir=SparkFiles.getRootDirectory()))
        names = [f"cnfmce-{uuid.uuid4().hex}.npy" for _ in tables]  # Spark caches files by name
        for name, table in zip(names, tables, strict=True):
            with (folder / name).open("wb") as file:
                np.lib.format.write_array_header_1_0(
                    file, np.lib.format.header_data_from_array_1_0(table)
                )
                file.write(table.view(np.uint8).data)  # np.save would hide a full disk's errno
            self.context.addFile(str(folder / name))
        return partial(_map_tables, names)

    def run(
        self, title: str, mapper: Mapper, reducer: Callable[[int, Iterator[bytes]], T], shards: int
    ) -> list[T]:
        shuffled = self._read(mapper).partitionBy(shards, partial(max, 0))
        results = collect(shuffled.mapPartitionsWithIndex(partial(_reduce, reducer)), title)
        receipts = sorted(results[0][1], key=lambda receipt: receipt[0])
        self.shuffled_bytes += sum(size for _, size, _ in receipts)
        self.settle([source_stats for _, _, source_stats in receipts])
        return [result for result, _ in results]

    def settle(self, by_task: Sequence[Sequence[ReadStatistics]]) -> None:
        """Check what a pass has read, against the limits and against the passes before it."""
        source_stats = [sum(parts, ReadStatistics()) for parts in zip(*by_task, strict=True)]
        check_statistics(self.sources, source_stats or [ReadStatistics()])
        if not self.source_stats:
            for source, stats in zip(self.sources, source_stats, strict=True):
                log.info(
                    "%s: %s documents, %s bytes",
                    source.name, f"{stats.documents:,}", f"{stats.bytes:,}",
                )  # fmt: skip
            warn_of_skipped(self.sources, source_stats)
        elif [(a.parts, a.bytes) for a in source_stats] != [
            (b.parts, b.bytes) for b in self.source_stats
        ]:
            raise CnfmceError(
                "the corpus changed while it was being read: run again once it is still"
            )
        self.source_stats = source_stats


def task_count(context: SparkContext, resources: Resources, text_bytes: int) -> int:
    cores = context.defaultParallelism
    return resources.partitions or cores * max(1, -(-text_bytes // (cores * TASK_BYTES)))


@contextmanager
def engine_for_files(plan: Plan, resources: Resources, spark: Any) -> Iterator[SparkEngine]:
    with spark_context(spark, resources) as context, engine_on(context, plan, resources) as engine:
        yield engine


@contextmanager
def engine_on(context: SparkContext, plan: Plan, resources: Resources) -> Iterator[SparkEngine]:
    def read(mapper: Mapper) -> "RDD[tuple[int, bytes]]":
        tasks = plan.tasks(task_count(context, resources, plan.text_bytes))
        work = partial(_map_splits, mapper, plan.sources, plan.cut)
        return context.parallelize(list(enumerate(tasks)), len(tasks)).flatMap(work)

    with ExitStack() as cleanup:
        yield SparkEngine(context, plan.sources, plan.text_bytes, read, cleanup)


def _map_splits(
    mapper: Mapper, sources: Sequence[Source], cut: bool, task: tuple[int, list[Split]]
) -> Rows:
    source_stats = [ReadStatistics() for _ in sources]
    return map_task(mapper, task[0], read_splits(task[1], sources, source_stats, cut), source_stats)


def map_task(
    mapper: Mapper, number: int, batches: Iterator[Batch], source_stats: list[ReadStatistics]
) -> Rows:
    size = 0
    with errors_for_the_driver():
        for shard, blob in mapper(batches):
            size += len(blob)
            yield shard, blob
    yield _RECEIPTS, pickle.dumps((number, size, source_stats))


def _reduce(
    reducer: Callable[[int, Iterator[bytes]], T], shard: int, rows: Rows
) -> Iterator[tuple[T, list[Any]]]:
    receipts = []

    def blobs() -> Iterator[bytes]:
        for key, blob in rows:
            if key == _RECEIPTS:
                receipts.append(pickle.loads(blob))
            else:
                yield bytes(blob)

    with errors_for_the_driver():
        yield reducer(shard, blobs()), receipts


def _release(broadcast: Any) -> None:
    with suppress(Py4JError, OSError):  # a JVM that is gone has released it
        broadcast.destroy()


def _map_tables(names: Sequence[str]) -> Tables:
    return [np.load(SparkFiles.get(name), mmap_mode="r") for name in names]
