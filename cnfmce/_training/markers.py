"""Training never learns from a secret, or from the text of a special or atomic token.

Every pass cuts its documents there, and reads only the parts between.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from cnfmce._base.strings import Bytes, Integers, Strings
from cnfmce._corpus.datatypes import Batch
from cnfmce._kernels import SECRET_KINDS, find_contexts, hash_documents
from cnfmce._mce.cutting import NO_SEPARATOR, Finders, Segments, cut_into_segments
from cnfmce._mce.encoder import EncodingRules
from cnfmce._training.secrets import find_secrets
from cnfmce._vocabulary.vocabulary import Vocabulary


@dataclass(frozen=True)
class Markers:
    """The tokens are given with the ids that an encoding pass writes for them."""

    special: Mapping[str, int] = field(default_factory=dict)
    atomic: Mapping[bytes, int] = field(default_factory=dict)
    keep_secrets: bool = True

    @classmethod
    def of(cls, tokens: Vocabulary | EncodingRules, *, keep_secrets: bool) -> "Markers":
        return cls(tokens.special_tokens, tokens.atomic_tokens, keep_secrets)

    def without(self, batches: Iterator[Batch]) -> Iterator[tuple[Batch, Integers]]:
        """Each batch as the parts between the markers, with the offsets that group them."""
        cutter = MarkerCutter(self)
        for batch in batches:
            parts, groups = cutter.cut(batch.documents)
            if len(parts.starts) > len(batch.documents):
                edges = np.column_stack([parts.starts, parts.stops]).ravel()
                with_markers = Strings(batch.documents.data, edges)
                batch = batch._replace(documents=with_markers.take(np.arange(0, len(edges), 2)))
            yield batch, groups


class MarkerCutter:
    """Cuts the documents of one task, and counts their secrets by kind."""

    def __init__(self, markers: Markers) -> None:
        self.secret_counts = np.zeros(len(SECRET_KINDS), np.int64)
        self._finders = Finders(markers.special, markers.atomic)["all"]
        self._keep_secrets = markers.keep_secrets

    def cut(self, documents: Strings) -> tuple[Segments, Integers]:
        """The parts, and the offsets that group them by document."""
        parts, groups = self._between_secrets(documents)
        for finder in self._finders:
            parts, inner_groups = finder.cut(documents.data, parts)
            groups = inner_groups[groups]
        return parts, groups

    def contexts(self, documents: Strings) -> Bytes:
        """What the guard against copies knows of each byte. A sentence goes on past a secret."""
        passages, groups = cut_into_segments(documents, self._finders)
        hashes = hash_documents(documents.data, documents.offsets)
        return find_contexts(documents.data, passages.starts, passages.stops, groups, hashes)

    def _between_secrets(self, documents: Strings) -> tuple[Segments, Integers]:
        offsets = documents.offsets
        found = np.zeros((0, 3), np.int64) if self._keep_secrets else find_secrets(documents)
        secret_starts, secret_stops, kinds = found.T
        self.secret_counts += np.bincount(kinds, minlength=len(SECRET_KINDS))
        starts = np.sort(np.concatenate([offsets[:-1], secret_stops]))
        stops = np.sort(np.concatenate([offsets[1:], secret_starts]))
        groups = np.arange(len(offsets)) + np.searchsorted(secret_starts, offsets)
        return Segments(starts, stops, np.full(len(starts), NO_SEPARATOR, np.int64)), groups
