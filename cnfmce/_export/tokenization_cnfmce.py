"""A transformers tokenizer over cnfmce's encoder, for vocabularies with the `boundary` cost.

This file is copied into each export, so it uses nothing but cnfmce's public interface.
"""

import re
from pathlib import Path
from typing import Any, ClassVar

from transformers import PreTrainedTokenizer

from cnfmce import InputError, Tokenizer

VOCABULARY_FILE = "vocabulary.cnfmce"
# Tokens are named as in GPT-2: a visible byte is itself, the others are code points from 256 up.
_HIDDEN = {byte: 256 + rank for rank, byte in enumerate([*range(33), *range(127, 161), 173])}


class CnfmceTokenizer(PreTrainedTokenizer):  # type: ignore[misc]
    vocab_files_names: ClassVar = {"vocab_file": VOCABULARY_FILE}
    model_input_names: ClassVar = ["input_ids", "attention_mask"]

    def __init__(self, vocab_file: str, **options: Any) -> None:
        self._encoder = Tokenizer.load(vocab_file)
        self._file = Path(vocab_file).read_bytes()
        self._ids = self._encoder.special_tokens
        self._names = {token: name for name, token in self._ids.items()}
        self._pieces = [self._piece(token) for token in range(self._encoder.vocab_size)]
        for token, piece in enumerate(self._pieces):
            if token not in self._names:
                name = piece.decode("latin-1").translate(_HIDDEN)
                if not name or name in self._ids:
                    name = f"<id {token}>"
                self._names[token], self._ids[name] = name, token
        options.setdefault("special_tokens_pattern", "none")
        super().__init__(**options)

    def _piece(self, token: int) -> bytes:
        try:
            return self._encoder.token_bytes(token)
        except InputError:  # a gap in the ids
            return b""

    @property
    def vocab_size(self) -> int:
        return self._encoder.vocab_size

    def get_vocab(self) -> dict[str, int]:
        return {**self._ids, **self._added_tokens_encoder}

    def tokenize(self, text: str, **options: Any) -> list[str]:
        """Added tokens cut the text as in cnfmce: the leftmost first, and the longest of those."""
        split = options.get("split_special_tokens", self.split_special_tokens)
        added = self._added_tokens_decoder.values()
        names = [item.content for item in added if not (split and item.special)]
        present = sorted((name for name in names if name in text), key=len, reverse=True)
        parts = re.split(f"({'|'.join(map(re.escape, present))})", text) if present else [text]
        tokens: list[str] = []
        for number, part in enumerate(parts):
            tokens += [part] if number % 2 else self._tokenize(part)
        return tokens

    def _tokenize(self, text: str, **_: Any) -> list[str]:
        return [self._names[token] for token in self._encoder.encode(text)]

    def _convert_token_to_id(self, token: str) -> int | None:
        return self._ids.get(token)

    def _convert_id_to_token(self, index: int) -> str:
        return self._names.get(index, "")  # a model's output layer is often padded

    def convert_tokens_to_string(self, tokens: list[str]) -> str:
        pieces = (self._pieces[self._ids[t]] if t in self._ids else t.encode() for t in tokens)
        return b"".join(pieces).decode(errors="replace")

    def save_vocabulary(
        self, save_directory: str, filename_prefix: str | None = None
    ) -> tuple[str]:
        prefix = f"{filename_prefix}-" if filename_prefix else ""
        file = Path(save_directory, prefix + VOCABULARY_FILE)
        file.write_bytes(self._file)
        return (str(file),)
