"""What a vocabulary is made of, and which of its tokens deserve a look before a training run."""

import re
import unicodedata
from collections import Counter
from functools import cache
from typing import Any

import numpy as np

from cnfmce._base.strings import Integers
from cnfmce._base.text import bracketed
from cnfmce._mce.units import units_for
from cnfmce._vocabulary.folder import FIGURES, Provenance
from cnfmce._vocabulary.model import Kind, Vocabulary

_SUSPECTS = {
    "like e-mail addresses": rb"[\w.+-]@[\w-]+\.[A-Za-z]{2}",
    "like URLs": rb"://\w|\bwww\.\w|\w\.(?:com|org|net|edu|gov|io)/",
    "like keys": (
        rb"\b(?:sk|pk|ghp|hf|xox[bp])[-_][A-Za-z0-9]{8}|AKIA[A-Z0-9]{6}|PRIVATE KEY|eyJ\w{8}"
        rb"|(?:[a-f]{1,6}\d{1,3}){4}|(?:[A-Za-z]+\d+){3}[A-Za-z\d]{6}|(?:[A-Z]{1,3}[a-z]{1,2}){6}"
    ),
}
_SCRIPT_NAMES = {"CJK": "Han", "IDEOGRAPHIC": "Han", "KATAKANA-HIRAGANA": "Katakana"}


def inspect_vocabulary(
    vocabulary: Vocabulary, provenance: Provenance, limit: int
) -> dict[str, Any]:
    tokens, figures = list(vocabulary.tokens), provenance.figures
    ids = np.flatnonzero((vocabulary.kinds == Kind.ORDINARY) & (vocabulary.tokens.lengths > 1))
    review: dict[str, Integers] = {
        "longest": ids[np.argsort(-vocabulary.tokens.lengths[ids], kind="stable")]
    }
    if figures is not None:
        learned = ids[ids >= provenance.manifest.get("settings", {}).get("first_learned_id", 0)]
        for title, figure in (("least used", "uses"), ("in the fewest documents", "documents")):
            column = figures[learned, FIGURES.index(figure)]
            review[title] = learned[np.argsort(column, kind="stable")]
    for title, pattern in _SUSPECTS.items():
        search = re.compile(pattern).search
        review[title] = np.array([token for token in ids.tolist() if search(tokens[token])], int)

    def entry(token: int) -> dict[str, Any]:
        known = {} if figures is None else dict(zip(FIGURES, figures[token].tolist(), strict=True))
        return {"id": token, "token": bracketed(tokens[token]), **known}

    return {
        "fingerprint": vocabulary.fingerprint,
        "vocab_size": len(vocabulary),
        "settings": provenance.manifest.get("settings", {})
        | dict(zip(("cost", "max_digits", "unicode_version"), vocabulary.rules, strict=True))
        | {"special_tokens": vocabulary.special_tokens},
        "composition": _composition(vocabulary, [tokens[token] for token in ids.tolist()]),
        "scripts": dict(Counter(_script(tokens[token]) for token in ids.tolist()).most_common()),
        "review": {
            title: [entry(token) for token in found[:limit].tolist()]
            for title, found in review.items()
        },
        "suspects": {title: len(review[title]) for title in _SUSPECTS},
    }


def _composition(vocabulary: Vocabulary, longer: list[bytes]) -> dict[str, int]:
    """A word is one unit that starts with its space, or one unspaced character or symbol."""
    units = units_for(vocabulary.unicode_version, vocabulary.max_digits)
    kinds = Counter(vocabulary.kinds.tolist())
    counts = {"words": 0, "pieces": 0, "phrases": 0}
    for token in longer:
        if not _is_whole_characters(token):
            counts["pieces"] += 1
        elif len(units.starts(token)) > 1:
            counts["phrases"] += 1
        else:
            stands_alone = token.strip() and len(units.starts(token * 2)) == 2
            counts["words" if stands_alone and not token.isdigit() else "pieces"] += 1
    return {
        "bytes": len(vocabulary.encodable) - len(longer),
        **counts,
        "special": kinds[Kind.SPECIAL],
        "unused": kinds[Kind.UNUSED],
    }


def _is_whole_characters(token: bytes) -> bool:
    return token.decode(errors="ignore").encode() == token


def _script(token: bytes) -> str:
    """That of the first letter."""
    letter = next(filter(str.isalpha, token.decode(errors="ignore")), None)
    return "no letters" if letter is None else _script_of_letter(letter)


@cache
def _script_of_letter(letter: str) -> str:
    word = unicodedata.name(unicodedata.normalize("NFKC", letter)[0], "Unknown").split()[0]
    return _SCRIPT_NAMES.get(word, word.title())
