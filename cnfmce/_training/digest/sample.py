"""The stretches of running text in a sample, as entries of a bag, so that copies are kept once.

They are short, so that a language or a topic that lies in one document is in the sample too. An
entry's key holds its document's hash and its place there, its text, and the contexts of its bytes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.strings import Bytes, Integers, Strings, offsets_of
from cnfmce._kernels import hash_strings
from cnfmce._mce.cutting import Segments
from cnfmce._training.digest.levels import Entries, levels_of
from cnfmce._training.text import Digested, Origin, each_once

STRETCH_BYTES = 1024
_MOST_CONTINUATION_BYTES = 3  # in a character of UTF-8
_HEADER = np.dtype([("document", "<u8"), ("place", "<u4")])


class Stretches(NamedTuple):
    starts: Integers
    stops: Integers
    documents: Integers  # the number of each one's document in its batch
    headers: Strings

    @property
    def levels(self) -> Integers:
        return levels_of(hash_strings(self.headers.data, self.headers.offsets))

    def entries(self, chosen: Integers, data: Bytes, contexts: Bytes) -> Entries:
        edges = np.column_stack([self.starts[chosen], self.stops[chosen]]).ravel()
        wanted = np.arange(0, len(edges), 2)
        columns = [Strings(flat, edges).take(wanted) for flat in (data, contexts)]
        fields = Strings.join([self.headers.take(chosen), *columns])
        keys = fields.take(np.arange(len(fields)).reshape(3, -1).T.ravel())
        return Entries(Strings(keys.data, keys.offsets[::3].copy()), each_once(len(chosen)))


def stretches_of(
    documents: Strings, hashes: NDArray[np.uint64], parts: Segments, groups: Integers
) -> Stretches:
    counts = -(-(parts.stops - parts.starts) // STRETCH_BYTES)
    part = np.repeat(np.arange(len(counts)), counts)
    numbers = np.arange(len(part)) - offsets_of(counts)[part]
    starts = parts.starts[part] + numbers * STRETCH_BYTES
    for _ in range(_MOST_CONTINUATION_BYTES):  # go back to the start of a character
        starts -= (documents.data[starts] & 0xC0 == 0x80) & (numbers > 0)
    stops = np.where(numbers + 1 < counts[part], np.roll(starts, -1), parts.stops[part])
    document = np.searchsorted(groups, part, side="right") - 1
    headers = np.empty(len(starts), _HEADER)
    headers["document"], headers["place"] = hashes[document], starts - documents.offsets[document]
    offsets = np.arange(len(starts) + 1) * _HEADER.itemsize
    return Stretches(starts, stops, document, Strings(headers.view(np.uint8), offsets))


def as_documents(origin: Origin, sample: Entries, batch_bytes: int) -> list[Digested]:
    """In batches, each of which has all the sampled stretches of its documents."""
    keys = sample.keys
    starts, sizes = keys.offsets[:-1], (keys.lengths - _HEADER.itemsize) // 2
    edges = np.column_stack([starts, starts + _HEADER.itemsize, keys.offsets[1:] - sizes]).ravel()
    fields = Strings(keys.data, np.append(edges, len(keys.data)))
    headers = fields.take(np.arange(0, len(fields), 3)).data.view(_HEADER)
    order = np.lexsort((headers["place"], headers["document"]))
    firsts = np.unique(headers["document"][order], return_index=True)[1]
    numbers = offsets_of(sizes[order])[firsts] // batch_bytes
    batches = []
    for some in np.split(np.arange(len(firsts)), np.flatnonzero(np.diff(numbers)) + 1):
        groups = np.append(firsts, len(order))[some[0] : some[-1] + 2]
        chosen = order[groups[0] : groups[-1]]
        text, contexts = fields.take(3 * chosen + 1), fields.take(3 * chosen + 2).data
        factors = sample.factors[order[groups[:-1]]]
        batches.append(
            Digested(text.data, text.offsets, origin, groups - groups[0], factors, contexts)
        )
    return batches
