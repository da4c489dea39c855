"""Choosing the final tokens from the usage table. Neither filter reads any text."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from cnfmce._base.limits import usable_cores
from cnfmce._base.strings import Integers
from cnfmce._kernels import Speller
from cnfmce._mce.encoder import MinCostEncoder
from cnfmce._training.spec import RawVocabulary
from cnfmce._training.usage import Usage

_ENOUGH_DOCUMENTS = 100  # to tell what only one document uses from what a small corpus does


class Choice(NamedTuple):
    """The candidates that are kept, and three figures for every raw id."""

    kept: Integers
    uses: Integers
    documents: Integers
    weights: Integers


def by_usage(raw: RawVocabulary, usage: Usage, room: int) -> Choice:
    """The paper's filter: keep the most used."""
    candidates = np.arange(raw.first_candidate, len(raw.tokens))
    kept = candidates[_highest(usage.uses[candidates], room)]
    return Choice(kept, usage.uses, usage.documents, usage.uses)


def by_savings(
    raw: RawVocabulary, usage: Usage, room: int, encoder: MinCostEncoder, documents: int
) -> Choice:
    """Drop, in steps, the tokens that save the least. Each leaves its weight to its spelling."""
    speller = Speller(encoder.kernel, raw.tokens.data, raw.tokens.offsets)
    alive = candidates = np.arange(raw.first_candidate, len(raw.tokens))
    own = usage.damped_uses
    if documents >= _ENOUGH_DOCUMENTS:
        own = np.where(usage.documents > 1, own, 0)
        # The rest can never gain weight, and could only fill spare room with one page's text.
        is_shared = speller.found_inside(np.flatnonzero((own > 0) & (raw.tokens.lengths > 1)))
        alive = candidates[is_shared[candidates]]
        speller.drop(candidates[~is_shared[candidates]])
    is_bequest = np.zeros(len(own), bool)
    with ThreadPoolExecutor(usable_cores()) as pool:

        def spell(tokens: Integers) -> Integers:
            chunks = np.array_split(tokens, len(tokens) // 20_000 + 1)
            return np.concatenate(list(pool.map(speller.spell, chunks)))

        def with_bequests(amounts: Integers) -> Integers:
            return amounts + speller.redistribute(bequests, amounts[bequests])

        while True:
            bequests = np.flatnonzero(is_bequest)
            spell(bequests)
            weights = with_bequests(own)
            if len(alive) <= room:
                break
            scores = weights[alive]
            scores[scores > 0] *= spell(alive[scores > 0]) - 1
            step = max(1, len(alive) // (20 if 10 * len(alive) <= 13 * room else 5))
            survives = _highest(scores, max(room, len(alive) - step))
            dropped, alive = alive[~survives], alive[survives]
            speller.drop(dropped)
            is_bequest[dropped] = own[dropped] > 0
    return Choice(alive, with_bequests(usage.uses), with_bequests(usage.documents), weights)


def _highest(scores: Integers, count: int) -> np.typing.NDArray[np.bool_]:
    """A mask of the `count` highest scores. A tie goes to the earlier one."""
    if not 0 < count < len(scores):
        return np.full(len(scores), count > 0)
    last = np.partition(scores, len(scores) - count)[len(scores) - count]
    chosen = scores > last
    chosen[np.flatnonzero(scores == last)[: count - chosen.sum()]] = True
    return np.asarray(chosen)
