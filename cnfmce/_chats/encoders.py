"""The ids of rendered prompts and replies, under a model's own tokenizer or one of ours."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from operator import add
from typing import Any, NamedTuple

from cnfmce._chats.rendering import NOT_SPECIAL, Exchange
from cnfmce._chats.templates import any_of
from cnfmce._tokenizer import Tokenizer
from cnfmce._vocabulary.foreign.names import NEVER_SCORE

_PLAIN_STEP = {"type": "Replace", "pattern": {"String": NOT_SPECIAL}, "content": ""}


class Encoded(NamedTuple):
    ids: list[int]
    is_clean: bool  # no token of the whole text crosses its start


class TextEncoder(ABC):
    markers: tuple[str, ...]  # tokens that are found first, so that no other token crosses them

    @abstractmethod
    def encode(self, texts: list[str]) -> list[list[int]]:
        """Give the ids that a server gives."""

    @abstractmethod
    def _rest(self, before: list[int], whole: list[int], text: str) -> list[int]:
        """Give the ids of a text whose start shares a token with the text before it."""

    def encode_replies(self, exchanges: Sequence[Exchange]) -> list[list[int]]:
        return [ids for ids, _ in self.encode_spans([(e.text, e.start, e.stop) for e in exchanges])]

    def encode_spans(self, spans: Sequence[tuple[str, int, int]]) -> list[Encoded]:
        """Give the ids that go on from those of the text before each span.

        Alone, a span may get a space first. Nothing before the last marker bears on its ids.
        """
        ends = [text[self._last_marker(text, start) : start] for text, start, _ in spans]
        texts = [text[start:stop] for text, start, stop in spans]
        distinct_ends = list(set(ends))
        ids_of_ends = dict(zip(distinct_ends, self.encode(distinct_ends), strict=True))
        wholes = self.encode(list(map(add, ends, texts)))
        return [
            Encoded(whole[len(before) :], True)
            if whole[: len(before)] == before
            else Encoded(self._rest(before, whole, text), False)
            for before, whole, text in zip(
                map(ids_of_ends.__getitem__, ends), wholes, texts, strict=True
            )
        ]

    def _last_marker(self, text: str, stop: int) -> int:
        found = self._up_to_last_marker.match(text, 0, stop)
        return found.end() if found else 0

    @cached_property
    def _up_to_last_marker(self) -> re.Pattern[str]:
        return re.compile(f"(?s).*(?={any_of(self.markers).pattern})")


@dataclass(frozen=True)
class OwnEncoder(TextEncoder):
    tokenizer: Tokenizer
    markers: tuple[str, ...]

    def encode(self, texts: list[str]) -> list[list[int]]:
        return list(map(self._encode, texts))

    def _rest(self, before: list[int], whole: list[int], text: str) -> list[int]:
        return self._encode(text)

    def _encode(self, text: str) -> list[int]:
        if NOT_SPECIAL not in text:
            return self.tokenizer.encode(text, "all")
        special, ids = self.tokenizer.special_tokens, []
        for part in re.split(f"({any_of(special).pattern})", text):
            plain = part.replace(NOT_SPECIAL, "")
            ids += [special[part]] if part in special else self.tokenizer.encode(plain)
        return ids


@dataclass(frozen=True)
class ModelEncoder(TextEncoder):
    """It holds a tokenizer.json, which the `tokenizers` library runs."""

    file: str
    special_tokens: tuple[str, ...]
    markers: tuple[str, ...] = field(repr=False)

    def _rest(self, before: list[int], whole: list[int], text: str) -> list[int]:
        # A token holds the prompt's end and the reply's start, so the model has to write its rest.
        given, written = "".join(map(self._backend.id_to_token, before)), ""
        rest: Iterator[int] = iter(whole)
        for token in rest:
            written += self._backend.id_to_token(token)
            if len(written) >= len(given):
                break
        if not written.startswith(given):  # the normaliser joined two characters
            return self.encode([text])[0]
        return [*(token.id for token in self._backend.model.tokenize(written[len(given) :])), *rest]

    def encode(self, texts: list[str]) -> list[list[int]]:
        """Chats repeat their system prompts and tools, so each segment is encoded once."""
        divided = list(map(self._before_each_marker.split, texts))
        segments = list(set(chain.from_iterable(divided)))
        encodings = self._backend.encode_batch_fast(segments, add_special_tokens=False)
        ids = {
            text: self._backend_for_plain_text.encode(text, add_special_tokens=False).ids
            if NOT_SPECIAL in text
            else encoding.ids
            for text, encoding in zip(segments, encodings, strict=True)
        }
        return [list(chain.from_iterable(map(ids.__getitem__, some))) for some in divided]

    @cached_property
    def _before_each_marker(self) -> re.Pattern[str]:
        """Leave out the markers on which the text before them has any bearing."""
        added = self._backend.get_added_tokens_decoder().values()
        names = " ".join(token.content for token in added)
        plain = {t.content for t in added if not (t.lstrip or t.single_word or t.normalized)}
        cuts = [name for name in self.markers if name in plain and names.count(name) == 1]
        return re.compile(f"(?={any_of(cuts).pattern})")

    @cached_property
    def _backend(self) -> Any:
        return backend_of(self.file)

    @cached_property
    def _backend_for_plain_text(self) -> Any:
        """It takes NOT_SPECIAL out in its normaliser, which runs after special tokens are found."""
        file = json.loads(self.file)
        steps = [_PLAIN_STEP, *filter(None, [file["normalizer"]])]
        file["normalizer"] = {"type": "Sequence", "normalizers": steps}
        for token in file["added_tokens"]:
            if token["content"] in self.special_tokens:
                token["normalized"] = False
                if file["model"]["type"] == "Unigram" and token["id"] < len(file["model"]["vocab"]):
                    file["model"]["vocab"][token["id"]][1] = NEVER_SCORE
        return backend_of(json.dumps(file))


def backend_of(file: str) -> Any:
    """Load the text of a tokenizer.json, without any truncation or padding that it asks for."""
    from tokenizers import Tokenizer as Backend

    backend = Backend.from_str(file)
    backend.no_truncation()
    backend.no_padding()
    return backend
