"""The engine that runs tasks on this process's threads. The kernels release the GIL."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from functools import partial
from math import inf
from threading import Event
from typing import Any, TypeAlias

from cnfmce._base.errors import InputError
from cnfmce._base.limits import local_cores
from cnfmce._base.settings import Resources, Source
from cnfmce._corpus.datatypes import Batch
from cnfmce._corpus.plan import Plan
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._engines.progress import showing_progress
from cnfmce._engines.protocol import Corpus, Item, Mapper, Reducer, T
from cnfmce._engines.scratch import Extent, ScratchFile
from cnfmce._engines.stopping import run_stoppable, until_stopped
from cnfmce._engines.tasks import (
    LARGEST_TASK_BYTES,
    Record,
    TaskReport,
    has_room_for_cache,
    joined,
    read_records,
    task_count,
)

Reader: TypeAlias = Callable[[], Iterable[Record]]  # of one task


@contextmanager
def thread_engine(resources: Resources) -> Iterator["ThreadEngine"]:
    with ExitStack() as cleanup:
        yield ThreadEngine(resources, cleanup)


class ThreadEngine:
    def __init__(self, resources: Resources, cleanup: ExitStack) -> None:
        self.cores = local_cores(resources.master)
        self.versions: dict[str, str] = {}
        self._resources, self._cleanup = resources, cleanup

    def share(self, value: T) -> Callable[[], T]:
        return lambda: value

    share_tables = share

    def map(self, title: str, function: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
        with showing_progress(title) as show:
            return self.run_tasks(function, items, lambda done: show(done, len(items)))

    def run_tasks(
        self, function: Callable[[Item], T], items: Sequence[Item], show: Callable[[int], None]
    ) -> list[T]:
        """Run the function on each item.

        After an error or Ctrl-C, the running tasks stop at their next batch.
        """
        stop, pool = Event(), ThreadPoolExecutor(self.cores, "cnfmce")
        try:
            futures = [pool.submit(run_stoppable, stop, function, item) for item in items]
            for done, future in enumerate(as_completed(futures), 1):
                future.result()
                show(done)
            return [future.result() for future in futures]
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)

    def read_files(self, plan: Plan, *, cache: bool, long_tasks: bool = False) -> Corpus:
        largest = inf if long_tasks else LARGEST_TASK_BYTES
        tasks = plan.tasks(task_count(self._resources, self.cores, plan.text_bytes, largest))
        readers = [
            partial(read_records, plan.sources, plan.in_parts, sections) for sections in tasks
        ]
        cache = cache and self._resources.disk_cache and has_room_for_cache(plan.text_bytes)
        file = self._cleanup.enter_context(ScratchFile()) if cache else None
        return _ThreadCorpus(self, plan.sources, plan.text_bytes, readers, file)

    def hold(self, tasks: Sequence[list[Batch]], text_bytes: int) -> Corpus:
        return _ThreadCorpus(self, (), text_bytes, list(map(self.share, tasks)), None)

    def read_batches(
        self, batches: Iterable[Batch], source: Source, stats: ReadStatistics
    ) -> Corpus:
        file = self._cleanup.enter_context(ScratchFile())
        stored = [file.add_object(batch) for batch in batches]
        stored.append(file.add_object([stats]))
        tasks = min(task_count(self._resources, self.cores, stats.bytes), len(stored))
        readers = [partial(map, file.read_object, stored[task::tasks]) for task in range(tasks)]
        corpus = _ThreadCorpus(self, [source], stats.bytes, readers, None)
        corpus.section_sizes = [stats.parts]
        return corpus

    def read_dataframe(
        self, frame: Any, source: Source, *, in_parts: bool, ordered: bool
    ) -> Corpus:
        raise InputError("a DataFrame can only be read on Spark: leave out spark=False")


class _ThreadCorpus(Corpus):
    def __init__(
        self,
        engine: ThreadEngine,
        sources: Sequence[Source],
        text_bytes: int,
        readers: Sequence[Reader],
        cache: ScratchFile | None,
    ) -> None:
        super().__init__(engine, sources, text_bytes, len(readers))
        self._run_tasks, self._readers, self._cache = engine.run_tasks, readers, cache
        self._cached: dict[int, list[list[Extent]]] = {}  # the records of each finished task

    def _run(
        self, title: str, mapper: Mapper, reducer: Reducer[T], reducers: int
    ) -> tuple[list[T], list[TaskReport]]:
        inboxes: list[list[Extent]] = [[] for _ in range(reducers)]

        def map_task(task: int) -> TaskReport:
            report = TaskReport()
            for number, blob in mapper(report.batches_of(until_stopped(self._records(task)))):
                inboxes[number].append(shuffle.add(blob))
                report.shuffled_bytes += len(blob)
            return report

        def reduce_task(inbox: list[Extent]) -> T:
            return reducer(map(shuffle.read, until_stopped(inbox)))

        total = self.tasks + reducers
        with ScratchFile() as shuffle, showing_progress(title) as show:
            reports = self._run_tasks(map_task, range(self.tasks), lambda done: show(done, total))
            results = self._run_tasks(
                reduce_task, inboxes, lambda done: show(self.tasks + done, total)
            )
        return results, reports

    def _records(self, task: int) -> Iterator[Record]:
        if self._cache is None:
            yield from self._readers[task]()
        elif task in self._cached:
            yield from map(self._cache.read_object, self._cached[task])
        else:
            stored = []
            for record in joined(self._readers[task]()):
                stored.append(self._cache.add_object(record))
                yield record
            self._cached[task] = stored

    def _drop_cache(self) -> bool:
        if self._cache is None:
            return False
        self._cache.clear()
        self._cache = None
        return True
