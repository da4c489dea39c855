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
from cnfmce._mce.units import has_more_words
from cnfmce._training.candidate_rules import any_of, is_forbidden
from cnfmce._training.filter.pruner import Pruner
from cnfmce._training.filter.sharing import find_shared, is_too_small_to_guard, shared_weights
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
    is_shared: NDArray[np.bool_]  # by different texts. Any others fill what room these leave
    seconds: float = 0.0
    refine_seconds: float = 0.0


def select_tokens(spec: VocabularySpec, raw: RawVocabulary, usage: Usage) -> Choice:
    """Filter the raw vocabulary. In `refilter` the limits may be new since the counting."""
    base, recipe = spec.base, spec.recipe
    is_barred = is_forbidden(raw.tokens, any_of(list(base.atomic_tokens)))
    is_barred |= has_more_words(raw.tokens, base.unicode_version, recipe.max_words)
    if recipe.min_documents > 1:
        is_barred |= usage.occurrences < recipe.min_documents
    return filter_tokens(spec, raw, usage, ~is_barred)


def filter_tokens(
    spec: VocabularySpec, raw: RawVocabulary, usage: Usage, is_eligible: NDArray[np.bool_]
) -> Choice:
    log.info(f"filtering {len(raw.tokens):,} raw tokens by {spec.recipe.filter}")
    started = time.monotonic()
    is_by_usage = spec.recipe.filter == "usage"
    own_weights = usage.uses if is_by_usage else shared_weights(usage)
    # Credits may keep a piece that is never written, which only a second pass would show.
    has_credits = spec.recipe.second_pass and not is_by_usage
    pruner = Pruner(raw, own_weights, usage.documents if has_credits else None)
    is_shared = find_shared(raw, usage, pruner)
    if is_too_small_to_guard(usage):
        log.warning("the corpus has only a few different sentences, so they may become tokens")
    else:
        is_eligible = is_eligible & is_shared
    pruner.drop(pruner.alive[~is_eligible[pruner.alive]])
    pool = pruner.alive
    if np.count_nonzero(is_shared[pool]) >= spec.room:
        pool = pool[is_shared[pool]]
    pools = pools_of(spec, raw, pool)
    if is_by_usage:  # the paper's filter
        kept = most_used(spec, raw, pruner.alive, pruner.weights(), is_shared)
    else:
        pruner = _by_savings(spec, raw, pruner, own_weights, is_shared, pools)
        kept = pruner.alive
    weights = pruner.weights()
    uses, documents = pruner.redistributed(usage.uses), pruner.redistributed(usage.documents)
    seconds = round(time.monotonic() - started, 2)
    return Choice(kept, uses, documents, weights, pools, is_shared, seconds)


def most_used(
    spec: VocabularySpec,
    raw: RawVocabulary,
    alive: Integers,
    uses: Integers,
    is_shared: NDArray[np.bool_],
) -> Integers:
    """As many as there is room for, within the limit on phrases. Shared tokens come first."""
    merits = uses + is_shared * (uses.max() + 1)
    if (room := phrase_room(spec, raw, alive)) is not None:
        phrases = alive[raw.is_phrase[alive]]
        alive = np.setdiff1d(alive, phrases[~highest(merits[phrases], room)])
    return alive[highest(merits[alive], spec.room)]


def _by_savings(
    spec: VocabularySpec,
    raw: RawVocabulary,
    pruner: Pruner,
    own_weights: Integers,
    is_shared: NDArray[np.bool_],
    pools: Sequence[Integers],
) -> Pruner:
    """Drop, in steps, the tokens that save the least."""
    shrink_to_fit(spec, raw, pruner, is_shared)
    members = raw.mask_of(pruner.alive)
    better = reselect_for_small_alphabet(raw, own_weights, members, pruner.weights(), pools)
    if better is not None:
        pruner = Pruner(raw, own_weights)
        pruner.drop(np.flatnonzero(~better))
    return pruner


def shrink_to_fit(
    spec: VocabularySpec, raw: RawVocabulary, pruner: Pruner, is_shared: NDArray[np.bool_]
) -> None:
    if (room := phrase_room(spec, raw, pruner.alive)) is not None:
        # Phrases go first, so that each piece is judged with the weight that they leave it.
        pruner.shrink(pruner.alive[raw.is_phrase[pruner.alive]], room, is_shared)
    pruner.shrink(pruner.alive, spec.room, is_shared)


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
    fixed_phrases = spec.fixed_phrases
    pieces = int(np.count_nonzero(~raw.is_phrase[alive]))
    # With too few pieces the vocabulary comes out smaller, and the share must hold for that size.
    others = spec.vocab_size - spec.unlimited - spec.room - fixed_phrases + pieces
    return max(0, min(spec.most_phrases, floor(others * share / (1 - share))) - fixed_phrases)
