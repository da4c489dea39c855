"""Dropping raw tokens. Each leaves its weight to the tokens that then spell it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.limits import usable_cores
from cnfmce._base.strings import Integers
from cnfmce._kernels import Speller
from cnfmce._mce.encoder import MinCostEncoder
from cnfmce._training.ranking import highest
from cnfmce._training.raw_vocabulary import RawVocabulary

_TOKENS_FOR_A_THREAD = 20_000
_COARSE_STEP_PERCENT = 20
_FINE_STEP_PERCENT = 5
_FINE_WITHIN_PERCENT = 130  # of the final size


class Pruner:
    """At first every candidate is alive.

    Given the documents that used each token, it also credits a token that stays with one
    document's weight for each other token that it would spell. New text has words that the corpus
    lacks, and needs the pieces that many words are made of. A small language needs them most.
    """

    def __init__(
        self, raw: RawVocabulary, own_weights: Integers, documents: Integers | None = None
    ) -> None:
        encoder = MinCostEncoder(raw.tables, raw.rules)
        self._speller = Speller(encoder.kernel, raw.tokens.data, raw.tokens.offsets)
        self._raw, self._own_weights = raw, own_weights
        self._is_alive = np.arange(len(raw.tokens)) >= raw.first_candidate
        self._credits = np.zeros_like(own_weights)
        if documents is not None:
            self._credits = own_weights // np.maximum(documents, 1) * self._is_alive
        self._is_dropped = np.zeros(len(raw.tokens), bool)

    @property
    def alive(self) -> Integers:
        return np.flatnonzero(self._is_alive)

    def merged_inside(self, bits: Integers) -> Integers:
        """By raw id, the OR of its own bits and those of every token that holds it."""
        holders = np.flatnonzero((bits != 0) & (self._raw.tokens.lengths > 1))
        return self._speller.merge_inside(holders, bits[holders])

    def drop(self, tokens: Integers) -> None:
        self._speller.drop(tokens)
        self._is_alive[tokens] = False
        self._is_dropped[tokens] = True

    def shrink(self, tokens: Integers, target: int, is_preferred: NDArray[np.bool_]) -> None:
        """Drop those of the tokens that save the least, in steps, until `target` are left.

        None that is preferred goes while any other is left.
        """
        preferred, others = tokens[is_preferred[tokens]], tokens[~is_preferred[tokens]]
        if len(preferred) < target:
            self._shrink(others, target - len(preferred))
        else:
            self.drop(others)
            self._shrink(preferred, target)

    def _shrink(self, tokens: Integers, target: int) -> None:
        while len(tokens) > target:
            survives = highest(self.savings(tokens), len(tokens) - drop_count(len(tokens), target))
            self.drop(tokens[~survives])
            tokens = tokens[survives]

    def savings(self, tokens: Integers) -> Integers:
        """Each one's weight, times the further tokens that its text would need without it."""
        scores = self.weights()[tokens]
        scores[scores > 0] *= self._spell(tokens[scores > 0]) - 1
        return scores

    def weights(self) -> Integers:
        given = np.where(self._is_dropped, self._own_weights, self._credits)
        return self._own_weights + self._received(given)

    def redistributed(self, amounts: Integers) -> Integers:
        """A figure by raw id, with what the dropped tokens hand on."""
        return amounts + self._received(amounts * self._is_dropped)

    def _received(self, given: Integers) -> Integers:
        donors = np.flatnonzero(given)
        self._spell(donors)
        return self._speller.redistribute(donors, given[donors])

    def _spell(self, tokens: Integers) -> Integers:
        chunks = np.array_split(tokens, len(tokens) // _TOKENS_FOR_A_THREAD + 1)
        with ThreadPoolExecutor(usable_cores()) as pool:
            return np.concatenate(list(pool.map(self._speller.spell, chunks)))


def drop_count(alive: int, target: int) -> int:
    is_close = 100 * alive <= _FINE_WITHIN_PERCENT * target
    percent = _FINE_STEP_PERCENT if is_close else _COARSE_STEP_PERCENT
    return min(max(alive * percent // 100, 1), alive - target)
