"""Choosing the final tokens from the usage table. Neither filter reads any text."""

import logging
import time
from collections.abc import Sequence
from math import floor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.settings.declaring import exactly
from cnfmce._base.strings import Integers
from cnfmce._training.filter.pruner import Pruner
from cnfmce._training.filter.small_alphabets import reselect_for_small_alphabet
from cnfmce._training.ranking import highest
from cnfmce._training.raw_vocabulary import RawVocabulary
from cnfmce._training.spec import VocabularySpec
from cnfmce._training.usage import Usage

log = logging.getLogger(__name__)


class Choice(NamedTuple):
    """The candidates that are kept, and three figures for every raw id."""

    kept: Integers
    uses: Integers
    documents: Integers
    weights: Integers
    pools: Sequence[Integers]  # what may be exchanged for what: see `pools_of`
    seconds: float = 0.0
    refine_seconds: float = 0.0


def filter_tokens(
    spec: VocabularySpec, raw: RawVocabulary, usage: Usage, is_eligible: NDArray[np.bool_]
) -> Choice:
    log.info(f"filtering {len(raw.tokens):,} raw tokens by {spec.recipe.filter}")
    started = time.monotonic()
    choose = by_usage if spec.recipe.filter == "usage" else by_savings
    choice = choose(spec, raw, usage, is_eligible)
    return choice._replace(seconds=round(time.monotonic() - started, 2))


def by_usage(
    spec: VocabularySpec, raw: RawVocabulary, usage: Usage, is_eligible: NDArray[np.bool_]
) -> Choice:
    """The paper's filter: keep the most used."""
    alive, uses, documents = raw.candidates, usage.uses, usage.documents
    if not is_eligible[alive].all():
        pruner = Pruner(raw, uses)
        pruner.drop(alive[~is_eligible[alive]])
        alive, uses, documents = pruner.alive, pruner.weights(), pruner.redistributed(documents)
    return Choice(
        most_used(spec, raw, alive, uses), uses, documents, uses, pools_of(spec, raw, alive)
    )


def most_used(
    spec: VocabularySpec, raw: RawVocabulary, alive: Integers, uses: Integers
) -> Integers:
    """As many as there is room for, within the limit on phrases."""
    if (room := phrase_room(spec, raw, alive)) is not None:
        phrases = alive[raw.is_phrase[alive]]
        alive = np.setdiff1d(alive, phrases[~highest(uses[phrases], room)])
    return alive[highest(uses[alive], spec.room)]


def by_savings(
    spec: VocabularySpec, raw: RawVocabulary, usage: Usage, is_eligible: NDArray[np.bool_]
) -> Choice:
    """Drop, in steps, the tokens that save the least."""
    pruner = Pruner(raw, usage.shared_weights)
    pools = pools_of(spec, raw, raw.candidates[is_eligible[raw.candidates]])
    if usage.has_enough_documents:
        # The rest can never gain weight, and could only fill spare room with one page's text.
        is_eligible = is_eligible & pruner.inside_weighted_tokens()
    pruner.drop(pruner.alive[~is_eligible[pruner.alive]])
    shared_pools = [pool[is_eligible[pool]] for pool in pools]
    shrink_to_fit(spec, raw, pruner)
    weights = pruner.weights()
    members = raw.mask_of(pruner.alive)
    better = reselect_for_small_alphabet(raw, usage, members, weights, shared_pools)
    if better is not None:
        pruner = Pruner(raw, usage.shared_weights)
        pruner.drop(np.flatnonzero(~better))
        weights = pruner.weights()
    uses, documents = pruner.redistributed(usage.uses), pruner.redistributed(usage.documents)
    return Choice(pruner.alive, uses, documents, weights, pools)


def shrink_to_fit(spec: VocabularySpec, raw: RawVocabulary, pruner: Pruner) -> None:
    if (room := phrase_room(spec, raw, pruner.alive)) is not None:
        # Phrases go first, so that each piece is judged with the weight that they leave it.
        pruner.shrink(pruner.alive[raw.is_phrase[pruner.alive]], room)
    pruner.shrink(pruner.alive, spec.room)


def pools_of(spec: VocabularySpec, raw: RawVocabulary, eligible: Integers) -> list[Integers]:
    """Where phrases are limited, a phrase can only take the place of a phrase."""
    if spec.recipe.max_phrase_share == 1:
        return [eligible]
    return [eligible[raw.is_phrase[eligible]], eligible[~raw.is_phrase[eligible]]]


def phrase_room(spec: VocabularySpec, raw: RawVocabulary, alive: Integers) -> int | None:
    """How many of the candidates that are alive may be phrases, if there is a limit."""
    share = exactly(spec.recipe.max_phrase_share)
    if share == 1:
        return None
    fixed_phrases = int(np.count_nonzero(raw.is_phrase[: raw.first_candidate]))
    pieces = int(np.count_nonzero(~raw.is_phrase[alive]))
    # With too few pieces the vocabulary comes out smaller, and the share must hold for that size.
    others = spec.vocab_size - spec.room - fixed_phrases + pieces
    return max(0, min(spec.most_phrases, floor(others * share / (1 - share))) - fixed_phrases)
