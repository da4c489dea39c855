"""A text as one tokenizer's ids, in windows that cover the same bytes for every tokenizer."""

from __future__ import annotations

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.strings import Integers, Strings, offsets_of
from cnfmce._corpus.datatypes import BATCH_BYTES
from cnfmce._evaluation.rivals.contenders import Contender

Ids: TypeAlias = NDArray[np.int32]
START = -1  # what the model reads before a document's first token. It is never predicted.
PADDING = -2
_LENGTH_STEP = 8  # torch compiles a matrix product for each new shape, so there should be few


def padded_length(length: int) -> int:
    return _LENGTH_STEP * max(math.ceil(length / _LENGTH_STEP), 1)


@dataclass(frozen=True, eq=False)
class Windows:
    """Window k holds the tokens that start in bytes [k * context, (k + 1) * context) of the text.

    Documents are encoded whole, so a window's edge changes no token, and each token is in one.
    """

    ids: Ids
    starts_document: NDArray[np.bool_]  # for each token
    bounds: Integers  # window k is ids[bounds[k]:bounds[k + 1]]
    sizes: Integers  # the bytes of each window's tokens

    @classmethod
    def of(
        cls, contender: Contender, text: Strings, context_bytes: int, dropout: float = 0.0
    ) -> Windows:
        edges = np.arange(0, len(text.data), context_bytes)
        ids, firsts, bounds, byte_bounds, count = [], [], [], [], 0
        for first, batch in text.runs(BATCH_BYTES):  # so that encoding needs little memory
            offset = text.offsets[first]
            batch_ids, document_bounds = _encode(contender, batch, dropout)
            starts = offset + _token_starts(contender, batch, batch_ids, document_bounds)
            end = offset + len(batch.data)
            here = np.searchsorted(starts, edges[(offset <= edges) & (edges < end)])
            ids.append(batch_ids)
            firsts.append(np.isin(np.arange(len(batch_ids)), document_bounds))
            bounds.append(count + here)
            byte_bounds.append(np.append(starts, end)[here])
            count += len(batch_ids)
        return cls(
            np.concatenate(ids),
            np.concatenate(firsts),
            np.concatenate([*bounds, [count]]),
            np.diff(np.concatenate([*byte_bounds, [len(text.data)]])),
        )

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def lengths(self) -> Integers:
        """Count the tokens in each window."""
        return np.diff(self.bounds)

    @cached_property
    def bytes_per_token(self) -> float:
        return int(self.sizes.sum()) / len(self.ids)

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for array in (self.ids, self.starts_document, self.bounds, self.sizes):
            digest.update(array.data)
        return digest.hexdigest()

    def batch(self, windows: Integers) -> tuple[Ids, Ids]:
        """Return what the model reads and what it must predict, a row for each of these windows."""
        lengths = self.lengths[windows]
        columns = np.arange(padded_length(lengths.max()))
        is_token = columns < lengths[:, None]
        places = np.where(is_token, self.bounds[windows][:, None] + columns, 0)
        inputs = np.where(self.starts_document[places], START, self.ids[places - 1])
        return inputs, np.where(is_token, self.ids[places], PADDING)


def _encode(contender: Contender, documents: Strings, dropout: float) -> tuple[Ids, Integers]:
    if contender.native:
        encoded = contender.native.encode_batch([document.decode() for document in documents])
        ids = np.fromiter(chain.from_iterable(encoded), np.int32)
        return ids, offsets_of([len(document) for document in encoded])
    found, bounds = contender.mce.encode_documents(documents, dropout=dropout, seed=0)
    return found.take_array().astype(np.int32), bounds


def _token_starts(contender: Contender, documents: Strings, ids: Ids, bounds: Integers) -> Integers:
    """Find where each token starts.

    Each is kept inside its document, since a rival may add a space or normalise.
    """
    edges, counts = offsets_of(contender.tokens.lengths[ids]), np.diff(bounds)
    starts = edges[:-1] + np.repeat(documents.offsets[:-1] - edges[bounds[:-1]], counts)
    kept_inside: Integers = np.minimum(starts, np.repeat(documents.offsets[1:] - 1, counts))
    return kept_inside
