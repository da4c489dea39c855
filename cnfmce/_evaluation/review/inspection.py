"""What a vocabulary is made of, and which of its tokens deserve a look before a training run."""

import re
import unicodedata
from collections import Counter
from functools import cache
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.strings import Integers
from cnfmce._base.text import bracketed
from cnfmce._kernels import Units
from cnfmce._mce.units import units_for
from cnfmce._vocabulary.folder import FIGURES, Provenance
from cnfmce._vocabulary.model import Kind, Vocabulary

ENCODING_RULES = ("cost", "max_digits", "unicode_version")
_BY_USAGE = {"least used": "uses", "in the fewest documents": "documents"}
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
    trained_with = provenance.manifest.get("settings", {})
    ids = np.flatnonzero((vocabulary.kinds == Kind.ORDINARY) & (vocabulary.tokens.lengths > 1))
    longer_than_a_byte = [tokens[id] for id in ids.tolist()]
    review = {"longest": _sorted_by(ids, -vocabulary.tokens.lengths)}
    if figures is not None:
        learned = ids[ids >= trained_with.get("first_learned_id", 0)]
        for title, figure in _BY_USAGE.items():
            review[title] = _sorted_by(learned, figures[:, FIGURES.index(figure)])
    for title, pattern in _SUSPECTS.items():
        review[title] = list(
            compress(ids.tolist(), map(re.compile(pattern).search, longer_than_a_byte))
        )

    def entry(id: int) -> dict[str, Any]:
        usage = {} if figures is None else dict(zip(FIGURES, figures[id].tolist(), strict=True))
        return {"id": id, "token": bracketed(tokens[id]), **usage}

    return {
        "fingerprint": vocabulary.fingerprint,
        "vocab_size": len(vocabulary),
        "settings": {
            **trained_with,
            **{name: getattr(vocabulary, name) for name in ENCODING_RULES},
            "special_tokens": vocabulary.special_tokens,
        },
        "composition": _composition(vocabulary, longer_than_a_byte),
        "scripts": dict(Counter(map(_script, longer_than_a_byte)).most_common()),
        "review": {title: list(map(entry, found[:limit])) for title, found in review.items()},
        "suspects": {title: len(review[title]) for title in _SUSPECTS},
    }


def _sorted_by(ids: Integers, values_by_id: NDArray[Any]) -> list[int]:
    ordered: list[int] = ids[np.argsort(values_by_id[ids], kind="stable")].tolist()
    return ordered


def _composition(vocabulary: Vocabulary, longer_than_a_byte: list[bytes]) -> dict[str, int]:
    units = units_for(vocabulary.unicode_version, vocabulary.max_digits)
    kinds = Counter(vocabulary.kinds.tolist())
    sorts = Counter(_sort_of(token, units) for token in longer_than_a_byte)
    return {
        "bytes": len(vocabulary.encodable) - len(longer_than_a_byte),
        **{sort: sorts[sort] for sort in ("words", "pieces", "phrases")},
        "special": kinds[Kind.SPECIAL],
        "unused": kinds[Kind.UNUSED],
    }


def _sort_of(token: bytes, units: Units) -> str:
    """A word is one unit that starts with its space, or one unspaced character or symbol."""
    if not _is_whole_characters(token):
        return "pieces"
    if len(units.starts(token)) > 1:
        return "phrases"
    runs_into_its_like = len(units.starts(token + token)) != 2  # as `ing` does, and ` word` not
    return "pieces" if runs_into_its_like or token.isspace() or token.isdigit() else "words"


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
