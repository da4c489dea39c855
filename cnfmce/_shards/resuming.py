"""A folder of shards while they are written, so that a stopped job keeps those that are finished.

Each finished shard has a receipt, until the manifest takes their place. If the folder holds a
finished output, that stays whole, and the new shards wait under hidden names until all are there.
"""

import json
import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cnfmce._base.files import StoragePath, json_bytes, map_requests
from cnfmce._base.outputs.claims import Claim, sizes_in
from cnfmce._base.outputs.names import (
    MANIFEST_FILE,
    SHARD_FILE,
    STAGED,
    Output,
    final_name,
    hidden,
    is_hidden,
)
from cnfmce._base.outputs.seals import seal, unseal
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._shards.formats import shard_stem

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Shard:
    split: str
    source: str | None  # if each has its own folder
    sizes: dict[str, int]  # of its files, by name
    counts: Mapping[str, Mapping[str, int]]  # of documents and tokens, by each source's number


@dataclass(frozen=True)
class Receipt:
    """One task's work."""

    shards: list[Shard]
    source_stats: list[ReadStatistics]


def all_names(files: Iterable[str], tasks: int) -> list[str]:
    """All that a job may write."""
    return [*files, *map(_receipt_name, range(tasks)), MANIFEST_FILE]


@dataclass(frozen=True)
class ShardFolder:
    claim: Claim
    is_replacing: bool

    @classmethod
    def take(cls, path: StoragePath, names: Sequence[str], *, overwrite: bool) -> "ShardFolder":
        claim = Claim.take(path, Output.SHARDS, names, overwrite=overwrite)
        return cls(claim, (path / MANIFEST_FILE).exists())

    def place_of(self, name: str) -> str:
        return hidden(name, STAGED) if self.is_replacing else name

    def resume(self, keys: Sequence[str]) -> dict[int, Receipt]:
        """The tasks that are finished with these keys, by number. Other unfinished work goes."""
        path = self.claim.folder
        sizes = sizes_in(path, self.claim.marker().names)
        numbers = {path / _receipt_name(number): number for number in range(len(keys))}
        receipts = [file for file in numbers if file.name in sizes]
        found = map_requests(lambda file: self._read(file, keys[numbers[file]]), receipts)
        finished = {
            numbers[file]: receipt
            for file, receipt in zip(receipts, found, strict=True)
            if receipt and self._files(receipt).items() <= sizes.items()
        }
        if finished:
            log.info(f"resuming: {len(finished):,} of {len(keys):,} shards are finished")
        if stale := len(receipts) - len(finished):
            log.warning(f"{stale:,} shards are written again: they or what decides them changed")
        kept = {name for receipt in finished.values() for name in self._files(receipt)}
        kept |= set(map(_receipt_name, finished))
        work = [name for name in sizes if SHARD_FILE.fullmatch(final_name(name))]
        work = [name for name in work if is_hidden(name) or not self.is_replacing]
        self.claim.remove(name for name in work if name not in kept)
        return finished

    def record(self, number: int, key: str, receipt: Receipt) -> None:
        statistics = [stats.to_json() for stats in receipt.source_stats]
        data = json_bytes([list(map(vars, receipt.shards)), statistics])
        self.claim.write(_receipt_name(number), seal(Output.SHARDS, self._key(key), data))

    def finish(self, receipts: Collection[Receipt], manifest: dict[str, Any]) -> None:
        self.claim.write(self.place_of(MANIFEST_FILE), json_bytes(manifest))
        if self.is_replacing:
            self.claim.publish(
                [*(n for r in receipts for s in r.shards for n in s.sizes), MANIFEST_FILE]
            )
        self.claim.remove(map(_receipt_name, range(len(receipts))))
        self.claim.release()

    def _files(self, receipt: Receipt) -> dict[str, int]:
        return {self.place_of(n): size for s in receipt.shards for n, size in s.sizes.items()}

    def _key(self, key: str) -> str:
        return self.place_of(key)  # so that an old output's shard is never taken for a staged one

    def _read(self, receipt: StoragePath, key: str) -> Receipt | None:
        data = unseal(Output.SHARDS, self._key(key), receipt)
        if data is None:
            return None
        shards, statistics = json.loads(data)
        return Receipt(
            [Shard(**s) for s in shards], list(map(ReadStatistics.from_json, statistics))
        )


def _receipt_name(number: int) -> str:
    return f".{shard_stem(number)}.done"
