"""The work of one task in a counting round, within its memory budget."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.batching import batched
from cnfmce._base.strings import Bytes, Strings
from cnfmce._corpus.datatypes import Batch
from cnfmce._engines.scratch import Extent, ScratchFile
from cnfmce._kernels import ExactCounter, KeyTable, Sketch, SpanFinder, SpanSink
from cnfmce._mce.units import has_more_words, units_for, words_for
from cnfmce._training.candidate_rules import is_forbidden
from cnfmce._training.count.candidates import Candidates
from cnfmce._training.text import Role, TextReader

# Keys are grouped by hash, and a reducer merges one group at a time, so that its table fits in the
# processor's cache.
_GROUPS_IN_A_REDUCER = 16
_HEADER_BYTES = 4 * _GROUPS_IN_A_REDUCER
_BLOB_BYTES = 1 << 18  # small groups share a blob. Spark buffers blobs by number, not by size
_SMALLEST_TABLE_BYTES = 1 << 16


@dataclass(frozen=True)
class CountSettings:
    """What counts as a candidate, how many are wanted, and the memory that a task may use."""

    size: int
    max_digits: int
    unicode_version: str
    cross_lines: bool
    forbidden: tuple[str, ...]
    budget: int
    max_words: int | None = None
    reader: TextReader = field(default_factory=TextReader)
    role: Role = Role.TEXT  # of the batches that are counted
    text_bytes: int = 0  # in those: an estimate

    @property
    def only_crossing(self) -> bool:
        """Whether it counts only the candidates that go past the end of a digest's word."""
        return self.role is Role.COUNTED_TEXT

    def is_legal(self, keys: Strings) -> NDArray[np.bool_]:
        """By the rules that the kernel does not know."""
        is_too_long = has_more_words(keys, self.unicode_version, self.max_words)
        return ~(is_too_long | is_forbidden(keys, self.forbidden))

    @property
    def subject(self) -> str:
        return "phrases" if self.only_crossing else "candidates"

    @property
    def table_bytes(self) -> int:
        """A table takes twice this while it grows or drains, and a task holds two."""
        return self.budget // 8

    @property
    def sketch_bytes(self) -> int:
        return self.budget // 4


@dataclass(frozen=True)
class Bucket:
    """One round: its lengths, and a Bloom filter of the shorter candidates that are in the top."""

    settings: CountSettings
    shortest: int
    longest: int
    known: Callable[[], NDArray[np.uint64]]

    def find(self, sink: SpanSink, batches: Iterator[Batch]) -> Iterator[int]:
        """Send candidates to the sink, pausing after each batch with the number found so far."""
        settings = self.settings
        finder = SpanFinder(
            units_for(settings.unicode_version, settings.max_digits),
            sink,
            self.known(),
            self.shortest,
            self.longest,
            settings.cross_lines,
            settings.table_bytes // 2,
            words_for(settings.unicode_version) if settings.only_crossing else None,
        )
        for text in settings.reader.texts(batches, settings.role):
            finder.add(text.data, *text.parts[:2], text.groups, text.factors, text.treatment.weight)
            yield finder.spans_found
        finder.flush()
        yield finder.spans_found

    def sketch(self, size: int, batches: Iterator[Batch]) -> list[NDArray[np.uint32]]:
        counters = np.zeros(size, np.uint32)
        for _ in self.find(Sketch(counters), batches):
            pass
        return [counters]

    def count(
        self,
        promising: Callable[[], Bytes],
        expected_keys: int,
        reducers: int,
        batches: Iterator[Batch],
    ) -> Iterator[tuple[int, Bytes]]:
        """Exact counts of the promising candidates. A blob starts with the size of each group."""
        spilled: list[tuple[int, Extent]] = []

        def spill(buffers: list[Bytes]) -> None:  # the kernel cannot pause for them to be sent
            numbered = (pair for pair in enumerate(buffers) if len(pair[1]))
            for reducer, its in groupby(numbered, lambda pair: pair[0] // _GROUPS_IN_A_REDUCER):
                for some in batched(its, lambda pair: len(pair[1]), _BLOB_BYTES):
                    sizes = np.zeros(_GROUPS_IN_A_REDUCER, np.uint32)
                    for number, buffer in some:
                        sizes[number % _GROUPS_IN_A_REDUCER] = len(buffer)
                    blob = np.concatenate([sizes.view(np.uint8), *(buffer for _, buffer in some)])
                    spilled.append((reducer, file.add(blob)))

        def blobs() -> Iterator[tuple[int, Bytes]]:
            yield from ((reducer, file.read(extent)) for reducer, extent in spilled)
            spilled.clear()
            file.clear()

        with ScratchFile() as file:
            groups = reducers * _GROUPS_IN_A_REDUCER
            counter = ExactCounter(
                promising(), expected_keys, groups, self.settings.table_bytes, spill
            )
            for _ in self.find(counter, batches):
                yield from blobs()
            counter.flush()
            yield from blobs()


def merge_counts(settings: CountSettings, min_count: int, blobs: Iterator[Bytes]) -> Candidates:
    """The top of one reducer's candidates."""
    groups: list[list[Extent]] = [[] for _ in range(_GROUPS_IN_A_REDUCER)]
    kept = [Candidates.none()]
    with ScratchFile() as file:
        for blob in blobs:
            start = file.add(blob[_HEADER_BYTES:]).start
            for group, size in zip(
                groups, blob[:_HEADER_BYTES].view(np.uint32).tolist(), strict=True
            ):
                group += [Extent(start, size)] if size else []
                start += size
        for table in (table for group in groups for table in _merged(settings, file, group)):
            data, offsets, counts = table.frequent(min_count)
            found = Candidates(Strings(data, offsets), counts)
            is_legal = settings.is_legal(found.keys)
            kept.append(found if is_legal.all() else found.take(is_legal))
            if sum(map(len, kept)) > 2 * settings.size:
                kept = [Candidates.join(kept).top(settings.size)]
    return Candidates.join(kept).top(settings.size)


def _merged(settings: CountSettings, file: ScratchFile, blobs: list[Extent]) -> Iterator[KeyTable]:
    """One table of the blobs' keys. If it would outgrow the budget, a table for each part."""
    pending = [(0, 1)] if blobs else []
    while pending:
        part, parts = pending.pop()
        table = KeyTable()
        for blob in blobs:
            table.merge(file.read(blob), part, parts)
            if table.nbytes > max(settings.table_bytes, _SMALLEST_TABLE_BYTES):
                pending += [(part, 2 * parts), (part + parts, 2 * parts)]
                break
        else:
            yield table
