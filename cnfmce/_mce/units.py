"""The checked-in character class tables. The interpreter's own Unicode data never decides ids."""

from functools import cache
from importlib.resources import files

import numpy as np

from cnfmce._base.strings import Bytes
from cnfmce._kernels import Units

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
