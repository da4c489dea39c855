"""Decoding, which is concatenation: of a list of ids, or of ids that arrive one at a time."""

import codecs
import operator
from collections.abc import Callable, Iterable
from typing import SupportsIndex

import numpy as np

from cnfmce._base.errors import InputError
from cnfmce._kernels import Decoder
from cnfmce._vocabulary.vocabulary import Vocabulary


class BytesDecoder:
    """This is the decoding kernel, behind checks that name a wrong id."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._kernel = Decoder(vocabulary.tokens.data, vocabulary.tokens.offsets)
        self._size, self._empty_tokens = len(vocabulary), vocabulary.empty_tokens

    def decode(self, ids: Iterable[SupportsIndex]) -> bytes:
        if self._empty_tokens:  # the kernel takes a token without bytes for a gap
            ids = [token for token in _integers(ids) if token not in self._empty_tokens]
        try:
            if isinstance(ids, np.ndarray) and ids.ndim == 1 and np.can_cast(ids.dtype, np.int64):
                return self._kernel.decode(ids.astype(np.int64))
            if type(ids) is list:
                try:
                    return self._kernel.decode_list(ids)
                except TypeError:
                    pass  # they may be NumPy's or torch's integers
            return self._kernel.decode_list(_integers(ids))
        except KeyError as error:
            token = error.args[0]
            fault = "has no token" if 0 <= token < self._size else "is out of range"
            raise InputError(f"id {token} {fault}: ids go from 0 to {self._size - 1}") from None


class StreamDecoder:
    """This decoder gives each character as soon as its last byte has arrived."""

    def __init__(self, token_bytes: Callable[[SupportsIndex], bytes]) -> None:
        self._token_bytes = token_bytes
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def step(self, id: SupportsIndex) -> str:
        """Take the next id, and return the characters that it completes."""
        return self._decoder.decode(self._token_bytes(id))

    def flush(self) -> str:
        """End the stream. An unfinished character becomes U+FFFD."""
        return self._decoder.decode(b"", final=True)


def _integers(ids: Iterable[SupportsIndex]) -> list[int]:
    if isinstance(ids, str | bytes):
        raise TypeError(f"ids must be a list of integers, not {type(ids).__name__}")
    try:
        return [int(operator.index(token)) for token in ids]
    except TypeError as error:
        raise TypeError(f"ids must be a list of integers: {error}") from None
