"""Further passes over the corpus, which exchange tokens by their exact worth in it."""

import logging
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.strings import Bytes, Integers
from cnfmce._corpus.datatypes import Batch
from cnfmce._engines.protocol import Corpus
from cnfmce._mce.encoder import EncodingRules, Tables
from cnfmce._training.filter.choice import Choice
from cnfmce._training.filter.exchange import ExchangeSchedule, Mask, exchange, make_scorer
from cnfmce._training.filter.second_pass import measure_choice
from cnfmce._training.markers import MarkerCutter, Markers
from cnfmce._training.raw_vocabulary import RawVocabulary
from cnfmce._training.run.checkpoints import Checkpoints
from cnfmce._training.spec import VocabularySpec
from cnfmce._training.sums import sum_counters
from cnfmce._training.text import each_once
from cnfmce._training.usage import sources_of_few_documents

log = logging.getLogger(__name__)

ROUNDS = 6
_SCHEDULE = ExchangeSchedule(added_percent=10, drop_steps=4)


def refine_choice(
    corpus: Corpus,
    spec: VocabularySpec,
    raw: RawVocabulary,
    choice: Choice,
    checkpoints: Checkpoints,
) -> Choice:
    """Each round takes five passes. A last pass measures the uses that order the ids."""
    members, done, earlier_seconds = raw.mask_of(choice.kept), 0, 0.0
    if saved := checkpoints.load("refinement", corpus):
        (members,), (done, earlier_seconds) = saved
        log.info("resuming after round %d of refining", done)
    started = time.monotonic() - earlier_seconds
    text = _CorpusText(corpus, raw, spec.markers)
    for number in range(done, ROUNDS):
        text.title = f"refining, round {number + 1} of {ROUNDS}"
        members = exchange(members, choice.pools, text, _SCHEDULE, number)
        checkpoints.save("refinement", corpus, [members], [number + 1, time.monotonic() - started])

    choice = choice._replace(kept=raw.candidates[members[raw.candidates]])
    uses, weights, documents = measure_choice(corpus, spec, raw, choice, Checkpoints(), "refined")
    return choice._replace(
        uses=uses,
        documents=documents,
        weights=weights,
        refine_seconds=round(time.monotonic() - started, 2),
    )


class _CorpusText:
    """Each question takes one pass."""

    def __init__(self, corpus: Corpus, raw: RawVocabulary, markers: Markers) -> None:
        self.title = "refining"
        self._corpus, self._raw = corpus, raw
        self._markers, self._few = markers, sources_of_few_documents(corpus)
        self._raw_tables = self._share(raw)

    def gains(self, members: Mask) -> Integers:
        return self._worths(self._raw_tables, members)

    def losses(self, members: Mask) -> Integers:
        """Matching only the members is about three times as fast."""
        losses = np.zeros(len(members), np.int64)
        all_of_them = np.ones(np.count_nonzero(members), bool)
        losses[members] = self._worths(self._share(self._raw.only(members)), all_of_them)
        return losses

    def _share(self, raw: RawVocabulary) -> Callable[[], Tables]:
        return self._corpus.engine.share_tables([*raw.tables, raw.tokens.offsets])

    def _worths(self, tables: Callable[[], Tables], members: Mask) -> Integers:
        packed_members = self._corpus.engine.share(np.packbits(members))
        count = partial(
            _sum_worths, tables, self._raw.rules, self._markers, self._few, packed_members
        )
        totals = sum_counters(self._corpus, self.title, count, 2 * len(members), np.uint64)
        worths, documents = totals.view(np.int64).reshape(2, -1)
        return np.where(documents > 1, worths, 0)


def _sum_worths(
    shared: Callable[[], Tables],
    rules: EncodingRules,
    markers: Markers,
    few: set[int],
    packed_members: Callable[[], Bytes],
    batches: Iterator[Batch],
) -> NDArray[np.uint64]:
    *tables, token_offsets = shared()
    scorer = make_scorer(tables, token_offsets, rules)
    scorer.set_members(np.unpackbits(packed_members(), count=len(token_offsets) - 1).view(bool))
    cutter = MarkerCutter(markers)
    for batch in batches:
        parts, groups = cutter.cut(batch.documents)
        scorer.add(
            batch.documents.data,
            parts.starts,
            parts.stops,
            groups,
            each_once(len(groups) - 1),
            batch.weight,
            batch.source not in few,
        )
    return np.concatenate(scorer.take_worths())
