"""Text as the stages of training read it: cut at markers and secrets, and weighed."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.strings import Bytes
from cnfmce._kernels import ONE_DAMPED_USE

Factors: TypeAlias = NDArray[np.uint64]  # by document: see cython_ext/filter/usage.pxi
FEW_DOCUMENTS = 100  # a source with fewer is judged by its sentences


def each_once(documents: int) -> Factors:
    return np.tile(np.array([1, ONE_DAMPED_USE, 1, 0], np.uint64), (documents, 1))


def by_sentences(contexts: Bytes) -> Bytes:
    """With each byte's sentence in the place of its document too."""
    return (contexts & 0x0F) * np.uint8(0x11)
