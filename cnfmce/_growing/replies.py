"""Replies as one array of old ids, and the places in them that no new token may cover."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.strings import Integers, Strings, offsets_of
from cnfmce._chats.runs import Run, spelled
from cnfmce._growing.certainty import certainty_of
from cnfmce._growing.sampling import Reply
from cnfmce._training.secrets import find_secrets
from cnfmce._vocabulary.vocabulary import Kind, Vocabulary

Mask = NDArray[np.bool_]
CERTAINTY = 0.9  # the share of like places that must go on in the same way
FEWEST_CHATS = 20  # different ones, whose replies hold a token
NUMBER = re.compile(r"\d+([-.,:/]\d+)*")  # a date or a time is one number
_WORD = re.compile(rb"[\w\x80-\xff]+")
_CONTINUATION_BYTES = range(0x80, 0xC0)  # of UTF-8
_REQUESTS_ASKED = 100  # to tell whether most requests hold a word


@dataclass(frozen=True)
class Replies:
    """Those of one chat follow each other."""

    old: Vocabulary
    ids: Integers
    offsets: Integers
    chats: Integers  # the offsets that group the replies by their chat
    requests: Sequence[bytes]

    @classmethod
    def of(cls, old: Vocabulary, sample: Sequence[Reply]) -> "Replies":
        sample = sorted(sample, key=lambda reply: reply.chat_hash)
        ids = np.frombuffer(b"".join(reply.ids for reply in sample), np.uint32).astype(np.int64)
        offsets = offsets_of([len(reply.ids) // np.uint32().nbytes for reply in sample])
        hashes = np.frombuffer(b"".join(reply.chat_hash for reply in sample), ">u8")
        chats = np.append(np.unique(hashes, return_index=True)[1], len(sample))
        return cls(old, ids, offsets, chats, [reply.request.lower() for reply in sample])

    def __len__(self) -> int:
        return len(self.requests)

    def spelled(self) -> Strings:
        return spelled(self.ids, self.offsets)

    def parts_between(self, fences: Mask, cuts: Mask | bool = False) -> tuple[Strings, Integers]:
        """Spell the stretches between the fenced tokens, with offsets that group them by chat.

        A stretch also starts at each of the cuts.
        """
        is_start = np.append(True, fences[:-1]) | cuts
        is_start[self.offsets[:-1]] = True
        starts = np.flatnonzero(is_start[~fences])
        kept_before = offsets_of(~fences)
        groups = np.searchsorted(starts, kept_before[self.offsets[self.chats]])
        return spelled(self.ids[~fences], np.append(starts, kept_before[-1])), groups

    @cached_property
    def is_added(self) -> Mask:
        return np.isin(self.old.kinds[self.ids], [Kind.SPECIAL, Kind.ATOMIC])

    @cached_property
    def is_forbidden(self) -> Mask:
        """Mark each token that is special or added, or holds a part of a secret."""
        data = self._text.data
        is_marked = np.zeros(len(data), bool)
        for start, stop, _ in find_secrets(self._text):
            is_marked[start:stop] = True
        return self.is_added | self._tokens_with(is_marked)

    @cached_property
    def starts_character(self) -> Mask:
        first_bytes = self._tokens.data[self._tokens.offsets[:-1]]
        return ~np.isin(first_bytes, _CONTINUATION_BYTES)

    @cached_property
    def is_choice(self) -> Mask:
        """Mark each token that was in doubt. A doubt inside a character counts at its start."""
        starts = np.maximum.accumulate(np.where(self.starts_character, np.arange(len(self.ids)), 0))
        is_choice = np.zeros(len(self.ids), bool)
        is_choice[starts[self._certainty < CERTAINTY]] = True
        return is_choice

    @cached_property
    def is_value(self) -> Mask:
        """Mark the tokens of each number that is not always the same in its place."""
        is_value = np.zeros(len(self.ids), bool)
        for first, stop in self._numbers:
            is_value[first:stop] = self._certainty[first] < 1
        return is_value

    @cached_property
    def is_copied(self) -> Mask:
        """Mark each token of a word that its request holds too, unless most requests hold it.

        A word that most requests hold belongs to a standing instruction, and tells nothing.
        """
        asked = [self.requests[first] for first in self.chats[:-1][:_REQUESTS_ASKED]]

        @cache
        def is_standing(word: bytes) -> bool:
            return 2 * sum(word in request for request in asked) > len(asked)

        is_marked = np.zeros(len(self._text.data), bool)
        replies = zip(self._text.offsets.tolist(), self._text, self.requests, strict=False)
        for start, text, request in replies:
            for word in _WORD.finditer(text.lower()):
                if word[0] in request and not is_standing(word[0]):
                    is_marked[start + word.start() : start + word.end()] = True
        return self._tokens_with(is_marked)

    @cached_property
    def _certainty(self) -> NDArray[np.float64]:
        """A number counts as one token, and which number it was helps to foresee nothing."""
        outcomes, is_kept = self.ids.copy(), np.ones(len(self.ids), bool)
        known: dict[bytes, int] = {}
        for first, stop in self._numbers:
            number = known.setdefault(self.ids[first:stop].tobytes(), len(known))
            outcomes[first], is_kept[first + 1 : stop] = len(self.old) + number, False
        outcomes, places = outcomes[is_kept], offsets_of(is_kept)
        before = np.minimum(outcomes, len(self.old))
        return certainty_of(outcomes, before, places[self.offsets], FEWEST_CHATS)[places[1:] - 1]

    @cached_property
    def _numbers(self) -> list[tuple[int, int]]:
        """List the first token of each number, and the token after it."""
        spans = np.fromiter(_numbers_in(self._text), (np.int64, 2))
        firsts: Integers = np.searchsorted(self._tokens.offsets, spans[:, 0], "right") - 1
        stops: Integers = np.searchsorted(self._tokens.offsets, spans[:, 1])
        return list(zip(firsts.tolist(), stops.tolist(), strict=True))

    @cached_property
    def _tokens(self) -> Strings:
        return self.old.tokens.take(self.ids)

    @cached_property
    def _text(self) -> Strings:
        return Strings(self._tokens.data, self._tokens.offsets[self.offsets])

    def _tokens_with(self, is_marked_byte: Mask) -> Mask:
        return np.diff(offsets_of(is_marked_byte)[self._tokens.offsets]) > 0


def text_of(old: Vocabulary, run: Run) -> bytes:
    return b"".join(old.tokens[token] for token in run)


def _numbers_in(texts: Strings) -> Iterator[tuple[int, int]]:
    """Yield the bytes at which each number starts and stops. Its digits may be of any script."""
    for stop, data in zip(texts.offsets.tolist(), texts, strict=False):
        text, read = data.decode(errors="surrogateescape"), 0
        for found in NUMBER.finditer(text):
            stop += len(text[read : found.end()].encode(errors="surrogateescape"))
            read = found.end()
            yield stop - len(found[0].encode()), stop
