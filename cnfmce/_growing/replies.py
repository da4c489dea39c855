"""Replies as one array of old ids, and the places in them that no new token may cover."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.strings import Integers, Strings, offsets_of
from cnfmce._chats.runs import spelled
from cnfmce._growing.sampling import Reply
from cnfmce._training.secrets import find_secrets
from cnfmce._vocabulary.vocabulary import Kind, Vocabulary

Mask = NDArray[np.bool_]
_WORD = re.compile(rb"[\w\x80-\xff]+")
_REQUESTS_ASKED = 100  # to tell whether most requests hold a word


@dataclass(frozen=True)
class Replies:
    """Those to one prompt follow each other."""

    old: Vocabulary
    ids: Integers
    offsets: Integers
    prompts: Integers  # the offsets that group the replies by their prompt
    requests: Sequence[bytes]

    @classmethod
    def of(cls, old: Vocabulary, sample: Sequence[Reply]) -> "Replies":
        sample = sorted(sample, key=lambda reply: reply.prompt_hash)
        ids = np.frombuffer(b"".join(reply.ids for reply in sample), np.uint32).astype(np.int64)
        offsets = offsets_of([len(reply.ids) // np.uint32().nbytes for reply in sample])
        hashes = np.frombuffer(b"".join(reply.prompt_hash for reply in sample), ">u8")
        prompts = np.append(np.unique(hashes, return_index=True)[1], len(sample))
        return cls(old, ids, offsets, prompts, [reply.request for reply in sample])

    def __len__(self) -> int:
        return len(self.requests)

    def spelled(self) -> Strings:
        return spelled(self.ids, self.offsets)

    def parts_between(self, fences: Mask) -> tuple[Strings, Integers]:
        """Spell the stretches between the fenced tokens, with offsets that group them by prompt."""
        is_start = np.append(True, fences[:-1])
        is_start[self.offsets[:-1]] = True
        starts = np.flatnonzero(is_start[~fences])
        kept_before = offsets_of(~fences)
        groups = np.searchsorted(starts, kept_before[self.offsets[self.prompts]])
        return spelled(self.ids[~fences], np.append(starts, kept_before[-1])), groups

    @cached_property
    def is_forbidden(self) -> Mask:
        """Mark each token that is special or added, or holds a digit or a part of a secret."""
        data = self._text.data
        is_marked = (data >= ord("0")) & (data <= ord("9"))
        for start, stop, _ in find_secrets(self._text):
            is_marked[start:stop] = True
        is_added: Mask = self.old.kinds[self.ids] != Kind.ORDINARY
        return is_added | self._tokens_with(is_marked)

    @cached_property
    def is_copied(self) -> Mask:
        """Mark each token of a word that its request holds too, unless most requests hold it.

        A word that most requests hold belongs to a standing instruction, and tells nothing.
        """
        asked = [self.requests[first] for first in self.prompts[:-1][:_REQUESTS_ASKED]]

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
    def _tokens(self) -> Strings:
        return self.old.tokens.take(self.ids)

    @cached_property
    def _text(self) -> Strings:
        return Strings(self._tokens.data, self._tokens.offsets[self.offsets])

    def _tokens_with(self, is_marked_byte: Mask) -> Mask:
        return np.diff(offsets_of(is_marked_byte)[self._tokens.offsets]) > 0
