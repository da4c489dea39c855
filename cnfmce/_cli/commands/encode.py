"""The encode and decode commands."""

import codecs
import string
import sys
from typing import Annotated

import numpy as np
from typer import Argument, Option

from cnfmce._base.errors import InputError
from cnfmce._base.files import as_path
from cnfmce._base.strings import Integers, Strings
from cnfmce._base.text import show
from cnfmce._cli.options import (
    AddedSpecials,
    Vocab,
    parse_special_tokens,
)
from cnfmce._kernels import Decoder
from cnfmce._tokenizer import Tokenizer

File = Annotated[str, Argument(metavar="[FILE]", help="Standard input by default.")]
_IDS_AT_ONCE = 1 << 16
_LONGEST_NUMBER = 100  # digits; Python refuses to convert thousands


def _read(file: str) -> bytes:
    return sys.stdin.buffer.read() if file == "-" else as_path(file).read()


def show_pieces(tokenizer: Tokenizer, ids: list[int]) -> str:
    return "|".join(show(tokenizer.token_bytes(token)).replace("|", r"\x7c") for token in ids)


def encode(
    vocab: Vocab,
    file: File = "-",
    pieces: Annotated[bool, Option("--pieces", help="Print the tokens between bars.")] = False,
    allow_special: Annotated[
        bool, Option("--allow-special", help="Give text that spells a special token its id.")
    ] = False,
    special_token: AddedSpecials = None,
) -> None:
    """Print the ids of a file's exact bytes, separated by spaces."""
    tokenizer = Tokenizer.load(vocab, special_tokens=parse_special_tokens(special_token))
    ids = tokenizer.encode_to_numpy(_read(file), "all" if allow_special else ())
    texts, separator = [b""] * len(tokenizer), "|" if pieces else " "
    is_used = np.zeros(len(texts), bool)
    is_used[ids] = True
    for id in np.flatnonzero(is_used).tolist():
        texts[id] = f"{separator}{show_pieces(tokenizer, [id]) if pieces else id}".encode()
    table = Strings.of(texts)
    writer = Decoder(table.data, table.offsets)  # printing is decoding, with other texts
    for start in range(0, len(ids), _IDS_AT_ONCE):
        text = writer.decode(ids[start : start + _IDS_AT_ONCE].astype(np.int64))
        sys.stdout.buffer.write(text if start else text[len(separator) :])
    sys.stdout.buffer.write(b"\n")


def decode(vocab: Vocab, file: File = "-", special_token: AddedSpecials = None) -> None:
    """Print the exact bytes of ids that are separated by white space."""
    tokenizer = Tokenizer.load(vocab, special_tokens=parse_special_tokens(special_token))
    data = _read(file).removeprefix(codecs.BOM_UTF8).strip()
    sys.stdout.buffer.write(tokenizer.decode_bytes(_parse_ids(data, len(tokenizer))))


def _parse_ids(data: bytes, vocab_size: int) -> Integers | list[int]:
    """NumPy is quick, but clips large numbers and names no fault, so it gets only plain input."""
    if not data.translate(None, (string.digits + string.whitespace).encode()):
        ids = np.fromstring(data, np.int64, sep=" ")
        if (ids < vocab_size).all():
            return ids
    words = data.split()
    for number, word in enumerate(words):
        if not word.removeprefix(b"-").isdigit() or len(word) > _LONGEST_NUMBER:
            raise InputError(f"item {number + 1}, '{show(word[:40])}', is not a token id")
    return list(map(int, words))
