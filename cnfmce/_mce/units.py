"""The checked-in character class tables. The interpreter's own Unicode data never decides ids."""

from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.strings import Bytes, Strings
from cnfmce._kernels import Units, count_words, find_phrases, find_word_tails

_CLASSES = "NBDMULS"  # in the kernel's order
_FIRST_BYTES_OF_LONGER_CHARACTERS = (0xC0, 0xE0, 0xF0)  # of UTF-8


@cache
def units_for(version: str, max_digits: int) -> Units:
    return Units(_class_table(version), max_digits)


@cache
def words_for(version: str) -> Units:
    """Return the rules for the words of a digest, which are runs of whole units."""
    return Units(_class_table(version), 1, as_words=True)


@cache
def digits_of(version: str) -> str:
    """Return the decimal digits of every script."""
    return "".join(map(chr, np.flatnonzero(_class_table(version) == _CLASSES.index("D"))))


def word_characters(version: str, first: int, last: int) -> str:
    """Return the letters, marks and digits from one code point to another."""
    is_in_words = np.isin(_class_table(version)[first : last + 1], [*map(_CLASSES.index, "DMUL")])
    return "".join(map(chr, first + np.flatnonzero(is_in_words)))


@cache
def _class_table(version: str) -> Bytes:
    lines = (files("cnfmce._mce") / f"unicode-{version}.txt").read_text("ascii").splitlines()[1:]
    starts = [int(line[:-2], 16) for line in lines]
    classes = np.array([_CLASSES.index(line[-1]) for line in lines], np.uint8)
    return np.repeat(classes, np.diff([*starts, 0x110000]))


def is_phrase(tokens: Strings, version: str, max_digits: int) -> NDArray[np.bool_]:
    """Tell for each token whether a BPE's split pattern would keep it from being learned."""
    return find_phrases(units_for(version, max_digits), tokens.data, tokens.offsets, max_digits)


def has_more_words(tokens: Strings, version: str, max_words: int | None) -> NDArray[np.bool_]:
    if max_words is None:
        return np.zeros(len(tokens), bool)
    return count_words(units_for(version, 1), tokens.data, tokens.offsets) > max_words


def is_word_tail(tokens: Strings, version: str) -> NDArray[np.bool_]:
    """Tell whether each token could start inside a word and go on past its end, as `t.` does."""
    return find_word_tails(units_for(version, 1), tokens.data, tokens.offsets)


def is_one_character(tokens: Strings) -> NDArray[np.bool_]:
    """Tell for each token whether it is one character. The tokens must be whole characters."""
    first_bytes = tokens.data[tokens.offsets[:-1]]
    sizes = 1 + np.searchsorted(_FIRST_BYTES_OF_LONGER_CHARACTERS, first_bytes, side="right")
    return np.equal(tokens.lengths, sizes)
