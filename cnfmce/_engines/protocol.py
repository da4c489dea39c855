"""What a job may ask of an engine, and of a corpus that the engine has spread over its tasks.

Every function that a job hands over must be picklable, and may run more than once.
"""

from __future__ import annotations

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

from cnfmce._base.errors import CnfmceError, DiskFullError
from cnfmce._base.settings import Source
from cnfmce._base.strings import Bytes
from cnfmce._corpus.datatypes import Batch
from cnfmce._corpus.plan import Plan, check_statistics, warn_of_skipped
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._engines.tasks import TaskReport
from cnfmce._mce.encoder import Tables

log = logging.getLogger(__name__)

T = TypeVar("T")
Item = TypeVar("Item")
Blob: TypeAlias = bytes | Bytes
Mapper: TypeAlias = Callable[[Iterator[Batch]], Iterable[tuple[int, Blob]]]
Reducer: TypeAlias = Callable[[Iterator[Bytes]], T]


class Engine(Protocol):
    @property
    def cores(self) -> int: ...

    @property
    def versions(self) -> dict[str, str]:
        """Return the versions of the software that it runs on, for a manifest."""

    def share(self, value: T) -> Callable[[], T]:
        """Send a value to the tasks. They call the result to get it."""

    def share_tables(self, tables: Tables) -> Callable[[], Tables]:
        """Share tables as `share` does, with one copy for each machine and not each core."""

    def map(self, title: str, function: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
        """Run one task for each item."""

    def read_files(self, plan: Plan, *, cache: bool, long_tasks: bool = False) -> Corpus:
        """Open the files of a plan as a corpus.

        With `cache`, the first pass keeps the documents on a scratch disk for the later ones.
        `long_tasks` is for a pass in which a task's output is bounded, so that fewer send less.
        """

    def hold(self, tasks: Sequence[list[Batch]], text_bytes: int) -> Corpus:
        """Open batches that the driver holds as a corpus without sources. Each list is a task."""

    def read_batches(
        self, batches: Iterable[Batch], source: Source, stats: ReadStatistics
    ) -> Corpus:
        """Consume batches that can be read only once. Making them fills `stats`."""

    def read_dataframe(
        self, frame: Any, source: Source, *, in_parts: bool, ordered: bool
    ) -> Corpus:
        """Open a DataFrame as a corpus.

        Every pass gets the rows of the first reading, or raises RowsChangedError.

        With `ordered` they also have the same places, in the DataFrame's order if it has one.
        """


class Corpus(ABC):
    """A corpus holds documents that a job can make passes over."""

    def __init__(
        self, engine: Engine, sources: Sequence[Source], text_bytes: int, tasks: int
    ) -> None:
        self.engine, self.sources, self.tasks = engine, sources, tasks
        self.text_bytes = text_bytes  # an estimate
        self.source_stats: list[ReadStatistics] = []  # empty until the first pass has ended
        self.section_sizes: list[int] = []  # in documents, for a corpus without files
        self.shuffled_bytes, self.opened = 0, time.monotonic()

    @property
    def parallelism(self) -> int:
        """Return how many reducers are worth starting for the sake of speed."""
        return min(self.engine.cores, self.tasks)

    def map_reduce(self, title: str, mapper: Mapper, reducer: Reducer[T], reducers: int) -> list[T]:
        """Make one pass. Each task maps all its batches to pairs of a reducer's number and a blob.

        Each reducer gets its blobs in no particular order. The results are in order.
        """
        try:
            results, reports = self._run(title, mapper, reducer, reducers)
        except DiskFullError:
            if not self._drop_cache():
                raise
            log.warning("the scratch disk is full, so each pass will read the corpus again")
            results, reports = self._run(title, mapper, reducer, reducers)
        self.shuffled_bytes += sum(report.shuffled_bytes for report in reports)
        source_stats = _total_statistics(self.sources, (row for r in reports for row in r.read))
        if not self.source_stats:
            report_statistics(self.sources, source_stats)
        elif _sizes(source_stats) != _sizes(self.source_stats):
            raise CnfmceError(
                "the corpus changed while it was being read: run again once it is still"
            )
        self.source_stats = source_stats
        return results

    @abstractmethod
    def _run(
        self, title: str, mapper: Mapper, reducer: Reducer[T], reducers: int
    ) -> tuple[list[T], list[TaskReport]]:
        """Return the reducers' results, and the mappers' reports in the order of their tasks."""

    @abstractmethod
    def _drop_cache(self) -> bool:
        """Free the scratch disk of documents that can be read again.

        Return False if there are none.
        """


def _total_statistics(
    sources: Sequence[Source], by_task: Iterable[Sequence[ReadStatistics]]
) -> list[ReadStatistics]:
    """Sum each source's statistics over all tasks, and refuse an empty or too faulty source."""
    totals = [ReadStatistics() for _ in sources]
    for by_source in by_task:
        totals = [total + stats for total, stats in zip(totals, by_source, strict=True)]
    check_statistics(sources, totals)
    return totals


def report_statistics(sources: Sequence[Source], source_stats: Sequence[ReadStatistics]) -> None:
    for source, stats in zip(sources, source_stats, strict=True):
        log.info(f"{source.name}: {stats.documents:,} documents, {stats.bytes:,} bytes")
    warn_of_skipped(sources, source_stats)


def _sizes(source_stats: Sequence[ReadStatistics]) -> list[tuple[int, int]]:
    return [(stats.parts, stats.bytes) for stats in source_stats]
