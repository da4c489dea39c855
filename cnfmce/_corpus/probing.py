"""A look at the start of a file, to learn how it is to be read."""

import os
import re
import zlib
from dataclasses import replace

from cnfmce._base.errors import InputError
from cnfmce._base.files import Entry, LocalPath
from cnfmce._base.settings import Reading
from cnfmce._base.text import whole_characters
from cnfmce._corpus.model import CorpusFile
from cnfmce._corpus.readers.arrow import probe_arrow
from cnfmce._corpus.readers.delimited import probe_delimited
from cnfmce._corpus.readers.json_array import probe_json
from cnfmce._corpus.readers.json_lines import is_json_object, probe_json_lines
from cnfmce._corpus.readers.parquet import probe_parquet
from cnfmce._corpus.readers.plain_text import refuse_other_encoding
from cnfmce._corpus.readers.tables import is_utf8
from cnfmce._corpus.statistics import ENCODING_HINT
from cnfmce._corpus.streams import (
    Stream,
    as_utf8,
    bom_of,
    compression_of,
    decompressed,
    naming_faults,
)

_PROBES = {
    "parquet": probe_parquet,
    "arrow": probe_arrow,
    "jsonl": probe_json_lines,
    "json": probe_json,
    "csv": probe_delimited,
    "tsv": probe_delimited,
}
_FORMATS = {
    **dict.fromkeys(["parquet", "pq"], "parquet"),
    **dict.fromkeys(["arrow", "arrows", "feather", "ipc"], "arrow"),
    **dict.fromkeys(["jsonl", "ndjson", "jsonlines", "jl"], "jsonl"),
    **dict.fromkeys(["txt", "text", "md"], "text"),
    **{name: name for name in ("json", "csv", "tsv")},
}
_COMPRESSED = re.compile(r"\.(gz|gzip|bz2|xz|zst|zstd)$")
_BINARY = re.compile(rb"%PDF-|\x89PNG|\xff\xd8\xff|GIF8[79]a|PK\x03\x04")
_CONTROL = re.compile(rb"[\x01-\x06\x0e-\x19\x1c-\x1f]")


def probe(entry: Entry, reading: Reading) -> CorpusFile | str:
    """The file, or the reason to skip it."""
    if isinstance(entry.path, LocalPath) and not os.path.isfile(entry.path.location):
        raise InputError(f"{entry.path} is a pipe, a device or a broken link, not a file")
    file = CorpusFile(entry.path, entry.size, entry.stamp, reading)
    with naming_faults(file), file.path.open() as raw:
        return _probe_open(decompressed(raw, None), file)


def _probe_open(raw: Stream, file: CorpusFile) -> CorpusFile | str:
    name, reading, head = file.path.name.lower(), file.reading, raw.peek()
    extension = os.path.splitext(_COMPRESSED.sub("", name))[1][1:]
    declared = reading.input_format or _FORMATS.get(extension)
    if head.startswith(b"version https://git-lfs"):
        raise InputError(f"{file.path} is a Git LFS pointer, not the data: run `git lfs pull`")
    # An object store's times are in whole seconds, so some of the content goes into the stamp.
    file = replace(file, stamp=f"{file.stamp}-{zlib.crc32(head)}", compression=compression_of(head))
    stream = raw
    if file.compression:
        stream = decompressed(raw, file.compression)
        head = stream.peek()
    elif (_COMPRESSED.search(name) and len(head) < 10) or (not head and declared == "parquet"):
        raise InputError(f"{file.path} is truncated or damaged: it has {len(head)} bytes")
    if not head:
        return "empty"
    if table := _table_format(head) or (declared if declared in ("parquet", "arrow") else None):
        if file.compression:
            raise InputError(f"{file.path} is a compressed {table} file: decompress it first")
        return _PROBES[table](stream, replace(file, format=table))

    encoding, bom_size = bom_of(head) or (reading.encoding or "utf-8", 0)
    is_known = extension in _FORMATS
    if not is_known and not bom_size and _is_binary(head, encoding):
        return "binary"
    file = replace(file, encoding=encoding.removesuffix("-sig"), bom_size=bom_size)
    stream = as_utf8(stream, file)
    head = stream.peek()
    if not reading.encoding and len(head) > 8 and 3 * head.count(0) > len(head):
        raise InputError(f"{file.path} is binary, or UTF-16 without a BOM: {ENCODING_HINT}")
    return _probe_text(stream, replace(file, format=_text_format(declared, extension, head)))


def _table_format(head: bytes) -> str | None:
    if head.startswith(b"PAR1\x15"):
        return "parquet"
    return "arrow" if head.startswith(b"ARROW1\0\0") else None


def _is_binary(head: bytes, encoding: str) -> bool:
    if encoding.startswith(("utf-16", "utf-32")):
        return bool(_BINARY.match(head))
    return bool(_BINARY.match(head)) or 0 in head or 20 * len(_CONTROL.findall(head)) > len(head)


def _text_format(declared: str | None, extension: str, head: bytes) -> str:
    if declared in ("json", "jsonl") and b"}\r{" in head and b"\n" not in head.strip():
        return "json"  # lines that end in CR alone are a stream of values
    if declared == "json" or (declared == "jsonl" and re.match(rb"\s*(\[\s*\{|\{\s*\n)", head)):
        lines = head.strip().split(b"\n")
        is_by_line = head.lstrip()[:1] != b"[" and any(
            line.startswith(b"{") and is_json_object(line) for line in lines[:20]
        )
        is_one_long_line = len(lines) == 1 and re.match(rb"\s*\{", head)
        return "jsonl" if is_by_line or is_one_long_line else "json"
    if declared is None and (not extension or extension.isdigit()):  # such as part-00000
        return "jsonl" if is_json_object(head.partition(b"\n")[0]) else "text"
    return declared or "text"


def _probe_text(stream: Stream, file: CorpusFile) -> CorpusFile:
    head = stream.peek()
    whole = head[: whole_characters(head)]
    if not is_utf8(whole):
        lines = whole.splitlines()
        is_one_document = file.format == "text" and file.reading.documents == "file"
        if is_one_document or 4 * sum(not is_utf8(line) for line in lines) > len(lines):
            refuse_other_encoding(file, whole)
    return file if file.format == "text" else _PROBES[file.format](stream, file)
