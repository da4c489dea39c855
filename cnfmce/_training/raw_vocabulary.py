"""The raw vocabulary: every token that the filter may choose from."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from cnfmce._base.strings import Integers, Strings, as_integers, as_mask
from cnfmce._mce.cutting import NO_SEPARATOR
from cnfmce._mce.encoder import EncodingRules, Tables, build_tables
from cnfmce._mce.units import is_phrase
from cnfmce._training.candidate_rules import banned_candidates, tears_words
from cnfmce._training.count.candidates import Candidates
from cnfmce._training.spec import VocabularySpec
from cnfmce._vocabulary.vocabulary import Vocabulary


@dataclass(frozen=True)
class RawVocabulary:
    """The spec's tokens, then the forced ones, then candidates by rank. Only those can drop."""

    tokens: Strings
    counts: Integers
    first_forced: int
    first_candidate: int
    rules: EncodingRules

    @cached_property
    def tables(self) -> Tables:
        return build_tables(self.tokens, np.arange(len(self.tokens)))

    @cached_property
    def is_phrase(self) -> NDArray[np.bool_]:
        return is_phrase(self.tokens, self.rules.unicode_version, self.rules.max_digits)

    @property
    def candidates(self) -> Integers:
        return np.arange(self.first_candidate, len(self.tokens))

    def mask_of(self, kept: Integers) -> NDArray[np.bool_]:
        """By raw id, whether it is in the vocabulary that keeps these candidates."""
        is_member = np.arange(len(self.tokens)) < self.first_candidate
        is_member[kept] = True
        return is_member

    def only(self, members: NDArray[np.bool_]) -> "RawVocabulary":
        """Without the other candidates."""
        return replace(self, tokens=self.tokens.take(members), counts=self.counts[members])


def make_raw_vocabulary(spec: VocabularySpec, ranked: Candidates) -> RawVocabulary:
    base = spec.base
    missing = Strings.of([bytes([byte]) for byte in base.missing_bytes])
    old = Strings.join([base.tokens.take(base.encodable), missing])
    fixed = Strings.join([old, Strings.of(spec.forced)])

    is_fixed, fixed_ids = find_among(ranked.keys, fixed)
    fixed_counts = np.zeros(len(fixed), np.int64)
    fixed_counts[fixed_ids] = ranked.counts[is_fixed]

    is_new = ~is_fixed
    if len(ranked):
        is_new &= ~banned_candidates(ranked.keys, spec.recipe.ban)
    if spec.recipe.whole_words:
        is_new &= ~tears_words(ranked.keys, base.unicode_version)
    new = ranked.take(np.flatnonzero(is_new)[: spec.raw_size])
    return RawVocabulary(
        tokens=Strings.join([fixed, new.keys]),
        counts=np.concatenate([fixed_counts, new.counts]),
        first_forced=len(old),
        first_candidate=len(fixed),
        rules=EncodingRules(
            *base.rules,
            atomic_tokens=_atomic_raw_ids(base),
            special_tokens=dict.fromkeys(base.special_tokens, NO_SEPARATOR),  # they only cut
        ),
    )


def find_among(tokens: Strings, others: Strings) -> tuple[NDArray[np.bool_], Integers]:
    """Which of the tokens are among the others, and the first place there of each that is."""
    places = pc.index_in(tokens.to_arrow(), others.to_arrow())
    return as_mask(places.is_valid()), as_integers(places.drop_null())


def _atomic_raw_ids(base: Vocabulary) -> dict[bytes, int]:
    raw_ids = np.zeros(len(base), np.int64)
    raw_ids[base.encodable] = np.arange(len(base.encodable))
    return {token: int(raw_ids[final_id]) for token, final_id in base.atomic_tokens.items()}
