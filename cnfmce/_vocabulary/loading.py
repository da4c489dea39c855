"""From whatever a user names as a vocabulary to the vocabulary."""

import re
from collections.abc import Callable

from cnfmce._base.errors import InputError
from cnfmce._base.files import PathLike, StoragePath, as_path
from cnfmce._vocabulary.file import MAGIC, parse_vocabulary
from cnfmce._vocabulary.folder import VOCABULARY_FILE
from cnfmce._vocabulary.foreign import parse_sentencepiece, parse_tiktoken, parse_tokenizer_json
from cnfmce._vocabulary.model import SpecialTokens, Vocabulary
from cnfmce._vocabulary.pointer import read_pointer, version_folder

_PARSERS: dict[str, Callable[[bytes], Vocabulary]] = {
    "cnfmce": parse_vocabulary,
    "tiktoken": parse_tiktoken,
    "json": parse_tokenizer_json,
    "model": parse_sentencepiece,
}


def load_vocabulary(
    name: PathLike | StoragePath,
    special_tokens: SpecialTokens | None = None,
    version: int | None = None,
) -> Vocabulary:
    file = find_file(as_path(name), version)
    data = file.read()
    try:
        vocabulary = _PARSERS[format_of(file, data)](data)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    return vocabulary.with_special_tokens(special_tokens) if special_tokens else vocabulary


def format_of(file: StoragePath, data: bytes) -> str:
    if data.startswith(b"version https://git-lfs"):
        raise InputError("this is a Git LFS pointer, not the vocabulary: run `git lfs pull`")
    if data.startswith(MAGIC):
        return "cnfmce"
    if re.match(rb"[A-Za-z0-9+/]+=* \d+\r?\n", data):  # Llama 3 names such a file .model
        return "tiktoken"
    extension = file.name.lower().rpartition(".")[2]
    if extension not in _PARSERS:
        raise InputError(
            "not a vocabulary: name a folder that `cnfmce train` wrote, a version store, "
            "a .tiktoken file, a tokenizer.json or a SentencePiece .model"
        )
    return extension


def find_file(where: StoragePath, version: int | None = None) -> StoragePath:
    """The one file that holds the vocabulary. `STORE@3` pins version 3."""
    entry = where.entry()
    if entry is None and version is None and (pin := re.fullmatch(r"(.+)@(\d+)", where.location)):
        return find_file(as_path(pin[1]), int(pin[2]))
    if entry is None:
        raise InputError(f"there is no vocabulary at {where}: the path does not exist")
    pointer = read_pointer(where) if entry.is_folder else None
    if pointer is not None:
        number = pointer["version"] if version is None else version
        file = version_folder(where, number) / VOCABULARY_FILE
        if number not in pointer["versions"] or not file.exists():
            raise InputError(f"{where} has no version {number}: `cnfmce versions` lists them")
        return file
    if version is not None:
        raise InputError(f"{where} is not a version store, so it has no version {version}")
    if not entry.is_folder:
        return where
    for name in (VOCABULARY_FILE, "tokenizer.json", "tokenizer.model"):
        if (where / name).exists():
            return where / name
    raise InputError(f"{where} holds no vocabulary: it has no {VOCABULARY_FILE}")
