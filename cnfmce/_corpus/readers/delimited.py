"""CSV and TSV files."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from cnfmce._base.errors import InputError
from cnfmce._base.strings import Strings
from cnfmce._corpus.fields import named_field, text_field
from cnfmce._corpus.model import MAX_DOCUMENT_BYTES, CorpusFile, Split, in_batches, too_large
from cnfmce._corpus.statistics import INVALID_UTF8, ReadStatistics
from cnfmce._corpus.streams import Stream

_NUMBER = re.compile(r"[-+\d.,:/ eE]*")
_NAME = re.compile(r"\s*[\w-]{1,40}\s*")
_PROBED_ROWS = 30


def probe_delimited(stream: Stream, file: CorpusFile) -> CorpusFile:
    """Find the delimiter and the header, which may have a title above it."""
    head = stream.peek()  # csv.Sniffer takes a letter for the delimiter of a single column
    usual = "\t" if file.format == "tsv" else ","
    tables = {mark: _first_rows(head, mark) for mark in dict.fromkeys(usual + ",;\t|")}
    wanted = file.reading.text_column
    for delimiter, rows in tables.items():
        for number, row in enumerate(rows):
            is_widest = all(_width(above) < _width(row) for above in rows[:number])
            if is_widest and (name := named_field(row, wanted)):
                return _with_header(file, delimiter, number, row, name)
    delimiter = max(tables, key=lambda mark: min(map(len, filter(any, tables[mark])), default=0))
    rows = tables[delimiter]
    if not any(map(any, rows)):
        return file
    number = list(map(any, rows)).index(True)
    header, body = rows[number], rows[number + 1 :]
    strings = [
        name
        for column, name in enumerate(header)
        if not all(_NUMBER.fullmatch(row[column]) for row in body if column < len(row))
    ]
    # Without a header, the first document would be taken for one and lost.
    has_header = all(_NAME.fullmatch(name) and not name.isdigit() for name in header if name)
    name = text_field(file.path, header, strings if has_header else [], wanted)
    return _with_header(file, delimiter, number, header, name)


def _with_header(
    file: CorpusFile, delimiter: str, number: int, header: list[str], name: str
) -> CorpusFile:
    if header.count(name) > 1:
        raise InputError(f"{file.path} has two fields named {name!r}")
    if len(header) > 1 and all(cell.startswith(" ") for cell in header[1:]):
        file, name = replace(file, is_spaced=True), name.lstrip(" ")
        header = [cell.lstrip(" ") for cell in header]
    return replace(file, delimiter=delimiter, header_row=number, fields=tuple(header), field=name)


def _first_rows(head: bytes, delimiter: str) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):
        lines = io.StringIO(head.decode(errors="surrogateescape"), newline="")
        rows.extend(islice(csv.reader(lines, delimiter=delimiter), _PROBED_ROWS))
    return rows


def _width(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def read_delimited(stream: Stream, split: Split, stats: ReadStatistics) -> Iterator[Strings]:
    return in_batches(_texts(stream, split, stats) if split.file.fields else [])


def _texts(stream: Stream, split: Split, stats: ReadStatistics) -> Iterator[bytes]:
    file, header = split.file, list(split.file.fields)
    column, width = header.index(file.field), len(header)
    for where, row in islice(_rows(stream, split), file.header_row + 1, None):
        is_blank = not any(row) or (len(row) < width and not "".join(row).strip(" \t\x1a"))
        if is_blank or row == header:
            stats.empty += 1
        elif len(row) < width or any(row[width:]):
            stats.reject(where, f"{len(row)} fields where the header has {width}")
        else:
            try:
                yield row[column].encode()
            except UnicodeEncodeError:
                stats.reject(where, INVALID_UTF8)


def _rows(stream: Stream, split: Split) -> Iterator[tuple[str, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_DOCUMENT_BYTES))
    text = io.TextIOWrapper(stream, "utf-8", "surrogateescape", newline="")
    lines = iter(lambda: text.readline(MAX_DOCUMENT_BYTES + 1), "")
    delimiter, is_spaced = split.file.delimiter, split.file.is_spaced
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=is_spaced, strict=True)
    while True:
        where = f"{split.file.path}, line {reader.line_num + 1}"
        try:
            yield where, next(reader)
        except StopIteration:
            return
        except csv.Error as error:  # after a stray quote, no later row can be trusted
            if "field limit" in str(error):
                raise too_large(where) from None
            raise InputError(
                f"{where}: a quote is not closed or not doubled, or the file is truncated ({error})"
            ) from None
