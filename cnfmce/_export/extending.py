"""Finding the tokenizer that `--extend` names, and saying early whether llama.cpp will run it."""

import logging
import re

from cnfmce._base.errors import InputError, require
from cnfmce._base.files import PathLike, StoragePath, as_path
from cnfmce._export.gguf_tokens import gguf_tokens
from cnfmce._vocabulary.vocabulary import Vocabulary, VocabularyBuilder

log = logging.getLogger(__name__)

_NAME_ON_THE_HUB = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_FILES = ["*token*.json", "*config.json", "vocab.json", "tekken.json", "*.model", "*.jinja"]


def local_or_fetched(name: PathLike) -> StoragePath:
    """Give the path, or if there is none, the tokenizer's files of that model on the Hub."""
    path = as_path(name)
    if path.exists() or not isinstance(name, str) or not _NAME_ON_THE_HUB.fullmatch(name):
        return path
    missing = f"there is no vocabulary at {path}: the path does not exist"
    hub = require("huggingface_hub", "huggingface", f"{missing}, and a model from the Hub")
    try:
        return as_path(hub.snapshot_download(name, allow_patterns=_FILES))
    except Exception as error:  # the library has many kinds, by its version and its HTTP client
        raise InputError(
            f"{missing}, and {name} could not be fetched from the Hub ({type(error).__name__}). "
            "Check its name, and for a gated model run `hf auth login`"
        ) from error


def warn_of_llama_cpp(base: Vocabulary) -> None:
    """The tokens are tried before the cost, since another cost would be no cure for them."""
    try:
        gguf_tokens(VocabularyBuilder.of(base).build("portable", base.max_digits))
        gguf_tokens(base)
    except InputError as error:
        log.warning(f"llama.cpp will not take the extended vocabulary: {error}")
