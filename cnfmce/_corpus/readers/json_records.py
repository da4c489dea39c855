"""JSON Lines, and JSON files that hold an array of records."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.json as arrow_json

from cnfmce._base.errors import InputError
from cnfmce._base.strings import Strings
from cnfmce._base.text import to_bytes
from cnfmce._corpus.fields import named_field, text_field
from cnfmce._corpus.model import BATCH_BYTES, MAX_DOCUMENT_BYTES, CorpusFile, Split, too_large
from cnfmce._corpus.readers.tables import is_utf8
from cnfmce._corpus.statistics import INVALID_UTF8, ReadStatistics
from cnfmce._corpus.streams import LINE_END, Chunk, Position, open_text, read_chunks

_DECODER = json.JSONDecoder(parse_int=float)  # Python refuses very long integers
_SPACE = re.compile(r"[ \t\r\n]*")
_DEEP_OBJECTS = re.compile(rb'\{"[^"]*": ?(?:\{"[^"]*": ?){200}')
_PROBED_RECORDS = 200


def probe_json(file: CorpusFile) -> CorpusFile:
    split = Split(file, 0, 0)
    if file.format == "jsonl":
        chunks = read_chunks(split, LINE_END, 1 << 16)
        records = (record for chunk in chunks for record in _parse_lines(chunk, ReadStatistics()))
    else:
        records = (record for record in _parse_values(file, ReadStatistics()))
    names: dict[str, None] = {}
    strings: dict[str, None] = {}
    sample = []
    for _, record in islice(records, _PROBED_RECORDS):
        if isinstance(record, dict):
            sample.append(list(record))
            names |= dict.fromkeys(record)
            strings |= {name: None for name, value in record.items() if isinstance(value, str)}
            if named_field(record, file.reading.text_column or "text"):
                break
    if not sample:
        return replace(file, field=file.reading.text_column or "text")
    field = text_field(file.path, names, strings, file.reading.text_column)
    usual = {name: None for keys in sample if field in keys for name in keys}
    return replace(file, field=field, fields=tuple(usual))


def is_json_object(line: bytes) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(line.decode(errors="replace")), dict)
    return False


def read_json_lines(split: Split, stats: ReadStatistics) -> Iterator[Strings]:
    for chunk in read_chunks(split, LINE_END):
        documents = _parse_natively(chunk)
        if documents is None:
            documents = Strings.of(list(_texts(_parse_lines(chunk, stats), split.file, stats)))
        yield documents


def read_json_values(split: Split, stats: ReadStatistics) -> Iterator[Strings]:
    return in_batches(_texts(_parse_values(split.file, stats), split.file, stats))


def in_batches(documents: Iterable[bytes]) -> Iterator[Strings]:
    batch, size = [], 0
    for document in documents:
        batch.append(document)
        size += len(document) + 64
        if size >= BATCH_BYTES:
            yield Strings.of(batch)
            batch, size = [], 0
    yield Strings.of(batch)


def _parse_natively(chunk: Chunk) -> Strings | None:
    """The texts, if each line is a plain record. Anything odd is left to the careful parser."""
    data = chunk.data
    lines = data.count(b"\n") + (not data.endswith(b"\n"))
    is_object_a_line = data.startswith(b"{") and data.count(b"\n{") == lines - 1
    if not is_object_a_line or not is_utf8(data) or _may_be_deep(data):
        return None
    schema = pa.schema([(chunk.file.field, pa.large_string())])
    try:
        table = arrow_json.read_json(
            pa.BufferReader(data),
            arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
        )
    except pa.ArrowInvalid:
        return None
    column = table.column(0).combine_chunks().cast(pa.large_binary())
    is_plain = len(column) == lines and not column.null_count and is_utf8(column)
    return Strings.from_arrow(column) if is_plain else None


def _may_be_deep(data: bytes) -> bool:
    return b"[" * 200 in data or bool(_DEEP_OBJECTS.search(data))


def _parse_lines(chunk: Chunk, stats: ReadStatistics) -> Iterator[tuple[object, Any]]:
    at = 0
    for line in chunk.data.split(b"\n"):
        where = Position(chunk, at)
        at += len(line) + 1
        try:
            # Files that were joined keep their byte-order marks, and DOS ends a file with Ctrl-Z.
            if text := line.removeprefix(codecs.BOM_UTF8).strip(b" \t\r\x1a"):
                yield where, _DECODER.decode(text.decode())
        except UnicodeDecodeError:
            stats.reject(where, INVALID_UTF8)
        except ValueError:
            stats.reject(where, "malformed JSON")
        except RecursionError:
            raise _too_deep(where) from None


def _too_deep(where: object) -> InputError:
    return InputError(f"{where}: the JSON is nested too deeply. Flatten or remove that record")


def _texts(
    records: Iterable[tuple[object, Any]], file: CorpusFile, stats: ReadStatistics
) -> Iterator[bytes]:
    for where, record in records:
        text = record
        if isinstance(record, dict):
            name = named_field(record, file.field)
            if name is None:
                name = named_field(record, file.reading.text_column)
            # Spark leaves null fields out. A string under a new name may be the text, though.
            if name is None and any(
                isinstance(value, str) for key, value in record.items() if key not in file.fields
            ):
                stats.reject(where, f"no field {file.field!r}")
                continue
            text = None if name is None else record[name]
        elif file.fields:
            stats.reject(where, "not a JSON object")
            continue
        if text is None or isinstance(text, str):
            yield to_bytes(text or "")
        else:
            stats.reject(where, "the text is not a string")


def _parse_values(file: CorpusFile, stats: ReadStatistics) -> Iterator[tuple[object, Any]]:
    """The items of top-level arrays, and top-level values, without holding the file."""
    with open_text(file) as stream:
        for number, (value, source) in enumerate(_Values(stream, file), 1):
            where = f"{file.path}, record {number}"
            if source.isascii() or is_utf8(source.encode(errors="surrogateescape")):
                yield where, value
            else:
                stats.reject(where, INVALID_UTF8)


class _Values:
    """Yields each value with its source. Past a fault nothing can be trusted, so it is an error."""

    def __init__(self, stream: BinaryIO, file: CorpusFile) -> None:
        self._stream, self._file = stream, file
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._text, self._at, self._lines = "", 0, 1

    def __iter__(self) -> Iterator[tuple[Any, str]]:
        while first := self._peek():
            if first != "[":
                yield self._value()
                continue
            self._at += 1
            while self._peek() != "]":
                yield self._value()
                if self._peek() not in (",", "]"):
                    raise self._malformed("expected a comma or a closing bracket", self._at)
                self._at += self._peek() == ","
            self._at += 1

    def _read_more(self) -> bool:
        held = len(self._text) - self._at
        block = self._stream.read(max(1 << 16, held))
        if block:
            self._lines += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + self._decoder.decode(block), 0
        return bool(block)

    def _peek(self) -> str:
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _value(self) -> tuple[Any, str]:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except RecursionError:
                raise _too_deep(self._file.path) from None
            except json.JSONDecodeError as error:
                is_cut = error.pos + 16 > len(self._text) or error.msg.startswith("Unterminated")
                if is_cut and len(self._text) - self._at > MAX_DOCUMENT_BYTES:
                    raise too_large(self._file.path) from None
                if not is_cut or not self._read_more():
                    raise self._malformed(error.msg, error.pos) from None
                continue
            if end + 16 < len(self._text) or not self._read_more():  # a number may go on
                source, self._at = self._text[self._at : end], end
                return value, source

    def _malformed(self, fault: str, at: int) -> InputError:
        line = self._lines + self._text.count("\n", 0, at)
        return InputError(f"{self._file.path}, line {line}: malformed or truncated JSON ({fault})")
