"""From what a user types to a path. A mistyped URI is never taken for a local folder."""

import os
import re
from typing import TypeAlias
from urllib.parse import unquote

from cnfmce._base.errors import InputError, require
from cnfmce._base.files.credentials import hide
from cnfmce._base.files.hub import HubPath
from cnfmce._base.files.local import LocalPath
from cnfmce._base.files.paths import StoragePath
from cnfmce._base.files.remote import URI, RemotePath
from cnfmce._base.text import masked

PathLike: TypeAlias = str | os.PathLike[str]
_ALIASES = {"s3a": "s3", "s3n": "s3"}
_SCHEMES = {"s3", "gs", "gcs", "hdfs", "viewfs", "abfs", "abfss", "hf", *_ALIASES}  # Arrow's
_CURES = {
    "dbfs": "write the path of its mount, /dbfs/...",
    "http": "download the file first",
    "https": "download the file first",
    "wasb": "write abfs://...",
    "wasbs": "write abfss://...",
}
_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]+)(:[/\\]*|//)(.*)", re.DOTALL)
_NAME_ON_THE_HUB = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_FILES_OF_A_TOKENIZER = [
    "*token*.json", "*config.json", "vocab.json", "merges.txt", "tekken.json", "*.model", "*.jinja",
]  # fmt: skip


def as_path(name: PathLike | StoragePath) -> StoragePath:
    if isinstance(name, StoragePath):
        return name
    if not isinstance(name, str | os.PathLike):
        raise TypeError(f"expected a path or URI, not {type(name).__name__}")
    text = os.fspath(name)
    if not text:
        raise InputError("a path is empty")
    return _from_uri(text) if has_scheme(text) else LocalPath(_absolute(text))


def may_be_on_the_hub(name: PathLike) -> bool:
    is_name = isinstance(name, str) and _NAME_ON_THE_HUB.fullmatch(name)
    return bool(is_name) and not as_path(name).exists()


def local_or_fetched(name: PathLike) -> StoragePath:
    """Give the path, or if there is none, the tokenizer's files of that model on the Hub."""
    if not may_be_on_the_hub(name):
        return as_path(name)
    missing = f"{as_path(name)} does not exist"
    hub = require("huggingface_hub", "huggingface", f"{missing}, and a model from the Hub")
    try:
        return as_path(hub.snapshot_download(name, allow_patterns=_FILES_OF_A_TOKENIZER))
    except Exception as error:  # the library has many kinds, by its version and its HTTP client
        raise InputError(
            f"{missing}, and {name} could not be fetched from the Hub ({type(error).__name__}). "
            "Check its name, and for a gated model run `hf auth login`"
        ) from error


def without_secrets(name: str) -> str:
    """Give a name that leads to the same place, and may be shown and stored."""
    return as_path(name).location if has_scheme(name) and masked(name) != name else name


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def has_scheme(text: str) -> bool:
    """Tell whether it is a URI, or looks like an attempt at one."""
    found = _SCHEME.fullmatch(text)
    if found is None:
        return False
    scheme, separator = found[1].lower(), found[2]
    if separator.startswith("://") or scheme in _SCHEMES or scheme in _CURES:
        return separator != "//" or not os.path.isdir(found[1])
    if scheme == "file":
        return separator.startswith(":/")
    return separator == ":/" and not os.path.isdir(f"{found[1]}:")  # a name may end in a colon


def _from_uri(text: str) -> StoragePath:
    found, uri = _SCHEME.fullmatch(text), URI.fullmatch(text)
    assert found is not None
    scheme, rest = found[1].lower(), found[3].replace("\\", "/")
    if scheme == "file":
        if uri and uri[2] not in ("", "localhost"):
            raise InputError(f"{text} names a host: write file:///{rest}, or a plain path")
        return LocalPath(_absolute(unquote(uri[3] if uri else f"/{rest}")))
    if scheme not in _SCHEMES and not scheme.startswith("fsspec+"):
        cure = _CURES.get(scheme, "use a local path, or s3://, gs://, abfs:// or hdfs://")
        raise InputError(f"{text}: the scheme {scheme}: is not supported; {cure}")
    has_default_host = scheme in ("hdfs", "viewfs") or scheme.startswith("fsspec+")
    if uri is None or not (uri[2] or has_default_host):
        slashes = "///" if has_default_host else "//"
        raise InputError(
            f"{text} is not a URI: write {scheme}:{slashes}{rest} (as a string, in Python), "
            f"or ./{text} for a local path"
        )
    location = hide(f"{_ALIASES.get(scheme, scheme)}://{uri[2]}{uri[3].rstrip('/')}")
    return HubPath(location) if scheme == "hf" else RemotePath(location)
