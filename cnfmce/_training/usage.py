"""A pass that encodes the corpus, and sums each token's uses. The method needs only one."""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.strings import Integers
from cnfmce._corpus.model import Batch
from cnfmce._engines.protocol import Corpus
from cnfmce._kernels import add_usage
from cnfmce._mce.encoder import EncodingRules, MinCostEncoder, Tables, build_tables
from cnfmce._training.raw_vocabulary import RawVocabulary
from cnfmce._training.run.checkpoints import Checkpoints
from cnfmce._training.sums import sum_counters
from cnfmce._vocabulary.model import Vocabulary

log = logging.getLogger(__name__)

_COLUMNS = 3  # uses, damped uses and documents; the kernel needs one more for scratch
_ENOUGH_DOCUMENTS = 100  # to tell what only one document uses from what a small corpus does


class Usage(NamedTuple):
    """The arrays are by raw id. The first two are times the weight of each document's source."""

    uses: Integers
    damped_uses: Integers
    documents: Integers
    corpus_documents: int
    seconds: float

    @property
    def has_enough_documents(self) -> bool:
        return self.corpus_documents >= _ENOUGH_DOCUMENTS

    @property
    def shared_weights(self) -> Integers:
        """The damped uses, without those of a token that only one of many documents used."""
        if not self.has_enough_documents:
            return self.damped_uses
        return np.where(self.documents > 1, self.damped_uses, 0)


def measure_usage(corpus: Corpus, raw: RawVocabulary, checkpoints: Checkpoints) -> Usage:
    if saved := checkpoints.load("usage", corpus):
        log.info("resuming after the usage pass")
        (totals,), seconds = saved
    else:
        started = time.monotonic()
        totals = sum_usage(
            corpus, "encoding with the raw vocabulary", raw.tables, raw.rules, len(raw.tokens)
        )
        seconds = round(time.monotonic() - started, 2)
        checkpoints.save("usage", corpus, [totals], seconds)
    uses, damped_uses, documents = totals
    corpus_documents = sum(stats.parts for stats in corpus.source_stats)
    return Usage(uses, damped_uses, documents, corpus_documents, seconds)


def real_usage(corpus: Corpus, title: str, vocabulary: Vocabulary) -> Integers:
    """As `sum_usage`, by the ids of a finished vocabulary."""
    tables = build_tables(vocabulary.tokens, vocabulary.encodable, vocabulary.missing_bytes)
    rules = replace(EncodingRules.of(vocabulary), missing_bytes=b"")  # these get ids past the end
    size = len(vocabulary) + len(vocabulary.missing_bytes)
    return sum_usage(corpus, title, tables, rules, size)[:, : len(vocabulary)]


def sum_usage(
    corpus: Corpus, title: str, tables: Tables, rules: EncodingRules, size: int
) -> Integers:
    """One pass. The rows are uses, damped uses and documents."""
    count = partial(_count_uses, corpus.engine.share_tables(tables), rules, size)
    totals = sum_counters(corpus, title, count, _COLUMNS * size, np.uint64)
    return totals.view(np.int64).reshape(_COLUMNS, -1)


def _count_uses(
    tables: Callable[[], Tables], rules: EncodingRules, size: int, batches: Iterator[Batch]
) -> NDArray[np.uint64]:
    encoder = MinCostEncoder(tables(), rules)
    table = np.zeros((size, _COLUMNS + 1), np.uint64)
    for batch in batches:
        ids, offsets = encoder.encode_documents(batch.documents, allowed_special="all")
        add_usage(ids.take_array(), offsets, batch.weight, table)
    return table.T[:_COLUMNS].ravel()
