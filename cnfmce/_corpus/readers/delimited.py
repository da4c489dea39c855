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
from cnfmce._corpus.datatypes import MAX_DOCUMENT_BYTES, CorpusFile, Section, too_large
from cnfmce._corpus.fields import LABEL, NAMES_OF_TEXT, Field, named_field, usual_field
from cnfmce._corpus.groups import batches_of
from cnfmce._corpus.readers.chats import chat_document
from cnfmce._corpus.readers.quotes import NO_QUOTING_HINT, QuoteWatch
from cnfmce._corpus.readers.records import BETWEEN_TEXTS
from cnfmce._corpus.readers.turns import BadRecordError
from cnfmce._corpus.statistics import INVALID_UTF8, ReadStatistics
from cnfmce._corpus.streams import Stream
from cnfmce._corpus.unread import weighed

_NUMBER = re.compile(r"[-+\d.,:/ eE]*")
_SENTENCE = re.compile(r"\s.*[.!]\s*$|[。！]|.{100}")
_NAMES_OF_A_COLUMN = ("label", "sentence", "review", "message", "tweet", "description", "input")
_CHARACTERS_SHOWN = 60
_PROBED_ROWS = 30


def probe_delimited(stream: Stream, file: CorpusFile) -> CorpusFile:
    """Find the delimiter and the header, which may have a title above it.

    csv.Sniffer would take a letter for the delimiter of a single column of prose.
    """
    head = stream.peek().decode(errors="surrogateescape")
    marks = "\t,;|" if file.format == "tsv" else ",;\t|"
    tables = {mark: _first_rows(head, replace(file, delimiter=mark)) for mark in marks}
    wanted = file.reading.text_column
    for delimiter, rows in tables.items() if file.reading.header is not False else ():
        for number, row in enumerate(rows):
            is_widest = all(_width(above) < _width(row) for above in rows[:number])
            if is_widest and (named_field(row, *wanted) if wanted else usual_field(row)):
                return _with_header(replace(file, delimiter=delimiter), rows, number)
    delimiter = max(tables, key=lambda mark: min(map(len, filter(any, tables[mark])), default=0))
    rows = tables[delimiter]
    if not any(map(any, rows)):
        return file
    return _with_header(replace(file, delimiter=delimiter), rows, list(map(any, rows)).index(True))


def _with_header(file: CorpusFile, rows: list[list[str]], number: int) -> CorpusFile:
    """Take the row of this number as the header or, in a file without one, as the first row."""
    first, wanted = rows[number], file.reading.text_column
    is_spaced = len(first) > 1 and all(cell.startswith(" ") for cell in first[1:])
    names = [cell.lstrip(" ") for cell in first] if is_spaced else first
    if file.reading.header is False:
        names, number = [str(column + 1) for column in range(len(first))], -1
    body = rows[number + 1 :]
    is_numeric = [
        all(_NUMBER.fullmatch(row[column]) for row in body if column < len(row))
        for column in range(len(names))
    ]
    needs_known_names = file.reading.as_chats and not wanted
    if file.reading.header is None and not usual_field(names) and not needs_known_names:
        "".join(names).encode()  # a header in another encoding fails here, and is refused as such
        if _may_be_data(names, is_numeric, is_named=bool(wanted)):
            raise InputError(
                f"{file.path}: the header seems to be missing, for its first row starts with "
                f"{file.delimiter.join(first)[:_CHARACTERS_SHOWN]!r}.\nTo read every row, give "
                "--no-header, and the text's column by its number, as in --text-column "
                f"{max(range(len(first)), key=lambda at: len(first[at])) + 1}. "
                "If that row is the header, give --header; if it is a title, name the text's column"
            )
    fields: dict[tuple[str, ...], Field] = {
        (name,): Field("numbers" if numeric else "string")
        for name, numeric in zip(names, is_numeric, strict=True)
    }
    file = replace(file, is_spaced=is_spaced, header_row=number, fields=tuple(names))
    return file.with_text_in(fields, wanted)


def _may_be_data(cells: list[str], is_numeric: list[bool], *, is_named: bool) -> bool:
    """Tell whether a first row may be a document, which would be lost as a header."""
    above_numbers = [
        cell for cell, numeric in zip(cells, is_numeric, strict=True) if numeric and cell
    ]
    if not all(map(_NUMBER.fullmatch, above_numbers)):
        return False
    if above_numbers or any(map(_SENTENCE.search, cells)):
        return True
    is_known = named_field(cells, *NAMES_OF_TEXT, *_NAMES_OF_A_COLUMN) or any(
        map(LABEL.fullmatch, cells)
    )
    return not is_named and not is_known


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


def read_delimited(stream: Stream, section: Section, stats: ReadStatistics) -> Iterator[Strings]:
    file = section.file
    records = _records(stream, file, stats) if file.fields else ()
    return batches_of(weighed(records, file, stats), file)


def _records(
    stream: Stream, file: CorpusFile, stats: ReadStatistics
) -> Iterator[tuple[dict[str, str], bytes, int]]:
    """Yield each row that is not bad, with its document and the most bytes that it may have."""
    header, width = list(file.fields), len(file.fields)
    columns = [header.index(name) for (name,) in file.text_fields]
    for line, row in _rows(stream, file, columns, stats):
        is_blank = not any(row) or (len(row) < width and not "".join(row).strip(" \t\x1a"))
        if is_blank or (row == header and file.header_row >= 0):
            stats.empty += 1
            continue
        try:
            if len(row) == width or (len(row) > width and not any(row[width:])):
                record = dict(zip(header, row))  # noqa: B905
                if file.reading.as_chats:
                    document = chat_document(record, file, stats)
                elif len(columns) == 1:
                    document = row[columns[0]].encode()
                else:
                    document = BETWEEN_TEXTS.join([row[at].encode() for at in columns if row[at]])
                yield record, document, 4 * sum(map(len, row))
                continue
            fault = f"{len(row)} fields where the header has {width}"
        except UnicodeEncodeError:
            fault = INVALID_UTF8
        except BadRecordError as error:
            fault = error.reason
        size = len(file.delimiter.join(row).encode(errors="surrogateescape"))
        stats.reject(f"{file.path}, line {line}", fault, size)


def _rows(
    stream: Stream, file: CorpusFile, columns: Sequence[int], stats: ReadStatistics
) -> Iterator[tuple[int, list[str]]]:
    """Yield the rows below the header, each with the number of its first line."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_DOCUMENT_BYTES))
    text = io.TextIOWrapper(stream, "utf-8", "surrogateescape", newline="")
    lines_of_row: list[str] = []

    def lines() -> Iterator[str]:
        while line := text.readline(MAX_DOCUMENT_BYTES + 1):
            if len(line) > MAX_DOCUMENT_BYTES:
                raise too_large(file.path)
            stats.record_bytes += len(line)  # at least
            lines_of_row.append(line)
            yield line

    parser, quotes = _parser(lines(), file, strict=True), QuoteWatch(file, columns)
    line = 1
    try:
        for number, row in enumerate(parser):
            if number == file.header_row:
                quotes.see_header(lines_of_row[0])
            elif number > file.header_row:
                quotes.check(line, lines_of_row, row)
                yield line, row
            lines_of_row.clear()
            line = parser.line_num + 1
    except csv.Error as error:  # after a stray quote, no later row can be trusted
        fault = f"a quote is not closed or not doubled, or the file is truncated ({error})"
        if "field limit" in str(error):
            fault = f"a quote opens a text of more than {MAX_DOCUMENT_BYTES >> 20} MB: break it up"
        raise InputError(f"{file.path}, line {line}: {fault}.\n{NO_QUOTING_HINT}") from None
