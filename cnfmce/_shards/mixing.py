"""Where each document goes, how often, and at which place in a shuffled order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np

from cnfmce._base.hashing import HASH_VALUES, Hashes, hash_rows
from cnfmce._base.settings import Source
from cnfmce._base.strings import Integers, Strings
from cnfmce._chats.rendering import key_in
from cnfmce._corpus.copies import copies_of, in_rounds
from cnfmce._corpus.datatypes import Batch
from cnfmce._kernels import hash_strings
from cnfmce._shards.layout import TRAIN, VALIDATION, Destination
from cnfmce._shards.options import ShardOptions

_SMALLEST_SHARD, _LARGEST_SHARD = 48 << 20, 1 << 30  # bytes of text
_USUAL_SHARD_COUNT = 512


class Assignment(NamedTuple):
    """An assignment sends one copy of some of a batch's documents to one destination."""

    destination: Destination
    chosen: Integers
    copy: int = 0
    copies: Integers | int = 1  # of each, in all


@dataclass(frozen=True)
class Mixer:
    sources: Sequence[Source]
    options: ShardOptions

    @property
    def splits(self) -> list[str]:
        return [TRAIN, VALIDATION] if self.options.validation else [TRAIN]

    @property
    def destinations(self) -> list[Destination]:
        sources = range(len(self.sources))
        return list(
            dict.fromkeys(self.destination_of(split, n) for split in self.splits for n in sources)
        )

    def destination_of(self, split: str, source: int) -> Destination:
        return Destination(split, self.sources[source].name if self.options.by_source else None)

    def times(self, split: str, source: int) -> float:
        """Return how often a source's text is written to a split, on average."""
        if split == VALIDATION:
            return self.options.validation
        weight = self.sources[source].weight if self.options.mix else 1
        return weight * (1 - self.options.validation)

    def assign(self, batch: Batch) -> Iterator[Assignment]:
        """Assign each copy of a batch's documents to a destination.

        A document's split follows from its text alone, so that no duplicate is in both.
        """
        options, documents = self.options, batch.documents
        weight = self.sources[batch.source].weight if options.mix else 1
        copies = copies_of(batch, weight, options.seed % HASH_VALUES)
        if options.validation:
            texts = Strings.of(list(map(key_in, documents))) if options.chat else documents
            # Hashed again, since a source's `sample` has kept the low values of the first hash.
            hashes = hash_rows(hash_strings(texts.data, texts.offsets))
            held_out = np.flatnonzero(hashes < np.uint64(options.validation * HASH_VALUES))
            copies[held_out] = 0
            if len(held_out):
                yield Assignment(self.destination_of(VALIDATION, batch.source), held_out)
        for copy, chosen in enumerate(in_rounds(copies)):
            yield Assignment(self.destination_of(TRAIN, batch.source), chosen, copy, copies[chosen])

    def shuffled_places(self, batch: Batch, assignment: Assignment) -> Hashes:
        """Draw a place in the shuffled order for each assigned document.

        Copies are spread out: of three, the first falls into the first third, and so on.
        """
        seed = self.options.seed % HASH_VALUES
        drawn = hash_rows(seed, batch.section, batch.first + assignment.chosen, assignment.copy)
        copies = np.asarray(assignment.copies, np.uint64)
        width = np.uint64(HASH_VALUES - 1) // copies
        places: Hashes = np.uint64(assignment.copy) * width + drawn // copies
        return places


def documents_of(batch: Batch, assignment: Assignment) -> Strings:
    is_all = len(assignment.chosen) == len(batch.documents)
    return batch.documents if is_all else batch.documents.take(assignment.chosen)


def shard_counts(text_bytes: Sequence[float], wanted: int | None) -> list[int]:
    """Choose the number of shards for each destination.

    It follows the corpus and not the cluster, so it is alike anywhere.
    """
    total = max(int(sum(text_bytes)), 1)
    if wanted:
        return [max(1, round(wanted * size / total)) for size in text_bytes]
    shard_bytes = min(max(total // _USUAL_SHARD_COUNT, _SMALLEST_SHARD), _LARGEST_SHARD)
    return [max(1, ceil(size / shard_bytes)) for size in text_bytes]
