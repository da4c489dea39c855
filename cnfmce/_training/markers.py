"""Training never learns from a secret, or from the text of a special or atomic token.

It cuts its documents there, and reads only the parts between.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.strings import Bytes, Integers, Strings
from cnfmce._corpus.datatypes import Batch
from cnfmce._kernels import find_contexts, hash_documents
from cnfmce._mce.cutting import NO_SEPARATOR, Finders, Segments, cut_into_segments
from cnfmce._mce.encoder import EncodingRules
from cnfmce._training.secrets import find_secrets
from cnfmce._vocabulary.vocabulary import Vocabulary

_NO_SECRETS = np.zeros((0, 3), np.int64)


@dataclass(frozen=True)
class Markers:
    """The tokens are given with the ids that an encoding pass writes for them."""

    special: Mapping[str, int] = field(default_factory=dict)
    atomic: Mapping[bytes, int] = field(default_factory=dict)
    keep_secrets: bool = True

    @classmethod
    def of(cls, tokens: Vocabulary | EncodingRules, *, keep_secrets: bool) -> "Markers":
        return cls(tokens.special_tokens, tokens.atomic_tokens, keep_secrets)

    def without(self, batches: Iterator[Batch]) -> Iterator[Strings]:
        """Each batch as the parts between the markers."""
        cutter = MarkerCutter(self)
        for batch in batches:
            parts, _ = cutter.cut(batch.documents)
            edges = np.column_stack([parts.starts, parts.stops]).ravel()
            yield Strings(batch.documents.data, edges).take(np.arange(0, len(edges), 2))


class MarkerCutter:
    """Cuts the documents of one task."""

    def __init__(self, markers: Markers) -> None:
        self.secrets = _NO_SECRETS  # of the last documents that were cut: see `find_secrets`
        self._finders = Finders(markers.special, markers.atomic)["all"]
        self._keep_secrets = markers.keep_secrets

    def cut(self, documents: Strings) -> tuple[Segments, Integers]:
        """The parts, and the offsets that group them by document."""
        parts, groups = self._between_secrets(documents)
        for finder in self._finders:
            parts, inner_groups = finder.cut(documents.data, parts)
            groups = inner_groups[groups]
        return parts, groups

    def contexts(
        self,
        documents: Strings,
        hashes: NDArray[np.uint64] | None = None,
        is_needed: NDArray[np.bool_] | None = None,
    ) -> Bytes:
        """What the guard against copies knows of each byte. A sentence goes on past a secret."""
        (starts, stops, _), groups = cut_into_segments(documents, self._finders)
        if is_needed is not None:
            stops = np.where(np.repeat(is_needed, np.diff(groups)), stops, starts)
        if hashes is None:
            hashes = hash_documents(documents.data, documents.offsets)
        return find_contexts(documents.data, starts, stops, groups, hashes)

    def _between_secrets(self, documents: Strings) -> tuple[Segments, Integers]:
        self.secrets = _NO_SECRETS if self._keep_secrets else find_secrets(documents)
        offsets, (secret_starts, secret_stops, _) = documents.offsets, self.secrets.T
        starts = np.sort(np.concatenate([offsets[:-1], secret_stops]))
        stops = np.sort(np.concatenate([offsets[1:], secret_starts]))
        groups = np.arange(len(offsets)) + np.searchsorted(secret_starts, offsets)
        return Segments(starts, stops, np.full(len(starts), NO_SEPARATOR, np.int64)), groups
