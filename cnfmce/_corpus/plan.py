"""The plan of a corpus: its files, divided into sections, which are packed into tasks."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby

from cnfmce._base.files import LocalPath, StoragePath
from cnfmce._base.hashing import key_of
from cnfmce._base.settings import Reading, Source, locations_of, names_of
from cnfmce._base.settings.reading import with_whole_weights
from cnfmce._corpus.datatypes import CHAT_BATCH_BYTES, TABLES_IN_PARTS, Batch, CorpusFile, Section
from cnfmce._corpus.discovery.finding import empty_source, find_files
from cnfmce._corpus.parts import STEP
from cnfmce._corpus.reading import read_sections
from cnfmce._corpus.statistics import ReadStatistics, describe_skipped, describe_unread

log = logging.getLogger(__name__)

_SECTIONS_AIMED_AT = 256
_SMALLEST_SECTION, _LARGEST_SECTION = 2, 128  # in steps between the parts of a large document
_COST_OF_OPENING = 16 << 10  # a file, as bytes of text
_READ_BEFORE_STARTING = 8 << 20


@dataclass(frozen=True)
class Plan:
    sources: tuple[Source, ...]
    files: tuple[tuple[CorpusFile, ...], ...]  # for each source
    skipped: dict[str, str]  # the reason, by path
    in_parts: bool  # whether large documents are divided, as they are for training
    commits: dict[str, str] = field(default_factory=dict, kw_only=True)  # of hf:// repositories

    @cached_property
    def text_bytes(self) -> int:
        """Estimate the bytes of text in all the files."""
        return sum(file.text_bytes for files in self.files for file in files)

    @cached_property
    def sections(self) -> list[Section]:
        steps = self.text_bytes // _SECTIONS_AIMED_AT // STEP
        steps = min(max(steps, _SMALLEST_SECTION), _LARGEST_SECTION)
        sections = (
            section
            for source, files in enumerate(self.files)
            for file in files
            for section in sections_of(file, source, steps * STEP, self.in_parts)
        )
        return [replace(section, number=number) for number, section in enumerate(sections)]

    @cached_property
    def identity(self) -> str:
        """Make a key that changes when a file does, or the way in which it is read."""
        sources = [(source.name, source.weight, source.sample) for source in self.sources]
        return key_of(sources, self.files)

    def tasks(self, count: int) -> list[list[Section]]:
        return pack(self.sections, count)

    def grouped_by(self, column: str) -> Plan:
        """Return a plan whose batches each hold a `Group` with one value in this column."""
        files = (tuple(replace(file, group_column=column) for file in some) for some in self.files)
        return replace(self, files=tuple(files))

    def new_statistics(self) -> list[ReadStatistics]:
        return [ReadStatistics() for _ in self.sources]

    def read(self, source_stats: Sequence[ReadStatistics]) -> Generator[Batch]:
        """Read it all in this process, and check the statistics at the end."""
        yield from read_sections(self.sections, self.sources, source_stats, self.in_parts)
        check_statistics(self.sources, source_stats)

    def batches(self) -> Iterator[Batch]:
        """Read it all as `read` does, and warn of whatever was skipped."""
        source_stats = self.new_statistics()
        yield from self.read(source_stats)
        warn_of_skipped(self.sources, source_stats)

    def check_start(self) -> None:
        """Find what can be found wrong cheaply: all of a small local corpus, or an empty source."""
        has_chats = any(source.reading.as_chats for source in self.sources)
        most_bytes = CHAT_BATCH_BYTES if has_chats else _READ_BEFORE_STARTING
        is_small = self.text_bytes <= most_bytes and all(
            file.is_probed and isinstance(file.path, LocalPath)
            for files in self.files
            for file in files
        )
        source_stats = self.new_statistics()
        sections = {number: list(run) for number, run in groupby(self.sections, lambda s: s.source)}
        for number, (source, stats) in enumerate(zip(self.sources, source_stats, strict=True)):
            for section in sections.get(number, []):
                for _ in read_sections([section], self.sources, source_stats, self.in_parts):
                    if not is_small:
                        break
                if stats.parts and not is_small:
                    break
                if stats.bad_bytes > _READ_BEFORE_STARTING and not source.reading.max_bad_records:
                    stats.check(source)  # as with a wrong encoding, which the rest will have too
            else:
                check_statistics([source], [stats])

    def manifest_entries(self) -> dict[str, dict[str, str]]:
        return {
            "skipped_files": self.skipped,
            **({"commits": self.commits} if self.commits else {}),
        }

    def text_fields(self, source: int) -> Counter[str]:
        """Count how many of a source's files take their text from which fields."""
        return Counter(names for file in self.files[source] if (names := file.field_names))

    def unread_fields(self, source: int) -> list[str]:
        """List a source's fields that are not read, but may hold text too."""
        names = dict.fromkeys(name for file in self.files[source] for name in file.unread_fields)
        return list(names)


def pack(
    sections: Sequence[Section],
    count: int,
    size_of: Callable[[Section], int] = lambda s: s.text_bytes,
) -> list[list[Section]]:
    """Pack the sections in order into at most `count` runs of about the same size."""
    costs = [size_of(section) + _COST_OF_OPENING for section in sections]
    tasks: dict[int, list[Section]] = defaultdict(list)
    done, total = 0, sum(costs)
    for section, cost in zip(sections, costs, strict=True):
        middle = done + cost // 2
        tasks[middle * count // total].append(section)
        done += cost
    return list(tasks.values())


def check_statistics(sources: Sequence[Source], source_stats: Sequence[ReadStatistics]) -> None:
    for source, stats in zip(sources, source_stats, strict=True):
        stats.check(source)
        if not stats.parts:
            cause = "the sample holds no document" if stats.not_sampled else "it holds no text"
            raise empty_source(source, "; ".join(stats.examples) or cause)


def warn_of_skipped(sources: Sequence[Source], source_stats: Sequence[ReadStatistics]) -> None:
    for source, stats in zip(sources, source_stats, strict=True):
        for line in stats.skipped():
            log.warning("%s: %s", source.name, line)


def plan_corpus(
    sources: Sequence[Source],
    *,
    in_parts: bool,
    probe_all: bool = False,
    heldout: Set[StoragePath] = frozenset(),
) -> Plan:
    """Find the files of each source. `heldout` has the real paths of files to leave out."""
    skipped: dict[str, str] = {}
    commits: dict[str, str] = {}
    files = tuple(
        find_files(source, skipped, commits, probe_all=probe_all, heldout=heldout)
        for source in sources
    )
    return Plan(with_whole_weights(sources), files, skipped, in_parts, commits=commits)


def prepare_corpus(
    sources: Sequence[Source], *, in_parts: bool, heldout: Set[StoragePath] = frozenset()
) -> Plan:
    """Plan a corpus for a job, and say at once what is skipped or wrong."""
    plan = plan_corpus(sources, in_parts=in_parts, heldout=heldout)
    plan.check_start()
    for line in describe_skipped(plan.skipped):
        log.warning(line)
    for number, source in enumerate(sources):
        if set(fields := plan.text_fields(number)) - {"text"}:
            log.info("%s: text field: %s", source.name, "; ".join(fields))
        if unread := plan.unread_fields(number):
            log.warning("%s: %s", source.name, describe_unread(unread))
    return plan


def sections_of(
    file: CorpusFile, source: int, section_bytes: int, in_parts: bool
) -> Iterator[Section]:
    if not file.is_probed:
        yield Section(file, source, file.text_bytes)
        return
    if file.format in TABLES_IN_PARTS:
        start = size = 0
        for stop, group_bytes in enumerate(file.row_groups, 1):
            size += group_bytes
            if size >= section_bytes or stop == len(file.row_groups):
                yield Section(file, source, size, start, stop)
                start, size = stop, 0
        return
    has_records = file.format == "jsonl" or (
        file.format == "text" and (in_parts or file.reading.documents != "file")
    )
    if not has_records or not file.is_seekable or file.size < 2 * section_bytes:
        yield Section(file, source, file.text_bytes)
        return
    last = (file.size // section_bytes - 1) * section_bytes
    for start in range(0, last, section_bytes):
        yield Section(file, source, section_bytes, start, start + section_bytes)
    yield Section(file, source, file.size - last, last)


def prepare_each(inputs: Sequence[str], reading: Reading) -> list[Plan]:
    """Make a plan of whole documents for each input, for figures that are given input by input."""
    reading = replace(reading, all_splits=True)  # nothing is trained on them
    sources = [
        Source(name, locations_of(name), reading) for name in dict.fromkeys(names_of(inputs))
    ]
    return [prepare_corpus([source], in_parts=False) for source in sources]
