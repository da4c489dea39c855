"""What the files beside a model's vocabulary say: its added tokens, and its end token."""

import warnings
from typing import Any

from cnfmce._base.errors import InputError
from cnfmce._base.files import StoragePath
from cnfmce._base.outputs.names import (
    BACKEND_FILE,
    CONFIG_FILE,
    LISTING_FILE,
    TOKENIZER_FILE,
    VOCABULARY_FILE,
)
from cnfmce._base.outputs.ownership import kind_of
from cnfmce._vocabulary.foreign.huggingface import added_token
from cnfmce._vocabulary.foreign.notices import refusing_damage
from cnfmce._vocabulary.model import Kind, Slots, Vocabulary

_CONFIG_FILES = ("special_tokens_map.json", CONFIG_FILE)  # the later one wins
_ADDED_TOKENS_FILE = "added_tokens.json"
_ADDED_KEY = "added_tokens_decoder"


def read_config(folder: StoragePath) -> dict[str, Any]:
    with refusing_damage("a tokenizer's configuration"):
        return {key: value for name in _CONFIG_FILES for key, value in _read(folder / name).items()}


def apply_model_folder(vocabulary: Vocabulary, folder: StoragePath, format: str) -> Vocabulary:
    try:
        config = read_config(folder)
        with refusing_damage("a tokenizer's configuration"):
            if format != "cnfmce":
                vocabulary = _with_added_tokens(vocabulary, folder, config, format != "model")
            else:
                vocabulary = _as_in_transformers(vocabulary, folder, config)
            end = config.get("eos_token")
            return vocabulary.with_end_token(text_of(end)) if end else vocabulary
    except InputError as error:
        raise InputError(f"the tokenizer_config.json or a like file beside it: {error}") from None


def _as_in_transformers(
    vocabulary: Vocabulary, folder: StoragePath, config: dict[str, Any]
) -> Vocabulary:
    """An export, with the tokens that were added to its JSON files or renamed there."""
    is_our_class = config.get("tokenizer_class") == "CnfmceTokenizer"
    file = _read(folder / (BACKEND_FILE if is_our_class else TOKENIZER_FILE)) if config else {}
    added = {entry["id"]: entry for entry in file.get("added_tokens", [])}
    is_trained = bool(
        config and kind_of(folder / LISTING_FILE)
    )  # then no other file may change ids
    edited = vocabulary
    if added and not is_trained:
        rows, special_ids = file["model"]["vocab"], set(vocabulary.special_tokens.values())
        names = {id: added[id]["content"] for id in added.keys() & special_ids}
        # tokenizers gives a new id to an added token that its model's list lacks.
        renamed = {id: name for id, name in names.items() if rows[id][0] == name}
        edited = _with_names(vocabulary, renamed)
        if added.keys() - special_ids - set(vocabulary.atomic_tokens.values()):
            edited = _with_added_tokens(edited, folder, {_ADDED_KEY: added}, True)
    known = {**edited.special_tokens, **{t.decode(): id for t, id in edited.atomic_tokens.items()}}
    named = [(entry["content"], id) for id, entry in added.items()]
    named += [(entry["content"], int(id)) for id, entry in (config.get(_ADDED_KEY) or {}).items()]
    named += [(name, known.get(name, -1)) for name in _named_special_tokens(config)]
    if other := [
        name for name, id in named if known.get(name) != id and not _spells(edited, id, name)
    ]:
        fault = f"{other[0]!r} is not as in {VOCABULARY_FILE}, so transformers gives other ids"
        cure = "To name a reserved id, export again with --special-token NAME=ID"
        if not is_trained:
            raise InputError(f"{fault}. {cure}")
        warnings.warn(f"the export in {folder} is not of this vocabulary: {fault}", stacklevel=2)
    return edited


def _with_names(vocabulary: Vocabulary, names: dict[int, str]) -> Vocabulary:
    if all(_spells(vocabulary, token, name) for token, name in names.items()):
        return vocabulary
    slots = Slots.of(vocabulary)
    for token, name in names.items():
        slots.tokens[token] = name.encode()
    return slots.vocabulary(*vocabulary.rules)


def _spells(vocabulary: Vocabulary, token: int, name: str) -> bool:
    return 0 <= token < len(vocabulary) and vocabulary.tokens[token] == name.encode()


def _with_added_tokens(
    vocabulary: Vocabulary, folder: StoragePath, config: dict[str, Any], byte_level: bool
) -> Vocabulary:
    special = _named_special_tokens(config)
    added = {token: text for text, token in _read(folder / _ADDED_TOKENS_FILE).items()}
    for token, entry in (config.get(_ADDED_KEY) or {}).items():
        added[int(token)] = entry["content"]
        if entry.get("special"):
            special.append(entry["content"])
    if not added and not special:
        return vocabulary
    slots = Slots.of(vocabulary)
    for token, text in added.items():
        data, kind = added_token(text, text in special, byte_level)
        is_free = token >= len(slots) or slots.kinds[token] == Kind.UNUSED
        if is_free or (slots.tokens[token] == data and slots.kinds[token] == Kind.ORDINARY):
            slots.put(token, data, kind)
    # A single byte stays ordinary: text needs it, and a model may well pad with "!".
    unmarked = {data for data in slots.tokens if len(data) > 1}
    unmarked -= {slots.tokens[at] for at, kind in enumerate(slots.kinds) if kind == Kind.SPECIAL}
    slots.add_special_tokens([name for name in special if name.encode() in unmarked])
    return slots.vocabulary(*vocabulary.rules)


def _named_special_tokens(config: dict[str, Any]) -> list[str]:
    roles = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")
    entries = [config.get(f"{role}_token") for role in roles]
    for key in ("additional_special_tokens", "extra_special_tokens"):
        listed = config.get(key) or []
        entries += listed.values() if isinstance(listed, dict) else listed
    return [text_of(entry) for entry in entries if entry]


def text_of(entry: Any) -> str:
    """A config gives a token as its text, or as a record that holds it."""
    return str(entry["content"] if isinstance(entry, dict) else entry)


def _read(file: StoragePath) -> dict[str, Any]:
    return dict(file.read_json()) if file.exists() else {}
