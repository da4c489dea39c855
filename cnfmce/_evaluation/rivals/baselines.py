"""The tokenizers of one evaluation."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from cnfmce._base.errors import InputError
from cnfmce._base.files import PathLike, as_path
from cnfmce._base.strings import Strings
from cnfmce._evaluation.rivals.bpe import BPE, train_bpe
from cnfmce._evaluation.rivals.native import NATIVE_BY_FORMAT, HuggingFace, Native, openai_pattern
from cnfmce._tokenizer import Tokenizer
from cnfmce._vocabulary.foreign import parse_tokenizer_json
from cnfmce._vocabulary.loading import find_file, format_of

log = logging.getLogger(__name__)

MCE = "mce"


@dataclass(frozen=True)
class Baseline:
    """A vocabulary under MCE, under its own encoder, or under both."""

    name: str
    tokenizer: Tokenizer | None
    native: Native | None = None

    @property
    def encoders(self) -> list[str]:
        """Its own comes first."""
        own = [self.native.library] if self.native else []
        return [*own, MCE] if self.tokenizer else own

    @cached_property
    def tokens(self) -> Strings:
        if self.tokenizer:
            return self.tokenizer._vocabulary.tokens
        assert self.native
        return Strings.of([self.native.piece(token) for token in range(self.native.size())])

    def encode(self, text: bytes, encoder: str | None = None) -> list[int]:
        """By default under its own encoder."""
        if self.native and encoder != MCE:
            return self.native.encode(text.decode())
        assert self.tokenizer
        return self.tokenizer.encode(text)


def open_baselines(
    vocab: PathLike | Tokenizer,
    rivals: Sequence[PathLike | Tokenizer],
    patterns: Sequence[str],
    bpe_text: Iterable[Strings] = (),
) -> list[Baseline]:
    """The vocabulary under MCE, then its rivals. Patterns go in order to those that need one.

    The rival `bpe` is trained on `bpe_text`, once every file has been opened.
    """
    unused = iter(patterns)
    ours = _open(vocab, None)
    opened = [None if rival == BPE else _open(rival, unused) for rival in rivals]
    bpe = _trained_bpe(ours, bpe_text) if None in opened else ours
    found = [ours, *(baseline or bpe for baseline in opened)]
    names = [baseline.name for baseline in found]
    return [
        replace(baseline, name=f"{name} ({number})") if names.count(name) > 1 else baseline
        for number, (name, baseline) in enumerate(zip(names, found, strict=True), 1)
    ]


def _trained_bpe(like: Baseline, text: Iterable[Strings]) -> Baseline:
    assert like.tokenizer
    file = train_bpe(like.tokenizer._vocabulary, text)
    return Baseline(BPE, Tokenizer(parse_tokenizer_json(file)), HuggingFace(file))


def _open(vocab: PathLike | Tokenizer, patterns: Iterator[str] | None) -> Baseline:
    if isinstance(vocab, Tokenizer):
        return Baseline(f"cnfmce-{vocab.fingerprint[:8]}", vocab)
    where = as_path(vocab)
    name = where.parent.name if where.name.startswith("tokenizer.") else where.name
    name = name.removesuffix(".tiktoken")
    native = None if patterns is None else _native(vocab, patterns)
    try:
        return Baseline(name, Tokenizer.load(vocab), native)
    except InputError as error:
        if native is None:
            raise
        log.warning("%s; it runs under its own encoder only", error)
        return Baseline(name, None, native)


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
