"""Text as the stages of training read it: cut at markers and secrets, and weighed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial
from itertools import tee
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
FACTORS = 4
USES, DAMPED_USES, DOCUMENTS, REGISTERS = range(FACTORS)


class Origin(NamedTuple):
    """A source, or the part of it that has one value in the column of `--by`."""

    source: int
    group: str  # empty without a value
    weight: int  # as the settings give it


class Role(IntEnum):
    """What a batch is. The corpus itself is all TEXT, and the others are of a digest."""

    TEXT = 0  # running text
    WORDS = 1  # the bag
    WORDS_OF_TEXT = 2  # a bag of the sample alone
    COUNTED_TEXT = 3  # the part of the sample in which phrases are counted


class Treatment(NamedTuple):
    weight: int
    by_sentences: bool = False  # then nothing is damped, and sentences stand in for documents


@dataclass(frozen=True, eq=False)
class Digested(Strings):
    """Words of a bag, or stretches of a sample. A word counts as a document."""

    origin: Origin
    role: Role
    groups: Integers  # the offsets that gather the strings into documents
    factors: Factors
    contexts: Bytes | None  # of a sample's bytes. A word has its registers among its factors


class Text(NamedTuple):
    role: Role
    data: Bytes
    parts: Segments
    groups: Integers  # the offsets that gather the parts into documents
    factors: Factors
    treatment: Treatment
    contexts: Callable[[], Bytes]  # of running text


@dataclass(frozen=True)
class TextReader:
    markers: Markers = field(default_factory=Markers)
    treatments: Mapping[Origin, Treatment] = field(default_factory=dict)

    def texts(self, batches: Iterator[Batch], role: Role) -> Iterator[Text]:
        cutter = MarkerCutter(self.markers)
        for batch in batches:
            strings = batch.documents
            if isinstance(strings, Digested) and strings.role is not role:
                continue
            treatment = self.treatments.get(origin_of(batch), Treatment(batch.weight))
            parts, groups = cutter.cut(strings)
            if isinstance(strings, Digested):
                groups, factors = groups[strings.groups], strings.factors
                contexts = partial(getattr, strings, "contexts")
            else:
                factors, contexts = each_once(len(strings)), partial(cutter.contexts, strings)
            yield Text(role, strings.data, parts, groups, factors, treatment, contexts)

    def by_role(self, batches: Iterator[Batch], roles: Sequence[Role]) -> list[Iterator[Text]]:
        """The texts of each role. Only a digest has several, and its batches are in memory."""
        copies = tee(batches, len(roles)) if len(roles) > 1 else [batches]
        return list(map(self.texts, copies, roles))


class Material(NamedTuple):
    """What the stages after the first pass read: the digest, or the corpus itself."""

    reader: TextReader
    corpus: Corpus
    sizes: Mapping[Role, int] = {}  # in bytes
    is_digest: bool = False

    @property
    def roles(self) -> tuple[Role, ...]:
        """Of the batches in which tokens are measured."""
        return (Role.TEXT, Role.WORDS, Role.WORDS_OF_TEXT) if self.is_digest else (Role.TEXT,)

    def for_corpus(self, by_role: Integers) -> Integers:
        """Figures for the whole corpus, from those of each of the `roles`.

        The bag has all the uses of a token in words that stand alone. The sample tells what share
        of those is left in running text, where phrases take some.
        """
        if not self.is_digest:
            return by_role[0]  # type: ignore[no-any-return]
        in_text, in_words, in_words_of_text = by_role
        figures: Integers = in_text + in_words
        both = np.nonzero(in_words_of_text)
        figures[both] = in_text[both] * (in_words[both] / in_words_of_text[both])
        return figures


def origin_of(batch: Batch) -> Origin:
    documents = batch.documents
    if isinstance(documents, Digested):
        return documents.origin
    group = documents.name if isinstance(documents, Group) else None
    return Origin(batch.source, group or "", batch.weight)


def each_once(documents: int) -> Factors:
    return np.tile(np.array([1, ONE_DAMPED_USE, 1, 0], np.uint64), (documents, 1))
