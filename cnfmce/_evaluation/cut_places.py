"""Words, indents and operators, which a reviewer expects to be cut alike wherever they stand."""

from typing import NamedTuple

import numpy as np

from cnfmce._base.strings import Integers, Strings
from cnfmce._mce.units import units_for
from cnfmce._vocabulary.vocabulary import CURRENT_UNICODE

INDENT = 8  # spaces
_IS_OPERATOR = np.isin(np.arange(256), list(b"=+*<>%^|&!"))  # by byte
_IS_OPERATOR_IF_SPACED = np.isin(np.arange(256), list(b"-/"))
_SPACE, _LINE_FEED = ord(" "), ord("\n")


class Places(NamedTuple):
    """This holds offsets in a batch.

    A word is a space and letters, after something that is no white space.
    """

    size: int  # above every offset
    word_starts: Integers
    word_stops: Integers
    indents: Integers  # of the lines that have text after exactly INDENT spaces
    operators: Integers  # of each of their signs

    @classmethod
    def of(cls, documents: Strings) -> "Places":
        data = np.append(documents.data, np.zeros(INDENT + 1, np.uint8))  # room to look ahead
        goes_on = np.ones(len(data), bool)  # whether a byte is in the document of the one before
        goes_on[documents.offsets] = False
        is_letter = units_for(CURRENT_UNICODE, 1).in_words(data) & goes_on
        others = np.flatnonzero(~is_letter)
        signs = data[others]

        before_gaps = np.flatnonzero((signs[:-1] == _SPACE) & (np.diff(others) > 1))
        starts, stops = others[before_gaps], others[before_gaps + 1]
        is_word = goes_on[starts] & (data[starts - 1] > _SPACE)

        lines = others[signs == _LINE_FEED] + 1
        for place in range(INDENT + 1):
            found = data[lines + place]
            is_right = found == _SPACE if place < INDENT else found > _SPACE
            lines = lines[is_right & goes_on[lines + place]]

        doubtful = others[_IS_OPERATOR_IF_SPACED.take(signs)]
        has_space_before = (data[doubtful - 1] == _SPACE) & goes_on[doubtful]
        has_space_after = (data[doubtful + 1] == _SPACE) & goes_on[doubtful + 1]
        spaced = doubtful[has_space_before & has_space_after]
        operators = np.append(others[_IS_OPERATOR.take(signs)], spaced)
        return cls(len(data), starts[is_word], stops[is_word], lines, operators)

    def torn_words(self, token_starts: Integers, token_stops: Integers) -> int:
        """Count the words that are cut inside while an end lies inside a token, as in ` ca|t.`."""
        is_cut = np.zeros(self.size, bool)
        is_cut[token_starts] = is_cut[token_stops[-1:]] = True
        is_joined = ~(is_cut[self.word_starts] & is_cut[self.word_stops])
        insides = np.column_stack([self.word_starts[is_joined] + 1, self.word_stops[is_joined]])
        return int(np.count_nonzero(np.logical_or.reduceat(is_cut, insides.ravel())[::2]))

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
