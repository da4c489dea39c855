"""CSV and TSV files. Arrow's reader accepts a quote that is never closed, so `csv` reads them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from cnfmce._base.errors import InputError
from cnfmce._base.strings import Strings
from cnfmce._corpus.fields import Field, choose_fields, named_field, usual_field
from cnfmce._corpus.groups import batches_of
from cnfmce._corpus.model import MAX_DOCUMENT_BYTES, CorpusFile, Split, too_large
from cnfmce._corpus.readers.quotes import NO_QUOTING_HINT, QuoteWatch
from cnfmce._corpus.readers.records import BETWEEN_TEXTS
from cnfmce._corpus.statistics import INVALID_UTF8, ReadStatistics
from cnfmce._corpus.streams import Stream

_NUMBER = re.compile(r"[-+\d.,:/ eE]*")
_NAME = re.compile(r"\s*[\w-]{1,40}\s*")
_PROBED_ROWS = 30


def probe_delimited(stream: Stream, file: CorpusFile) -> CorpusFile:
    """Find the delimiter and the header, which may have a title above it.

    csv.Sniffer would take a letter for the delimiter of a single column of prose.
    """
    head = stream.peek().decode(errors="surrogateescape")
    marks = "\t,;|" if file.format == "tsv" else ",;\t|"
    tables = {mark: _first_rows(head, replace(file, delimiter=mark)) for mark in marks}
    wanted = file.reading.text_column
    for delimiter, rows in tables.items():
        for number, row in enumerate(rows):
            is_widest = all(_width(above) < _width(row) for above in rows[:number])
            if is_widest and (named_field(row, *wanted) if wanted else usual_field(row)):
                return _with_header(replace(file, delimiter=delimiter), number, row, row)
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
    if not all(_NAME.fullmatch(name) and not name.isdigit() for name in header if name):
        strings = []
    return _with_header(replace(file, delimiter=delimiter), number, header, strings)


def _with_header(
    file: CorpusFile, number: int, header: list[str], strings: list[str]
) -> CorpusFile:
    is_spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    names = [cell.lstrip(" ") for cell in header] if is_spaced else header
    fields: dict[tuple[str, ...], Field] = {
        (name,): Field("string" if cell in strings else "numbers")
        for name, cell in zip(names, header, strict=True)
    }
    paths = choose_fields(file.path, fields, file.reading.text_column)
    for (name,) in paths:
        if names.count(name) > 1:
            raise InputError(f"{file.path} has two fields named {name!r}")
    file = replace(file, is_spaced=is_spaced, header_row=number, fields=tuple(names))
    return file.with_text_in(fields, paths)


def _first_rows(head: str, file: CorpusFile) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(
            islice(_parser(io.StringIO(head, newline=""), file, strict=False), _PROBED_ROWS)
        )
    return rows


def _parser(lines: Iterable[str], file: CorpusFile, *, strict: bool) -> Any:
    return csv.reader(
        lines,
        delimiter=file.delimiter,
        skipinitialspace=file.is_spaced,
        quoting=csv.QUOTE_NONE if file.reading.quoting is False else csv.QUOTE_MINIMAL,
        strict=strict,
    )


def _width(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def read_delimited(stream: Stream, split: Split, stats: ReadStatistics) -> Iterator[Strings]:
    file = split.file
    return batches_of(_rows_and_texts(stream, file, stats) if file.fields else [], file)


def _rows_and_texts(
    stream: Stream, file: CorpusFile, stats: ReadStatistics
) -> Iterable[tuple[list[str], bytes]]:
    header, width = list(file.fields), len(file.fields)
    columns = [header.index(name) for (name,) in file.text_fields]
    for where, row in _rows(stream, file, columns):
        is_blank = not any(row) or (len(row) < width and not "".join(row).strip(" \t\x1a"))
        if is_blank or row == header:
            stats.empty += 1
        elif len(row) < width or any(row[width:]):
            stats.reject(where, f"{len(row)} fields where the header has {width}")
        else:
            try:
                yield row, BETWEEN_TEXTS.join([row[at].encode() for at in columns if row[at]])
            except UnicodeEncodeError:
                stats.reject(where, INVALID_UTF8)


def _rows(
    stream: Stream, file: CorpusFile, columns: Sequence[int]
) -> Iterator[tuple[str, list[str]]]:
    """The rows below the header, each with its place."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_DOCUMENT_BYTES))
    text = io.TextIOWrapper(stream, "utf-8", "surrogateescape", newline="")
    lines_of_row: list[str] = []

    def lines() -> Iterator[str]:
        while line := text.readline(MAX_DOCUMENT_BYTES + 1):
            if len(line) > MAX_DOCUMENT_BYTES:
                raise too_large(file.path)
            lines_of_row.append(line)
            yield line

    parser, quotes = _parser(lines(), file, strict=True), QuoteWatch(file, columns)
    where = f"{file.path}, line 1"
    try:
        for number, row in enumerate(parser):
            if number == file.header_row:
                quotes.see_header(lines_of_row[0])
            elif number > file.header_row:
                quotes.check(where, lines_of_row, row)
                yield where, row
            lines_of_row.clear()
            where = f"{file.path}, line {parser.line_num + 1}"
    except csv.Error as error:  # after a stray quote, no later row can be trusted
        fault = f"a quote is not closed or not doubled, or the file is truncated ({error})"
        if "field limit" in str(error):
            fault = f"a quote opens a text of more than {MAX_DOCUMENT_BYTES >> 20} MB: break it up"
        raise InputError(f"{where}: {fault}.\n{NO_QUOTING_HINT}") from None
