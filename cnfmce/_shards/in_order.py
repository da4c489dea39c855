"""Shards in the order of the files: each task reads its own splits, and writes them."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from cnfmce._base.version import __version__
from cnfmce._corpus.model import Split
from cnfmce._corpus.plan import Plan, pack
from cnfmce._corpus.reading import read_splits
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._engines.protocol import Engine, report_statistics, total_statistics
from cnfmce._engines.scratch import ScratchFile
from cnfmce._engines.stopping import until_stopped
from cnfmce._shards.mixing import TRAIN, VALIDATION, Mixer, documents_of, shard_counts
from cnfmce._shards.resuming import Receipt, all_names
from cnfmce._shards.writing import ShardWriter, Sourced, file_names


@dataclass(frozen=True)
class Task:
    number: int
    shard: int  # its number in its folder
    splits: list[Split]


class InOrder:
    def __init__(self, engine: Engine, plan: Plan, mixer: Mixer, shards: int | None) -> None:
        self._engine, self._mixer = engine, mixer
        times = [mixer.times(TRAIN, source) for source in range(len(plan.sources))]

        def size_of(split: Split) -> int:
            return round(split.text_bytes * times[split.source])

        parts = [
            list(run) for _, run in groupby(plan.splits, lambda s: mixer.part_of(TRAIN, s.source))
        ]
        sizes = [sum(map(size_of, splits)) for splits in parts]
        packed = [
            (shard, splits)
            for part, count in zip(parts, shard_counts(sizes, shards), strict=True)
            for shard, splits in enumerate(pack(part, count, size_of))
        ]
        self._tasks = [Task(number, *task) for number, task in enumerate(packed)]

    def names(self) -> list[str]:
        mixer = self._mixer
        files = (
            name
            for task in self._tasks
            for split in mixer.splits
            for name in file_names(
                mixer.options.format, mixer.part_of(split, task.splits[0].source), task.shard
            )
        )
        return all_names(files, len(self._tasks))

    def write(self, writer: ShardWriter) -> tuple[list[Receipt], list[ReadStatistics]]:
        write = _TaskWriter(self._mixer, writer)
        finished = writer.folder.resume(list(map(write.key_of, self._tasks)))
        rest = [task for task in self._tasks if task.number not in finished]
        written = self._engine.map(f"writing {writer.options.format} shards", write, rest)
        finished |= zip((task.number for task in rest), written, strict=True)
        receipts = [finished[task.number] for task in self._tasks]
        source_stats = total_statistics(self._mixer.sources, (r.source_stats for r in receipts))
        report_statistics(self._mixer.sources, source_stats)
        return receipts, source_stats


@dataclass(frozen=True)
class _TaskWriter:
    mixer: Mixer
    writer: ShardWriter

    def __call__(self, task: Task) -> Receipt:
        """Documents for validation wait on the scratch disk until the others are written."""
        mixer, source, waiting = self.mixer, task.splits[0].source, []
        source_stats = [ReadStatistics() for _ in mixer.sources]

        def for_training() -> Iterator[Sourced]:
            for batch in read_splits(task.splits, mixer.sources, source_stats, cut=False):
                for dealt in until_stopped(mixer.deal(batch)):
                    found = Sourced(
                        documents_of(batch, dealt), np.full(len(dealt.chosen), batch.source)
                    )
                    if dealt.part.split == TRAIN:
                        yield found
                    else:
                        waiting.append(scratch.add_object(found))

        with ScratchFile() as scratch:
            shards = self.writer.write(mixer.part_of(TRAIN, source), task.shard, for_training())
            held_out = map(scratch.read_object, waiting)
            shards += self.writer.write(mixer.part_of(VALIDATION, source), task.shard, held_out)
        receipt = Receipt(shards, source_stats)
        self.writer.folder.record(task.number, self.key_of(task), receipt)
        return receipt

    def key_of(self, task: Task) -> str:
        """It changes with all that decides one task's shards, and not with the others' inputs."""
        options, numbers = self.mixer.options, [split.number for split in task.splits]
        sources = [(s.name, s.sample, s.weight if options.mix else 1) for s in self.mixer.sources]
        parts = (__version__, task.shard, task.splits, options.mix and numbers, sources, options)
        return hashlib.sha256(ascii(parts).encode()).hexdigest()
