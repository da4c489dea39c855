"""Choosing the final tokens from the usage table. Neither filter reads any text."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from cnfmce._base.limits import usable_cores
from cnfmce._base.strings import Integers
from cnfmce._kernels import Speller
from cnfmce._mce.encoder import MinCostEncoder
from cnfmce._training.ranking import highest
from cnfmce._training.raw_vocabulary import RawVocabulary
from cnfmce._training.spec import VocabularySpec
from cnfmce._training.usage import Usage

log = logging.getLogger(__name__)

_ENOUGH_DOCUMENTS = 100  # to tell what only one document uses from what a small corpus does
_TOKENS_FOR_A_THREAD = 20_000
_COARSE_STEP_PERCENT = 20
_FINE_STEP_PERCENT = 5
_FINE_WITHIN_PERCENT = 130  # of the final size


class Choice(NamedTuple):
    """The candidates that are kept, and three figures for every raw id."""

    kept: Integers
    uses: Integers
    documents: Integers
    weights: Integers
    seconds: float = 0.0


def filter_tokens(spec: VocabularySpec, raw: RawVocabulary, usage: Usage) -> Choice:
    log.info(f"filtering {len(raw.tokens):,} raw tokens by {spec.recipe.filter}")
    started = time.monotonic()
    choose = by_usage if spec.recipe.filter == "usage" else by_savings
    return choose(raw, usage, spec.room)._replace(seconds=round(time.monotonic() - started, 2))


def by_usage(raw: RawVocabulary, usage: Usage, room: int) -> Choice:
    """The paper's filter: keep the most used."""
    candidates = np.arange(raw.first_candidate, len(raw.tokens))
    kept = candidates[highest(usage.uses[candidates], room)]
    return Choice(kept, usage.uses, usage.documents, usage.uses)


def by_savings(raw: RawVocabulary, usage: Usage, room: int) -> Choice:
    """Drop, in steps, the tokens that save the least. Each leaves its weight to its spelling."""
    encoder = MinCostEncoder(raw.tables, raw.rules)
    speller = Speller(encoder.kernel, raw.tokens.data, raw.tokens.offsets)
    alive = candidates = np.arange(raw.first_candidate, len(raw.tokens))
    own = usage.damped_uses
    if usage.corpus_documents >= _ENOUGH_DOCUMENTS:
        own = np.where(usage.documents > 1, own, 0)
        # The rest can never gain weight, and could only fill spare room with one page's text.
        is_shared = speller.found_inside(np.flatnonzero((own > 0) & (raw.tokens.lengths > 1)))
        alive = candidates[is_shared[candidates]]
        speller.drop(candidates[~is_shared[candidates]])
    is_dropped_with_weight = np.zeros(len(own), bool)
    with ThreadPoolExecutor(usable_cores()) as pool:

        def spell(tokens: Integers) -> Integers:
            chunks = np.array_split(tokens, len(tokens) // _TOKENS_FOR_A_THREAD + 1)
            return np.concatenate(list(pool.map(speller.spell, chunks)))

        def redistributed(amounts: Integers) -> Integers:
            return amounts + speller.redistribute(donors, amounts[donors])

        while True:
            donors = np.flatnonzero(is_dropped_with_weight)
            spell(donors)
            weights = redistributed(own)
            if len(alive) <= room:
                break
            scores = weights[alive]
            scores[scores > 0] *= spell(alive[scores > 0]) - 1
            survives = highest(scores, len(alive) - drop_count(len(alive), room))
            dropped, alive = alive[~survives], alive[survives]
            speller.drop(dropped)
            is_dropped_with_weight[dropped] = own[dropped] > 0
    return Choice(alive, redistributed(usage.uses), redistributed(usage.documents), weights)


def drop_count(alive: int, target: int) -> int:
    is_close = 100 * alive <= _FINE_WITHIN_PERCENT * target
    percent = _FINE_STEP_PERCENT if is_close else _COARSE_STEP_PERCENT
    return min(max(alive * percent // 100, 1), alive - target)
