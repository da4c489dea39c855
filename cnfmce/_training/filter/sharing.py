"""Which tokens different texts share. Those of one page or one copied sentence are kept out.

cython_ext/filter/contexts.pxi fills the registers that tell.
"""

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.strings import Integers
from cnfmce._mce.units import is_one_character
from cnfmce._training.filter.pruner import Pruner
from cnfmce._training.raw_vocabulary import RawVocabulary
from cnfmce._training.usage import Usage

_FEWEST_DOCUMENTS, _FEWEST_SENTENCES = 2, 3
_ENOUGH_SENTENCES = 8  # as a register counts them, which stops at 16
_ALL_REGISTERS = np.arange(1 << 16, dtype=np.uint16)
_BITS_SET = np.unpackbits(_ALL_REGISTERS.view(np.uint8)).reshape(-1, 16).sum(1, np.uint8)


def is_too_small_to_guard(usage: Usage) -> bool:
    """Whether the whole corpus is only about ten different sentences. Then they are learned."""
    _, sentences, _, _ = _registers(usage.contexts)
    return bool(_BITS_SET[np.bitwise_or.reduce(sentences)] < _ENOUGH_SENTENCES)


def shared_weights(usage: Usage) -> Integers:
    """The damped uses, with those of copies counted once.

    A token that is not shared keeps its weight, which it leaves to the pieces that spell it. Much
    of a small language lies in such tokens.
    """
    if is_too_small_to_guard(usage):
        return usage.damped_uses
    is_copied = np.minimum.reduce([_BITS_SET[one] for one in _registers(usage.contexts)]) == 1
    return usage.damped_uses // np.where(is_copied, np.maximum(usage.documents, 1), 1)


def find_shared(raw: RawVocabulary, usage: Usage, pruner: Pruner) -> NDArray[np.bool_]:
    """By raw id. A single character tells nothing of anyone, so it always counts as shared."""
    documents, sentences, _, _ = _registers(contexts_of_text(usage, pruner))
    is_shared: NDArray[np.bool_] = _BITS_SET[documents] >= _FEWEST_DOCUMENTS
    is_shared &= _BITS_SET[sentences] >= _FEWEST_SENTENCES
    return is_shared | is_one_character(raw.tokens)


def contexts_of_text(usage: Usage, pruner: Pruner) -> Integers:
    """The registers of each token's text, whether it was used alone or inside a longer token.

    A token that crosses the end of a sentence hands on only the bits that all its parts have. Its
    other end would make a copied sentence look like many.
    """
    documents, first, middle, last = _registers(usage.contexts)
    sentences = first & middle & last
    registers = np.column_stack([documents, sentences, sentences, sentences])
    return pruner.merged_inside(registers.view(np.int64).ravel())


def _registers(contexts: Integers) -> NDArray[np.uint16]:
    """Rows for documents, and for the sentences of the first, middle and last byte."""
    return contexts.view(np.uint16).reshape(-1, 4).T
