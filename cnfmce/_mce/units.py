"""The checked-in character class tables. The interpreter's own Unicode data never decides ids."""

from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.strings import Bytes, Strings
from cnfmce._kernels import Units, count_words, find_phrases

_CLASSES = "NBDMULS"  # in the kernel's order


@cache
def units_for(version: str, max_digits: int) -> Units:
    return Units(_class_table(version), max_digits)


@cache
def digits_of(version: str) -> str:
    """The decimal digits of every script."""
    return "".join(map(chr, np.flatnonzero(_class_table(version) == _CLASSES.index("D"))))


def _class_table(version: str) -> Bytes:
    lines = (files("cnfmce._mce") / f"unicode-{version}.txt").read_text("ascii").splitlines()[1:]
    starts = [int(line[:-2], 16) for line in lines]
    classes = np.array([_CLASSES.index(line[-1]) for line in lines], np.uint8)
    return np.repeat(classes, np.diff([*starts, 0x110000]))


def is_phrase(tokens: Strings, version: str, max_digits: int) -> NDArray[np.bool_]:
    """Whether a BPE could not have learned each token, since its split pattern would cut it."""
    return find_phrases(units_for(version, max_digits), tokens.data, tokens.offsets, max_digits)


def has_more_words(tokens: Strings, version: str, max_words: int | None) -> NDArray[np.bool_]:
    if max_words is None:
        return np.zeros(len(tokens), bool)
    return count_words(units_for(version, 1), tokens.data, tokens.offsets) > max_words
