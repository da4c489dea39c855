"""Encoding documents into one shard. Every attempt at it writes the same bytes."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from cnfmce._base.strings import Integers, Strings
from cnfmce._mce.cutting import Finders, cut_into_parts
from cnfmce._mce.encoder import EncodingRules, IdArray, MinCostEncoder, Tables
from cnfmce._shards.formats import FORMATS, ShardLayout, shard_stem
from cnfmce._shards.mixing import Part
from cnfmce._shards.options import ShardOptions
from cnfmce._shards.resuming import Shard, ShardFolder


class Sourced(NamedTuple):
    documents: Strings
    sources: Integers  # of each


def file_names(format: str, part: Part, number: int) -> list[str]:
    return [part.folder + shard_stem(number) + extension for extension in FORMATS[format]]


@dataclass(frozen=True)
class ShardWriter:
    tables: Callable[[], Tables]
    rules: EncodingRules
    options: ShardOptions
    folder: ShardFolder

    def write(self, part: Part, number: int, batches: Iterable[Sourced]) -> list[Shard]:
        """The shard, or none if there is no document."""
        options, counts = self.options, dict[str, Counter[str]]()
        encoded = self._encoded(batches, counts)
        if (first := next(encoded, None)) is None:
            return []
        layout = ShardLayout(options.format, options.dtype, options.tokenizer_name)
        name, *others = file_names(options.format, part, number)
        with self.folder.claim.create(self.folder.place_of(name)) as file:
            lengths = layout.write_ids(file, chain([first], encoded))
            sizes = {name: file.seek(0, os.SEEK_END)}
        for name, data in zip(others, layout.indexes(lengths), strict=True):
            self.folder.claim.write(self.folder.place_of(name), data)
            sizes[name] = len(data)
        return [Shard(part.split, part.source, sizes, dict(sorted(counts.items())))]

    def _encoded(
        self, batches: Iterable[Sourced], counts: dict[str, Counter[str]]
    ) -> Iterator[tuple[IdArray, Integers]]:
        encoder = MinCostEncoder(self.tables(), self.rules)
        finders = Finders(self.rules.special_tokens, {})["all"]
        for documents, sources in batches:
            ids, offsets = self.options.encode(encoder, documents)
            spells_one = np.diff(cut_into_parts(documents, finders)[1]) > 1
            for source in np.unique(sources).tolist():
                is_its = sources == source
                counts.setdefault(str(source), Counter()).update(
                    documents=int(is_its.sum()),
                    tokens=int(np.diff(offsets)[is_its].sum()),
                    documents_with_special_tokens=int(spells_one[is_its].sum()),
                )
            yield ids, offsets
