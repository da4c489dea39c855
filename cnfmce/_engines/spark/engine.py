"""The engine that runs tasks on Spark.

It uses RDDs of a few large blobs. They need no query planning, they place each blob exactly, and
they behave the same in Spark 3.5 and 4.
"""

import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from py4j.protocol import Py4JError
from pyspark import RDD, SparkContext, SparkFiles, StorageLevel

from cnfmce._base.errors import InputError
from cnfmce._base.settings import Resources, Source
from cnfmce._corpus.model import Batch, Split
from cnfmce._corpus.plan import Plan
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._engines.protocol import Corpus, Item, T
from cnfmce._engines.spark.cores import configured_cores
from cnfmce._engines.spark.corpus import SparkCorpus
from cnfmce._engines.spark.jobs import collect, errors_for_the_driver
from cnfmce._engines.spark.session import is_local, is_submitted, keeping_interrupts, spark_context
from cnfmce._engines.tasks import Record, has_room_for_cache, joined, read_records, task_count
from cnfmce._mce.encoder import Tables


@contextmanager
def spark_engine(resources: Resources, session: Any) -> Iterator["SparkEngine"]:
    """Spark starts when it is first needed, so that bad input is refused without the wait."""
    with keeping_interrupts(), ExitStack() as cleanup:
        engine = SparkEngine(resources, session, cleanup)
        if is_submitted():  # YARN fails a driver that has started no session after 100 seconds
            _ = engine.context
        yield engine


class SparkEngine:
    def __init__(self, resources: Resources, session: Any, cleanup: ExitStack) -> None:
        self._resources, self._session, self._cleanup = resources, session, cleanup

    @cached_property
    def context(self) -> SparkContext:
        return self._cleanup.enter_context(spark_context(self._session, self._resources))

    @cached_property
    def cores(self) -> int:
        return configured_cores(dict(self.context.getConf().getAll()))

    @property
    def versions(self) -> dict[str, str]:
        return {"spark": self.context.version}

    def share(self, value: T) -> Callable[[], T]:
        broadcast = self.context.broadcast(value)
        self._release_at_exit(broadcast.destroy)
        return partial(getattr, broadcast, "value")

    def share_tables(self, tables: Tables) -> Callable[[], Tables]:
        context = self.context  # which makes the folder below
        # Spark hands every added file to each later executor, so these last as long as it does.
        folder = Path(tempfile.mkdtemp(prefix="cnfmce-", dir=SparkFiles.getRootDirectory()))
        names = [f"cnfmce-{uuid.uuid4().hex}.npy" for _ in tables]  # Spark caches files by name
        for name, table in zip(names, tables, strict=True):
            with (folder / name).open("wb") as file:
                np.lib.format.write_array_header_1_0(
                    file, np.lib.format.header_data_from_array_1_0(table)
                )
                file.write(table.view(np.uint8).data)  # np.save would hide a full disk's errno
        if is_local(context):  # its workers can read our files
            return partial(_map_tables, names, folder.joinpath)
        for name in names:
            context.addFile(str(folder / name))
        return partial(_map_tables, names, SparkFiles.get)

    def map(self, title: str, function: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
        if not items:
            return []
        return collect(self._one_task_each(items).map(partial(_call, function)), title)

    def read_files(self, plan: Plan, *, cache: bool) -> Corpus:
        tasks = plan.tasks(self._task_count(plan.text_bytes))
        cache = cache and self._resources.disk_cache
        if cache and is_local(self.context):
            cache = has_room_for_cache(plan.text_bytes, SparkFiles.getRootDirectory())
        read = partial(_read_splits, plan.sources, plan.cut, cache)
        corpus = SparkCorpus(
            self, plan.sources, plan.text_bytes, self._one_task_each(tasks).flatMap(read)
        )
        if cache:
            self._release_at_exit(corpus.cache())
        return corpus

    def read_batches(
        self, batches: Iterable[Batch], source: Source, stats: ReadStatistics
    ) -> Corpus:
        """Each batch is a broadcast, which Spark spills to disk and sends on demand."""
        shared: list[Callable[[], Record]] = [self.share(batch) for batch in batches]
        shared.append(self.share([stats]))
        parts = [self._one_task_each([None]).map(partial(_get, record)) for record in shared]
        return self._read_once(self.context.union(parts), source)

    def read_dataframe(self, frame: Any, source: Source, *, cut: bool) -> Corpus:
        from cnfmce._engines.spark.dataframes import records_of

        _ = self.context  # refuses Spark Connect
        return self._read_once(records_of(frame, source, cut), source)

    def _read_once(self, records: "RDD[Record]", source: Source) -> Corpus:
        """Keep records of unknown size on the executors' disks, and then spread them over tasks."""
        records.persist(StorageLevel.DISK_ONLY)
        self._release_at_exit(records.unpersist)
        sizes = collect(records.flatMap(_sizes), f"reading the {source.name}")
        text_bytes = sum(size for size, _ in sizes)
        if not text_bytes:
            raise InputError(f"the corpus is empty: the {source.name} holds no text")
        tasks = self._task_count(text_bytes)
        if records.getNumPartitions() >= tasks:
            spread = records.coalesce(tasks)
        else:  # `repartition` would move ten records at a time
            spread = records.mapPartitionsWithIndex(_numbered).partitionBy(tasks, int).values()
        corpus = SparkCorpus(self, [source], text_bytes, spread)
        corpus.split_sizes = [documents for _, documents in sizes]
        return corpus

    def _task_count(self, text_bytes: int) -> int:
        return task_count(self._resources, self.cores, text_bytes)

    def _one_task_each(self, items: Sequence[Any]) -> Any:
        return self.context.parallelize(list(items), len(items))

    def _release_at_exit(self, release: Callable[[], object]) -> None:
        def attempt() -> None:
            with suppress(Py4JError, OSError):  # a JVM that is gone has released it
                release()

        self._cleanup.callback(attempt)


def _call(function: Callable[[Item], T], item: Item) -> T:
    with errors_for_the_driver():
        return function(item)


def _get(shared: Callable[[], Record], _: None) -> Record:
    return shared()


def _sizes(record: Record) -> list[tuple[int, int]]:
    return [] if isinstance(record, Batch) else [(stats.bytes, stats.parts) for stats in record]


def _numbered(partition: int, records: Iterable[Record]) -> Iterator[tuple[int, Record]]:
    return enumerate(records, partition)


def _read_splits(
    sources: Sequence[Source], cut: bool, for_cache: bool, splits: list[Split]
) -> Iterator[Record]:
    records = read_records(sources, cut, splits)
    with errors_for_the_driver():
        yield from joined(records) if for_cache else records


def _map_tables(names: Sequence[str], locate: Callable[[str], str | Path]) -> Tables:
    return [np.load(locate(name), mmap_mode="r") for name in names]
