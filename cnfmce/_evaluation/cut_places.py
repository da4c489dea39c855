"""Words, indents and operators, which a reviewer expects to be cut alike wherever they stand."""

from typing import NamedTuple

import numpy as np

from cnfmce._base.strings import Integers, Strings
from cnfmce._mce.units import is_letter_byte
from cnfmce._vocabulary.vocabulary import CURRENT_UNICODE

INDENT = 8  # spaces
_OPERATORS, _OPERATORS_IF_SPACED = list(b"=+*<>%^|&!"), list(b"-/")
_SPACE, _LINE_FEED = ord(" "), ord("\n")


class Places(NamedTuple):
    """This holds offsets in a batch.

    A word is a space and letters, after something that is no white space.
    """

    word_starts: Integers
    word_stops: Integers
    indents: Integers  # of the lines that have text after exactly INDENT spaces
    operators: Integers  # of each of their signs

    @classmethod
    def of(cls, documents: Strings) -> "Places":
        data = documents.data
        goes_on = np.ones(
            len(data) + 1, bool
        )  # whether a byte is in the document of the one before
        goes_on[documents.offsets] = False
        is_letter = np.append(is_letter_byte(data, CURRENT_UNICODE), False) & goes_on
        spaces = np.flatnonzero((data == _SPACE) & goes_on[:-1])
        starts = spaces[is_letter[spaces + 1] & (data[spaces - 1] > _SPACE)]
        others = np.flatnonzero(~is_letter)
        stops = others[np.searchsorted(others, starts, "right")]

        lines = np.flatnonzero(data[: -INDENT - 1] == _LINE_FEED) + 1
        for place in range(INDENT + 1):
            is_right = (
                data[lines + place] == _SPACE if place < INDENT else data[lines + place] > _SPACE
            )
            lines = lines[is_right & goes_on[lines + place]]

        signs = np.flatnonzero(np.isin(data[:-1], _OPERATORS_IF_SPACED) & goes_on[:-2])
        signs = signs[
            (data[signs - 1] == _SPACE) & (data[signs + 1] == _SPACE) & goes_on[signs + 1]
        ]
        return cls(
            starts, stops, lines, np.append(np.flatnonzero(np.isin(data, _OPERATORS)), signs)
        )

    def torn_words(self, token_starts: Integers, token_stops: Integers) -> int:
        """Count the words that are cut inside while an end lies inside a token, as in ` ca|t.`."""
        cuts = np.append(token_starts, token_stops[-1:])

        def count_up_to(offsets: Integers) -> Integers:
            return np.searchsorted(cuts, offsets, "right")

        inside = count_up_to(self.word_stops - 1) - count_up_to(self.word_starts)
        at_ends = count_up_to(self.word_stops) - count_up_to(self.word_starts - 1) - inside
        return int(np.count_nonzero((inside > 0) & (at_ends < 2)))

    def indent_tokens(self, ids: Integers, token_starts: Integers) -> frozenset[int]:
        """Return the ids that hold the first space of an indent."""
        holders = np.searchsorted(token_starts, self.indents, "right") - 1
        return frozenset(ids[holders[holders >= 0]].tolist())

    def operator_tokens(self, ids: Integers, starts: Integers, stops: Integers) -> Integers:
        """Return the id that holds each operator, if the tokens' places show it."""
        holders = np.searchsorted(starts, self.operators, "right") - 1
        return ids[holders[np.append(stops, 0)[holders] > self.operators]]


def count_without_letters(ids: Integers, tokens: Strings) -> int:
    """Count the ids whose token holds no letter or digit."""
    distinct, counts = np.unique(ids, return_counts=True)
    texts = (token.decode(errors="ignore") for token in tokens.take(distinct))
    return int(counts[[not any(map(str.isalnum, text)) for text in texts]].sum())
