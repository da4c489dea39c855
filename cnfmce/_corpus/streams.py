"""A file as a stream of UTF-8, whatever its compression and encoding."""

import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import pyarrow as pa

from cnfmce._base.errors import InputError
from cnfmce._corpus.model import CorpusFile

Stream: TypeAlias = io.BufferedReader
HEAD_BYTES = 1 << 16  # what `peek` shows of a stream
_MAGIC = {
    "gz": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\x00",
    "zst": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
}
_BOMS = {  # UTF-32's little-endian mark starts with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


def compression_of(head: bytes) -> str | None:
    """Libraries go by the extension, and would read a misnamed file as garbage."""
    return next((name for name, magic in _MAGIC.items() if re.match(magic, head)), None)


def bom_of(head: bytes) -> tuple[str, int] | None:
    return next(((name, len(bom)) for bom, name in _BOMS.items() if head.startswith(bom)), None)


@contextmanager
def naming_faults(file: CorpusFile) -> Iterator[None]:
    """Give whatever a decompressor, a decoder or Arrow raises the name of the file."""
    try:
        yield
    except UnicodeError as error:
        encoding, reason = getattr(error, "encoding", "text"), getattr(error, "reason", error)
        raise InputError(
            f"{file.path} is not valid {encoding} ({reason}): check --encoding"
        ) from None
    except (EOFError, OSError, zlib.error, lzma.LZMAError, pa.ArrowInvalid) as error:
        is_system = (isinstance(error, OSError) and error.errno) or "AWS Error" in str(error)
        fault = "cannot be read" if is_system else "is truncated or damaged"
        raise InputError(f"{file.path} {fault}: {error}") from None


def decompressed(raw: Any, compression: str | None) -> Stream:
    if compression == "gz":  # Arrow refuses the zeros with which some writers pad a file
        raw = gzip.open(raw)  # noqa: SIM115
    elif compression == "xz":
        raw = lzma.open(raw)  # noqa: SIM115
    elif compression:
        raw = pa.CompressedInputStream(raw, "zstd" if compression == "zst" else compression)
    return io.BufferedReader(raw, HEAD_BYTES)


def as_utf8(stream: Stream, file: CorpusFile) -> Stream:
    """The text, without its byte-order mark."""
    stream.read(file.bom_size)
    if file.encoding == "utf-8":
        return stream
    text = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), file.encoding, "utf-8")
    return io.BufferedReader(text, HEAD_BYTES)


@contextmanager
def open_text(file: CorpusFile) -> Iterator[Stream]:
    with naming_faults(file), file.path.open() as raw:
        yield as_utf8(decompressed(raw, file.compression), file)
