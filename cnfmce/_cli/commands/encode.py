"""The encode and decode commands."""

import sys
from typing import Annotated

from typer import Argument, Option

from cnfmce._base.errors import InputError
from cnfmce._base.files import as_path
from cnfmce._base.text import show
from cnfmce._cli.options import (
    AddedSpecials,
    Vocab,
    parse_special_tokens,
)
from cnfmce._tokenizer import Tokenizer

File = Annotated[str, Argument(metavar="[FILE]", help="Standard input by default.")]
_IDS_AT_ONCE = 1 << 16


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
    for start in range(0, len(ids), _IDS_AT_ONCE):
        some = ids[start : start + _IDS_AT_ONCE].tolist()
        text = show_pieces(tokenizer, some) if pieces else " ".join(map(str, some))
        separator = "" if start == 0 else "|" if pieces else " "
        sys.stdout.buffer.write((separator + text).encode())
    sys.stdout.buffer.write(b"\n")


def decode(vocab: Vocab, file: File = "-", special_token: AddedSpecials = None) -> None:
    """Print the exact bytes of ids that are separated by white space."""
    tokenizer = Tokenizer.load(vocab, special_tokens=parse_special_tokens(special_token))
    words = _read(file).removeprefix(b"\xef\xbb\xbf").split()
    for number, word in enumerate(words):
        if not word.removeprefix(b"-").isdigit() or len(word) > 100:
            raise InputError(f"item {number + 1}, '{show(word[:40])}', is not a token id")
    sys.stdout.buffer.write(tokenizer.decode_bytes(list(map(int, words))))
