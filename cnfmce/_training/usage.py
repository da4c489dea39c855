"""A pass that encodes the corpus, and sums each token's uses. The method needs only one."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.strings import Integers
from cnfmce._corpus.datatypes import Batch
from cnfmce._engines.protocol import Corpus
from cnfmce._kernels import SECRET_KINDS, add_contexts, add_usage
from cnfmce._mce.encoder import EncodingRules, MinCostEncoder, Tables, build_tables
from cnfmce._training.markers import MarkerCutter, Markers
from cnfmce._training.raw_vocabulary import RawVocabulary
from cnfmce._training.run.checkpoints import Checkpoints
from cnfmce._training.spec import VocabularySpec
from cnfmce._training.sums import sum_counters
from cnfmce._training.text import FEW_DOCUMENTS, by_sentences, each_once
from cnfmce._vocabulary.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_SUMS = 3  # uses, damped uses and documents; the kernel needs one more column for scratch


class Usage(NamedTuple):
    """The arrays are by raw id. The first two are times the weight of each document's source."""

    uses: Integers
    damped_uses: Integers
    documents: Integers
    contexts: Integers  # see filter/sharing.py
    corpus_documents: int
    seconds: float = 0.0
    secrets: Mapping[str, int] = {}  # how many were cut out, by kind


def measure_usage(
    corpus: Corpus, spec: VocabularySpec, raw: RawVocabulary, checkpoints: Checkpoints
) -> Usage:
    if saved := checkpoints.load("usage", corpus):
        log.info("resuming after the usage pass")
        (totals, found), seconds = saved
    else:
        started, title = time.monotonic(), "encoding with the raw vocabulary"
        tables = [*raw.tables, raw.tokens.lengths.astype(np.uint16)]
        totals, found = _sum_usage(
            corpus, title, tables, raw.rules, spec.recipe.keep_secrets, with_contexts=True
        )
        seconds = round(time.monotonic() - started, 2)
        checkpoints.save("usage", corpus, [totals, found], seconds)
    secrets = dict(zip(SECRET_KINDS, found.tolist(), strict=True))
    if found.any():
        kinds = ", ".join(f"{kind}: {count:,}" for kind, count in secrets.items() if count)
        log.info(f"secrets were cut out of the training text ({kinds})")
    uses, damped_uses, documents, contexts = totals
    corpus_documents = sum(stats.parts for stats in corpus.source_stats)
    return Usage(uses, damped_uses, documents, contexts, corpus_documents, seconds, secrets)


def real_usage(
    corpus: Corpus, title: str, vocabulary: Vocabulary, *, keep_secrets: bool
) -> Integers:
    """One pass. The rows are uses, damped uses and documents, by the vocabulary's ids."""
    missing = vocabulary.missing_bytes  # these get ids past the end
    tables = build_tables(vocabulary.tokens, vocabulary.encodable, missing)
    lengths = np.concatenate([vocabulary.tokens.lengths, np.ones(len(missing))]).astype(np.uint16)
    rules = replace(EncodingRules.of(vocabulary), missing_bytes=b"")
    totals, _ = _sum_usage(
        corpus, title, [*tables, lengths], rules, keep_secrets, with_contexts=False
    )
    return totals[:, : len(vocabulary)]


def _sum_usage(
    corpus: Corpus,
    title: str,
    tables: Tables,
    rules: EncodingRules,
    keep_secrets: bool,
    *,
    with_contexts: bool,
) -> tuple[Integers, Integers]:
    """A row for each figure, and the secrets by kind. The last table holds the tokens' lengths."""
    size = len(tables[-1])
    markers = Markers.of(rules, keep_secrets=keep_secrets)
    count = partial(
        _count_uses,
        corpus.engine.share_tables(tables),
        rules,
        markers,
        with_contexts,
        sources_of_few_documents(corpus),
    )
    registers = size if with_contexts else 0
    counters = len(SECRET_KINDS) + _SUMS * size + registers
    totals = sum_counters(corpus, title, count, counters, np.uint64, registers).view(np.int64)
    return totals[len(SECRET_KINDS) :].reshape(-1, size), totals[: len(SECRET_KINDS)]


def _count_uses(
    shared: Callable[[], Tables],
    rules: EncodingRules,
    markers: Markers,
    with_contexts: bool,
    few: set[int],
    batches: Iterator[Batch],
) -> NDArray[np.uint64]:
    *tables, lengths = shared()
    encoder, cutter = MinCostEncoder(tables, rules).kernel, MarkerCutter(markers)
    sums = np.zeros((len(lengths), _SUMS + 1), np.uint64)
    contexts = np.zeros((len(lengths) if with_contexts else 0, 2), np.uint64)
    contexts[:, 1] = lengths[: len(contexts)]
    for batch in batches:
        data = batch.documents.data
        parts, groups = cutter.cut(batch.documents)
        found, id_offsets = encoder.encode_parts(data, *parts)
        ids = found.take_array()
        is_few = batch.source in few
        add_usage(
            ids, id_offsets[groups], each_once(len(groups) - 1), batch.weight, not is_few, sums
        )
        if with_contexts:
            of_bytes = cutter.contexts(batch.documents)
            of_bytes = by_sentences(of_bytes) if is_few else of_bytes
            add_contexts(of_bytes, parts.starts, ids, id_offsets, contexts)
    return np.concatenate([cutter.secret_counts.view(np.uint64), *sums.T[:_SUMS], contexts[:, 0]])


def sources_of_few_documents(corpus: Corpus) -> set[int]:
    return {n for n, stats in enumerate(corpus.source_stats) if stats.parts < FEW_DOCUMENTS}
