"""What a vocabulary is made of, and which of its tokens deserve a look before a training run."""

import re
import unicodedata
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache
from itertools import compress, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.files import PathLike
from cnfmce._base.settings import Settings
from cnfmce._base.strings import Integers, Strings
from cnfmce._base.text import bracketed
from cnfmce._corpus.plan import prepare_corpus
from cnfmce._engines import open_engine
from cnfmce._kernels import Units
from cnfmce._mce.units import is_phrase, units_for
from cnfmce._tokenizer import Tokenizer, with_provenance
from cnfmce._training.alphabet.standards import everyday_characters
from cnfmce._training.text import Material, TextReader
from cnfmce._training.usage import real_usage
from cnfmce._vocabulary.provenance import FIGURES, Provenance
from cnfmce._vocabulary.vocabulary import Kind, Vocabulary

ENCODING_RULES = ("cost", "max_digits", "unicode_version")
_BY_USAGE = {"least used": "uses", "in the fewest documents": "documents"}
_SELDOM = 5
NEVER_USED, SELDOM_USED = "never used", f"used under {_SELDOM} times"
UNUSED_CHARACTERS = "characters that are never used"
_SUSPECTS = {
    "like e-mail addresses": rb"[\w.+-]@[\w-]+\.[A-Za-z]{2}",
    "like URLs": rb"://\w|\bwww\.\w|\w\.(?:com|org|net|edu|gov|io)/",
    "like keys": (
        rb"\b(?:sk|pk|ghp|hf|xox[bp])[-_][A-Za-z0-9]{8}|AKIA[A-Z0-9]{6}|PRIVATE KEY|eyJ\w{8}"
        rb"|(?:[a-f]{1,6}\d{1,3}){4}|(?:[A-Za-z]+\d+){3}[A-Za-z\d]{6}|(?:[A-Z]{1,3}[a-z]{1,2}){6}"
    ),
}
_WORD = re.compile(r"[^\W\d_]{2,}")
_BETWEEN_NAMES = re.compile(r" (?:\w\.? |(?:d[aeiou]s?|de[lnr]|v[ao]n|l[ae]|bin|al)[ -])*")
_COPYRIGHT = re.compile(r"copyright|\(c\)|©|author", re.IGNORECASE)
_LETTERS = ("Lu", "Ll", "Lo", "Mn", "Mc")  # with the marks, which are the vowels of many scripts
_SCRIPT_NAMES = {"CJK": "Han", "IDEOGRAPHIC": "Han", "KATAKANA-HIRAGANA": "Katakana"}


def run_inspection(
    vocab: PathLike | Tokenizer, inputs: Any, settings: Settings, limit: int
) -> dict[str, Any]:
    """Inspect a vocabulary.

    With inputs or sources, each of their documents is encoded once, on this machine.
    """
    vocabulary, provenance = with_provenance(vocab)
    if not inputs and not settings.sources:
        return _inspect(vocabulary, provenance, None, limit)
    sources = [replace(source, weight=1) for source in settings.sources_with(inputs)]
    with open_engine(replace(settings.resources, spark=False, master=None, remote=None)) as engine:
        corpus = engine.read_files(prepare_corpus(sources, in_parts=True), cache=False)
        measured = real_usage(Material(TextReader(), corpus), "encoding", vocabulary)
    return _inspect(vocabulary, provenance, measured, limit)


def _inspect(
    vocabulary: Vocabulary, provenance: Provenance, measured: Integers | None, limit: int
) -> dict[str, Any]:
    tokens, trained_with = list(vocabulary.tokens), provenance.manifest.get("settings", {})
    ids = np.flatnonzero((vocabulary.kinds == Kind.ORDINARY) & (vocabulary.tokens.lengths > 1))
    longer_than_a_byte = [tokens[id] for id in ids.tolist()]
    figures, origin = {}, None
    if provenance.figures is not None:
        figures = dict(zip(FIGURES, provenance.figures.T, strict=True))
        origin = "training" if trained_with.get("second_pass") else "estimate"
    if measured is not None:
        figures, origin = figures | {"uses": measured[0], "documents": measured[2]}, "text"
    review = {"longest": _sorted_by(ids, -vocabulary.tokens.lengths)}
    learned = ids[ids >= trained_with.get("first_learned_id", 0)]
    # Rare characters get tokens on purpose, and would crowd the others out of the lists.
    is_character = np.array([_is_one_character(tokens[id]) for id in learned.tolist()], bool)
    characters, learned = learned[is_character], learned[~is_character]
    if origin:
        review |= {title: _sorted_by(learned, figures[name]) for title, name in _BY_USAGE.items()}
    if origin in ("training", "text"):
        uses = figures["uses"][learned]
        review[NEVER_USED] = learned[uses == 0].tolist()
        review[SELDOM_USED] = _sorted_by(learned[(uses > 0) & (uses < _SELDOM)], figures["uses"])
        review[UNUSED_CHARACTERS] = characters[figures["uses"][characters] == 0].tolist()
    for title, pattern in _SUSPECTS.items():
        review[title] = list(
            compress(ids.tolist(), map(re.compile(pattern).search, longer_than_a_byte))
        )
    texts = [token.decode(errors="ignore") for token in longer_than_a_byte]
    review["like people's names"] = _like_names(dict(zip(ids.tolist(), texts, strict=True)))

    def entry(id: int) -> dict[str, Any]:
        usage = {name: int(values[id]) for name, values in figures.items()}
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
        "letters_in_bytes": _letters_in_bytes(vocabulary, texts),
        "uses_from": origin,
        "review": {title: list(map(entry, found[:limit])) for title, found in review.items()},
        "suspects": {
            title: len(review[title]) for title in review if title not in ("longest", *_BY_USAGE)
        },
    }


def _like_names(texts: dict[int, str]) -> list[int]:
    """Find the tokens with two capitalised words in a row, the likeliest names first.

    A name is likelier in a copyright line, and if its words have no token in lower case.
    """
    known, signs = set(texts.values()), Counter[int]()
    for id, text in texts.items():
        for first, last in pairwise(word for word in _WORD.finditer(text) if word[0].istitle()):
            is_a_thing = text[: first.start()].lower().endswith(" the ")
            if _BETWEEN_NAMES.fullmatch(text, first.end(), last.start()) and not is_a_thing:
                unknown = sum(f" {word[0].lower()}" not in known for word in (first, last))
                signs[id] = max(signs[id], unknown + bool(_COPYRIGHT.search(text)))
    return [id for id, _ in signs.most_common()]


def _letters_in_bytes(vocabulary: Vocabulary, texts: list[str]) -> dict[str, str]:
    """Return the everyday letters that have no token, of the alphabets that the tokens are in."""
    tokens = set(vocabulary.tokens.take(vocabulary.encodable))
    everyday = everyday_characters(vocabulary.unicode_version, [Counter("".join(texts))])
    by_script: dict[str, str] = defaultdict(str)
    for letter in everyday:
        is_plain = unicodedata.is_normalized("NFKC", letter)
        if is_plain and unicodedata.category(letter) in _LETTERS and letter.encode() not in tokens:
            by_script[_script_of_letter(letter)] += letter
    return dict(by_script)


def _sorted_by(ids: Integers, values_by_id: NDArray[Any]) -> list[int]:
    ordered: list[int] = ids[np.argsort(values_by_id[ids], kind="stable")].tolist()
    return ordered


def _composition(vocabulary: Vocabulary, longer_than_a_byte: list[bytes]) -> dict[str, int]:
    units = units_for(vocabulary.unicode_version, vocabulary.max_digits)
    kinds = Counter(vocabulary.kinds.tolist())
    are_phrases = is_phrase(
        Strings.of(longer_than_a_byte), vocabulary.unicode_version, vocabulary.max_digits
    )
    sorts = Counter(_sort_of(token, units) for token in compress(longer_than_a_byte, ~are_phrases))
    sorts["phrases"] = int(np.count_nonzero(are_phrases))
    return {
        "bytes": len(vocabulary.encodable) - len(longer_than_a_byte) - kinds[Kind.ATOMIC],
        **{sort: sorts[sort] for sort in ("words", "pieces", "phrases")},
        "atomic": kinds[Kind.ATOMIC],
        "special": kinds[Kind.SPECIAL],
        "unused": kinds[Kind.UNUSED],
    }


def _sort_of(token: bytes, units: Units) -> str:
    """Class a token that is no phrase as a word or a piece.

    A word starts with its space, or is made of symbols, or is in a script without spaces.
    """
    if not _is_whole_characters(token):
        return "pieces"
    runs_into_its_like = len(token) not in units.starts(
        token + token
    )  # as `ing` does, and ` word` not
    return "pieces" if runs_into_its_like or token.isspace() or token.isdigit() else "words"


def _is_whole_characters(token: bytes) -> bool:
    return token.decode(errors="ignore").encode() == token


def _is_one_character(token: bytes) -> bool:
    return _is_whole_characters(token) and len(token.decode()) == 1


def _script(token: bytes) -> str:
    """Return the script of the token's first letter."""
    letter = next(filter(str.isalpha, token.decode(errors="ignore")), None)
    return "no letters" if letter is None else _script_of_letter(letter)


@cache
def _script_of_letter(letter: str) -> str:
    word = unicodedata.name(unicodedata.normalize("NFKC", letter)[0], "Unknown").split()[0]
    return _SCRIPT_NAMES.get(word, word.title())
