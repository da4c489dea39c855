"""The vocabulary folder: the file for machines, a listing for people, and a manifest."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from cnfmce._base.errors import InputError
from cnfmce._base.files import StoragePath, json_bytes
from cnfmce._base.outputs.claims import Claim, check_folder
from cnfmce._base.outputs.names import (
    BACKEND_FILE,
    CONFIG_FILE,
    LISTING_FILE,
    MANIFEST_FILE,
    POINTER_FILE,
    USAGE_FILE,
    VERSIONS_FOLDER,
    VOCABULARY_FILE,
    Output,
)
from cnfmce._base.outputs.ownership import kind_of
from cnfmce._base.outputs.publishing import writing_folder
from cnfmce._base.strings import Integers
from cnfmce._base.text import bracketed
from cnfmce._base.version import __version__
from cnfmce._vocabulary.file import dump_vocabulary, format_version, parse_vocabulary
from cnfmce._vocabulary.model import Kind, Vocabulary

log = logging.getLogger(__name__)

MODEL_SETTINGS = "model_settings"  # the key of a manifest, for what an extension carries on
FIGURES = ("count", "uses", "documents", "weight")


@dataclass(frozen=True)
class Provenance:
    """How a vocabulary was trained. None of it decides ids."""

    manifest: Mapping[str, Any] = field(default_factory=dict)
    figures: Integers | None = None  # a row for each id, a column for each of FIGURES
    usage: bytes | None = field(default=None, repr=False)  # the content of USAGE_FILE

    def with_manifest(self, **entries: Any) -> "Provenance":
        return replace(self, manifest={**self.manifest, **entries})


def _names(with_usage: bool) -> list[str]:
    return [LISTING_FILE, *([USAGE_FILE] if with_usage else []), MANIFEST_FILE, VOCABULARY_FILE]


def check_writable(folder: StoragePath, *, with_usage: bool, overwrite: bool) -> None:
    """Refuse a path that holds something, before any work is spent on what would go there."""
    check_outside_store(folder)
    if kind_of(folder / BACKEND_FILE):
        raise InputError(f"{folder} holds a tokenizer that transformers saved: name another folder")
    check_folder(folder, Output.VOCABULARY, _names(with_usage), overwrite=overwrite)


def check_outside_store(folder: StoragePath) -> None:
    if kind_of(folder / POINTER_FILE):
        raise InputError(f"{folder} is a version store: add to it with `cnfmce rebuild`")
    is_version = folder.parent.name == VERSIONS_FOLDER and folder.names()
    if is_version and kind_of(folder.parent.parent / POINTER_FILE):
        raise InputError(f"{folder} is a version in a store, and never changes: name a new folder")


@contextmanager
def claiming(folder: StoragePath, *, with_usage: bool, overwrite: bool) -> Iterator[Claim]:
    check_writable(folder, with_usage=with_usage, overwrite=overwrite)
    names = _names(with_usage)
    with writing_folder(folder, Output.VOCABULARY, names, overwrite=overwrite) as claim:
        yield claim


def vocabulary_in(folder: StoragePath) -> Vocabulary | None:
    with suppress(InputError, FileNotFoundError):  # a damaged file is not worth keeping
        return parse_vocabulary((folder / VOCABULARY_FILE).read())
    return None


def save_folder(
    folder: StoragePath, vocabulary: Vocabulary, provenance: Provenance, *, overwrite: bool = False
) -> None:
    """A vocabulary that was only loaded keeps what its own folder says of its training."""
    with claiming(folder, with_usage=provenance.usage is not None, overwrite=overwrite) as claim:
        old = None if provenance.manifest else vocabulary_in(folder)
        if old and _differ_in_names_at_most(old, vocabulary):
            provenance = load_provenance(folder, old, with_usage=True)
        write_folder(claim, vocabulary, provenance)


def _differ_in_names_at_most(old: Vocabulary, new: Vocabulary) -> bool:
    """Of special tokens, which decide nothing in a training that is over."""
    old_tokens, new_tokens = (list(one.tokens.take(one.encodable)) for one in (old, new))
    return (
        old.rules == new.rules and np.array_equal(old.kinds, new.kinds) and old_tokens == new_tokens
    )


def write_folder(claim: Claim, vocabulary: Vocabulary, provenance: Provenance) -> None:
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
    entries = {name: value for name, value in provenance.manifest.items() if name != "usage_sha256"}
    files[MANIFEST_FILE] = json_bytes({**manifest, **entries, **manifest})
    files[VOCABULARY_FILE] = dump_vocabulary(vocabulary)
    exported = vocabulary_in(claim.folder) if (claim.folder / CONFIG_FILE).exists() else None
    claim.write_files(files)
    if exported and exported.fingerprint != vocabulary.fingerprint:
        log.warning(f"the export in {claim.folder} is of the old vocabulary: export it again")


def _load_manifest(folder: StoragePath, vocabulary: Vocabulary) -> dict[str, Any]:
    """Empty, if the folder has none or it speaks of another vocabulary."""
    manifest = (folder / MANIFEST_FILE).read_json() if kind_of(folder / MANIFEST_FILE) else None
    is_ours = isinstance(manifest, dict) and manifest.get("fingerprint") == vocabulary.fingerprint
    return manifest if is_ours and manifest else {}


def _load_usage(folder: StoragePath, manifest: Mapping[str, Any]) -> bytes | None:
    file = folder / USAGE_FILE
    if "usage_sha256" not in manifest or not file.exists():
        return None
    data = file.read()
    if hashlib.sha256(data).hexdigest() != manifest["usage_sha256"]:
        raise InputError(f"{file} is damaged, or is another vocabulary's: restore it from a copy")
    return data


def load_provenance(
    folder: StoragePath, vocabulary: Vocabulary, *, with_usage: bool = False
) -> Provenance:
    """What a folder says of its vocabulary's training: nothing, if it speaks of another one."""
    manifest = _load_manifest(folder, vocabulary)
    usage = _load_usage(folder, manifest) if with_usage else None
    return Provenance(manifest, _figures(folder, len(vocabulary)) if manifest else None, usage)


def _figures(folder: StoragePath, size: int) -> Integers | None:
    if not (folder / LISTING_FILE).exists():
        return None
    header, *rows = (folder / LISTING_FILE).read().splitlines() or [b""]
    if header.count(b"\t") == 2:
        return None
    try:
        figures = np.array([row.split(b"\t")[3:] for row in rows], np.int64)
        return figures.reshape(size, len(FIGURES))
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
