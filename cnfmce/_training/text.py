"""Text as the stages of training read it: cut at markers and secrets, and weighed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Flag, auto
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


class Role(Flag):
    """What a batch is for. The corpus itself is all TEXT, and the others are of a digest."""

    TEXT = auto()  # all the running text of a source
    SAMPLE = auto()  # or else a sample of it,
    WORDS = auto()  # with its bag,
    WORDS_OF_SAMPLE = auto()  # and a bag of the sample alone
    COUNTED_WORDS = auto()  # in which the candidates inside words are counted
    COUNTED_TEXT = auto()  # and those that cross words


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
            if isinstance(strings, Digested) and role not in strings.role:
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
    sizes: Mapping[Role, int] = {Role.TEXT: 0}  # in bytes, of the roles that it has

    @property
    def is_digest(self) -> bool:
        return Role.COUNTED_WORDS in self.sizes

    @property
    def roles(self) -> list[Role]:
        """Of the batches in which tokens are measured."""
        of_a_sample = [Role.SAMPLE, Role.WORDS, Role.WORDS_OF_SAMPLE] * (Role.WORDS in self.sizes)
        return [Role.TEXT] * (Role.TEXT in self.sizes or not of_a_sample) + of_a_sample

    def for_corpus(self, by_role: Integers) -> Integers:
        """Figures for the whole corpus, from those of each of the `roles`.

        A bag has all the uses of a token in words that stand alone. The sample tells what share
        of those is left in running text, where phrases take some.
        """
        figures: Integers = by_role[0]
        if Role.WORDS in self.sizes:
            *in_text, in_sample, in_words, in_words_of_sample = by_role
            figures, both = in_sample + in_words, np.nonzero(in_words_of_sample)
            figures[both] = in_sample[both] * (in_words[both] / in_words_of_sample[both])
            figures += sum(in_text)
        return figures


def origin_of(batch: Batch) -> Origin:
    documents = batch.documents
    if isinstance(documents, Digested):
        return documents.origin
    group = documents.name if isinstance(documents, Group) else None
    return Origin(batch.source, group or "", batch.weight)


def each_once(documents: int) -> Factors:
    return np.tile(np.array([1, ONE_DAMPED_USE, 1, 0], np.uint64), (documents, 1))
