"""A pass that encodes the text, and sums each token's uses. The method needs only one."""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.strings import Integers, Strings, offsets_of
from cnfmce._corpus.datatypes import Batch
from cnfmce._kernels import (
    Automaton,
    Encoder,
    OccurrenceCounter,
    add_contexts,
    add_registers,
    add_usage,
)
from cnfmce._mce.encoder import EncodingRules, MinCostEncoder, Tables, build_tables
from cnfmce._training.digest.digest import Digest
from cnfmce._training.markers import Markers
from cnfmce._training.raw_vocabulary import RawVocabulary
from cnfmce._training.run.checkpoints import Checkpoints
from cnfmce._training.sums import sum_rows
from cnfmce._training.text import DOCUMENTS, Material, Role, Text, TextReader
from cnfmce._vocabulary.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_SUMS = 3  # uses, damped uses and documents; the kernel needs one more column for scratch


class Usage(NamedTuple):
    """The arrays are by raw id. The first two are times the weight of each document's source."""

    uses: Integers
    damped_uses: Integers
    documents: Integers
    contexts: Integers  # see filter/sharing.py
    # The documents that hold its text, even where a longer token was used. Empty if not counted.
    occurrences: Integers
    corpus_documents: int
    seconds: float = 0.0


def measure_usage(
    material: Material,
    raw: RawVocabulary,
    digest: Digest,
    checkpoints: Checkpoints,
    *,
    with_occurrences: bool,
) -> Usage:
    stage = "usage-and-occurrences" if with_occurrences else "usage"
    if saved := checkpoints.load(stage):
        log.info("resuming after the usage pass")
        (totals,), seconds = saved
    else:
        started, title = time.monotonic(), "encoding with the raw vocabulary"
        task = _Pass(material.reader, material.roles, raw.rules, True, with_occurrences)
        totals = _measure(material, title, raw.tokens, raw.tables, task)
        if with_occurrences:
            totals[_SUMS] = np.maximum(totals[_SUMS], _commonest_holders(raw, digest))
        seconds = round(time.monotonic() - started, 2)
        checkpoints.save(stage, [totals], seconds)
    occurrences = totals[_SUMS] if with_occurrences else np.zeros(0, np.int64)
    uses, damped_uses, documents, contexts = *totals[:_SUMS], totals[-1]
    return Usage(uses, damped_uses, documents, contexts, occurrences, digest.documents, seconds)


def real_usage(material: Material, title: str, vocabulary: Vocabulary) -> Integers:
    """The rows are uses, damped uses and documents, by the vocabulary's ids."""
    missing = vocabulary.missing_bytes  # these get ids past the end
    tables = build_tables(vocabulary.tokens, vocabulary.encodable, missing)
    tokens = Strings.join([vocabulary.tokens, Strings.of([bytes([byte]) for byte in missing])])
    rules = replace(EncodingRules.of(vocabulary), missing_bytes=b"")
    task = _Pass(material.reader, material.roles, rules)
    return _measure(material, title, tokens, tables, task)[:, : len(vocabulary)]


@dataclass(frozen=True)
class _Pass:
    reader: TextReader
    roles: list[Role]
    rules: EncodingRules
    with_contexts: bool = False
    with_occurrences: bool = False

    def count(
        self, shared: Callable[[], Tables], batches: Iterator[Batch]
    ) -> Iterator[NDArray[np.uint64]]:
        """Rows of each role's sums, any occurrences and any contexts."""
        *tables, lengths = shared()
        encoder = MinCostEncoder(tables, self.rules).kernel
        holders = OccurrenceCounter(Automaton(*tables)) if self.with_occurrences else None
        sums = np.zeros((len(lengths), _SUMS + 1), np.uint64)
        contexts = np.zeros((len(lengths) * self.with_contexts, 2), np.uint64)
        contexts[:, 1] = lengths[: len(contexts)]
        markers = Markers.of(self.rules, keep_secrets=self.reader.markers.keep_secrets)
        for texts in replace(self.reader, markers=markers).by_role(batches, self.roles):
            for text in texts:
                ids, id_offsets = self._encode(encoder, lengths, text)
                by_document, (weight, by_sentences) = id_offsets[text.groups], text.treatment
                add_usage(ids, by_document, text.factors, weight, not by_sentences, sums)
                if holders and text.role in Role.TEXT | Role.SAMPLE:
                    holders.add(text.data, *text.parts[:2], text.groups)
                if self.with_contexts and text.role is Role.WORDS:
                    add_registers(ids, by_document, text.factors, by_sentences, contexts)
                elif self.with_contexts and text.role in Role.TEXT | Role.SAMPLE:
                    starts = text.parts.starts
                    add_contexts(text.contexts(), starts, ids, id_offsets, by_sentences, contexts)
            yield from sums.T[:_SUMS]
            sums.fill(0)
        if holders:
            yield holders.totals().view(np.uint64)
        if self.with_contexts:
            yield contexts[:, 0]

    def _encode(
        self, encoder: Encoder, lengths: NDArray[np.uint16], text: Text
    ) -> tuple[NDArray[np.uint32], Integers]:
        """The ids, and the offsets that cut them into parts."""
        starts, stops, _ = text.parts
        if self.rules.cost != "portable" or (stops - starts).sum() < len(text.data):
            found, id_offsets = encoder.encode_parts(text.data, *text.parts)
            return found.take_array(), id_offsets
        offsets = np.append(starts, len(text.data))
        ids = encoder.encode_adjacent(text.data, offsets).take_array()
        return ids, np.searchsorted(offsets_of(lengths[ids]), offsets)


def _measure(
    material: Material, title: str, tokens: Strings, tables: Tables, task: _Pass
) -> Integers:
    """Rows of uses, damped uses and documents, and then any occurrences and any contexts."""
    size, corpus, sums = len(tokens), material.corpus, _SUMS * len(task.roles)
    count = partial(
        task.count, corpus.engine.share_tables([*tables, tokens.lengths.astype(np.uint16)])
    )
    rows = sum_rows(corpus, title, count, size, sums + task.with_occurrences)
    rows[sums - _SUMS : sums] = material.for_corpus(rows[:sums].reshape(-1, _SUMS, size))
    return rows[sums - _SUMS :].copy()


def _commonest_holders(raw: RawVocabulary, digest: Digest) -> Integers:
    """For each token, the documents of the commonest word that holds it. It has at least those."""
    holders = OccurrenceCounter(Automaton(*raw.tables))
    for key, (words, factors) in digest.entries.items():
        if key[1] == "words":
            documents = factors[:, DOCUMENTS].astype(np.int64) // digest.steps[key]
            holders.add_words(words.data, words.offsets, documents)
    return holders.totals()
