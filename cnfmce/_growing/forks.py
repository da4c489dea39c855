"""Keeping fixed text in one spelling, where a few replies reach it or leave it in another way.

If most names end in ` Airport`, then ` Airport", "code": "` saves a token. But any other name
needs `", "code": "` without it. Few examples teach that spelling, so the model leaves the key out.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from cnfmce._chats.runs import Run
from cnfmce._growing.replies import Mask, Replies, text_of

# A shorter text recurs by chance. It needs a whole word, or as much in a script without spaces.
_FEWEST_TOKENS, _TELLING = 4, re.compile(r"\W\w+\W|[^\x00-\x7f]{8}")
_NEGLIGIBLE, _ENOUGH_TO_LEARN = 0.005, 0.25  # shares of a text's places


def cuts_at_forks(replies: Replies, runs: Sequence[Run], counts: Mapping[Run, int]) -> Mask:
    """Mark each place where the runs join a text to its neighbour in all but a few replies."""
    cuts = np.zeros(len(replies.ids) + 1, bool)
    for is_before in (True, False):
        joined = defaultdict[Run, set[Run]](set)
        for run in runs:
            for text, with_neighbour in _texts_in(replies, run, is_before):
                joined[text].add(with_neighbour)
        for text, longer in joined.items():
            apart = 1 - sum(counts[one] for one in longer) / counts[text]
            if _NEGLIGIBLE < apart < _ENOUGH_TO_LEARN:
                starts = np.flatnonzero(replies.ids[: len(cuts) - len(text)] == text[0])
                starts = starts[(replies.ids[starts[:, None] + range(len(text))] == text).all(1)]
                cuts[starts + (0 if is_before else len(text))] = True
    return cuts[:-1]


def _texts_in(replies: Replies, run: Run, is_before: bool) -> Iterator[tuple[Run, Run]]:
    """Yield the short text beside each token of a run, without that neighbour and with it."""
    for at in range(len(run)):
        for size in range(_FEWEST_TOKENS, len(run) - at if is_before else at + 1):
            longer = run[at : at + size + 1] if is_before else run[at - size : at + 1]
            text = longer[1:] if is_before else longer[:-1]
            if _TELLING.search(text_of(replies.old, text).decode(errors="ignore")):
                yield text, longer
                break
