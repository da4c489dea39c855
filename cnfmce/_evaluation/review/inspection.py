"""What a vocabulary is made of, and which of its tokens deserve a look before a training run."""

import re
import unicodedata
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from cnfmce._base.files import PathLike
from cnfmce._base.settings import Settings
from cnfmce._base.strings import Integers, Strings, as_mask
from cnfmce._base.text import bracketed
from cnfmce._corpus.plan import prepare_corpus
from cnfmce._engines import open_engine
from cnfmce._evaluation.review.comparison import ENCODING_RULES
from cnfmce._mce.units import is_one_character, is_phrase, units_for
from cnfmce._tokenizer import Tokenizer, with_provenance
from cnfmce._training.alphabet.standards import SYNTAX, everyday_characters
from cnfmce._training.raw_vocabulary import find_among
from cnfmce._training.text import Material, TextReader
from cnfmce._training.usage import real_usage
from cnfmce._vocabulary.provenance import FIGURES, Provenance
from cnfmce._vocabulary.vocabulary import Kind, Vocabulary

_BY_USAGE = {"least used": "uses", "in the fewest documents": "documents"}
_SELDOM = 5
NEVER_USED, SELDOM_USED = "never used", f"used under {_SELDOM} times"
UNUSED_CHARACTERS = "characters that are never used"
_SUSPECTS = {
    "like e-mail addresses": r"[\w.+-]@[\w-]+\.[A-Za-z]{2}",
    "like URLs": r"://\w|\bwww\.\w|\w\.(?:com|org|net|edu|gov|io)/",
    "like keys": (
        r"\b(?:sk|pk|ghp|hf|xox[bp])[-_][A-Za-z0-9]{8}|AKIA[A-Z0-9]{6}|PRIVATE KEY|eyJ\w{8}"
        r"|(?:[a-f]{1,6}\d{1,3}){4}|(?:[A-Za-z]+\d+){3}[A-Za-z\d]{6}|(?:[A-Z]{1,3}[a-z]{1,2}){6}"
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
    trained_with = provenance.manifest.get("settings", {})
    ids = np.flatnonzero((vocabulary.kinds == Kind.ORDINARY) & (vocabulary.tokens.lengths > 1))
    tokens = vocabulary.tokens.take(ids)
    texts = [token.decode(errors="ignore") for token in tokens]
    is_whole = np.fromiter(map(len, map(str.encode, texts)), int) == tokens.lengths
    figures, origin = {}, None
    if provenance.figures is not None:
        figures = dict(zip(FIGURES, provenance.figures.T, strict=True))
        origin = "training" if trained_with.get("second_pass") else "estimate"
    if measured is not None:
        figures, origin = figures | {"uses": measured[0], "documents": measured[2]}, "text"
    review = {"longest": _sorted_by(ids, -vocabulary.tokens.lengths)}
    is_learned = ids >= trained_with.get("first_learned_id", 0)
    # Rare characters and CRLF get tokens on purpose, and would crowd the others out of the lists.
    is_character = is_whole & is_one_character(tokens)
    is_learned &= ~find_among(tokens, Strings.of([text.encode() for text in SYNTAX]))[0]
    characters, learned = ids[is_learned & is_character], ids[is_learned & ~is_character]
    if origin:
        review |= {title: _sorted_by(learned, figures[name]) for title, name in _BY_USAGE.items()}
    if origin in ("training", "text"):
        uses = figures["uses"][learned]
        review[NEVER_USED] = learned[uses == 0]
        review[SELDOM_USED] = _sorted_by(learned[(uses > 0) & (uses < _SELDOM)], figures["uses"])
        review[UNUSED_CHARACTERS] = characters[figures["uses"][characters] == 0]
    for title, pattern in _SUSPECTS.items():
        review[title] = ids[as_mask(pc.match_substring_regex(tokens.to_arrow(), pattern))]
    review["like people's names"] = ids[_like_names(texts)]

    def entry(id: int) -> dict[str, Any]:
        usage = {name: int(values[id]) for name, values in figures.items()}
        return {"id": int(id), "token": bracketed(vocabulary.tokens[id]), **usage}

    return {
        "fingerprint": vocabulary.fingerprint,
        "vocab_size": len(vocabulary),
        "settings": {
            **trained_with,
            **{name: getattr(vocabulary, name) for name in ENCODING_RULES},
            "special_tokens": vocabulary.special_tokens,
        },
        "composition": _composition(vocabulary, tokens, is_whole),
        "scripts": _scripts(texts),
        "letters_in_bytes": _letters_in_bytes(vocabulary, texts),
        "uses_from": origin,
        "review": {title: list(map(entry, found[:limit])) for title, found in review.items()},
        "suspects": {
            title: len(review[title]) for title in review if title not in ("longest", *_BY_USAGE)
        },
    }


def _like_names(texts: list[str]) -> list[int]:
    """Find the tokens with two capitalised words in a row, the likeliest names first.

    A name is likelier in a copyright line, and if its words have no token in lower case.
    """
    known, signs = set(texts), Counter[int]()
    for at, text in enumerate(texts):
        if " " not in text[1:]:
            continue
        for first, last in pairwise(word for word in _WORD.finditer(text) if word[0].istitle()):
            is_a_thing = text[: first.start()].lower().endswith(" the ")
            if _BETWEEN_NAMES.fullmatch(text, first.end(), last.start()) and not is_a_thing:
                unknown = sum(f" {word[0].lower()}" not in known for word in (first, last))
                signs[at] = max(signs[at], unknown + bool(_COPYRIGHT.search(text)))
    return [at for at, _ in signs.most_common()]


def _letters_in_bytes(vocabulary: Vocabulary, texts: list[str]) -> dict[str, str]:
    """Return the everyday letters that have no token, of the alphabets that the tokens are in."""
    encodable = vocabulary.tokens.take(vocabulary.encodable)
    tokens = set(encodable.take(is_one_character(encodable)))
    counts = np.bincount(np.frombuffer("".join(texts).encode("utf-32-le"), "<u4"))
    characters = Counter({chr(code): int(counts[code]) for code in np.flatnonzero(counts)})
    everyday = everyday_characters(vocabulary.unicode_version, [characters])
    by_script: dict[str, str] = defaultdict(str)
    for letter in everyday:
        is_plain = unicodedata.is_normalized("NFKC", letter)
        if is_plain and unicodedata.category(letter) in _LETTERS and letter.encode() not in tokens:
            by_script[_script_of_letter(letter)] += letter
    return dict(by_script)


def _sorted_by(ids: Integers, values_by_id: NDArray[Any]) -> Integers:
    return ids[np.argsort(values_by_id[ids], kind="stable")]


def _composition(
    vocabulary: Vocabulary, longer_than_a_byte: Strings, is_whole: NDArray[np.bool_]
) -> dict[str, int]:
    kinds = Counter(vocabulary.kinds.tolist())
    phrases = is_phrase(longer_than_a_byte, vocabulary.unicode_version, vocabulary.max_digits)
    words = _count_words(vocabulary, longer_than_a_byte.take(is_whole & ~phrases))
    return {
        "bytes": len(vocabulary.encodable) - len(longer_than_a_byte) - kinds[Kind.ATOMIC],
        "words": words,
        "pieces": int(np.count_nonzero(~phrases)) - words,
        "phrases": int(np.count_nonzero(phrases)),
        "atomic": kinds[Kind.ATOMIC],
        "special": kinds[Kind.SPECIAL],
        "unused": kinds[Kind.UNUSED],
    }


def _count_words(vocabulary: Vocabulary, tokens: Strings) -> int:
    """A word starts with its space, or is made of symbols, or is in a script without spaces.

    Written twice, it does not run into itself, as `ing` does.
    """
    doubled = Strings.of([t + t + b"\n" for t in tokens if not (t.isspace() or t.isdigit())])
    starts = units_for(vocabulary.unicode_version, vocabulary.max_digits).starts(doubled.data)
    return int(np.isin(doubled.offsets[:-1] + doubled.lengths // 2, starts).sum())


def _scripts(texts: list[str]) -> dict[str, int]:
    """Count the tokens by the script of their first letter."""
    letters = (next(filter(str.isalpha, text), None) for text in texts)
    scripts = (_script_of_letter(letter) if letter else "no letters" for letter in letters)
    return dict(Counter(scripts).most_common())


@cache
def _script_of_letter(letter: str) -> str:
    word = unicodedata.name(unicodedata.normalize("NFKC", letter)[0], "Unknown").split()[0]
    return _SCRIPT_NAMES.get(word, word.title())
