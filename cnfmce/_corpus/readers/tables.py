"""Arrow columns as documents, for Parquet, Arrow IPC and DataFrames."""

from typing import Any

import pyarrow as pa

from cnfmce._base.errors import InputError
from cnfmce._base.strings import Strings
from cnfmce._corpus.fields import text_field
from cnfmce._corpus.model import CorpusFile
from cnfmce._corpus.statistics import INVALID_UTF8, ReadStatistics


def text_column(file: CorpusFile, schema: Any) -> str:
    types = {item.name: item.type for item in schema}
    strings = [name for name, kind in types.items() if _kind(kind) == "string"]
    name = text_field(file.path, types, strings, file.reading.text_column)
    if _kind(types[name]) not in ("string", "binary", "null"):
        raise InputError(
            f"{file.path}: the field {name!r} holds {types[name]}, not strings. "
            f"Choose one of {list(types)} with --text-column"
        )
    if schema.names.count(name) > 1:
        raise InputError(f"{file.path} has two fields named {name!r}")
    return name


def _kind(kind: Any) -> str:
    values = kind.value_type if pa.types.is_dictionary(kind) else kind
    return str(values).removeprefix("large_").removesuffix("_view")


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
    array = Strings.of([data]).to_arrow() if isinstance(data, bytes) else data
    try:
        array.view(pa.large_string()).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
