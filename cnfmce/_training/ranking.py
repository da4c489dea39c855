"""Choosing the highest of many scores without sorting them, and choosing at random."""

import hashlib
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.strings import Integers


def highest(
    scores: Integers, count: int, order_ties: Callable[[Integers], Integers] = lambda tied: tied
) -> NDArray[np.bool_]:
    """A mask of the `count` highest scores. By default a tie goes to the earlier one."""
    if not 0 < count < len(scores):
        return np.full(len(scores), count > 0)
    last = np.partition(scores, len(scores) - count)[len(scores) - count]
    chosen: NDArray[np.bool_] = scores > last
    tied = order_ties(np.flatnonzero(scores == last))
    chosen[tied[: count - np.count_nonzero(chosen)]] = True
    return chosen


def random_numbers(count: int, seed: int) -> Integers:
    """Numbers of 63 bits. NumPy's generators may change theirs from one release to the next."""
    stream = hashlib.shake_128(str(seed).encode()).digest(8 * count)
    numbers: Integers = np.frombuffer(stream, "<i8") & np.iinfo(np.int64).max
    return numbers
