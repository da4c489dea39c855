"""What the files beside a model's vocabulary say: its added tokens, and its end token."""

import warnings
from collections.abc import Mapping
from typing import Any

from cnfmce._base.errors import InputError
from cnfmce._base.files import StoragePath
from cnfmce._base.outputs.names import (
    BACKEND_FILE,
    CONFIG_FILE,
    TOKENIZER_FILE,
    VOCABULARY_FILE,
)
from cnfmce._vocabulary.foreign.huggingface import added_token, has_our_steps
from cnfmce._vocabulary.foreign.names import ids_by_name, portable_score
from cnfmce._vocabulary.foreign.notices import refusing_damage
from cnfmce._vocabulary.provenance import has_listing
from cnfmce._vocabulary.vocabulary import Kind, Vocabulary, VocabularyBuilder

_SPECIAL_TOKENS_FILE = "special_tokens_map.json"
_ADDED_TOKENS_FILE = "added_tokens.json"
_ADDED_KEY = "added_tokens_decoder"
_LISTS_OF_TOKENS = ("additional_special_tokens", "extra_special_tokens")
_TABLES_OF_ROLES = ("extra_special_tokens", "model_specific_special_tokens")
_FLAGS_NOT_APPLIED = ("lstrip", "rstrip", "single_word")


def read_config(folder: StoragePath) -> dict[str, Any]:
    """Merge the config with special_tokens_map.json.

    As in transformers, the older file wins unless the config lists the added tokens.
    """
    with refusing_damage("a tokenizer's configuration"):
        config, older = read_table(folder / CONFIG_FILE), read_table(folder / _SPECIAL_TOKENS_FILE)
        return older | config if _ADDED_KEY in config else config | older


def read_backend(folder: StoragePath, config: dict[str, Any]) -> dict[str, Any]:
    """Return the file from which transformers builds the folder's tokenizer."""
    return read_table(folder / (BACKEND_FILE if _is_our_class(config) else TOKENIZER_FILE))


def roles_in(config: Mapping[str, Any]) -> dict[str, str]:
    """Return tokens by their role, such as `mask_token` or a model's own `image_token`."""
    entries = {key: entry for key, entry in config.items() if key.endswith("_token")}
    for key in _TABLES_OF_ROLES:
        entries |= config[key] if isinstance(config.get(key), dict) else {}
    return {role: _text_of(e) for role, e in entries.items() if e and not isinstance(e, bool)}


def listed_in(config: dict[str, Any]) -> list[str]:
    """Return the special tokens that are listed without a role."""
    lists = (config[key] for key in _LISTS_OF_TOKENS if isinstance(config.get(key), list))
    return [_text_of(entry) for entries in lists for entry in entries]


def apply_model_folder(vocabulary: Vocabulary, folder: StoragePath, format: str) -> Vocabulary:
    try:
        config = read_config(folder)
        with refusing_damage("a tokenizer's configuration"):
            if format != "cnfmce":
                vocabulary = _with_added_tokens(vocabulary, folder, config, format != "model")
                if vocabulary.cost == "portable":  # our export, saved again without our own file
                    added = read_table(folder / TOKENIZER_FILE).get("added_tokens", [])
                    listed = config.get(_ADDED_KEY) or {}
                    if fault := _flag_not_applied([*added, *listed.values()]):
                        raise InputError(f"{fault}, so transformers gives other ids")
            elif config:
                vocabulary = _as_in_transformers(vocabulary, folder, config)
            end = roles_in(config).get("eos_token")
            return vocabulary.with_end_token(end) if end else vocabulary
    except InputError as error:
        raise InputError(f"tokenizer_config.json or another JSON file beside it: {error}") from None


def _as_in_transformers(
    vocabulary: Vocabulary, folder: StoragePath, config: dict[str, Any]
) -> Vocabulary:
    """Apply the tokens that were added to an export's JSON files, or renamed there."""
    file = read_backend(folder, config)
    added = {entry["id"]: entry for entry in file.get("added_tokens", [])}
    is_trained = has_listing(folder)  # then no other file may change ids
    fault = _change_to_model(vocabulary, file, added) if file else None
    edited = vocabulary
    if added and not is_trained and not fault:
        rows, special_ids = file["model"]["vocab"], set(vocabulary.special_tokens.values())
        names = {id: added[id]["content"] for id in added.keys() & special_ids}
        # tokenizers gives a new id to an added token that its model's list lacks.
        renamed = {id: name for id, name in names.items() if rows[id][0] == name}
        edited = _with_names(vocabulary, renamed)
        if added.keys() - special_ids - set(vocabulary.atomic_tokens.values()):
            edited = _with_added_tokens(edited, folder, {_ADDED_KEY: added}, True)
    if fault := fault or _change_to_names(edited, config, added):
        if not is_trained:
            raise InputError(
                f"{fault}, so transformers gives other ids. Export again, or to name a reserved id "
                "give --special-token NAME=ID, or to drop tokens use `cnfmce refilter`"
            )
        warnings.warn(f"the export in {folder} is not of this vocabulary: {fault}", stacklevel=2)
    return edited


def _change_to_model(
    vocabulary: Vocabulary, file: dict[str, Any], added: dict[int, Any]
) -> str | None:
    """Say what differs from the file that was exported, besides its added tokens."""
    rows = file["model"]["vocab"]
    if len(rows) != len(vocabulary):
        return f"it has {len(rows):,} tokens, and {VOCABULARY_FILE} has {len(vocabulary):,}"
    if not has_our_steps(file):
        return "its normalizer, its pre-tokenizer or its kind of model has been changed"
    for name, token in ids_by_name(vocabulary).items():
        is_aliased = rows[token][0].endswith(f"> {name}")  # as our class does, to free a name
        if rows[token] != [name, portable_score(token)] and not is_aliased and token not in added:
            return f"the token {token} is not as in {VOCABULARY_FILE}"
    return None


def _change_to_names(
    vocabulary: Vocabulary, config: dict[str, Any], added: dict[int, Any]
) -> str | None:
    known = vocabulary.special_tokens | {
        t.decode(): id for t, id in vocabulary.atomic_tokens.items()
    }
    for token, entry in [*added.items(), *(config.get(_ADDED_KEY) or {}).items()]:
        if known.get(entry["content"]) != int(token):
            return f"{entry['content']!r} is not as in {VOCABULARY_FILE}"
        if fault := _flag_not_applied([entry]):
            return fault
    unknown = {*roles_in(config).values(), *listed_in(config)} - known.keys()
    if unknown and _is_our_class(config):  # which lets an ordinary token have a role, and stay so
        unknown -= ids_by_name(vocabulary).keys()
    return f"{min(unknown)!r} is no special token of {VOCABULARY_FILE}" if unknown else None


def _flag_not_applied(added: list[dict[str, Any]]) -> str | None:
    for entry in added:
        if flags := [flag for flag in _FLAGS_NOT_APPLIED if entry.get(flag)]:
            return f"{entry['content']!r} has {flags[0]}, which cnfmce does not apply"
    return None


def _is_our_class(config: dict[str, Any]) -> bool:
    return config.get("tokenizer_class") == "CnfmceTokenizer"


def _with_names(vocabulary: Vocabulary, names: dict[int, str]) -> Vocabulary:
    if all(vocabulary.tokens[token] == name.encode() for token, name in names.items()):
        return vocabulary
    builder = VocabularyBuilder.of(vocabulary)
    for token, name in names.items():
        builder.tokens[token] = name.encode()
    return builder.build(*vocabulary.rules)


def _with_added_tokens(
    vocabulary: Vocabulary, folder: StoragePath, config: dict[str, Any], byte_level: bool
) -> Vocabulary:
    special = [*roles_in(config).values(), *listed_in(config)]
    added = {token: text for text, token in read_table(folder / _ADDED_TOKENS_FILE).items()}
    for token, entry in (config.get(_ADDED_KEY) or {}).items():
        added[int(token)] = entry["content"]
        if entry.get("special"):
            special.append(entry["content"])
    if not added and not special:
        return vocabulary
    builder = VocabularyBuilder.of(vocabulary)
    for token, text in added.items():
        data, kind = added_token(text, text in special, byte_level)
        is_free = token >= len(builder) or builder.kinds[token] == Kind.UNUSED
        if is_free or (builder.tokens[token] == data and builder.kinds[token] == Kind.ORDINARY):
            builder.put(token, data, kind)
    # A single byte stays ordinary: text needs it, and a model may well pad with "!".
    marked = {builder.tokens[at] for at, kind in enumerate(builder.kinds) if kind == Kind.SPECIAL}
    unmarked = {data for data in builder.tokens if len(data) > 1} - marked
    builder.add_special_tokens([name for name in special if name.encode() in unmarked])
    return builder.build(*vocabulary.rules)


def _text_of(entry: Any) -> str:
    """Return a token's text, which a config gives as it is or inside a record."""
    return str(entry["content"] if isinstance(entry, dict) else entry)


def read_table(file: StoragePath) -> dict[str, Any]:
    return dict(file.read_json()) if file.exists() else {}
