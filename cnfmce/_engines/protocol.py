"""What a job needs from whatever runs it over a corpus, and the blobs that it shuffles."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from cnfmce._base.strings import Bytes
from cnfmce._corpus.model import Batch
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._mce.encoder import Tables

T = TypeVar("T")
Mapper: TypeAlias = Callable[[Iterator[Batch]], Iterable[tuple[int, bytes]]]


class Engine(Protocol):
    text_bytes: int  # an estimate, for sizing
    source_stats: list[ReadStatistics]  # one for each source; empty until the corpus has been read
    shuffled_bytes: int

    @property
    def cores(self) -> int: ...

    def share(self, value: T) -> Callable[[], T]:
        """Send a value to the workers. They call the result to get it."""

    def share_tables(self, tables: Tables) -> Callable[[], Tables]:
        """As `share`, with one copy for each machine rather than for each worker."""

    def run(
        self, title: str, mapper: Mapper, reducer: Callable[[int, Iterator[bytes]], T], shards: int
    ) -> list[T]:
        """Map each task's batches to (shard, blob) pairs, and reduce the blobs of each shard."""


def compress(data: Any) -> bytes:
    packed: bytes = pa.Codec("zstd", 1).compress(data, asbytes=True)
    return len(data).to_bytes(8, "little") + packed


def decompress(blob: bytes) -> Bytes:
    size = int.from_bytes(blob[:8], "little")
    return np.frombuffer(pa.Codec("zstd").decompress(memoryview(blob)[8:], size), np.uint8)
