"""JSON Lines."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json as arrow_json

from cnfmce._base.strings import Strings
from cnfmce._corpus.chunks import LINE_END, Chunk, Position, read_chunks
from cnfmce._corpus.fields import REPLIES
from cnfmce._corpus.groups import batches_of
from cnfmce._corpus.model import CorpusFile, Split
from cnfmce._corpus.readers.json_long_texts import LongTexts
from cnfmce._corpus.readers.json_records import DECODER, probe_records, texts_of, too_deep
from cnfmce._corpus.readers.tables import is_utf8
from cnfmce._corpus.statistics import INVALID_UTF8, ReadStatistics
from cnfmce._corpus.streams import Stream

_PROBED_BYTES = 1 << 12  # at a time
_DEEP = 200  # Arrow's parser recurses without a limit, and would crash on far deeper nesting
_DEEP_OBJECTS = re.compile(rb'\{"[^"]*": ?(?:\{"[^"]*": ?){%d}' % _DEEP)
# The group is a string or null. The rest is a bare word such as nan, n/a or -Inf.
_BARE_WORD = re.compile(r'("(?:[^"\\]++|\\.)*+"?|null(?=[\s,\]}]))|-?(?:n|Inf|NaN)[^\s",:\[\]{}]*')


def probe_json_lines(stream: Stream, file: CorpusFile) -> CorpusFile:
    chunks = read_chunks(stream, Split(file, 0, 0), LINE_END, _PROBED_BYTES)
    short = (chunk._replace(data=LongTexts(chunk.data).short) for chunk in chunks)
    records = (record for chunk in short for _, record in _parse_lines(chunk, ReadStatistics()))
    return probe_records(records, file, file.reading.text_column)


def is_json_object(line: bytes) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(_decode(line.decode(errors="replace")), dict)
    return False


def read_json_lines(stream: Stream, split: Split, stats: ReadStatistics) -> Iterator[Strings]:
    for chunk in read_chunks(stream, split, LINE_END):
        file, long_texts = split.file, LongTexts(chunk.data)
        chunk = chunk._replace(data=long_texts.short)
        documents = None if long_texts or file.needs_records else _parse_natively(chunk)
        if documents is None:
            found = texts_of(_parse_lines(chunk, stats), file, stats)
            yield from batches_of(((r, long_texts.put_back(text)) for r, text in found), file)
        else:
            yield documents


def _parse_natively(chunk: Chunk) -> Strings | None:
    """The texts, if each line is a plain record. Anything odd is left to the careful parser."""
    data, name = chunk.data, chunk.file.plain_field
    array = np.frombuffer(data, np.uint8)
    starts = np.append(0, np.flatnonzero(array[:-1] == ord("\n")) + 1)  # of the lines
    is_object_a_line = (array[starts] == ord("{")).all()
    if name is None or not is_object_a_line or not is_utf8(data) or _may_be_nested(data):
        return None
    schema = pa.schema([(name, pa.large_string())])
    try:
        table = arrow_json.read_json(
            pa.BufferReader(data),
            arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
        )
    except pa.ArrowInvalid:
        return None
    column = table.column(0).chunk(0).cast(pa.large_binary())
    is_plain = len(column) == len(starts) and not column.null_count and is_utf8(column)
    return Strings.from_arrow(column) if is_plain else None


def _may_be_nested(data: bytes) -> bool:
    """With replies, which are text too, or more deeply than Arrow can parse."""
    return (
        f'"{REPLIES}"'.encode() in data or b"[" * _DEEP in data or bool(_DEEP_OBJECTS.search(data))
    )


def _decode(line: str) -> Any:
    """Some versions of Arrow let bare words pass in the fields that they skip. So we always do, or
    a record's fate would depend on the version, and on which parser its neighbours call for."""
    try:
        return DECODER.decode(line)
    except ValueError:
        return DECODER.decode(_BARE_WORD.sub(lambda found: found[1] or "NaN", line))


def _parse_lines(chunk: Chunk, stats: ReadStatistics) -> Iterator[tuple[object, Any]]:
    at = 0
    for line in chunk.data.split(b"\n"):
        where = Position(chunk, at)
        at += len(line) + 1
        try:
            # Files that were joined keep their byte-order marks, and DOS ends a file with Ctrl-Z.
            if text := line.removeprefix(codecs.BOM_UTF8).strip(b" \t\r\x1a"):
                yield where, _decode(text.decode())
        except UnicodeDecodeError:
            stats.reject(where, INVALID_UTF8)
        except ValueError:
            stats.reject(where, "malformed JSON")
        except RecursionError:
            raise too_deep(where) from None
