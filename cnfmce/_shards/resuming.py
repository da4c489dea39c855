"""A folder of shards while they are written, so that a stopped job keeps those that are finished.

Each task writes a receipt and then its files, until the output's receipt takes their place. If the
folder holds a finished output, that stays whole, and the new shards wait as spares.
"""

import hashlib
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, Self

from cnfmce._base.errors import CnfmceError
from cnfmce._base.files import Draft, json_bytes
from cnfmce._base.outputs.claims import RECEIPT_SUFFIX, Claim
from cnfmce._base.outputs.names import Output
from cnfmce._base.outputs.ownership import finished_files, in_place, unfinished_receipts
from cnfmce._base.outputs.publishing import Publication
from cnfmce._base.outputs.receipts import Proof, Receipt
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._shards.formats import renumbered

log = logging.getLogger(__name__)

_CHECKSUM_DIGITS = 16  # in the name of a task's receipt


@dataclass(frozen=True)
class Shard:
    split: str
    source: str | None  # if each has its own folder
    files: list[str]
    counts: Mapping[str, Mapping[str, int]]  # of documents and tokens, by each source's name


@dataclass(frozen=True)
class Done:
    """This records one task's finished work. The key stands for all that it was made from."""

    key: list[str]
    shards: list[Shard]
    source_stats: dict[str, ReadStatistics]
    files: Mapping[str, Proof]

    @classmethod
    def of(cls, receipt: Receipt) -> "Done":
        key, shards, statistics = receipt.note
        source_stats = {name: ReadStatistics.from_json(s) for name, s in statistics.items()}
        return cls(key, [Shard(**shard) for shard in shards], source_stats, receipt.files)

    def receipt(self) -> Receipt:
        statistics = {name: stats.to_json() for name, stats in self.source_stats.items()}
        return Receipt(self.files, [self.key, list(map(vars, self.shards)), statistics])


def _name_of(claim: Claim, receipt: Receipt) -> str:
    """Name a receipt's file after its own checksum, so that damage to it shows."""
    checksum = hashlib.sha256(receipt.to_bytes()).hexdigest()
    return claim.work_file(checksum[:_CHECKSUM_DIGITS], RECEIPT_SUFFIX)


def _record(claim: Claim, done: Done) -> None:
    receipt = done.receipt()
    claim.write(_name_of(claim, receipt), receipt.to_bytes())


class TaskFiles:
    """This holds the files of one task, which stay drafts until it has written them all."""

    def __init__(self, claim: Claim, is_replacing: bool) -> None:
        self._claim, self._is_replacing = claim, is_replacing
        self._drafts: dict[str, Draft] = {}
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        self._claim.confirm()
        return self

    def __exit__(self, *error: Any) -> None:
        self._cleanup.__exit__(*error)
        if isinstance(error[1], OSError):  # a run that has taken over removes our drafts
            self._claim.confirm()

    def create(self, name: str) -> BinaryIO:
        self._drafts[name] = self._cleanup.enter_context(self._claim.draft(name))
        return self._drafts[name].file

    def commit(
        self, key: list[str], shards: list[Shard], source_stats: dict[str, ReadStatistics]
    ) -> Done:
        claim = self._claim
        files = {n: Proof.of_unfinished(Output.SHARDS, d.finish()) for n, d in self._drafts.items()}
        _record(claim, done := Done(key, shards, source_stats, files))
        for name, draft in self._drafts.items():
            claim.put(draft, claim.spare(name, files[name].sha256) if self._is_replacing else name)
        return done


class ShardFolder:
    """This is the driver's view of the folder."""

    def __init__(self, publication: Publication) -> None:
        self._publication, self._claim = publication, publication.claim
        self._places: dict[tuple[str, str], str] = {}  # of kept files, by name and checksum

    def resume(self, is_wanted: Callable[[list[str]], bool]) -> list[Done]:
        """Find the tasks whose keys are wanted and whose files are whole. Other work goes."""
        claim, record, entries = self._claim, self._claim.record(), self._claim.entries()
        receipts = unfinished_receipts(claim.folder, record, entries)
        intact = {n: Done.of(r) for n, r in receipts.items() if n == _name_of(claim, r)}
        wanted = {name: done for name, done in intact.items() if is_wanted(done.key)}
        places = {
            (name, proof.sha256): spare if spare in entries else name
            for done in wanted.values()
            for name, proof in done.files.items()
            for spare in [claim.spare(name, proof.sha256)]
        }
        present = {place: entries[place] for place in places.values() if place in entries}
        found = self._publication.checksums.of(present)
        kept: dict[str, Done] = {}
        for name, done in wanted.items():
            own = {(n, p.sha256): places[n, p.sha256] for n, p in done.files.items()}
            if all(found.get(place) == sha256 for (_, sha256), place in own.items()):
                kept[name] = done
                self._places |= own
        if kept:
            log.info(f"resuming: {len(kept):,} shards are finished")
        if stale := len(receipts) - len(kept):
            log.warning(f"{stale:,} shards are written again: they or what decides them changed")
        staying = {*kept, *self._places.values(), *finished_files(claim.folder, entries)}
        claim.remove({n for r in receipts.values() for n in in_place(r, entries)} - staying)
        claim.remove(set(filter(record.is_work_file, entries)) - staying)
        return list(kept.values())

    def renumber(self, done: Done, number: int) -> Done:
        """Give a finished task's shards another number. Until the end, they wait as spares."""
        claim = self._claim
        if all(renumbered(name, number) == name for name in done.files):
            return done
        shards = [replace(s, files=[renumbered(n, number) for n in s.files]) for s in done.shards]
        files = {renumbered(name, number): proof for name, proof in done.files.items()}
        _record(claim, moved := replace(done, shards=shards, files=files))
        for name, proof in done.files.items():
            claim.move(
                self._places[name, proof.sha256],
                claim.spare(renumbered(name, number), proof.sha256),
            )
        claim.remove([_name_of(claim, done.receipt())])
        return moved

    def finish(self, tasks: Sequence[Done], manifest: dict[str, Any]) -> None:
        claim, entries = self._claim, self._claim.entries()
        files = {name: proof for done in tasks for name, proof in done.files.items()}
        for name, proof in files.items():
            entry = entries.get(claim.spare(name, proof.sha256)) or entries.get(name)
            if entry is None or entry.size != proof.size:
                raise CnfmceError(
                    f"{claim.folder / name} is not here as its task wrote it: make sure that all "
                    "machines share the output's folder, and run the same command again"
                )
        self._publication.write_files(
            {self._publication.target.names[-1]: json_bytes(manifest)},
            {name: proof.sha256 for name, proof in files.items()},
        )
        claim.release()
