"""How a shard's documents become ids: as texts, or as chats with labels."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.settings import Source
from cnfmce._base.strings import Integers, Strings
from cnfmce._chats.examples import NO_LABEL, ChatTokenizer, Example
from cnfmce._chats.rendering import spells_special
from cnfmce._mce.cutting import Finders, cut_into_segments
from cnfmce._mce.encoder import EncodingRules, IdArray, MinCostEncoder, Tables
from cnfmce._shards.options import ShardOptions

Counts = dict[int, Counter[str]]  # by source
_ID_BYTES = 4


class Sourced(NamedTuple):
    documents: Strings
    sources: Integers  # of each


@dataclass(frozen=True)
class TextEncoding:
    tables: Callable[[], Tables]
    rules: EncodingRules
    options: ShardOptions

    def encoded(
        self, batches: Iterable[Sourced], sources: Sequence[Source], counts: Counts
    ) -> Iterator[tuple[IdArray, Integers]]:
        encoder = MinCostEncoder(self.tables(), self.rules)
        finders = Finders(self.rules.special_tokens, {})["all"]
        own, usual = (source.allow_special for source in sources), self.options.allow_special
        allows_special = np.array([usual if allows is None else allows for allows in own])
        for documents, owners in batches:
            ids, offsets = self._encode(encoder, documents, allows_special[owners])
            spells_one = np.diff(cut_into_segments(documents, finders)[1]) > 1
            for source in np.unique(owners).tolist():
                is_its = owners == source
                counts.setdefault(source, Counter()).update(
                    documents=int(is_its.sum()),
                    tokens=int(np.diff(offsets)[is_its].sum()),
                    documents_with_special_tokens=int(spells_one[is_its].sum()),
                )
            yield ids, offsets

    def _encode(
        self, encoder: MinCostEncoder, documents: Strings, allows_special: NDArray[np.bool_]
    ) -> tuple[IdArray, Integers]:
        options = self.options
        if allows_special.all() or not allows_special.any():
            ids, offsets = encoder.encode_documents(
                documents,
                options.eos_id,
                prefix=options.bos_id,
                allowed_special="all" if allows_special.any() else (),
                dropout=options.dropout,
                seed=options.seed if options.dropout else None,
            )
            return ids.take_array(), offsets
        groups = [np.flatnonzero(allows_special), np.flatnonzero(~allows_special)]
        parts = [self._encode(encoder, documents.take(g), allows_special[g]) for g in groups]
        rows = Strings.join([Strings(ids.view(np.uint8), ends * _ID_BYTES) for ids, ends in parts])
        rows = rows.take(np.argsort(np.concatenate(groups)))
        return rows.data.view(np.uint32), rows.offsets // _ID_BYTES


@dataclass(frozen=True)
class ChatEncoding:
    tokenizer: Callable[[], ChatTokenizer]

    def encoded(
        self, batches: Iterable[Sourced], sources: Sequence[Source], counts: Counts
    ) -> Iterator[Example]:
        tokenizer = self.tokenizer()
        for chats, owners in batches:
            for chat, source in zip(chats, owners.tolist(), strict=True):
                found = counts.setdefault(source, Counter())
                found["documents"] += 1
                found["documents_with_special_tokens"] += spells_special(chat)
            for example in tokenizer.examples(chats):
                found = counts[int(owners[example.chat])]
                found["tokens"] += len(example.labels)
                found["examples"] += 1
                found["reply_tokens"] += len(example.labels) - example.labels.count(NO_LABEL)
                yield example
