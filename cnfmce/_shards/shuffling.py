"""Shards in a seeded order over the whole corpus.

Each document draws a place. A shard is one range of the places, and its reducer sorts and encodes
it. A corpus without files takes this way too, with each document's own place unless it is shuffled.
"""

import hashlib
import pickle
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from cnfmce._base.hashing import HASH_VALUES
from cnfmce._base.settings import Resources
from cnfmce._base.strings import Bytes, Integers, offsets_of
from cnfmce._base.version import __version__
from cnfmce._corpus.model import Batch
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._engines.protocol import Corpus
from cnfmce._engines.stopping import until_stopped
from cnfmce._shards.mixing import Mixer, Part, documents_of, shard_counts
from cnfmce._shards.resuming import Receipt, all_names
from cnfmce._shards.sorting import Placed, in_order, scatter
from cnfmce._shards.writing import ShardWriter, Sourced, file_names

_BUFFERS_IN_A_BUDGET = 8
_USUAL_BUFFER_BYTES, _BUFFER_BYTES_FOR_A_SHARD = 16 << 20, 64 << 10


class Shuffled:
    """`identity` changes with the corpus, and `source_bytes` estimates each source's text."""

    def __init__(
        self,
        corpus: Corpus,
        identity: str,
        source_bytes: Sequence[int],
        mixer: Mixer,
        resources: Resources,
    ) -> None:
        self._corpus, self._mixer = corpus, mixer
        sizes: dict[Part, float] = defaultdict(float)
        for split in mixer.splits:
            for source, size in enumerate(source_bytes):
                sizes[mixer.part_of(split, source)] += (
                    size * mixer.times(split, source) * mixer.sources[source].sample
                )
        counts = shard_counts(list(sizes.values()), resources.partitions)
        self._shards = [
            (part, n) for part, count in zip(sizes, counts, strict=True) for n in range(count)
        ]
        self._ranges = dict(
            zip(sizes, zip(offsets_of(counts).tolist(), counts, strict=False), strict=True)
        )
        parts = (__version__, identity, mixer.options, self._shards)
        self._key = hashlib.sha256(ascii(parts).encode()).hexdigest()
        wanted = max(_USUAL_BUFFER_BYTES, _BUFFER_BYTES_FOR_A_SHARD * len(self._shards))
        self._buffer_bytes = min(wanted, (resources.task_memory_mb << 20) // _BUFFERS_IN_A_BUDGET)

    def names(self) -> list[str]:
        format = self._mixer.options.format
        return all_names(
            (n for shard in self._shards for n in file_names(format, *shard)), len(self._shards)
        )

    def write(self, writer: ShardWriter) -> tuple[list[Receipt], list[ReadStatistics]]:
        """A run that resumes reads all the text again, but moves only that of unfinished shards."""
        corpus, count = self._corpus, len(self._shards)
        finished = writer.folder.resume([self._key] * count)
        firsts = offsets_of(corpus.split_sizes)
        deal = _Dealer(self._mixer, self._ranges, firsts, list(finished), self._buffer_bytes)
        write = _Reducer(writer, self._shards, self._key, self._buffer_bytes)
        written = corpus.map_reduce(f"writing {writer.options.format} shards", deal, write, count)
        return [
            finished.get(number, written[number]) for number in range(count)
        ], corpus.source_stats


@dataclass(frozen=True)
class _Dealer:
    mixer: Mixer
    ranges: dict[
        Part, tuple[int, int]
    ]  # the number of each part's first shard, and how many it has
    firsts: Integers  # the place of each split's first document, and the number of documents
    finished: list[int]
    buffer_bytes: int

    def __call__(self, batches: Iterator[Batch]) -> Iterator[tuple[int, bytes]]:
        for shard, placed in scatter(self._placed(batches), self.buffer_bytes):
            yield shard, pickle.dumps(placed, protocol=5)

    def _placed(self, batches: Iterator[Batch]) -> Iterator[Placed]:
        for batch in batches:
            for dealt in until_stopped(self.mixer.deal(batch)):
                if self.mixer.options.shuffle:
                    places, all_places = self.mixer.shuffled_places(batch, dealt), HASH_VALUES
                else:
                    places = (self.firsts[batch.split] + batch.first + dealt.chosen).astype(
                        np.uint64
                    )
                    all_places = int(self.firsts[-1])
                first, count = self.ranges[dealt.part]
                in_part = places // np.uint64(min(-(-all_places // count), HASH_VALUES - 1))
                shards = first + np.minimum(in_part.astype(np.int64), count - 1)
                sources = np.full(len(shards), batch.source)
                placed = Placed(documents_of(batch, dealt), sources, places, shards)
                wanted = np.flatnonzero(~np.isin(shards, self.finished))
                if len(wanted):
                    yield placed if len(wanted) == len(shards) else placed.take(wanted)


@dataclass(frozen=True)
class _Reducer:
    writer: ShardWriter
    shards: list[tuple[Part, int]]
    key: str
    buffer_bytes: int

    def __call__(self, blobs: Iterator[Bytes]) -> Receipt:
        parts = map(Placed.from_blob, blobs)
        if (first := next(parts, None)) is None:
            return Receipt([], [])
        number = int(first.bins[0])
        batches = until_stopped(in_order(chain([first], parts), self.buffer_bytes))
        sourced = (Sourced(batch.documents, batch.sources) for batch in batches)
        receipt = Receipt(self.writer.write(*self.shards[number], sourced), [])
        self.writer.folder.record(number, self.key, receipt)
        return receipt
