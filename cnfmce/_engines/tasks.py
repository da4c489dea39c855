"""How many tasks read a corpus, and what one of them reads. Both engines use these."""

import logging
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from math import ceil
from typing import TypeAlias, cast

from cnfmce._base.batching import batched
from cnfmce._base.files import scratch_folder
from cnfmce._base.settings import Resources, Source
from cnfmce._base.strings import Strings
from cnfmce._corpus.datatypes import BATCH_BYTES, Batch, Section
from cnfmce._corpus.groups import Group
from cnfmce._corpus.reading import read_sections
from cnfmce._corpus.statistics import ReadStatistics

log = logging.getLogger(__name__)

# Tasks are large, since each ships a sketch and its own copy of the common candidates.
_SMALLEST_TASK_BYTES = 4 << 20
LARGEST_TASK_BYTES = 256 << 20
LONG_TASK_BYTES = 4 << 30  # on a cluster, where a lost task is read again. One machine has no limit
_SCRATCH_PER_TEXT_BYTE = 1.5  # the documents, and a round's shuffle

# A task reads its batches and then each source's statistics. The two are cached together, and
# statistics travel as data because Spark's accumulators double when a task is run again.
Record: TypeAlias = Batch | list[ReadStatistics]


@dataclass
class TaskReport:
    """This holds what one mapper read and wrote."""

    read: list[list[ReadStatistics]] = field(default_factory=list)
    shuffled_bytes: int = 0

    def batches_of(self, records: Iterable[Record]) -> Iterator[Batch]:
        for record in records:
            if isinstance(record, Batch):
                yield record
            else:
                self.read.append(record)


def task_count(
    resources: Resources, cores: int, text_bytes: int, largest: float = LARGEST_TASK_BYTES
) -> int:
    """Choose one task for each core, or several for each core where they would be too large."""
    if resources.partitions:
        return resources.partitions
    if text_bytes < cores * _SMALLEST_TASK_BYTES:
        return max(1, ceil(text_bytes / _SMALLEST_TASK_BYTES))
    return cores * max(1, ceil(text_bytes / (cores * largest)))


def read_records(
    sources: Sequence[Source], in_parts: bool, sections: list[Section]
) -> Iterator[Record]:
    source_stats = [ReadStatistics() for _ in sources]
    yield from read_sections(sections, sources, source_stats, in_parts)
    yield source_stats


def joined(records: Iterable[Record]) -> Iterator[Record]:
    """Join small batches, so that a cache of many small files is as quick to read as any."""
    for origin, run in groupby(records, _origin):
        if origin is None:
            yield from run
        else:
            batches = cast(Iterator[Batch], run)
            yield from map(
                _join, batched(batches, lambda b: len(b.documents.data), BATCH_BYTES // 2)
            )


def _origin(record: Record) -> tuple[int, str | None] | None:
    if not isinstance(record, Batch):
        return None
    return record.source, record.documents.name if isinstance(record.documents, Group) else None


def _join(batches: list[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    documents = Strings.join([batch.documents for batch in batches])
    return batches[0]._replace(documents=replace(batches[0].documents, **vars(documents)))


def has_room_for_cache(text_bytes: int, folder: str | None = None) -> bool:
    """Tell whether this machine's scratch disk has room for the cache, and warn if it has not."""
    folder = folder or scratch_folder()
    needed, free = _SCRATCH_PER_TEXT_BYTE * text_bytes, shutil.disk_usage(folder).free
    if free < needed:
        log.warning(
            f"{folder} has {free / 1e9:.1f} GB free, and caching the corpus needs about "
            f"{needed / 1e9:.1f}: each pass will read it again. SPARK_LOCAL_DIRS names another disk"
        )
    return free >= needed
