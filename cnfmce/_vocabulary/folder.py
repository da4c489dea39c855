"""The vocabulary folder: the file for machines, a listing for people, and a manifest."""

import hashlib
import logging
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from cnfmce._base.errors import InputError
from cnfmce._base.files import StoragePath, json_bytes
from cnfmce._base.strings import Integers
from cnfmce._base.text import bracketed
from cnfmce._base.version import __version__
from cnfmce._vocabulary.file import dump_vocabulary, format_version, parse_vocabulary
from cnfmce._vocabulary.model import Kind, Vocabulary

log = logging.getLogger(__name__)

VOCABULARY_FILE = "vocabulary.cnfmce"
LISTING_FILE = "tokens.tsv"
MANIFEST_FILE = "manifest.json"
USAGE_FILE = "usage.parquet"  # only if the training kept it
POINTER_FILE = "current.json"  # a version store has this in place of the files above
VERSIONS_FOLDER = "versions"  # of a store
# What `save_pretrained` keeps of a `boundary` tokenizer. Under the name tokenizer.json, stock tools
# would load it and silently give other ids.
BACKEND_FILE = "backend.cnfmce.json"
FIGURES = ("count", "uses", "documents", "weight")


@dataclass(frozen=True)
class Provenance:
    """How a vocabulary was trained. None of it decides ids."""

    manifest: Mapping[str, Any] = field(default_factory=dict)
    figures: Integers | None = None  # a row for each id, a column for each of FIGURES
    usage: bytes | None = field(default=None, repr=False)  # the content of USAGE_FILE

    def with_manifest(self, **entries: Any) -> "Provenance":
        return replace(self, manifest={**self.manifest, **entries})


def check_writable(folder: StoragePath, *, overwrite: bool) -> None:
    """Refuse a path that holds something, before any work is spent on what would go there."""
    names = folder.names_in_output()
    if POINTER_FILE in names:
        raise InputError(f"{folder} is a version store: add to it with `cnfmce rebuild`")
    if overwrite:
        return _check_replaceable(folder, names)
    if VOCABULARY_FILE in names:
        raise InputError(f"{folder} already holds a vocabulary: use --overwrite to replace it")
    # An upload that was cut short leaves the listing, which is written first, and no vocabulary.
    visible = {name for name in names if not name.startswith(".")}
    is_cut_short = LISTING_FILE in visible and visible <= {LISTING_FILE, USAGE_FILE, MANIFEST_FILE}
    if visible and not is_cut_short:
        raise InputError(f"{folder} is not empty: name another folder, or use --overwrite")
    return None


def _check_replaceable(folder: StoragePath, names: Collection[str]) -> None:
    """--overwrite replaces a trained vocabulary, and nothing of another kind."""
    is_version = folder.parent.name == VERSIONS_FOLDER
    if names and is_version and (folder.parent.parent / POINTER_FILE).exists():
        raise InputError(f"{folder} is a version in a store, and never changes: name a new folder")
    if MANIFEST_FILE in names and VOCABULARY_FILE not in names and LISTING_FILE not in names:
        raise InputError(f"{folder} holds another kind of {MANIFEST_FILE}: name another folder")
    if BACKEND_FILE in names:
        raise InputError(f"{folder} holds a tokenizer that transformers saved: name another folder")


def holds_another_vocabulary(folder: StoragePath, vocabulary: Vocabulary) -> bool:
    file = folder / VOCABULARY_FILE
    with suppress(InputError):  # a damaged file is not worth keeping
        if file.exists():
            return parse_vocabulary(file.read()).fingerprint != vocabulary.fingerprint
    return False


def save_folder(
    folder: StoragePath, vocabulary: Vocabulary, provenance: Provenance, *, overwrite: bool = False
) -> None:
    check_writable(folder, overwrite=overwrite)
    manifest = {
        "format_version": format_version(vocabulary),
        "fingerprint": vocabulary.fingerprint,
        "vocab_size": len(vocabulary),
        "saved_by": f"cnfmce {__version__}",
    }
    files = {LISTING_FILE: _listing(vocabulary, provenance.figures)}
    if provenance.usage is not None:
        files[USAGE_FILE] = provenance.usage
        manifest["usage_sha256"] = hashlib.sha256(provenance.usage).hexdigest()
    files[MANIFEST_FILE] = json_bytes({**manifest, **provenance.manifest, **manifest})
    files[VOCABULARY_FILE] = dump_vocabulary(vocabulary)
    has_old_usage = overwrite and USAGE_FILE not in files and _has_own_usage(folder)
    is_export = overwrite and (folder / "tokenizer_config.json").exists()
    if is_export and holds_another_vocabulary(folder, vocabulary):
        log.warning(f"the export in {folder} is of the old vocabulary: run `cnfmce export` again")
    folder.write_files(files)
    if has_old_usage:
        (folder / USAGE_FILE).remove()


def _has_own_usage(folder: StoragePath) -> bool:
    """A file of that name which the manifest does not mention is the user's."""
    manifest = folder / MANIFEST_FILE
    return manifest.exists() and b'"usage_sha256"' in manifest.read()


def load_manifest(folder: StoragePath, vocabulary: Vocabulary) -> dict[str, Any]:
    """Empty, if the folder has none or it speaks of another vocabulary."""
    manifest = (folder / MANIFEST_FILE).read_json() if (folder / MANIFEST_FILE).exists() else None
    is_ours = isinstance(manifest, dict) and manifest.get("fingerprint") == vocabulary.fingerprint
    return manifest if is_ours and manifest else {}


def load_usage(folder: StoragePath, manifest: Mapping[str, Any]) -> bytes | None:
    file = folder / USAGE_FILE
    if "usage_sha256" not in manifest or not file.exists():
        return None
    data = file.read()
    if hashlib.sha256(data).hexdigest() != manifest["usage_sha256"]:
        raise InputError(f"{file} is damaged, or is another vocabulary's: restore it from a copy")
    return data


def load_provenance(folder: StoragePath, vocabulary: Vocabulary) -> Provenance:
    """What a folder says of its vocabulary's training: nothing, if it speaks of another one."""
    if not (folder / LISTING_FILE).exists() or not (manifest := load_manifest(folder, vocabulary)):
        return Provenance()
    header, *rows = (folder / LISTING_FILE).read().splitlines() or [b""]
    if header.count(b"\t") == 2:
        return Provenance(manifest)
    try:
        figures = np.array([row.split(b"\t")[3:] for row in rows], np.int64)
        return Provenance(manifest, figures.reshape(len(vocabulary), len(FIGURES)))
    except ValueError:
        raise InputError(f"{folder / LISTING_FILE} is damaged: restore or remove it") from None


def _listing(vocabulary: Vocabulary, figures: Integers | None) -> bytes:
    names = [kind.name.lower() for kind in Kind]
    columns: list[Iterable[object]] = [
        range(len(vocabulary)),
        map(bracketed, vocabulary.tokens),
        map(names.__getitem__, vocabulary.kinds.tolist()),
    ]
    header = ["id", "token", "kind"]
    if figures is not None:
        header += FIGURES
        columns += figures.T.tolist()
    line = "\t".join(["%s"] * len(header)) + "\n"
    rows = chain([tuple(header)], zip(*columns, strict=True))
    return "".join(line % row for row in rows).encode()
