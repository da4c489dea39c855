"""The plan of a corpus: its files, cut into splits, which are packed into tasks."""

from __future__ import annotations

import hashlib
import logging
import re
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial

from cnfmce._base.errors import InputError
from cnfmce._base.files import Entry
from cnfmce._base.settings import Reading, Source, locations_of
from cnfmce._corpus.cutting import STEP
from cnfmce._corpus.listing import list_files
from cnfmce._corpus.model import Batch, CorpusFile, Split
from cnfmce._corpus.probing import probe
from cnfmce._corpus.reading import read_splits
from cnfmce._corpus.statistics import ReadStatistics

log = logging.getLogger(__name__)

_ABOUT_THE_DATA = re.compile(
    r"(readme|licen[sc]e|notice|citation|changelog)(\.(md|txt|rst|cff))?"
    r"|(dataset_infos?|dataset_dict|state)\.json",
    re.IGNORECASE,
)
_COMPRESSION_RATIO = 4
_COST_OF_OPENING = 16 << 10  # a file, as bytes of text
_READ_BEFORE_STARTING = 8 << 20


@dataclass(frozen=True)
class Plan:
    sources: tuple[Source, ...]
    files: tuple[tuple[CorpusFile, ...], ...]  # for each source
    skipped: dict[str, str]  # the reason, by path
    cut: bool  # whether large documents are cut, as they are for training

    @cached_property
    def text_bytes(self) -> int:
        """An estimate."""
        return sum(_text_bytes(file) for files in self.files for file in files)

    @cached_property
    def splits(self) -> list[Split]:
        steps = min(max(self.text_bytes // 256 // STEP, 2), 128)
        return [
            split
            for source, files in enumerate(self.files)
            for file in files
            for split in split_file(file, source, steps * STEP, self.cut)
        ]

    @cached_property
    def identity(self) -> str:
        """Changes when a file, or the way in which it is read, does."""
        sources = [(source.name, source.weight, source.sample) for source in self.sources]
        return hashlib.sha256(ascii((sources, self.files)).encode()).hexdigest()

    def tasks(self, count: int) -> list[list[Split]]:
        """At most `count` runs of splits, in order and of about the same size."""
        costs = [split.text_bytes + _COST_OF_OPENING for split in self.splits]
        tasks: dict[int, list[Split]] = defaultdict(list)
        done, total = 0, sum(costs)
        for split, cost in zip(self.splits, costs, strict=True):
            tasks[(done + cost // 2) * count // total].append(split)
            done += cost
        return list(tasks.values())

    def new_statistics(self) -> list[ReadStatistics]:
        return [ReadStatistics() for _ in self.sources]

    def read(self, source_stats: Sequence[ReadStatistics]) -> Generator[Batch]:
        """Read it all in this process, and check the statistics at the end."""
        yield from read_splits(self.splits, self.sources, source_stats, self.cut)
        check_statistics(self.sources, source_stats)

    def batches(self) -> Iterator[Batch]:
        """As `read`, with a warning of whatever was skipped."""
        source_stats = self.new_statistics()
        yield from self.read(source_stats)
        warn_of_skipped(self.sources, source_stats)

    def check_start(self) -> None:
        """Find what can be found wrong cheaply: all of a small corpus, or an empty source."""
        is_small = self.text_bytes <= _READ_BEFORE_STARTING
        for number, source in enumerate(self.sources):
            source_stats = self.new_statistics()
            splits = [split for split in self.splits if split.source == number]
            for _ in read_splits(splits, self.sources, source_stats, self.cut):
                if not is_small:
                    break
            else:
                check_statistics([source], [source_stats[number]])

    def skipped_files(self) -> list[str]:
        """A line for each reason."""
        by_reason = defaultdict(list)
        for path, reason in self.skipped.items():
            by_reason[reason].append(path)
        return [
            f"files skipped ({reason}): {len(paths):,} ({', '.join(paths[:5])}"
            + (", ...)" if len(paths) > 5 else ")")
            for reason, paths in sorted(by_reason.items())
        ]


def check_statistics(sources: Sequence[Source], source_stats: Sequence[ReadStatistics]) -> None:
    for source, stats in zip(sources, source_stats, strict=True):
        stats.check(source)
        if not stats.parts:
            cause = "the sample holds no document" if stats.not_sampled else "it holds no text"
            raise _empty(source, cause)


def warn_of_skipped(sources: Sequence[Source], source_stats: Sequence[ReadStatistics]) -> None:
    for source, stats in zip(sources, source_stats, strict=True):
        for line in stats.skipped():
            log.warning("%s: %s", source.name, line)


def _empty(source: Source, cause: str) -> InputError:
    return InputError(f"the corpus {', '.join(source.paths[:3]) or source.name} is empty: {cause}")


def plan_corpus(sources: Sequence[Source], *, cut: bool) -> Plan:
    skipped: dict[str, str] = {}
    files = tuple(_probe_source(source, skipped) for source in sources)
    return Plan(tuple(sources), files, skipped, cut)


def prepare_corpus(sources: Sequence[Source], *, cut: bool) -> Plan:
    """Plan a corpus for a job, and say at once what is skipped or wrong."""
    plan = plan_corpus(sources, cut=cut)
    plan.check_start()
    for line in plan.skipped_files():
        log.warning(line)
    return plan


def _probe_source(source: Source, skipped: dict[str, str]) -> tuple[CorpusFile, ...]:
    listing = list_files(source.paths)
    entries = sorted(listing.files.values(), key=lambda entry: entry.path.location)
    notes = {
        entry
        for entry in entries
        if entry.path not in listing.named and _ABOUT_THE_DATA.fullmatch(entry.path.name)
    }
    files = _probe_all([entry for entry in entries if entry not in notes], source, listing.skipped)
    records = {file.path.parent.location + "/" for file in files if file.format != "text"}
    for note in sorted(notes, key=lambda entry: entry.path.location):
        if any(folder.startswith(note.path.parent.location + "/") for folder in records):
            listing.skipped[note.path.location] = "notes beside record files"
        else:
            files += _probe_all([note], source, listing.skipped)
    skipped.update(listing.skipped)
    if not files:
        reasons = [f"{path} is skipped ({reason})" for path, reason in listing.skipped.items()]
        raise _empty(source, "; ".join(reasons[:3]) or "it holds no file")
    return tuple(sorted(files, key=lambda file: file.path.location))


def _probe_all(entries: list[Entry], source: Source, skipped: dict[str, str]) -> list[CorpusFile]:
    files = []
    is_remote = any("://" in path for path in source.paths)
    pool = ThreadPoolExecutor(16 if is_remote else 1)
    try:
        results = pool.map(partial(probe, reading=source.reading), entries)
        for entry, result in zip(entries, results, strict=True):
            if isinstance(result, str):
                skipped[entry.path.location] = result
            else:
                files.append(result)
    finally:
        pool.shutdown(cancel_futures=True)
    return files


def _text_bytes(file: CorpusFile) -> int:
    if file.format == "parquet":
        return sum(file.row_groups)
    return file.size * (_COMPRESSION_RATIO if file.compression else 1)


def split_file(file: CorpusFile, source: int, split_bytes: int, cut: bool) -> Iterator[Split]:
    if file.format == "parquet":
        start = size = 0
        for stop, group_bytes in enumerate(file.row_groups, 1):
            size += group_bytes
            if size >= split_bytes or stop == len(file.row_groups):
                yield Split(file, source, size, start, stop)
                start, size = stop, 0
        return
    has_records = file.format == "jsonl" or (
        file.format == "text" and (cut or file.reading.documents != "file")
    )
    if not has_records or not file.is_seekable or file.size < 2 * split_bytes:
        yield Split(file, source, _text_bytes(file))
        return
    last = (file.size // split_bytes - 1) * split_bytes
    for start in range(0, last, split_bytes):
        yield Split(file, source, split_bytes, start, start + split_bytes)
    yield Split(file, source, file.size - last, last)


def prepare_each(inputs: Sequence[str], reading: Reading) -> list[Plan]:
    """A plan of whole documents for each input, for figures that are given input by input."""
    sources = [Source(name, locations_of(name), reading) for name in dict.fromkeys(inputs)]
    return [prepare_corpus([source], cut=False) for source in sources]
