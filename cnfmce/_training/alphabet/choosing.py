"""Choosing the characters that a corpus needs, and the everyday ones that its scripts have."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from math import ceil

import numpy as np

from cnfmce._base.errors import InputError
from cnfmce._base.settings.declaring import exactly
from cnfmce._base.strings import Strings
from cnfmce._mce.units import digits_of
from cnfmce._training.alphabet.standards import (
    SYNTAX,
    alphabets,
    emoji,
    everyday_characters,
    in_both_cases,
    widespread_characters,
)
from cnfmce._training.candidate_rules import any_of, is_banned, is_forbidden
from cnfmce._training.digest.census import CharacterCounts
from cnfmce._training.spec import VocabularySpec

log = logging.getLogger(__name__)

# Each list gets at most one in so many of the ids that there is room for.
_IDS_FOR_SYNTAX, _IDS_FOR_EMOJI, _IDS_FOR_CHARACTER, _IDS_FOR_WIDESPREAD = 64, 128, 8, 128
_FEWEST_OF_A_LETTER = 8


def with_alphabet(spec: VocabularySpec, counts: CharacterCounts) -> VocabularySpec:
    """Force what the coverage, `split_digits` and `everyday_tokens` ask for."""
    if not len(counts):
        return spec
    sources = _by_source(counts)
    chosen = _covered(spec, sources)
    if spec.recipe.split_digits:
        digits = set(digits_of(spec.base.unicode_version))
        chosen += _learnable(spec, [seen for seen in _commonest(sources, 1) if seen in digits])
    if spec.recipe.everyday_tokens:
        chosen = _with_everyday(spec, sources, chosen)
    return replace(spec, forced=spec.forced + tuple(dict.fromkeys(chosen))[: spec.room])


def banned_from_alphabet(spec: VocabularySpec, counts: CharacterCounts) -> list[str]:
    """All that `with_alphabet` could choose under any settings, and that a ban keeps out."""
    if not spec.recipe.ban:
        return sorted(spec.banned_from_alphabet)
    standard = (alphabet.characters for alphabet in alphabets(spec.base.unicode_version))
    known = {*map(chr, counts[:, 1]), *chain(*standard, widespread_characters(), emoji(), SYNTAX)}
    texts = list(known.union(in_both_cases(known)))
    found = is_banned(Strings.of([text.encode() for text in texts]), spec.recipe.ban)
    banned = (texts[index] for index in np.flatnonzero(found) if len(texts[index].encode()) > 1)
    return sorted({*banned, *spec.banned_from_alphabet})


def _by_source(counts: CharacterCounts) -> list[Counter[str]]:
    return [
        Counter({chr(code): count for _, code, count in counts[counts[:, 0] == source].tolist()})
        for source in np.unique(counts[:, 0])
    ]


def _covered(spec: VocabularySpec, sources: list[Counter[str]]) -> list[bytes]:
    recipe = spec.recipe
    covered = _learnable(spec, _commonest(sources, recipe.character_coverage))
    if "character_coverage" in recipe.from_preset and len(covered) > spec.room // 2:
        log.warning(
            f"the preset's character coverage needs {len(covered):,} tokens. It gets half of the "
            f"room, {spec.room // 2:,}: raise --vocab-size, or give --character-coverage yourself"
        )
        return covered[: spec.room // 2]
    if len(covered) > spec.room:
        raise InputError(
            f"--character-coverage {recipe.character_coverage:g} needs {len(covered):,} tokens, "
            f"and there is room for {spec.room:,}: lower it, or raise --vocab-size"
        )
    return covered


def _commonest(sources: list[Counter[str]], coverage: float) -> list[str]:
    """The characters that make up this share of each source, the most needed first."""
    needed: list[tuple[float, str]] = []
    for source in sources:
        total, covered = source.total(), 0
        enough = ceil(exactly(coverage) * total)
        for character, count in source.most_common():
            if covered >= enough:
                break
            needed.append((covered / total, character))
            covered += count
    return list(dict.fromkeys(character for _, character in sorted(needed)))


def _with_everyday(
    spec: VocabularySpec, sources: list[Counter[str]], needed: list[bytes]
) -> list[bytes]:
    everyday = _learnable(spec, everyday_characters(spec.base.unicode_version, sources))
    chosen = needed + list(dict.fromkeys(needed + everyday))[: spec.room // _IDS_FOR_CHARACTER]
    chosen += _learnable(spec, _syntax(spec))[: spec.room // _IDS_FOR_SYNTAX]
    chosen += _learnable(spec, emoji())[: spec.room // _IDS_FOR_EMOJI]
    # The filter would give some of the corpus's rare letters a token in only one case.
    seen = sum(sources, Counter[str]()).most_common()
    rare = in_both_cases(character for character, count in seen if count >= _FEWEST_OF_A_LETTER)
    widespread = dict.fromkeys(_learnable(spec, [*widespread_characters(), *rare]))
    have = set(chosen)
    chosen += [new for new in widespread if new not in have][: spec.room // _IDS_FOR_WIDESPREAD]
    texts = (token.decode(errors="replace") for token in (*spec.forced, *chosen))
    return chosen + _learnable(spec, in_both_cases(texts))


def _syntax(spec: VocabularySpec) -> list[str]:
    """Those of JSON are phrases, so they need room among the phrases."""
    has_room = spec.most_phrases - spec.fixed_phrases >= len(SYNTAX)
    return [text for text in SYNTAX if has_room or text.endswith("\n")]


def _learnable(spec: VocabularySpec, texts: Iterable[str]) -> list[bytes]:
    """Without those that are tokens already, are banned, or hold an atomic token."""
    base = spec.base
    present = {
        *base.tokens.take(base.encodable),
        *spec.forced,
        *map(str.encode, base.special_tokens),
    }
    tokens = Strings.of([text.encode() for text in texts if text not in spec.banned_from_alphabet])
    is_barred = is_forbidden(tokens, any_of(list(base.atomic_tokens)))
    is_barred |= is_banned(tokens, spec.recipe.ban)
    return [token for token in tokens.take(~is_barred) if token not in present]
