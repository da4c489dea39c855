"""Running tokenizers over batches. The results are sums, so they do not depend on the batches."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np

from cnfmce._base.errors import InputError
from cnfmce._base.strings import Integers, Strings, offsets_of
from cnfmce._corpus.datatypes import Batch
from cnfmce._corpus.groups import Group
from cnfmce._evaluation.cut_places import Places, count_without_letters
from cnfmce._evaluation.excerpts import Excerpt, excerpts_of, merge_excerpts
from cnfmce._evaluation.rivals.contenders import MCE, Contender
from cnfmce._evaluation.rivals.native import Native

MAX_GROUPS = 500  # each has a count for every id
_OPENING_BYTES = 1440
_FIRST_CONTINUATION_BYTE, _LAST_CONTINUATION_BYTE = 0x80, 0xBF  # of UTF-8


Opening: TypeAlias = tuple[int, int, bytes]  # the place of a first document, and its first bytes


@dataclass(frozen=True)
class Score:
    """This holds what was measured for one vocabulary under one encoder."""

    uses: Integers  # by id
    failures: int = 0  # documents that did not come back as they were
    agreed_bytes: int = 0  # in tokens that the contender's two encoders cut alike
    torn_words: int = 0
    indent_tokens: frozenset[int] = frozenset()
    operators: int = 0
    lone_operators: int = 0

    def __add__(self, other: Score) -> Score:
        return Score(
            self.uses + other.uses,
            self.failures + other.failures,
            self.agreed_bytes + other.agreed_bytes,
            self.torn_words + other.torn_words,
            self.indent_tokens | other.indent_tokens,
            self.operators + other.operators,
            self.lone_operators + other.lone_operators,
        )

    @property
    def tokens(self) -> int:
        return int(self.uses.sum())


@dataclass(frozen=True)
class Measurement:
    documents: int
    bytes: int
    characters: int
    words: int
    scores: dict[tuple[str, str], Score]  # by the names of the contender and the encoder
    excerpts: list[Excerpt]
    opening: Opening

    def __add__(self, other: Measurement) -> Measurement:
        return Measurement(
            self.documents + other.documents,
            self.bytes + other.bytes,
            self.characters + other.characters,
            self.words + other.words,
            {key: score + other.scores[key] for key, score in self.scores.items()},
            merge_excerpts(self.excerpts, other.excerpts),
            min(self.opening, other.opening),
        )

    def uses_of(self, contender: Contender) -> Integers:
        """Return how often each id is used under the contender's own encoder."""
        return self.scores[contender.name, contender.encoders[0]].uses

    def tokens_of(self, contender: Contender) -> int:
        return int(self.uses_of(contender).sum())


Groups: TypeAlias = dict[str | None, Measurement]  # None is for documents that are in no group


class Tokenization(NamedTuple):
    """This holds the ids of a batch, and where each of its tokens lies in the batch's bytes."""

    ids: Integers
    placed_ids: Integers  # those that have a start and a stop
    starts: Integers
    stops: Integers
    failures: int


def measure_groups(contenders: Sequence[Contender], batches: Iterable[Batch]) -> Groups:
    return add_up((_group_of(batch), _measure(contenders, batch)) for batch in batches)


def _group_of(batch: Batch) -> str | None:
    return batch.documents.name if isinstance(batch.documents, Group) else None


def add_up(measurements: Iterable[tuple[str | None, Measurement]]) -> Groups:
    totals: Groups = {}
    for group, measured in measurements:
        totals[group] = totals[group] + measured if group in totals else measured
        if len(totals) > MAX_GROUPS:
            raise InputError(
                f"the column of --by has more than {MAX_GROUPS} values: "
                "name one with fewer, such as a language or a source"
            )
    return totals


def _measure(contenders: Sequence[Contender], batch: Batch) -> Measurement:
    documents, scores = batch.documents, {}
    places = Places.of(documents)
    for contender in contenders:
        by_encoder = _tokenizations(contender, documents)
        agreed = agreed_bytes(*by_encoder.values()) if len(by_encoder) == 2 else 0
        for encoder, tokens in by_encoder.items():
            uses = np.bincount(tokens.ids, minlength=len(contender.tokens))
            torn = places.torn_words(tokens.starts, tokens.stops)
            indent_tokens = places.indent_tokens(tokens.placed_ids, tokens.starts)
            holders = places.operator_tokens(tokens.placed_ids, tokens.starts, tokens.stops)
            lone = count_without_letters(holders, contender.tokens)
            scores[contender.name, encoder] = Score(
                uses, tokens.failures, agreed, torn, indent_tokens, len(holders), lone
            )
    data = documents.data
    is_first = (data < _FIRST_CONTINUATION_BYTE) | (data > _LAST_CONTINUATION_BYTE)
    characters = int(np.count_nonzero(is_first))
    opening = batch.section, batch.first, documents[0][:_OPENING_BYTES]
    sizes = len(documents), len(data), characters, len(places.word_starts)
    return Measurement(*sizes, scores, excerpts_of(documents), opening)


def _tokenizations(contender: Contender, documents: Strings) -> dict[str, Tokenization]:
    by_encoder = {}
    if contender.native:
        by_encoder[contender.native.library] = _native_tokenization(
            contender.native, contender.tokens, documents
        )
    if contender.vocabulary:
        by_encoder[MCE] = mce_tokenization(contender, documents)
    return by_encoder


def mce_tokenization(contender: Contender, documents: Strings) -> Tokenization:
    found, bounds = contender.mce.encode_documents(documents)
    ids = found.take_array().astype(np.int64)
    offsets = contender.tokens.offsets
    edges = offsets_of(offsets[ids + 1] - offsets[ids])
    decoded = Strings(np.frombuffer(contender.decoder.decode(ids), np.uint8), edges[bounds])
    failures = sum(ours != theirs for ours, theirs in zip(decoded, documents, strict=True))
    return Tokenization(ids, ids, edges[:-1], edges[1:], failures)


def _native_tokenization(native: Native, tokens: Strings, documents: Strings) -> Tokenization:
    """Encode documents with a rival's own encoder.

    Spans are laid from each document's end, since an encoder may add a space at its start.

    Where it changes the length in any other way, its tokens get no spans and so agree with none.
    """
    texts = [document.decode(errors="replace") for document in documents]
    encoded = native.encode_batch(texts)
    failures = sum(native.decode(ids) != text for ids, text in zip(encoded, texts, strict=True))
    ids = np.fromiter(chain.from_iterable(encoded), np.int64)
    counts = np.fromiter(map(len, encoded), np.int64)
    bounds, edges = offsets_of(counts), offsets_of(tokens.offsets[ids + 1] - tokens.offsets[ids])
    added = np.diff(edges[bounds]) - documents.lengths
    shifts = np.repeat(documents.offsets[1:] - edges[bounds[1:]], counts)
    starts = np.maximum(edges[:-1] + shifts, np.repeat(documents.offsets[:-1], counts))
    is_placed = np.repeat((added == 0) | (added == 1), counts)
    return Tokenization(
        ids, ids[is_placed], starts[is_placed], (edges[1:] + shifts)[is_placed], failures
    )


def agreed_bytes(first: Tokenization, second: Tokenization) -> int:
    """Count the bytes that lie in a token with the same start and stop in both."""
    lengths = first.stops - first.starts
    size = max(first.stops.max(initial=0), second.stops.max(initial=0))
    length_at = np.zeros(size + 1, np.int32)
    length_at[second.starts] = second.stops - second.starts
    return int(lengths[length_at[first.starts] == lengths].sum())
