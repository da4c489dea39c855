"""Other tokenizers under their own encoders."""

import base64
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

from cnfmce._base.errors import InputError, require


class Native(ABC):
    """This is a rival's own encoder.

    It holds the file's bytes, so that it can go to an executor.
    """

    library: str

    def __init__(self, data: bytes, pattern: str = "") -> None:
        self._data, self._pattern = data, pattern

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._data, self._pattern)

    @cached_property
    def model(self) -> Any:
        library = require(self.library, "rivals", "running a rival under its own encoder")
        try:
            return self._open(library)
        except Exception as error:  # tokenizers raises nothing narrower
            raise InputError(f"{self.library} cannot open it: {error}") from None

    @abstractmethod
    def _open(self, library: Any) -> Any: ...

    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def encode(self, text: str) -> list[int]:
        """Encode a text without adding special tokens. Text that spells one stays text."""

    def encode_batch(self, texts: list[str]) -> list[list[int]]:
        return [self.encode(text) for text in texts]

    def decode(self, ids: list[int]) -> str:
        return str(self.model.decode(ids))

    def piece(self, token: int) -> bytes:
        """Return roughly a token's bytes, for a vocabulary that cnfmce cannot import."""
        return self.decode([token]).encode()


class Tiktoken(Native):
    library = "tiktoken"

    def _open(self, library: Any) -> Any:
        pairs = (line.split() for line in self._data.splitlines() if line.strip())
        ranks = {base64.b64decode(token): int(rank) for token, rank in pairs}
        return library.Encoding(
            "rival", pat_str=self._pattern, mergeable_ranks=ranks, special_tokens={}
        )

    def size(self) -> int:
        return int(self.model.n_vocab)

    def encode(self, text: str) -> list[int]:
        try:
            ids: list[int] = self.model.encode_ordinary(text)
        except BaseException as error:
            if type(error).__name__ != "PanicException":  # Rust's, which cannot be imported
                raise
            raise InputError(f"tiktoken fails on the document {text[:40]!r}: {error}") from None
        return ids


class HuggingFace(Native):
    library = "tokenizers"

    def _open(self, library: Any) -> Any:
        model = library.Tokenizer.from_str(self._data.decode("utf-8-sig"))
        model.no_truncation()
        model.no_padding()
        model.encode_special_tokens = True
        return model

    def size(self) -> int:
        return int(max(self.model.get_vocab().values())) + 1

    def encode(self, text: str) -> list[int]:
        return list(self.model.encode(text, add_special_tokens=False).ids)

    def encode_batch(self, texts: list[str]) -> list[list[int]]:
        return [
            encoded.ids for encoded in self.model.encode_batch_fast(texts, add_special_tokens=False)
        ]


class SentencePiece(Native):
    library = "sentencepiece"

    def _open(self, library: Any) -> Any:
        return library.SentencePieceProcessor(model_proto=self._data)

    def size(self) -> int:
        return int(self.model.get_piece_size())

    def encode(self, text: str) -> list[int]:
        return list(self.model.encode(text))


NATIVE_BY_FORMAT: dict[str, type[Native]] = {
    "tiktoken": Tiktoken,
    "json": HuggingFace,
    "model": SentencePiece,
}
