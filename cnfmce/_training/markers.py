"""Training never learns from the text of a special or atomic token: it cuts documents there."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cnfmce._base.strings import Integers, Strings
from cnfmce._corpus.model import Batch
from cnfmce._mce.cutting import Finders, cut_into_parts
from cnfmce._vocabulary.model import Vocabulary


@dataclass(frozen=True)
class Markers:
    special: tuple[str, ...] = ()
    atomic: tuple[bytes, ...] = ()

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> "Markers":
        return cls(tuple(vocabulary.special_tokens), tuple(vocabulary.atomic_tokens))

    def without(self, batches: Iterator[Batch]) -> Iterator[tuple[Batch, Integers]]:
        """Each batch as the parts between the markers, with the offsets that group them."""
        finders = Finders(dict.fromkeys(self.special, 0), dict.fromkeys(self.atomic, 0))["all"]
        for batch in batches:
            parts, groups = cut_into_parts(batch.documents, finders)
            if len(parts.starts) > len(batch.documents):
                edges = np.column_stack([parts.starts, parts.stops]).ravel()
                with_markers = Strings(batch.documents.data, edges)
                batch = batch._replace(documents=with_markers.take(np.arange(0, len(edges), 2)))
            yield batch, groups
