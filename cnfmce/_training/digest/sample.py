"""The sample: stretches of running text, each with its document's hash and its place there.

They are short, so that a language or a topic that lies in one document is in the sample too.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.strings import Bytes, Integers, Strings, offsets_of
from cnfmce._kernels import Bag, hash_strings, pack_stretches, padded, unpack_stretches
from cnfmce._mce.cutting import NO_SEPARATOR, Segments
from cnfmce._mce.units import words_for
from cnfmce._training.digest.levels import Entries, levels_of
from cnfmce._training.markers import MarkerCutter
from cnfmce._training.spec import VocabularySpec
from cnfmce._training.text import REGISTERS, USES, Digested, Origin, Role, each_once

STRETCH_BYTES = 1024
_MOST_CONTINUATION_BYTES = 3  # in a character of UTF-8
_HEADER = np.dtype([("document", "<u8"), ("place", "<u4")])


class Stretches(NamedTuple):
    starts: Integers
    stops: Integers
    documents: Integers  # the number of each one's document in its batch
    headers: Bytes  # a row for each
    levels: Integers

    def entries(self, chosen: NDArray[np.bool_], data: Bytes, contexts: Bytes) -> Entries:
        starts, stops, headers = self.starts[chosen], self.stops[chosen], self.headers[chosen]
        keys = Strings(*pack_stretches(data, contexts, starts, stops, headers))
        return Entries(keys, each_once(len(keys)))


def stretches_of(
    documents: Strings, hashes: NDArray[np.uint64], parts: Segments, groups: Integers
) -> Stretches:
    """They leave out the secrets. A marker stays whole, at the end of the stretch before it."""
    ends = np.where(parts.separators == NO_SEPARATOR, parts.stops, np.roll(parts.starts, -1))
    counts = np.maximum(-(-(parts.stops - parts.starts) // STRETCH_BYTES), ends > parts.starts)
    part = np.repeat(np.arange(len(counts)), counts)
    numbers = np.arange(len(part)) - offsets_of(counts)[part]
    starts = parts.starts[part] + numbers * STRETCH_BYTES
    for _ in range(_MOST_CONTINUATION_BYTES):  # go back to the start of a character
        starts -= (documents.data[starts] & 0xC0 == 0x80) & (numbers > 0)
    stops = np.where(numbers + 1 < counts[part], np.roll(starts, -1), ends[part])
    document = np.searchsorted(groups, part, side="right") - 1
    fields = np.empty(len(starts), _HEADER)
    fields["document"], fields["place"] = hashes[document], starts - documents.offsets[document]
    headers = fields.view(np.uint8).reshape(-1, _HEADER.itemsize)
    return Stretches(starts, stops, document, headers, _levels(headers))


def as_documents(
    origin: Origin, role: Role, sample: Entries, step: int, wanted_step: int, batch_bytes: int
) -> Iterator[Digested]:
    """One part in `wanted_step`, from a sample of one part in `step`. Documents stay whole."""
    keys = sample.keys
    headers = keys.data[keys.offsets[:-1, None] + np.arange(_HEADER.itemsize)]
    fields = headers.view(_HEADER).ravel()
    order = np.lexsort((fields["place"], fields["document"]))
    order = order[_levels(headers)[order] >= wanted_step.bit_length() - 1]
    if not len(order):
        return
    edges = np.append(np.unique(fields["document"][order], return_index=True)[1], len(order))
    numbers = offsets_of(keys.lengths[order])[edges[:-1]] // batch_bytes
    for some in np.split(np.arange(len(numbers)), np.flatnonzero(np.diff(numbers)) + 1):
        groups = edges[some[0] : some[-1] + 2]
        chosen, factors = order[groups[0] : groups[-1]], sample.factors[order[groups[:-1]]]
        factors[:, :REGISTERS] *= np.uint64(wanted_step // step)
        starts, stops = keys.offsets[chosen], keys.offsets[chosen + 1]
        data, offsets, contexts = unpack_stretches(keys.data, starts, stops)
        # Stretches that follow each other become one again.
        ends = fields["place"][chosen] + np.diff(offsets)
        is_cut = np.concatenate([[True], fields["place"][chosen[1:]] != ends[:-1], [True]])
        is_cut[groups - groups[0]] = True
        groups = np.cumsum(is_cut)[groups - groups[0]] - 1
        yield Digested(data, offsets[is_cut], origin, role, groups, factors, contexts)


def words_in(spec: VocabularySpec, batches: list[Digested]) -> Entries:
    """The bag of a sample's words."""
    bag, rules = Bag(), words_for(spec.base.unicode_version)
    cutter = MarkerCutter(replace(spec.markers, keep_secrets=True))
    for batch in batches:
        assert batch.contexts is not None
        (starts, stops, _), groups = cutter.cut(batch)
        parts, times = (
            (starts, stops, groups[batch.groups]),
            batch.factors[:, USES].astype(np.int64),
        )
        bag.add_documents(rules, padded(batch.data), batch.contexts, *parts, times)
    return Entries.of(bag)[0]


def _levels(headers: Bytes) -> Integers:
    return levels_of(hash_strings(headers.ravel(), np.arange(len(headers) + 1) * _HEADER.itemsize))
