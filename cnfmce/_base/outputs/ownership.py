"""Telling the files that cnfmce wrote, in any release, from all others."""

import hashlib
import json
import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field

from cnfmce._base.errors import InputError
from cnfmce._base.files import LocalPath, StoragePath, map_requests
from cnfmce._base.outputs import names as our
from cnfmce._base.outputs.names import MARKER_FILE, SHARD_FILE, Output, final_name

MARKER_START = b"cnfmce-claim "
_START_BYTES = 1 << 12
_STARTS = {
    Output.VOCABULARY: (
        rb"cnfmce-vocabulary \d"
        rb"|id\ttoken\tkind[\t\w]*\n0\t\["
        rb'|\{\s*"format_version": ?\d+,[^{}]*"saved_by": ?"cnfmce '
    ),
    Output.EXPORT: (
        rb'"""Lets AutoTokenizer load a vocabulary with the `boundary` cost'
        rb"|\"\"\"A transformers tokenizer over cnfmce's encoder"
    ),
    Output.SHARDS: (
        rb"cnfmce-shards "
        rb'|\{\s*"format": ?"\w+",\s*"dtype": ?"\w+",\s*"fingerprint": ?"[0-9a-f]{64}"'
        rb'|\{\n  "sizes": \{[^{}]*\},\n  "documents": \d+,\n  "tokens": \d+,\n  "source_stats"'
    ),
    Output.CHECKPOINTS: rb"cnfmce-checkpoints ",
    Output.STORE: (
        rb'\{\s*"format_version": ?\d+,\s*"version": ?\d+,\s*"versions": ?\[[^{}]*"build_key"'
        rb'|\{\n  "status": "\w+",\n  "reasons": \[(\]|\n    ")'
        rb'|(\{"holder": )?"process \d+ on .*, since \d{4}-'
    ),
    Output.REPORT: (
        rb'<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        rb'<meta http-equiv="Content-Security-Policy" '
        rb"content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    ),
    Output.BUNDLE: rb"PK\x03\x04.{26}cnfmce/",
}
_START_PATTERNS = {kind: re.compile(start, re.DOTALL) for kind, start in _STARTS.items()}
# Files in other tools' formats must start as those do, so they are known by a mark further in.
_SEARCHED_BYTES = 256 << 20
_MARKS = (
    (Output.GGUF, rb"GGUF", rb"<\|cnfmce unknown\|>"),
    (Output.BPE, rb'\{"version"', rb'"Regex":"\(\?#cnfmce '),
    (Output.CHECKPOINTS, rb"PK\x03\x04.{26}arr_0\.npy", rb'\n\{"key": "[^"]+", "report": '),
    (Output.EXPORT, rb'\{\s*"version"', rb'"ByteLevel"\s*\}.*?"Unigram".*?-1677\d{4}\b'),
    (Output.EXPORT, rb"\{", rb'"tokenizer_class": "CnfmceTokenizer"'),
    (Output.EXPORT, rb"\{", rb'false,\s*"model_input_names": \[[^]]*\],\s*"tokenizer_class": "Pre'),
)
_WORTH_A_LOOK = {
    our.VOCABULARY_FILE, our.LISTING_FILE, our.MANIFEST_FILE,
    our.TOKENIZER_FILE, our.CONFIG_FILE, our.CLASS_FILE, our.BACKEND_FILE,
    our.POINTER_FILE, our.LEASE_FILE, our.LAST_RUN_FILE,
}  # fmt: skip
_OLD_MARKER = re.compile(rb"[0-9a-f]{64}")  # of shards, before version 0.3
RESUMABLE = (Output.SHARDS, Output.CHECKPOINTS)


@dataclass(frozen=True)
class Marker:
    """It lies in a folder from a run's start to its end. The drafts of `names` are that run's."""

    run: str
    kind: Output | None
    names: list[str] = field(default_factory=list)
    # While it publishes: the files that it puts in place, and those that make way for them.
    added: list[str] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)

    def to_bytes(self) -> bytes:
        return MARKER_START + f"{self.run}\n{json.dumps(vars(self))}".encode()


def read_marker(folder: StoragePath) -> Marker | None:
    start = start_of(folder / MARKER_FILE)
    if _OLD_MARKER.fullmatch(start):
        return Marker("", Output.SHARDS)
    if not start.startswith(MARKER_START):
        return None
    try:
        values = json.loads((folder / MARKER_FILE).read().partition(b"\n")[2])
        return Marker(**values | {"kind": Output(values["kind"])})
    except (ValueError, TypeError, KeyError):
        return Marker("", None)  # damaged, so it vouches for nothing


def start_of(file: StoragePath, size: int = _START_BYTES) -> bytes:
    """Nothing, if it is not a file that may be read."""
    if isinstance(file, LocalPath) and not os.path.isfile(file.location):
        return b""
    with suppress(FileNotFoundError, PermissionError), file.open(_START_BYTES) as stream:
        return stream.read(size)
    return b""


def kind_of_start(start: bytes) -> Output | None:
    return next((kind for kind, known in _START_PATTERNS.items() if known.match(start)), None)


def kind_of(file: StoragePath) -> Output | None:
    """The output that a file's own bytes say it belongs to."""
    start = start_of(file)
    if kind := kind_of_start(start):
        return kind
    marks = [(kind, mark) for kind, begins, mark in _MARKS if re.match(begins, start, re.DOTALL)]
    data = start_of(file, _SEARCHED_BYTES) if marks else b""
    return next((kind for kind, mark in marks if re.search(mark, data, re.DOTALL)), None)


def own_files(
    folder: StoragePath, present: Collection[str], wanted: Collection[str] = ()
) -> dict[str, Output | None]:
    """Our files among those `present`, and any below the folder that they list, with their kinds.

    Only files with a name that we use, or with one of `wanted`, are opened.
    """
    own = _claimed(folder, present) if MARKER_FILE in present else {}
    suspects = [
        name
        for name in present
        if name not in own and (name in _WORTH_A_LOOK or name in wanted or _is_run_or_receipt(name))
    ]
    kinds = map_requests(kind_of, [folder / name for name in suspects])
    for name, kind in zip(suspects, kinds, strict=True):
        if kind:
            own |= dict.fromkeys([name, *_listed_in(folder / name, kind, bool(wanted))], kind)
    return {name: kind for name, kind in own.items() if name in present or "/" in name}


def _is_run_or_receipt(name: str) -> bool:
    return bool(our.RUN_FILE.fullmatch(name) or (name[0] == "." and SHARD_FILE.fullmatch(name)))


def _claimed(folder: StoragePath, present: Collection[str]) -> dict[str, Output | None]:
    """The marker, its drafts, and the files of a job that can resume, which have no mark."""
    marker = read_marker(folder)
    if marker is None:
        return {}
    listed = {*marker.names, MARKER_FILE}
    drafts = [
        name
        for name in present
        if (final := final_name(name)) != name and (final in listed or SHARD_FILE.fullmatch(final))
    ]
    finals = marker.names if marker.kind in RESUMABLE else [*marker.added, *marker.replaced]
    return dict.fromkeys([MARKER_FILE, *drafts, *finals], marker.kind)


def _listed_in(file: StoragePath, kind: Output, to_replace: bool) -> list[str]:
    """The files that a manifest, or the receipt of a shard, vouches for."""
    with suppress(
        InputError, LookupError, TypeError, FileNotFoundError
    ):  # a damaged one vouches for none
        if kind == Output.SHARDS:
            content = file.read_json()
            shards = content["shards"] if "shards" in content else [{"files": content["sizes"]}]
            names = (name for shard in shards for name in shard["files"])
            return list(filter(SHARD_FILE.fullmatch, names))
        if file.name == our.MANIFEST_FILE:
            checksum, usage = file.read_json()["usage_sha256"], file.parent / our.USAGE_FILE
            is_ours = not to_replace or hashlib.sha256(usage.read()).hexdigest() == checksum
            return [usage.name] if is_ours else []
    return []
