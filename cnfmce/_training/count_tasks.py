"""The work of one task in a counting round, within its memory budget."""

from __future__ import annotations

import os
import pickle
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.strings import Bytes, Strings
from cnfmce._corpus.model import Batch
from cnfmce._kernels import KeyTable, Sketch, SpanFinder, SpanSink, Tally
from cnfmce._mce.units import units_for
from cnfmce._training.candidates import Candidates

_BLOBS_IN_A_SHARD = 16  # Spark buffers blobs by number, so they are kept small


@dataclass(frozen=True)
class Rules:
    """What counts as a candidate, how many are wanted, and the memory that a task may use."""

    size: int
    max_digits: int
    unicode_version: str
    cross_lines: bool
    forbidden: tuple[str, ...]
    budget: int

    @property
    def table_bytes(self) -> int:
        """A table takes twice this while it grows or drains, and a task holds two."""
        return self.budget // 8


@dataclass(frozen=True)
class Bucket:
    """One round: its lengths, and a Bloom filter of the shorter candidates that are in the top."""

    rules: Rules
    shortest: int
    longest: int
    known: Callable[[], NDArray[np.uint64]]

    def find(self, sink: SpanSink, batches: Iterator[Batch]) -> Iterator[int]:
        """Send candidates to the sink, pausing after each batch with the number found so far."""
        rules = self.rules
        units = units_for(rules.unicode_version, rules.max_digits)
        finder = SpanFinder(
            units, sink, self.known(), self.shortest, self.longest, rules.cross_lines,
            rules.table_bytes // 2,
        )  # fmt: skip
        for documents, weight, _ in batches:
            finder.add(documents.data, documents.offsets, weight)
            yield finder.spans_found
        finder.flush()
        yield finder.spans_found

    def sketch(self, size: int, batches: Iterator[Batch]) -> NDArray[np.uint32]:
        counters = np.zeros(size, np.uint32)
        for _ in self.find(Sketch(counters), batches):
            pass
        return counters

    def tally(
        self, gate: Callable[[], Bytes], shards: int, batches: Iterator[Batch]
    ) -> Iterator[tuple[int, Bytes]]:
        """Exact counts of the candidates that pass the gate, as blobs for the reducers."""
        with Spool() as spool:

            def spill(buffers: list[Bytes]) -> None:
                for number, buffer in enumerate(buffers):
                    if len(buffer):
                        spool.add((number // _BLOBS_IN_A_SHARD, buffer))

            tally = Tally(gate(), shards * _BLOBS_IN_A_SHARD, self.rules.table_bytes, spill)
            for _ in self.find(tally, batches):
                yield from spool.drain()
            tally.flush()
            yield from spool.drain()


def merge_counts(rules: Rules, min_count: int, blobs: Iterator[Bytes]) -> Candidates:
    """The top of one shard. If its keys outgrow the budget, they are merged a part at a time."""
    top = Candidates.none()
    with Spool() as spool:
        for blob in blobs:
            spool.add(blob)
        pending = [(0, 1)]
        while pending:
            part, parts = pending.pop()
            table = KeyTable()
            for blob in spool:
                table.merge(blob, part, parts)
                if table.nbytes > max(rules.table_bytes, 1 << 16):
                    pending += [(part, 2 * parts), (part + parts, 2 * parts)]
                    break
            else:
                data, offsets, counts = table.frequent(min_count)
                found = Candidates(Strings(data, offsets), counts).without(rules.forbidden)
                top = Candidates.join([top, found]).top(rules.size)
    return top


class Spool:
    """A list on the worker's scratch disk."""

    def __enter__(self) -> Spool:
        folder = os.environ.get("SPARK_LOCAL_DIRS", "").split(",")[0]
        self._file: IO[bytes] = tempfile.TemporaryFile(dir=folder or None)
        self._count = 0
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, item: object) -> None:
        pickle.dump(item, self._file)
        self._count += 1

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._count))

    def drain(self) -> Iterator[Any]:
        yield from self
        self._file.seek(0)
        self._file.truncate()
        self._count = 0
