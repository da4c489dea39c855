"""Further passes over the text, which exchange tokens by their exact worth in it."""

import logging
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.strings import Bytes, Integers
from cnfmce._corpus.datatypes import Batch
from cnfmce._mce.encoder import EncodingRules, Tables
from cnfmce._training.filter.choice import Choice
from cnfmce._training.filter.exchange import ExchangeSchedule, Mask, exchange, make_scorer
from cnfmce._training.filter.second_pass import measure_choice
from cnfmce._training.raw_vocabulary import RawVocabulary
from cnfmce._training.run.checkpoints import Checkpoints
from cnfmce._training.spec import VocabularySpec
from cnfmce._training.sums import sum_rows
from cnfmce._training.text import Material, Role, TextReader

log = logging.getLogger(__name__)

ROUNDS = 6
_SCHEDULE = ExchangeSchedule(added_percent=10, drop_steps=4)


def refine_choice(
    material: Material,
    spec: VocabularySpec,
    raw: RawVocabulary,
    choice: Choice,
    checkpoints: Checkpoints,
) -> Choice:
    """Each round takes five passes. A last pass measures the uses that order the ids."""
    members, done, earlier_seconds = raw.mask_of(choice.kept), 0, 0.0
    if saved := checkpoints.load("refinement"):
        (members,), (done, earlier_seconds) = saved
        log.info("resuming after round %d of refining", done)
    started = time.monotonic() - earlier_seconds
    text = _MaterialScorer(material, raw)
    for number in range(done, ROUNDS):
        text.title = f"refining, round {number + 1} of {ROUNDS}"
        members = exchange(members, choice.pools, text, _SCHEDULE, number)
        checkpoints.save("refinement", [members], [number + 1, time.monotonic() - started])

    choice = choice._replace(kept=raw.candidates[members[raw.candidates]])
    uses, weights, documents = measure_choice(material, spec, raw, choice)
    return choice._replace(
        uses=uses,
        documents=documents,
        weights=weights,
        refine_seconds=round(time.monotonic() - started, 2),
    )


class _MaterialScorer:
    """Each question takes one pass."""

    def __init__(self, material: Material, raw: RawVocabulary) -> None:
        self.title = "refining"
        self._material, self._raw = material, raw
        self._raw_tables = self._share(raw)

    def gains(self, members: Mask) -> Integers:
        return self._worths(self._raw_tables, members)

    def losses(self, members: Mask) -> Integers:
        """Matching only the members is about three times as fast."""
        losses, tables = np.zeros(len(members), np.int64), self._share(self._raw.only(members))
        losses[members] = self._worths(tables, members[members])
        return losses

    def _share(self, raw: RawVocabulary) -> Callable[[], Tables]:
        return self._material.corpus.engine.share_tables([*raw.tables, raw.tokens.offsets])

    def _worths(self, tables: Callable[[], Tables], members: Mask) -> Integers:
        material, corpus, roles = self._material, self._material.corpus, self._material.roles
        packed_members = corpus.engine.share(np.packbits(members))
        count = partial(
            _sum_worths, tables, self._raw.rules, material.reader, roles, packed_members
        )
        totals = sum_rows(corpus, self.title, count, len(members))
        worths, documents = material.for_corpus(totals.reshape(len(roles), 2, -1))
        return np.where(documents > 1, worths, 0)


def _sum_worths(
    shared: Callable[[], Tables],
    rules: EncodingRules,
    reader: TextReader,
    roles: list[Role],
    packed_members: Callable[[], Bytes],
    batches: Iterator[Batch],
) -> Iterator[NDArray[np.uint64]]:
    *tables, token_offsets = shared()
    scorer = make_scorer(tables, token_offsets, rules)
    scorer.set_members(np.unpackbits(packed_members(), count=len(token_offsets) - 1).view(bool))
    for texts in reader.by_role(batches, roles):
        for text in texts:
            weight, by_sentences = text.treatment
            parts = *text.parts[:2], text.groups
            scorer.add(text.data, *parts, text.factors, weight, not by_sentences)
        yield from scorer.take_worths()
