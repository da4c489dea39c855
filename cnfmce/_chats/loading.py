"""From a model's folder or its name on the Hub, or from one of our vocabularies, to a tokenizer."""

import re
from collections.abc import Iterable
from fnmatch import fnmatch
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cnfmce._base.errors import InputError, require
from cnfmce._base.files import PathLike, as_path
from cnfmce._base.files.names import local_or_fetched
from cnfmce._base.hashing import key_of
from cnfmce._base.outputs.names import (
    CONFIG_FILE,
    TEMPLATE_FILE,
    TEMPLATES_FOLDER,
    TOKENIZER_FILE,
    VOCABULARY_FILE,
)
from cnfmce._base.settings.writing import Exporting
from cnfmce._chats.encoders import ModelEncoder, OwnEncoder
from cnfmce._chats.examples import ChatTokenizer
from cnfmce._chats.rendering import Renderer
from cnfmce._chats.runs import read_runs
from cnfmce._chats.templates import MARKER
from cnfmce._export.options import ExportOptions, read_templates_from
from cnfmce._tokenizer import Tokenizer
from cnfmce._vocabulary.foreign.model_settings import start_token, templates_by_name
from cnfmce._vocabulary.pointer import read_pointer
from cnfmce._vocabulary.vocabulary import Vocabulary

Files = dict[str, bytes]  # by name
# A grown tokenizer keeps these files. Those after them serve only to load the model's own.
SETTINGS_FILES = (
    CONFIG_FILE, "special_tokens_map.json", "added_tokens.json", TEMPLATE_FILE,
    f"{TEMPLATES_FOLDER}/*.jinja",
)  # fmt: skip
_FILES = (*SETTINGS_FILES, TOKENIZER_FILE, "config.json", "vocab.json", "merges.txt", "*.model")


def is_ours(vocab: PathLike) -> bool:
    """Tell a vocabulary of ours, a store or an export from another tool's tokenizer."""
    path = as_path(vocab)
    if (entry := path.entry()) is None:
        return bool(re.search(r"@\d+$", path.name))  # a store's version
    if not entry.is_folder:
        return path.name.endswith(".cnfmce")
    return (path / VOCABULARY_FILE).exists() or read_pointer(path) is not None


def own_chat_tokenizer(
    vocabulary: Vocabulary, model_settings: dict[str, Any], asked: Exporting
) -> ChatTokenizer:
    """It has the roles and the template that an export with the same options would have."""
    require("transformers", "huggingface", "rendering a chat")
    options = ExportOptions.of(vocabulary, asked, model_settings)
    start = asked.bos_token or start_token(model_settings) or ""
    special, atomic = tuple(vocabulary.special_tokens), map(bytes.decode, vocabulary.atomic_tokens)
    markers = (*special, *_written_by(options.templates, atomic))
    renderer = Renderer(options.templates, options.roles, special, markers, start)
    encoder = OwnEncoder(Tokenizer(vocabulary), markers)
    return ChatTokenizer(renderer, encoder, {}, len(vocabulary), vocabulary.fingerprint)


def model_chat_tokenizer(loaded: Any, chat_template: str | None) -> ChatTokenizer:
    """It gives the ids of `loaded`, which is from `load_in_transformers`."""
    added = loaded.added_tokens_decoder.values()
    special = sorted({*loaded.all_special_tokens, *(t.content for t in added if t.special)})
    roles = {
        role: name for role, name in loaded.special_tokens_map.items() if isinstance(name, str)
    }
    templates = templates_by_name(loaded.chat_template or {})
    templates = read_templates_from(chat_template) if chat_template else templates
    first = loaded("a")["input_ids"][0]
    start = loaded.bos_token if first == loaded.bos_token_id else ""
    names = sorted({*special, *_written_by(templates, (token.content for token in added))})
    # A normaliser can keep a token from being found in a text.
    found = (
        loaded([f"a{name}" for name in names], add_special_tokens=False)["input_ids"]
        if names
        else []
    )
    ids = loaded.convert_tokens_to_ids(names)
    markers = tuple(
        name for name, id, some in zip(names, ids, found, strict=True) if some[-1] == id
    )
    renderer = Renderer(templates, roles, tuple(special), markers, start)
    encoder = ModelEncoder(loaded.backend_tokenizer.to_str(), tuple(special), markers)
    size = max(loaded.get_vocab().values()) + 1
    runs = read_runs(loaded.init_kwargs)
    return ChatTokenizer(renderer, encoder, runs, size, key_of(encoder, runs))


def _written_by(templates: dict[str, str], tokens: Iterable[str]) -> list[str]:
    """Find the tokens that may end a turn, though they are not special."""
    return [t for t in tokens if MARKER.fullmatch(t) and any(t in s for s in templates.values())]


def read_model_files(model: PathLike) -> Files:
    """Read the tokenizer's files of a folder, or else of the model with that name on the Hub."""
    path = local_or_fetched(model)
    if (entry := path.entry()) is None:
        raise InputError(f"there is no model at {path}: the path does not exist")
    if not entry.is_folder and path.name != TOKENIZER_FILE:
        raise InputError(f"{path} has no roles and no chat template: name a model's folder")
    path = path if entry.is_folder else path.parent
    names = [*path.names(), *(f"{TEMPLATES_FOLDER}/{n}" for n in (path / TEMPLATES_FOLDER).names())]
    files = {name: (path / name).read() for name in names if is_among(name, _FILES)}
    if not any(name in (TOKENIZER_FILE, "vocab.json") or name.endswith(".model") for name in files):
        raise InputError(f"{model} holds no tokenizer: it has no {TOKENIZER_FILE}")
    for name, data in files.items():
        if data.startswith(b"version https://git-lfs") and name in (TOKENIZER_FILE, "vocab.json"):
            raise InputError(f"{path / name} is a Git LFS pointer: run `git lfs pull`")
    return files


def is_among(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def load_in_transformers(files: Files, where: object) -> Any:
    """Load the files as a trainer and a server would, but run no code that comes with them."""
    transformers = require("transformers", "huggingface", "a model's own tokenizer")
    with TemporaryDirectory() as folder:
        for name, data in files.items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_bytes(data)
        try:
            loaded = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        except Exception as error:  # tokenizers raises a plain Exception
            cause = str(error).replace(folder, str(where))
            raise InputError(
                f"transformers cannot load the tokenizer of {where}: {cause}"
            ) from None
    if not hasattr(loaded, "backend_tokenizer"):
        raise InputError(f"{where} has a tokenizer that the `tokenizers` library cannot run")
    return loaded
