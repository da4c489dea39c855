"""Parquet and Arrow IPC files."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cnfmce._base.errors import InputError
from cnfmce._base.strings import Strings
from cnfmce._corpus.fields import text_field
from cnfmce._corpus.model import BATCH_BYTES, CorpusFile, Split
from cnfmce._corpus.statistics import INVALID_UTF8, ReadStatistics
from cnfmce._corpus.streams import open_bytes

_MOST_ROWS = 1024  # a dictionary can make the text far larger than its stored size


def probe_table(file: CorpusFile) -> CorpusFile:
    if file.compression:
        raise InputError(f"{file.path} is a compressed {file.format} file: decompress it first")
    if file.format == "arrow":
        with _open_arrow(file) as (schema, _):
            return replace(file, field=_column(file, schema))
    with open_bytes(file) as stream:
        table = pq.ParquetFile(stream)
        name, metadata = _column(file, table.schema_arrow), table.metadata
    leaf = [metadata.schema.column(i).path for i in range(metadata.num_columns)].index(name)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    sizes = tuple(group.column(leaf).total_uncompressed_size for group in groups)
    return replace(file, field=name, row_groups=sizes)


def _column(file: CorpusFile, schema: Any) -> str:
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


def read_parquet(split: Split, stats: ReadStatistics) -> Iterator[Strings]:
    file = split.file
    with open_bytes(file) as stream:
        table = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        counts = [table.metadata.row_group(i).num_rows for i in range(table.num_row_groups)]
        row = sum(counts[: split.start])
        for group in range(len(counts))[split.start : split.stop]:
            rows = BATCH_BYTES * counts[group] // max(file.row_groups[group], 1)
            size = min(max(rows, 1), _MOST_ROWS)
            for batch in table.iter_batches(size, [group], [file.field], use_threads=False):
                yield valid_strings(batch[file.field], stats, file.path, row)
                row += len(batch)


def read_arrow(split: Split, stats: ReadStatistics) -> Iterator[Strings]:
    row = 0
    with _open_arrow(split.file) as (_, batches):
        for batch in batches:
            column = batch[split.file.field]
            column.validate()
            size = max(1, BATCH_BYTES * len(column) // max(column.nbytes, 1))
            for start in range(0, len(column), size):
                yield valid_strings(column.slice(start, size), stats, split.file.path, row + start)
            row += len(column)


@contextmanager
def _open_arrow(file: CorpusFile) -> Iterator[tuple[Any, Iterator[Any]]]:
    with open_bytes(file) as stream:
        has_footer = stream.read(6) == b"ARROW1"
        stream.seek(0)
        if has_footer:
            reader = pa.ipc.open_file(stream)
            yield reader.schema, map(reader.get_batch, range(reader.num_record_batches))
        else:
            reader = pa.ipc.open_stream(stream)
            yield reader.schema, reader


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
