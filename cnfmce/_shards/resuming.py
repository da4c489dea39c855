"""A folder of shards while they are written, so that a stopped job keeps those that are finished.

Each finished shard has a receipt, until the manifest takes their place. If the folder holds a
finished output, that stays whole, and the new shards wait under hidden names until all are there.
"""

import json
import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from cnfmce._base.files import StoragePath, json_bytes, map_requests
from cnfmce._base.outputs.claims import Claim, sizes_in
from cnfmce._base.outputs.names import MANIFEST_FILE, SHARD_FILE, STAGED, Output, final_name, hidden
from cnfmce._base.outputs.seals import seal, unseal
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._shards.formats import FORMATS, shard_stem

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Shard:
    """One task's work. If the task had no document, it has no files."""

    sizes: dict[str, int]  # of its files, by name
    documents: int
    tokens: int
    source_stats: list[ReadStatistics]


def file_names(format: str, count: int) -> list[str]:
    """All that a job may write."""
    shards = [shard_stem(number) + ending for number in range(count) for ending in FORMATS[format]]
    return [*shards, *map(_receipt_name, range(count)), MANIFEST_FILE]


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

    def resume(self, keys: Sequence[str]) -> dict[int, Shard]:
        """The shards that are finished with these keys, by number. Other unfinished work goes."""
        path = self.claim.folder
        sizes = sizes_in(path)
        numbers = {path / _receipt_name(number): number for number in range(len(keys))}
        receipts = [receipt for receipt in numbers if receipt.name in sizes]
        shards = map_requests(lambda file: self._read(file, keys[numbers[file]]), receipts)
        finished = {
            numbers[receipt]: shard
            for receipt, shard in zip(receipts, shards, strict=True)
            if shard and all(sizes.get(self.place_of(n)) == s for n, s in shard.sizes.items())
        }
        if finished:
            log.info(f"resuming: {len(finished):,} of {len(keys):,} shards are finished")
        if stale := len(receipts) - len(finished):
            log.warning(f"{stale:,} shards are written again: they or what decides them changed")
        kept = {self.place_of(name) for shard in finished.values() for name in shard.sizes}
        kept |= set(map(_receipt_name, finished))
        work = [name for name in sizes if SHARD_FILE.fullmatch(final_name(name))]
        work = [name for name in work if name.startswith(".") or not self.is_replacing]
        self.claim.remove(name for name in work if name not in kept)
        return finished

    def record(self, number: int, key: str, shard: Shard) -> None:
        statistics = [stats.to_json() for stats in shard.source_stats]
        receipt = json_bytes(vars(shard) | {"source_stats": statistics})
        self.claim.write(_receipt_name(number), seal(Output.SHARDS, self._key(key), receipt))

    def finish(self, shards: Collection[Shard], manifest: dict[str, Any]) -> None:
        self.claim.write(self.place_of(MANIFEST_FILE), json_bytes(manifest))
        if self.is_replacing:
            self.claim.publish([*(name for shard in shards for name in shard.sizes), MANIFEST_FILE])
        self.claim.remove(map(_receipt_name, range(len(shards))))
        self.claim.release()

    def _key(self, key: str) -> str:
        return self.place_of(key)  # so that an old output's shard is never taken for a staged one

    def _read(self, receipt: StoragePath, key: str) -> Shard | None:
        data = unseal(Output.SHARDS, self._key(key), receipt)
        if data is None:
            return None
        values = json.loads(data)
        source_stats = list(map(ReadStatistics.from_json, values.pop("source_stats")))
        return Shard(**values, source_stats=source_stats)


def _receipt_name(number: int) -> str:
    return f".{shard_stem(number)}.done"
