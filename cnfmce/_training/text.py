"""Text as the stages of training read it: cut at markers and secrets, and weighed."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.strings import Bytes, Integers, Strings
from cnfmce._corpus.datatypes import Batch
from cnfmce._corpus.groups import Group
from cnfmce._engines.protocol import Corpus
from cnfmce._kernels import ONE_DAMPED_USE
from cnfmce._mce.cutting import Segments
from cnfmce._training.markers import MarkerCutter, Markers

# A row for each document says what it stands for. See `Factors` in cython_ext/filter/usage.pxi.
Factors: TypeAlias = NDArray[np.uint64]
USES, DAMPED_USES, DOCUMENTS, REGISTERS = range(4)


class Origin(NamedTuple):
    """A source, or the part of it that has one value in the column of `--by`."""

    source: int
    group: str  # empty without a value
    weight: int  # as the settings give it


class Treatment(NamedTuple):
    weight: int
    by_sentences: bool = False  # then nothing is damped, and sentences stand in for documents


@dataclass(frozen=True, eq=False)
class Digested(Strings):
    """Words of a bag, or stretches of a sample. A word counts as a document."""

    origin: Origin
    groups: Integers  # the offsets that gather the strings into documents
    factors: Factors
    contexts: Bytes | None  # of a sample's bytes. A word has its registers among its factors


class Text(NamedTuple):
    data: Bytes
    parts: Segments
    groups: Integers  # the offsets that gather the parts into documents
    factors: Factors
    treatment: Treatment
    contexts: Callable[[], Bytes | None]


@dataclass(frozen=True)
class TextReader:
    markers: Markers = field(default_factory=Markers)
    treatments: Mapping[Origin, Treatment] = field(default_factory=dict)

    def texts(self, batches: Iterator[Batch]) -> Iterator[Text]:
        cutter = MarkerCutter(self.markers)
        for batch in batches:
            strings = batch.documents
            treatment = self.treatments.get(origin_of(batch), Treatment(batch.weight))
            parts, groups = cutter.cut(strings)
            if isinstance(strings, Digested):
                groups, factors = groups[strings.groups], strings.factors
                contexts = partial(getattr, strings, "contexts")
            else:
                factors, contexts = each_once(len(strings)), partial(cutter.contexts, strings)
            yield Text(strings.data, parts, groups, factors, treatment, contexts)


class Material(NamedTuple):
    """What the stages after the first pass read: the digest, or the corpus itself."""

    reader: TextReader
    text: Corpus  # running text
    words: Corpus | None = None  # if there is a bag, the text is only for tokens that cross words


def origin_of(batch: Batch) -> Origin:
    documents = batch.documents
    if isinstance(documents, Digested):
        return documents.origin
    group = documents.name if isinstance(documents, Group) else None
    return Origin(batch.source, group or "", batch.weight)


def each_once(documents: int) -> Factors:
    return np.tile(np.array([1, ONE_DAMPED_USE, 1, 0], np.uint64), (documents, 1))
