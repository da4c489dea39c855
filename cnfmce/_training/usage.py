"""A pass that encodes the text, and sums each token's uses. The method needs only one."""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.strings import Integers, Strings
from cnfmce._corpus.datatypes import Batch
from cnfmce._engines.protocol import Corpus
from cnfmce._kernels import Automaton, OccurrenceCounter, add_contexts, add_registers, add_usage
from cnfmce._mce.encoder import EncodingRules, MinCostEncoder, Tables, build_tables
from cnfmce._mce.units import words_of
from cnfmce._training.digest.digest import Digest
from cnfmce._training.markers import Markers
from cnfmce._training.raw_vocabulary import RawVocabulary
from cnfmce._training.run.checkpoints import Checkpoints
from cnfmce._training.sums import sum_counters
from cnfmce._training.text import DOCUMENTS, Digested, Material, Origin, TextReader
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
        task = _Task(material.reader, raw.rules, with_contexts=True)
        totals = _measure(material, title, raw.tokens, raw.tables, task, with_occurrences)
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
    task = _Task(material.reader, rules, with_contexts=False)
    return _measure(material, title, tokens, tables, task, False)[:, : len(vocabulary)]


@dataclass(frozen=True)
class _Task:
    reader: TextReader
    rules: EncodingRules
    with_contexts: bool

    def count(
        self, shared: Callable[[], Tables], with_occurrences: bool, batches: Iterator[Batch]
    ) -> NDArray[np.uint64]:
        """The sums, any occurrences, and any contexts. The last table has the tokens' lengths."""
        *tables, lengths = shared()
        encoder = MinCostEncoder(tables, self.rules).kernel
        holders = OccurrenceCounter(Automaton(*tables)) if with_occurrences else None
        sums = np.zeros((len(lengths), _SUMS + 1), np.uint64)
        contexts = np.zeros((len(lengths) * self.with_contexts, 2), np.uint64)
        contexts[:, 1] = lengths[: len(contexts)]
        markers = Markers.of(self.rules, keep_secrets=self.reader.markers.keep_secrets)
        for text in replace(self.reader, markers=markers).texts(batches):
            found, id_offsets = encoder.encode_parts(text.data, *text.parts)
            ids, (weight, by_sentences) = found.take_array(), text.treatment
            add_usage(ids, id_offsets[text.groups], text.factors, weight, not by_sentences, sums)
            if holders:
                holders.add(text.data, *text.parts[:2], text.groups)
            if not self.with_contexts:
                continue
            if (of_bytes := text.contexts()) is None:
                add_registers(ids, id_offsets[text.groups], text.factors, by_sentences, contexts)
            else:
                add_contexts(of_bytes, text.parts.starts, ids, id_offsets, by_sentences, contexts)
        occurrences = [holders.totals().view(np.uint64)] if holders else []
        return np.concatenate([*sums.T[:_SUMS], *occurrences, contexts[:, 0]])


def _measure(
    material: Material,
    title: str,
    tokens: Strings,
    tables: Tables,
    task: _Task,
    with_occurrences: bool,
) -> Integers:
    """A row for each figure. With a digest, only tokens that cross words go by the sample."""
    size, tables = len(tokens), [*tables, tokens.lengths.astype(np.uint16)]
    shared = material.text.engine.share_tables(tables)

    def one_pass(corpus: Corpus, title: str, with_occurrences: bool) -> Integers:
        count = partial(task.count, shared, with_occurrences)
        counters = (_SUMS + with_occurrences + task.with_contexts) * size
        totals = sum_counters(corpus, title, count, counters, np.uint64, task.with_contexts * size)
        return totals.view(np.int64).reshape(-1, size)

    if material.words is None:
        return one_pass(material.text, title, with_occurrences)
    in_words = one_pass(material.words, f"{title}: words", False)
    totals = one_pass(material.text, f"{title}: phrases", with_occurrences)
    used = np.flatnonzero(totals[0])
    words, groups = words_of(tokens.take(used), task.rules.unicode_version)
    is_crossing = np.zeros(size, bool)
    is_crossing[used] = np.diff(groups) > 1
    totals[:_SUMS] *= is_crossing
    # The bag counted the words of those tokens too, as if they stood alone.
    factors = np.zeros((len(used), _SUMS + 1), np.uint64)
    factors[:, :DOCUMENTS] = totals[:DOCUMENTS, used].T
    batch = Batch(Digested(words.data, words.offsets, Origin(-1, "", 1), groups, factors, None))
    alone = replace(task, with_contexts=False).count(lambda: tables, False, iter([batch]))
    totals[:_SUMS] += np.maximum(in_words[:_SUMS] - alone.view(np.int64).reshape(-1, size), 0)
    if task.with_contexts:
        totals[-1] |= in_words[-1]
    return totals


def _commonest_holders(raw: RawVocabulary, digest: Digest) -> Integers:
    """For each token, the documents of the commonest word that holds it. It has at least those."""
    holders = OccurrenceCounter(Automaton(*raw.tables))
    for batch in digest.words:
        documents = (
            batch.factors[:, DOCUMENTS].astype(np.int64) // digest.steps[batch.origin, "words"]
        )
        holders.add_words(batch.data, batch.offsets, documents)
    return holders.totals()
