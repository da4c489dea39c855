"""How nearly each token of a reply follows from the tokens before it."""

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.strings import Integers

_LONGEST_CONTEXT = 32  # tokens


def certainty_of(
    outcomes: Integers, before: Integers, offsets: Integers, fewest: int
) -> NDArray[np.float64]:
    """Give the share of like places that have each place's outcome.

    Places are alike if the same symbols come `before` them, as far back as `fewest` places agree.
    The offsets cut both arrays into replies, and the end of one stands for the start of the next.
    """
    certainty = np.zeros(len(outcomes))
    places, contexts = np.arange(len(outcomes)), np.zeros(len(outcomes), np.int64)
    depths = places - np.repeat(offsets[:-1], np.diff(offsets))
    for back in range(1, _LONGEST_CONTEXT + 1):
        contexts, alike = _classes(contexts, before[(places - back) % len(before)])
        _, agreeing = _classes(contexts, outcomes[places])
        is_known = alike >= fewest
        certainty[places[is_known]] = (agreeing / alike)[is_known]
        is_open = is_known & (agreeing < alike) & (depths[places] >= back)
        places, contexts = places[is_open], contexts[is_open]
    return certainty


def _classes(first: Integers, second: Integers) -> tuple[Integers, Integers]:
    """Number the pairs so that equal ones have one number, and say how often each occurs."""
    _, numbers, counts = np.unique(first << 32 | second, return_inverse=True, return_counts=True)
    return numbers, counts[numbers]
