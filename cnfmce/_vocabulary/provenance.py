"""How a vocabulary was trained: its manifest, its listing and its stored usage.

This module alone reads and writes those files. None of them decides an id.
"""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cnfmce._base.errors import InputError
from cnfmce._base.files import StoragePath, json_bytes
from cnfmce._base.outputs.names import LISTING_FILE, MANIFEST_FILE, USAGE_FILE
from cnfmce._base.strings import Integers, Strings, as_arrow
from cnfmce._base.text import bracketed
from cnfmce._base.version import __version__
from cnfmce._vocabulary.file import format_version, vocabulary_in
from cnfmce._vocabulary.vocabulary import Kind, Vocabulary

MODEL_SETTINGS = "model_settings"  # the key of a manifest, for what an extension carries on
IMPORTED = "imported"  # another key, which marks another tool's vocabulary that was only saved
FIGURES = ("count", "uses", "documents", "weight")
_USAGE_KEY = "usage_sha256"


@dataclass(frozen=True)
class Provenance:
    manifest: Mapping[str, Any] = field(default_factory=dict)
    figures: Integers | None = None  # a row for each id, a column for each of FIGURES
    usage: bytes | None = field(default=None, repr=False)  # the content of USAGE_FILE

    def with_manifest(self, **entries: Any) -> "Provenance":
        return replace(self, manifest={**self.manifest, **entries})


def dump_provenance(vocabulary: Vocabulary, provenance: Provenance) -> dict[str, bytes]:
    """Make the files, by name."""
    manifest = {
        "format_version": format_version(vocabulary),
        "fingerprint": vocabulary.fingerprint,
        "vocab_size": len(vocabulary),
        "saved_by": f"cnfmce {__version__}",
    }
    files = {LISTING_FILE: _listing(vocabulary, provenance.figures)}
    if provenance.usage is not None:
        files[USAGE_FILE] = provenance.usage
        manifest[_USAGE_KEY] = hashlib.sha256(provenance.usage).hexdigest()
    entries = {name: value for name, value in provenance.manifest.items() if name != _USAGE_KEY}
    return files | {MANIFEST_FILE: json_bytes({**manifest, **entries, **manifest})}


def read_manifest(folder: StoragePath) -> dict[str, Any]:
    """Read a vocabulary's manifest, in any layout of its JSON. Return {} if the folder has none."""
    file = folder / MANIFEST_FILE
    with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
        if b'"saved_by"' in file.read():
            manifest = file.read_json()
            if isinstance(manifest, dict) and str(manifest.get("saved_by")).startswith("cnfmce "):
                return manifest
    return {}


def has_listing(folder: StoragePath) -> bool:
    """Tell whether the folder has a listing of tokens.

    A vocabulary's own has one, and an export none.
    """
    return (folder / LISTING_FILE).read_start().startswith(b"id\ttoken\tkind")


def load_provenance(
    folder: StoragePath, vocabulary: Vocabulary, *, with_usage: bool = False
) -> Provenance:
    """Read what a folder says of this vocabulary's training: nothing, if it speaks of another."""
    manifest = read_manifest(folder)
    if not manifest or not _speaks_of(manifest, folder, vocabulary):
        return Provenance()
    usage = _load_usage(folder, manifest) if with_usage else None
    return Provenance(manifest, _figures(folder, len(vocabulary)), usage)


def _speaks_of(manifest: Mapping[str, Any], folder: StoragePath, new: Vocabulary) -> bool:
    """Tell whether a manifest is of this vocabulary.

    Special tokens may have been renamed, since they decide nothing once training is over.
    """
    if manifest.get("fingerprint") == new.fingerprint:
        return True
    old = vocabulary_in(folder)
    if old is None or manifest.get("fingerprint") != old.fingerprint:
        return False
    old_tokens, new_tokens = (list(one.tokens.take(one.encodable)) for one in (old, new))
    return (
        old.rules == new.rules and np.array_equal(old.kinds, new.kinds) and old_tokens == new_tokens
    )


def _load_usage(folder: StoragePath, manifest: Mapping[str, Any]) -> bytes | None:
    file = folder / USAGE_FILE
    if _USAGE_KEY not in manifest or not file.exists():
        return None
    data = file.read()
    if hashlib.sha256(data).hexdigest() != manifest[_USAGE_KEY]:
        raise InputError(f"{file} is damaged, or is another vocabulary's: restore it from a copy")
    return data


def _figures(folder: StoragePath, size: int) -> Integers | None:
    if not (folder / LISTING_FILE).exists():
        return None
    header, _, rows = (folder / LISTING_FILE).read().partition(b"\n")
    if header.count(b"\t") == 2:
        return None
    try:
        columns, lines = range(-len(FIGURES), 0), rows.decode("latin-1").split("\n")
        return np.loadtxt(lines, np.int64, None, "\t", usecols=columns).reshape(size, len(FIGURES))
    except ValueError:
        raise InputError(f"{folder / LISTING_FILE} is damaged: restore or remove it") from None


def _listing(vocabulary: Vocabulary, figures: Integers | None) -> bytes:
    """Arrow writes the numbers and joins the lines, which is several times as fast."""
    import pyarrow.compute as pc

    def written(numbers: Integers) -> Any:
        return as_arrow(numbers).cast("large_string").cast("large_binary")

    shown = Strings.of([bracketed(token).encode() for token in vocabulary.tokens])
    kinds = Strings.of([kind.name.lower().encode() for kind in Kind]).take(vocabulary.kinds)
    header = ["id", "token", "kind"]
    columns = [written(np.arange(len(vocabulary))), shown.to_arrow(), kinds.to_arrow()]
    if figures is not None:
        header += FIGURES
        columns += map(written, figures.T)
    lines = Strings.from_arrow(
        pc.binary_join_element_wise(*columns, Strings.of([b"\t"]).to_arrow()[0])
    )
    return b"\n".join(["\t".join(header).encode(), *lines, b""])
