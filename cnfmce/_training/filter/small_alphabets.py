"""Choosing again after `savings` on text of few characters, such as DNA or hex.

`savings` spells each raw token alone, which assumes that the final tokens will start and end where
the raw ones did. In words they do. In DNA a raw token's ends mean nothing, so it undervalues the
short tokens that would span them. Both the test for this and the cure use *simulated text*: raw
tokens drawn by their weights. So the filter still reads no corpus.
"""

import logging
from collections.abc import Sequence

import numpy as np

from cnfmce._base.strings import Integers
from cnfmce._kernels import Scorer
from cnfmce._training.filter.exchange import ExchangeSchedule, Mask, exchange, make_scorer
from cnfmce._training.ranking import highest, random_numbers
from cnfmce._training.raw_vocabulary import RawVocabulary
from cnfmce._training.text import each_once

log = logging.getLogger(__name__)

# Spelling each raw token alone takes up to 3% more tokens than spelling them as one text in prose
# and code, and 5% to 60% more on a small alphabet.
_SUSPECT_PERCENT = 104
_WORTHWHILE_GAIN = 0.015
_GAIN_TO_GO_ON = 0.002  # in one stretch of rounds
_ROUNDS_IN_A_STRETCH = 6
_SCHEDULE = ExchangeSchedule(added_percent=6, drop_steps=2)
_SHARES_FOR_COMMONEST = (0.25, 1.0)  # of the room, in two other choices to start from
_PROBE_TOKENS = 20_000
_TOKENS_IN_A_DOCUMENT = 50
_TOKENS_FOR_A_MEMBER = 100
_FEWEST_TOKENS, _MOST_TOKENS = 100_000, 2_000_000
_TOKENS_IN_ALL_ROUNDS = 8_000_000  # bounds the time


class SimulatedText:
    def __init__(self, raw: RawVocabulary, weights: Integers, scorer: Scorer, tokens: int) -> None:
        totals = np.cumsum(weights)
        draws = random_numbers(tokens, seed=tokens) % totals[-1]
        text = raw.tokens.take(np.searchsorted(totals, draws, side="right"))
        self._data, self._token_offsets = text.data, text.offsets
        self._offsets = text.offsets[::_TOKENS_IN_A_DOCUMENT].copy()
        self._scorer = scorer

    def tokens_needed(self, members: Mask) -> int:
        self._scorer.set_members(members)
        return self._scorer.count_tokens(self._data, self._offsets)

    def tokens_needed_apart(self, members: Mask) -> int:
        """With each raw token spelled alone, as `savings` does."""
        self._scorer.set_members(members)
        return self._scorer.count_tokens(self._data, self._token_offsets)

    def gains(self, members: Mask) -> Integers:
        starts, stops = self._offsets[:-1], self._offsets[1:]
        self._scorer.set_members(members)
        groups, factors = np.arange(len(self._offsets)), each_once(len(starts))
        self._scorer.add(self._data, starts, stops, groups, factors, weight=1, is_damped=True)
        return self._scorer.take_worths()[0].astype(np.int64)

    losses = gains  # the kernel finds both at once


def reselect_for_small_alphabet(
    raw: RawVocabulary, own: Integers, members: Mask, weights: Integers, pools: Sequence[Integers]
) -> Mask | None:
    """A better choice from the pools than `members`, if the text is of that kind.

    `own` are the weights before any token was dropped, and `weights` those after.
    """
    if not own.any() or all(members[pool].all() or not members[pool].any() for pool in pools):
        return None
    scorer = make_scorer(raw.tables, raw.tokens.offsets, raw.rules)
    probe = SimulatedText(raw, own, scorer, _PROBE_TOKENS)
    needed = probe.tokens_needed(members)
    if 100 * probe.tokens_needed_apart(members) < _SUSPECT_PERCENT * needed:
        return None

    log.info("the text seems to have a small alphabet: choosing again by exact worth")
    starts = [
        members,
        *(_with_commonest(members, weights, pools, share) for share in _SHARES_FOR_COMMONEST),
    ]
    tokens = _TOKENS_FOR_A_MEMBER * sum(np.count_nonzero(members[pool]) for pool in pools)
    tokens = min(max(int(tokens), _FEWEST_TOKENS), _MOST_TOKENS)
    text = SimulatedText(raw, own, scorer, tokens)
    stretches = max(1, _TOKENS_IN_ALL_ROUNDS // (tokens * _ROUNDS_IN_A_STRETCH))
    best = _improve(min(starts, key=probe.tokens_needed), pools, text, probe, stretches)
    return best if needed > (1 + _WORTHWHILE_GAIN) * probe.tokens_needed(best) else None


def _with_commonest(
    members: Mask, weights: Integers, pools: Sequence[Integers], share: float
) -> Mask:
    """With a share of the room given to the commonest candidates, and the rest to members."""
    mixed = members.copy()
    for pool in pools:
        room = int(np.count_nonzero(members[pool]))
        priority = np.where(members[pool], weights[pool], -1)
        priority[: int(room * share)] = np.iinfo(np.int64).max  # a pool is in order of rank
        mixed[pool] = highest(priority, room)
    return mixed


def _improve(
    best: Mask, pools: Sequence[Integers], text: SimulatedText, probe: SimulatedText, stretches: int
) -> Mask:
    """Exchange tokens on one text for as long as that helps on the other."""
    for stretch in range(stretches):
        members = best
        first = stretch * _ROUNDS_IN_A_STRETCH
        for number in range(first, first + _ROUNDS_IN_A_STRETCH):
            members = exchange(members, pools, text, _SCHEDULE, number)
        gain = probe.tokens_needed(best) / probe.tokens_needed(members) - 1
        if gain > 0:
            best = members
        if gain < _GAIN_TO_GO_ON:
            break
    return best
