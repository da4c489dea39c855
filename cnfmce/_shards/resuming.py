"""Which shards of a folder are finished, so that a stopped job can keep them.

An unfinished folder holds a marker with its job's key, and a receipt for each finished shard. The
manifest takes their place when the job ends.
"""

import json
import logging
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from cnfmce._base.errors import CnfmceError, InputError
from cnfmce._base.files import StoragePath, json_bytes
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._shards.formats import SHARD_PREFIX, shard_stem
from cnfmce._vocabulary.folder import MANIFEST_FILE

log = logging.getLogger(__name__)

_MARKER_FILE = ".unfinished"
# Shards, their receipts, and the drafts that a killed task leaves behind.
_OWN_FILE = re.compile(
    rf"\.{{0,2}}{SHARD_PREFIX}\d{{5,}}\.(parquet|bin|idx|ds|done)(\.(index|metadata))?(\.\w+\.draft)?"
)


@dataclass(frozen=True)
class Shard:
    """One task's work. If the task had no document, it has no files."""

    sizes: dict[str, int]  # of its files, by name
    documents: int
    tokens: int
    source_stats: list[ReadStatistics]


@dataclass(frozen=True)
class ShardFolder:
    path: StoragePath
    key: str  # changes with the inputs, the vocabulary and the options

    def check(self, *, overwrite: bool) -> None:
        names = self.path.names_in_output()
        if MANIFEST_FILE in names and not _lists_shards(self.path / MANIFEST_FILE):
            raise InputError(
                f"{self.path} holds another kind of {MANIFEST_FILE}: name another folder"
            )
        if self._is_ours():
            return
        if not overwrite and not all(_OWN_FILE.fullmatch(n) or n.startswith(".") for n in names):
            raise InputError(f"{self.path} is not empty: name another folder, or use --overwrite")

    def begin(self, count: int) -> dict[int, Shard]:
        """The shards that this job has finished before, by number. All others are removed."""
        finished = self._finished(count) if self._is_ours() else {}
        if finished:
            log.info(f"resuming: {len(finished):,} of {count:,} shards are finished")
        elif (self.path / _MARKER_FILE).exists() and not self._is_ours():
            log.warning("the inputs, options or vocabulary have changed, so the old shards go")
        (self.path / MANIFEST_FILE).remove()
        (self.path / _MARKER_FILE).write(self.key.encode())
        receipts = {self._receipt(number).name for number in finished}
        self._remove_shards(keep=receipts | _files_of(finished.values()))
        return finished

    def confirm(self) -> None:
        """A task calls this before it publishes: its job may have ended, or been replaced."""
        if not self._is_ours():
            raise CnfmceError(f"another run has taken over {self.path}")

    def record(self, number: int, shard: Shard) -> None:
        statistics = [stats.to_json() for stats in shard.source_stats]
        receipt = vars(shard) | {"key": self.key, "source_stats": statistics}
        self._receipt(number).write(json_bytes(receipt))

    def finish(self, shards: Collection[Shard], manifest: dict[str, Any]) -> None:
        self.confirm()
        (self.path / MANIFEST_FILE).write(json_bytes(manifest))
        (self.path / _MARKER_FILE).remove()
        self._remove_shards(keep=_files_of(shards))

    def discard(self) -> None:
        (self.path / _MARKER_FILE).remove()
        self._remove_shards(keep=set())

    def _is_ours(self) -> bool:
        marker = self.path / _MARKER_FILE
        return marker.exists() and marker.read() == self.key.encode()

    def _receipt(self, number: int) -> StoragePath:
        return self.path / f".{shard_stem(number)}.done"

    def _finished(self, count: int) -> dict[int, Shard]:
        sizes = {child.path.name: child.size for child in self.path.children()}
        recorded = [number for number in range(count) if self._receipt(number).name in sizes]
        shards = {number: self._read_receipt(number) for number in recorded}
        return {
            number: shard
            for number, shard in shards.items()
            if shard and shard.sizes.items() <= sizes.items()
        }

    def _read_receipt(self, number: int) -> Shard | None:
        try:
            values = json.loads(self._receipt(number).read())
            source_stats = list(map(ReadStatistics.from_json, values.pop("source_stats")))
            is_ours = values.pop("key") == self.key
            return Shard(**values, source_stats=source_stats) if is_ours else None
        except (ValueError, KeyError, TypeError, AttributeError):
            return None  # the shard is written again

    def _remove_shards(self, keep: set[str]) -> None:
        for child in self.path.children():
            if _OWN_FILE.fullmatch(child.path.name) and child.path.name not in keep:
                child.path.remove()


def _files_of(shards: Collection[Shard]) -> set[str]:
    return {name for shard in shards for name in shard.sizes}


def _lists_shards(manifest: StoragePath) -> bool:
    found = manifest.read_json()
    return isinstance(found, dict) and "shards" in found
