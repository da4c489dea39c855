"""The engine that runs tasks on Spark, classic or through Connect."""

import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cnfmce._base.errors import InputError
from cnfmce._base.settings import Resources, Source
from cnfmce._corpus.datatypes import Batch, Section
from cnfmce._corpus.plan import Plan
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._engines.protocol import Corpus, Item, T
from cnfmce._engines.spark.classic import Classic
from cnfmce._engines.spark.cores import configured_cores
from cnfmce._engines.spark.corpus import SparkCorpus
from cnfmce._engines.spark.dataframes import records_of, texts_of
from cnfmce._engines.spark.jobs import errors_for_the_driver
from cnfmce._engines.spark.rereading import FirstReading, checksum_of
from cnfmce._engines.spark.session import (
    connect_session,
    is_local_master,
    is_submitted,
    keeping_interrupts,
    spark_context,
)
from cnfmce._engines.spark.transport import Partitions, Transport
from cnfmce._engines.tasks import (
    LARGEST_TASK_BYTES,
    LONG_TASK_BYTES,
    Record,
    has_room_for_cache,
    joined,
    read_records,
    task_count,
)
from cnfmce._mce.encoder import Tables

# pyspark holds up to 1,000 items before it looks at their size, so those that it moves are small.
_SPREAD_BYTES = 64 << 10


@contextmanager
def spark_engine(resources: Resources, session: Any) -> Iterator["SparkEngine"]:
    """Open an engine on Spark.

    Spark starts when it is first needed, so that bad input is refused without the wait.
    """
    with keeping_interrupts(), ExitStack() as cleanup:
        engine = SparkEngine(resources, session, cleanup)
        if is_submitted():  # YARN fails a driver that has started no session after 100 seconds
            _ = engine.transport
        yield engine


class SparkEngine:
    def __init__(self, resources: Resources, session: Any, cleanup: ExitStack) -> None:
        self._resources, self._session, self._cleanup = resources, session, cleanup

    @cached_property
    def transport(self) -> Transport:
        if session := connect_session(self._session, self._resources, self._cleanup):
            from cnfmce._engines.spark.connect import Connect

            return Connect(session, self._cleanup)
        context = self._cleanup.enter_context(spark_context(self._session, self._resources))
        return Classic(context, self._cleanup)

    @cached_property
    def cores(self) -> int:
        return configured_cores(self.transport.properties)

    @property
    def versions(self) -> dict[str, str]:
        return {"spark": self.transport.version}

    def share(self, value: T) -> Callable[[], T]:
        return self.transport.share(value)

    def share_tables(self, tables: Tables) -> Callable[[], Tables]:
        names = [f"cnfmce-{uuid.uuid4().hex}.npy" for _ in tables]  # Spark caches files by name

        def write(folder: Path) -> list[str]:
            for name, table in zip(names, tables, strict=True):
                with (folder / name).open("wb") as file:
                    header = np.lib.format.header_data_from_array_1_0(table)
                    np.lib.format.write_array_header_1_0(file, header)
                    file.write(table.view(np.uint8).data)  # np.save would hide a full disk's errno
            return names

        return partial(_map_tables, names, self.transport.share_files(write))

    def map(self, title: str, function: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
        if not items:
            return []
        return self.transport.one_task_each(items).map(partial(_call, function)).collect(title)

    def read_files(self, plan: Plan, *, cache: bool, long_tasks: bool = False) -> Corpus:
        largest = (
            LARGEST_TASK_BYTES if not long_tasks else inf if self._is_local else LONG_TASK_BYTES
        )
        tasks = plan.tasks(task_count(self._resources, self.cores, plan.text_bytes, largest))
        cache = cache and self._resources.disk_cache
        if cache and (scratch := self.transport.local_scratch):
            cache = has_room_for_cache(plan.text_bytes, scratch)
        records = self.transport.one_task_each(tasks).map(
            partial(_read_sections, plan.sources, plan.in_parts, cache)
        )
        kept = self._persisted(records) if cache else None
        return SparkCorpus(self, plan.sources, plan.text_bytes, records, kept, self._is_local)

    def hold(self, tasks: Sequence[list[Batch]], text_bytes: int) -> Corpus:
        records = self.transport.from_shared(list(map(self.share, tasks))).map(_flattened)
        return SparkCorpus(self, (), text_bytes, records, None, self._is_local)

    def read_batches(
        self, batches: Iterable[Batch], source: Source, stats: ReadStatistics
    ) -> Corpus:
        """Open batches as a corpus.

        Each batch is shared, so Spark keeps it on a disk and sends it on demand.
        """
        shared: list[Callable[[], Record]] = [self.share(batch) for batch in batches]
        shared.append(self.share([stats]))
        return self._read_once(self.transport.from_shared(shared), source, ordered=False)

    def read_dataframe(
        self, frame: Any, source: Source, *, in_parts: bool, ordered: bool
    ) -> Corpus:
        texts = texts_of(frame, source, ordered=ordered)
        records = self.transport.from_frame(texts, partial(records_of, source, in_parts))
        return self._read_once(records, source, ordered=ordered)

    def _read_once(self, records: Partitions, source: Source, *, ordered: bool) -> Corpus:
        """Keep records of unknown size on the executors' disks, and then spread them over tasks."""
        records = self._persisted(records) or records
        surveys = records.map(partial(_survey, ordered)).collect(f"reading the {source.name}")
        text_bytes = sum(survey.text_bytes for survey in surveys)
        if not text_bytes:
            raise InputError(f"the corpus is empty: the {source.name} holds no text")
        tasks = task_count(self._resources, self.cores, text_bytes)
        if (records.count or 0) >= tasks:
            spread = records.coalesce(tasks)
        else:
            spread = records.map(partial(_dealt, tasks)).shuffle(tasks).map(_unpickled)
        first = FirstReading(sum(survey.checksum for survey in surveys), ordered)
        corpus = SparkCorpus(self, [source], text_bytes, spread, None, self._is_local, first)
        corpus.section_sizes = [0] * (1 + max(survey.section for survey in surveys))
        for survey in surveys:
            corpus.section_sizes[survey.section] += survey.documents
        return corpus

    @property
    def _is_local(self) -> bool:
        return is_local_master(self.transport.properties.get("spark.master", ""))

    def _persisted(self, records: Partitions) -> Partitions | None:
        if kept := records.persist():
            self._cleanup.callback(kept.unpersist)
        return kept


def _call(function: Callable[[Item], T], _: int, items: Iterator[Item]) -> Iterator[T]:
    with errors_for_the_driver():
        yield from map(function, items)


class _Survey(NamedTuple):
    """This holds what the first reading found in one batch."""

    section: int
    documents: int
    text_bytes: int
    checksum: int


def _survey(ordered: bool, _: int, records: Iterator[Record]) -> Iterator[_Survey]:
    for batch in records:
        if isinstance(batch, Batch):
            documents, checksum = batch.documents, checksum_of(batch, ordered)
            yield _Survey(batch.section, len(documents), len(documents.data), checksum)


def _dealt(tasks: int, partition: int, records: Iterator[Record]) -> Iterator[tuple[int, bytes]]:
    pieces = (piece for record in records for piece in _in_pieces(record))
    for number, piece in enumerate(pieces, partition):
        yield number % tasks, pickle.dumps(piece)


def _in_pieces(record: Record) -> Iterator[Record]:
    if not isinstance(record, Batch):
        yield record
        return
    for first, some in record.documents.runs(_SPREAD_BYTES):
        documents = replace(record.documents, **vars(some))
        yield record._replace(documents=documents, first=record.first + first)


def _flattened(_: int, lists: Iterator[list[Batch]]) -> Iterator[Record]:
    return chain.from_iterable(lists)


def _unpickled(_: int, blobs: Iterator[bytes]) -> Iterator[Record]:
    return map(pickle.loads, blobs)


def _read_sections(
    sources: Sequence[Source],
    in_parts: bool,
    for_cache: bool,
    _: int,
    tasks: Iterator[list[Section]],
) -> Iterator[Record]:
    with errors_for_the_driver():
        for sections in tasks:
            records = read_records(sources, in_parts, sections)
            yield from joined(records) if for_cache else records


def _map_tables(names: Sequence[str], locate: Callable[[str], str | Path]) -> Tables:
    return [np.load(locate(name), mmap_mode="r") for name in names]
