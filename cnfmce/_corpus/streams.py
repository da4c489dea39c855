"""A file as a stream of UTF-8, whatever its compression and encoding, in whole records."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple, cast

import pyarrow as pa

from cnfmce._base.errors import InputError
from cnfmce._corpus.model import BATCH_BYTES, MAX_DOCUMENT_BYTES, CorpusFile, Split, too_large

LINE_END = re.compile(rb"\n")
BLANK_LINE = re.compile(rb"\n\r?\n")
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
    return next((name for name, magic in _MAGIC.items() if re.match(magic, head)), None)


def bom_of(head: bytes) -> tuple[str, int] | None:
    return next(((name, len(bom)) for bom, name in _BOMS.items() if head.startswith(bom)), None)


@contextmanager
def naming_faults(file: CorpusFile) -> Iterator[None]:
    """Give whatever a decompressor, a decoder or Arrow raises the name of the file."""
    try:
        yield
    except UnicodeError as error:
        reason = getattr(error, "reason", error)
        raise InputError(
            f"{file.path} is not valid {file.encoding} ({reason}): check --encoding"
        ) from None
    except (EOFError, OSError, zlib.error, lzma.LZMAError, pa.ArrowInvalid) as error:
        is_system = (isinstance(error, OSError) and error.errno) or "AWS Error" in str(error)
        fault = "cannot be read" if is_system else "is truncated or damaged"
        raise InputError(f"{file.path} {fault}: {error}") from None


@contextmanager
def open_bytes(file: CorpusFile) -> Iterator[BinaryIO]:
    """The file, decompressed."""
    with naming_faults(file), file.path.open() as raw:
        if file.compression == "zst":
            yield pa.CompressedInputStream(raw, "zstd")
        elif file.compression:
            module: Any = {"gz": gzip, "bz2": bz2, "xz": lzma}[file.compression]
            yield module.open(raw)
        else:
            yield raw


@contextmanager
def open_text(file: CorpusFile) -> Iterator[BinaryIO]:
    """The file's text as UTF-8, without its byte-order mark."""
    with open_bytes(file) as stream:
        stream.read(file.bom_size)
        if file.encoding == "utf-8":
            yield stream
        else:
            yield cast(BinaryIO, io.BufferedReader(_Transcoder(stream, file.encoding)))


class _Transcoder(io.RawIOBase):
    def __init__(self, stream: BinaryIO, encoding: str) -> None:
        blocks = iter(lambda: stream.read(1 << 16), b"")
        self._texts = codecs.iterdecode(blocks, encoding)
        self._ready = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._ready = self._ready or memoryview(next(self._texts, "").encode())
        size = min(len(buffer), len(self._ready))
        buffer[:size], self._ready = self._ready[:size], self._ready[size:]
        return size


class Chunk(NamedTuple):
    """Whole records. `line` is the number of the first, or None in the middle of a file."""

    data: bytes
    file: CorpusFile
    offset: int
    line: int | None


class Position(NamedTuple):
    """A place in a chunk. Lines are only counted for the few that are shown."""

    chunk: Chunk
    at: int

    def __str__(self) -> str:
        data, file, offset, line = self.chunk
        if line is None:
            return f"{file.path}, byte {offset + self.at}"
        return f"{file.path}, line {line + data.count(10, 0, self.at)}"


def read_chunks(
    split: Split, boundary: re.Pattern[bytes], block_bytes: int = BATCH_BYTES
) -> Iterator[Chunk]:
    """A split runs from the first boundary at or after its start to the first after its stop."""
    with open_text(split.file) as stream:
        offset, stop = split.file.bom_size, 1 << 62
        if split.start or split.stop is not None:
            if split.start:
                offset = _next_boundary(stream, boundary, split.start, split.stop)
            if split.stop is not None and offset < split.file.size:
                stop = _next_boundary(stream, boundary, split.stop, None)
            if offset >= min(stop, split.file.size):
                return
            stream.seek(offset)
        line = None if split.start else 1
        held = bytearray()
        while True:
            block = stream.read(min(block_bytes, stop - offset - len(held)))
            end = _last_boundary(block, boundary)
            if block and not end:
                held += block
                if len(held) > MAX_DOCUMENT_BYTES:
                    raise too_large(split.file.path)
                continue
            data, held = b"".join([held, block[:end]]), bytearray(block[end:])
            if data:
                yield Chunk(data, split.file, offset, line)
            if not block:
                return
            offset += len(data)
            line = line and line + data.count(10)


def _next_boundary(stream: BinaryIO, boundary: re.Pattern[bytes], at: int, stop: int | None) -> int:
    """Where the first boundary from `at` ends. Far past any file if none starts before `stop`."""
    while stop is None or at < stop:
        stream.seek(at)
        block = stream.read((1 << 16) + 2)
        if found := boundary.search(block):
            return at + found.end()
        if len(block) <= 2:
            break
        at += 1 << 16
    return 1 << 62


def _last_boundary(block: bytes, boundary: re.Pattern[bytes]) -> int:
    at = len(block)
    while (at := block.rfind(b"\n", 0, at)) >= 0:
        if found := boundary.match(block, at):
            return found.end()
    return 0
