"""Arrow columns as documents, for Parquet, Arrow IPC and DataFrames."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

import pyarrow as pa

from cnfmce._base.errors import InputError
from cnfmce._base.strings import Strings
from cnfmce._corpus.fields import (
    Field,
    FieldPath,
    NotTextError,
    check_holds_text,
    choose_fields,
    document_of,
)
from cnfmce._corpus.groups import group_column_among, group_of, in_groups
from cnfmce._corpus.model import CorpusFile
from cnfmce._corpus.statistics import INVALID_UTF8, ReadStatistics

_JSON = "extension<arrow.json>"  # `datasets` saves turns so if their keys differ
_SHORT_BYTES = 1 << 16  # Python checks less than this sooner than Arrow is called


def text_columns(where: object, schema: Any, wanted: Sequence[str] | None) -> tuple[FieldPath, ...]:
    fields = dict(_fields_of(schema, ()))
    paths = choose_fields(where, fields, wanted)
    for path in paths:
        check_holds_text(where, fields, path)
        if schema.names.count(path[0]) > 1:
            raise InputError(f"{where} has two fields named {path[0]!r}")
    return paths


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


def names_of(paths: Sequence[FieldPath]) -> list[str]:
    """The columns in which the paths start."""
    return list(dict.fromkeys(path[0] for path in paths))


def columns_to_read(file: CorpusFile, schema: Any) -> list[str]:
    group = [(group_column_among(schema.names, file),)] if file.group_column else []
    return names_of([*file.text_fields, *group])


def batches_of(
    batch: Any, file: CorpusFile, stats: ReadStatistics, first_row: int
) -> Iterable[Strings]:
    """The documents of a record batch: all together, or in their groups."""
    if not file.group_column:
        return [documents_of(batch, file.text_fields, stats, file.path, first_row)]
    values = batch.select([group_column_among(batch.schema.names, file)]).to_pylist()
    start, named = 0, []
    for name, run in groupby(group_of(value, file) for value in values):
        rows = batch.slice(start, len(list(run)))
        documents = documents_of(rows, file.text_fields, stats, file.path, first_row + start)
        named += [(name, document) for document in documents]
        start += len(rows)
    return in_groups(named)


def documents_of(
    batch: Any, paths: Sequence[FieldPath], stats: ReadStatistics, where: object, first_row: int
) -> Strings:
    """A document for each row of a record batch."""
    column = batch[paths[0][0]]
    batch = batch.select(names_of(paths))
    has_json = any(_JSON in str(kind) for kind in batch.schema.types)
    if len(paths) == 1 and not pa.types.is_nested(column.type) and not has_json:
        return valid_strings(column, stats, where, first_row)
    documents, row_type = [], pa.struct(batch.schema)
    for row, record in enumerate(_records(batch), first_row + 1):
        try:
            if record is None:
                raise NotTextError(INVALID_UTF8)
            document = document_of(_parsed(record, row_type) if has_json else record, paths)
            if not is_utf8(document):  # from a column of bytes
                raise NotTextError(INVALID_UTF8)
            documents.append(document)
        except NotTextError as error:
            stats.reject(f"{where}, row {row}", error.reason)
    return Strings.of(documents)


def _records(batch: Any) -> list[Any]:
    """The rows, with None for each that holds an invalid string."""
    try:
        return list(batch.to_pylist())
    except UnicodeDecodeError:  # Arrow converts all rows or none
        if len(batch) == 1:
            return [None]
        return [_records(batch.slice(row, 1))[0] for row in range(len(batch))]


def _parsed(value: Any, kind: Any) -> Any:
    """The value with all that has Arrow's JSON type parsed."""
    if value is None:
        return None
    if pa.types.is_struct(kind):
        return {field.name: _parsed(value[field.name], field.type) for field in kind}
    if _is_list(kind):
        return [_parsed(item, kind.value_type) for item in value]
    try:
        return json.loads(value) if str(kind) == _JSON else value
    except (ValueError, RecursionError):
        raise NotTextError("malformed JSON") from None


def valid_strings(column: Any, stats: ReadStatistics, where: object, first_row: int) -> Strings:
    """A column without its nulls and its invalid UTF-8, both of which go into the statistics."""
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
            stats.reject(f"{where}, row {row}", INVALID_UTF8)
    return Strings.of(documents)


def is_utf8(data: Any) -> bool:
    """Of bytes, or of all the values in an Arrow array of large binaries."""
    try:
        if isinstance(data, bytes) and len(data) < _SHORT_BYTES:
            data.decode()
        else:
            array = Strings.of([data]).to_arrow() if isinstance(data, bytes) else data
            array.view(pa.large_string()).validate(full=True)
    except (UnicodeDecodeError, pa.ArrowInvalid):
        return False
    return True
