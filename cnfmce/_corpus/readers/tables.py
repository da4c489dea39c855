"""Arrow columns as documents, for Parquet, ORC, Arrow IPC and DataFrames."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from cnfmce._base.strings import Strings
from cnfmce._corpus.datatypes import BATCH_BYTES, CorpusFile
from cnfmce._corpus.fields import (
    LABEL,
    SPEAKER_OF_A_TURN,
    TOOL_DEFINITIONS,
    Field,
    FieldPath,
    check_holds_text,
    holds_replies,
)
from cnfmce._corpus.groups import batches_of, group_columns
from cnfmce._corpus.readers.chats import chat_document
from cnfmce._corpus.readers.records import document_of
from cnfmce._corpus.readers.turns import BadRecordError
from cnfmce._corpus.statistics import INVALID_UTF8, ReadStatistics
from cnfmce._corpus.unread import may_hide_prose, sample_of, weigh

_JSON = "extension<arrow.json>"  # `datasets` saves turns so if their keys differ
_AS_BYTES = {pa.string(): pa.binary(), pa.large_string(): pa.large_binary()}
_SHORT_BYTES = 1 << 16  # Python checks less than this sooner than Arrow is called


def with_columns(file: CorpusFile, schema: Any) -> CorpusFile:
    """Choose the file's text fields from the schema of its table."""
    fields = dict(_fields_of(schema, ()))
    file = replace(file, fields=tuple(schema.names)).with_text_in(fields, file.reading.text_column)
    for path in file.text_fields:
        check_holds_text(file.path, fields, path)
    others = {
        path[0]
        for path, field in fields.items()
        if field.kind in ("string", "JSON", "map") and not LABEL.search(path[-1])
        if schema.names.count(path[0]) == 1 and not file.reading.text_column
    }
    return replace(file, other_columns=tuple(sorted(others - {*text_columns(file, schema)})))


def _fields_of(columns: Iterable[Any], parent: FieldPath) -> Iterator[tuple[FieldPath, Field]]:
    for column in columns:
        path, values = (*parent, column.name), column.type
        while pa.types.is_dictionary(values) or _is_list(values):
            values = values.value_type
        kind = str(values).removeprefix("large_").removesuffix("_view")
        if pa.types.is_map(values) and "string" in str(values.key_type):
            kind = "map"
        if str(values) == _JSON:
            kind = "JSON"
        if pa.types.is_struct(values):
            kind = "struct"
            yield from _fields_of(values, path)
        is_list = pa.types.is_nested(column.type) and not pa.types.is_struct(column.type)
        yield path, Field(kind, is_list)


def _is_list(kind: Any) -> bool:
    return pa.types.is_nested(kind) and hasattr(kind, "value_type") and not pa.types.is_map(kind)


def text_columns(file: CorpusFile, schema: Any) -> list[str]:
    if file.reading.as_chats:  # every field counts
        return list(schema.names)
    fields, names = dict(_fields_of(schema, ())), [path[0] for path in file.text_fields]
    if any(fields[name,].is_list for name in names):  # a chat
        names += [name for name in schema.names if name in TOOL_DEFINITIONS]
    if replies := [name for name in schema.names if holds_replies(fields, (name,))]:
        names += [*replies, *(name for name in schema.names if name in SPEAKER_OF_A_TURN)]
    return list(dict.fromkeys(names + group_columns(file)))


def columns_to_read(file: CorpusFile, schema: Any) -> list[str]:
    return list(dict.fromkeys([*text_columns(file, schema), *file.other_columns]))


def read_tables(
    batches: Iterable[Any], file: CorpusFile, stats: ReadStatistics, where: object, row: int = 0
) -> Iterator[Strings]:
    """Yield the documents of record batches that hold `columns_to_read`.

    `row` numbers the first.
    """
    for whole in batches:
        _check_layout(whole)
        names = text_columns(file, whole.schema) if file.other_columns else whole.schema.names
        for batch in slices_of(whole):
            texts = batch.select(names)
            kind = texts.schema.types[0]
            is_plain = len(names) == 1 and not pa.types.is_nested(kind) and str(kind) != _JSON
            if is_plain and file.group_column is None and not file.reading.as_chats:
                found = [valid_strings(texts.column(0), stats, where, row)]
            else:
                found = list(batches_of(_documents(texts, file, stats, where, row), file))
            read_bytes = sum(len(documents.data) for documents in found)
            has_more = file.other_columns or not is_plain
            if has_more and may_hide_prose(file, batch.nbytes, read_bytes):
                _weigh_rows(batch, file, stats)
            yield from found
            row += len(batch)


def _weigh_rows(batch: Any, file: CorpusFile, stats: ReadStatistics) -> None:
    for place, times in sample_of(len(batch), lambda rows: batch.slice(0, rows).nbytes, stats):
        for pair in _documents(batch.slice(place, 1), file, ReadStatistics(), "", 0):
            weigh(*pair, times, stats)


def slices_of(table: Any) -> Iterator[Any]:
    """Yield runs of rows of about BATCH_BYTES each. Nothing is copied."""
    size = max(1, BATCH_BYTES * len(table) // max(table.nbytes, 1))
    return (table.slice(start, size) for start in range(0, len(table), size))


def _check_layout(batch: Any) -> None:
    """Refuse a batch whose offsets are damaged.

    Arrow trusts a file's offsets, and crashes on wrong ones. Invalid text is a bad record.
    """
    for column in batch.columns:
        try:
            (column.view(_AS_BYTES[column.type]) if column.type in _AS_BYTES else column).validate(
                full=True
            )
        except pa.ArrowInvalid as error:
            if "UTF8" not in str(error):
                raise


def _documents(
    batch: Any, file: CorpusFile, stats: ReadStatistics, where: object, first_row: int
) -> Iterator[tuple[Any, bytes]]:
    has_json, row_type = (
        any(_JSON in str(kind) for kind in batch.schema.types),
        pa.struct(batch.schema),
    )
    for row, record in enumerate(_records(batch), first_row + 1):
        try:
            if record is None:
                raise BadRecordError(INVALID_UTF8)
            record = _parsed(record, row_type) if has_json else record
            if file.reading.as_chats:
                document = chat_document(record, file, stats)
            else:
                document = document_of(record, file.text_fields, stats.not_text)
            if not is_utf8(document):  # from a column of bytes
                raise BadRecordError(INVALID_UTF8)
            yield record, document
        except BadRecordError as error:
            stats.reject(
                f"{where}, row {row}", error.reason, batch.slice(row - first_row - 1, 1).nbytes
            )


def _records(batch: Any) -> list[Any]:
    """Return the rows, with None for each that holds an invalid string."""
    try:
        return list(batch.to_pylist())
    except UnicodeDecodeError:  # Arrow converts all rows or none
        if len(batch) == 1:
            return [None]
        return [_records(batch.slice(row, 1))[0] for row in range(len(batch))]


def _parsed(value: Any, kind: Any) -> Any:
    """Parse all that has Arrow's JSON type inside the value."""
    if value is None:
        return None
    if pa.types.is_struct(kind):
        return {field.name: _parsed(value[field.name], field.type) for field in kind}
    if _is_list(kind):
        return [_parsed(item, kind.value_type) for item in value]
    try:
        return json.loads(value) if str(kind) == _JSON else value
    except (ValueError, RecursionError):
        raise BadRecordError("malformed JSON") from None


def valid_strings(column: Any, stats: ReadStatistics, where: object, first_row: int) -> Strings:
    """Return a column's texts. Nulls and invalid UTF-8 are left out, and counted in `stats`."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    column = column.cast(pa.large_binary())
    stats.empty += column.null_count
    if is_utf8(column):
        return Strings.from_arrow(column.drop_null() if column.null_count else column)
    documents = []
    for row, document in enumerate(column.to_pylist(), first_row + 1):
        if document is not None and is_utf8(document):
            documents.append(document)
        elif document is not None:
            stats.reject(f"{where}, row {row}", INVALID_UTF8, len(document))
    return Strings.of(documents)


def is_utf8(data: Any) -> bool:
    """Tell whether bytes, or all values of an Arrow array of large binaries, are valid UTF-8."""
    try:
        if isinstance(data, bytes) and len(data) < _SHORT_BYTES:
            data.decode()
        else:
            array = Strings.of([data]).to_arrow() if isinstance(data, bytes) else data
            array.view(pa.large_string()).validate(full=True)
    except (UnicodeDecodeError, pa.ArrowInvalid):
        return False
    return True
