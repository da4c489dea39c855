"""The tokenizers of one evaluation."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from cnfmce._base.errors import InputError
from cnfmce._base.files import PathLike, as_path
from cnfmce._base.strings import Strings
from cnfmce._evaluation.rivals.bpe import BPE
from cnfmce._evaluation.rivals.native import NATIVE_BY_FORMAT, HuggingFace, Native
from cnfmce._evaluation.rivals.patterns import openai_pattern
from cnfmce._mce.decoding import BytesDecoder
from cnfmce._mce.encoder import MinCostEncoder
from cnfmce._tokenizer import Tokenizer, vocabulary_of
from cnfmce._vocabulary.foreign.huggingface import parse_tokenizer_json
from cnfmce._vocabulary.loading import find_file, format_of
from cnfmce._vocabulary.vocabulary import Vocabulary

log = logging.getLogger(__name__)

MCE = "mce"


@dataclass(frozen=True)
class Contender:
    """This is a vocabulary under MCE, under its own encoder, or under both."""

    name: str
    vocabulary: Vocabulary | None  # None if cnfmce cannot import it
    native: Native | None = None

    @classmethod
    def of(cls, name: str, vocab: PathLike | Tokenizer) -> "Contender":
        return cls(name, vocabulary_of(vocab))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.vocabulary, self.native)  # without the tables

    @property
    def encoders(self) -> list[str]:
        """List the contender's encoders, with its own first."""
        own = [self.native.library] if self.native else []
        return [*own, MCE] if self.vocabulary else own

    @cached_property
    def mce(self) -> MinCostEncoder:
        assert self.vocabulary
        return MinCostEncoder.of(self.vocabulary)

    @cached_property
    def decoder(self) -> BytesDecoder:
        assert self.vocabulary
        return BytesDecoder(self.vocabulary)

    @cached_property
    def tokens(self) -> Strings:
        if self.vocabulary:
            return self.vocabulary.tokens
        assert self.native
        return Strings.of([self.native.piece(token) for token in range(self.native.size())])

    def encode(self, text: bytes, encoder: str | None = None) -> list[int]:
        """Encode a text, by default with the contender's own encoder."""
        if self.native and encoder != MCE:
            return self.native.encode(text.decode(errors="replace"))
        return self.mce.encode(text).to_list()


def open_contenders(
    vocab: PathLike | Tokenizer,
    rivals: Sequence[PathLike | Tokenizer],
    patterns: Sequence[str],
    make_bpe: Callable[[Vocabulary], bytes] | None = None,
) -> list[Contender]:
    """Open the vocabulary under MCE, then its rivals. Patterns go in order to those that need one.

    The rival `bpe` is made by `make_bpe`, once every file has been opened.
    """
    unused = iter(patterns)
    ours = _open(vocab, None)
    opened = {at: _open(rival, unused) for at, rival in enumerate(rivals) if rival != BPE}
    if make_bpe and ours.vocabulary and BPE in rivals:
        file = make_bpe(ours.vocabulary)
        bpe = Contender(BPE, parse_tokenizer_json(file), HuggingFace(file))
        opened |= {at: bpe for at, rival in enumerate(rivals) if rival == BPE}
    found = [ours, *(opened[at] for at in range(len(rivals)))]
    names = [contender.name for contender in found]
    return [
        replace(contender, name=f"{name} ({number})") if names.count(name) > 1 else contender
        for number, (name, contender) in enumerate(zip(names, found, strict=True), 1)
    ]


def _open(vocab: PathLike | Tokenizer, patterns: Iterator[str] | None) -> Contender:
    if isinstance(vocab, Tokenizer):
        return Contender.of(f"cnfmce-{vocab.fingerprint[:8]}", vocab)
    where = as_path(vocab)
    name = where.parent.name if where.name.startswith("tokenizer.") else where.name
    name = name.removesuffix(".tiktoken")
    native = None if patterns is None else _native(vocab, patterns)
    try:
        return Contender(name, vocabulary_of(vocab), native)
    except InputError as error:
        if native is None:
            raise
        log.warning("%s; it runs under its own encoder only", error)
        return Contender(name, None, native)


def _native(vocab: PathLike, patterns: Iterator[str]) -> Native | None:
    file = find_file(as_path(vocab))
    data = file.read()
    try:
        kind = format_of(file, data)
        if kind not in NATIVE_BY_FORMAT:
            return None
        pattern = (openai_pattern(file.name, data) or _next(patterns)) if kind == "tiktoken" else ""
        native = NATIVE_BY_FORMAT[kind](data, pattern)
        native.size()  # opens it, so that a fault shows before any text is read
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    return native


def _next(patterns: Iterator[str]) -> str:
    pattern = next(patterns, None)
    if pattern is None:
        raise InputError("its split pattern is not known: give it, or its file, with --pattern")
    return (
        Path(pattern).read_text("utf-8-sig").strip("\r\n") if os.path.isfile(pattern) else pattern
    )
