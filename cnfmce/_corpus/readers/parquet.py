"""Parquet files."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, product
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cnfmce._base.strings import Strings
from cnfmce._corpus.datatypes import BATCH_BYTES, CorpusFile, Section
from cnfmce._corpus.readers.tables import (
    columns_to_read,
    read_tables,
    text_columns,
    weigh_rows,
    with_columns,
)
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._corpus.streams import Stream

_MOST_ROWS = 1024  # a dictionary can make the text far larger than its stored size
_LARGEST_READ_WHOLE = 16 << 20  # of a column that is read only to be weighed
_BYTES_BETWEEN_SAMPLES, _FEWEST_SAMPLES, _SAMPLE_BYTES = 64 << 20, 4, 1 << 20
_MOST_BYTES_OF_A_NULL = 8


def probe_parquet(stream: Stream, file: CorpusFile) -> CorpusFile:
    table = pq.ParquetFile(stream)
    file = with_columns(file, table.schema_arrow)
    others = {name: _stored_bytes(table, [name]) for name in file.other_columns}
    large = {name: sizes for name, sizes in others.items() if sum(sizes) > _LARGEST_READ_WHOLE}
    return replace(
        file,
        row_groups=_stored_bytes(table, text_columns(file, table.schema_arrow)),
        other_columns=tuple(name for name in others if name not in large),
        sampled_columns=tuple(large.items()),
    )


def _stored_bytes(table: Any, columns: list[str]) -> tuple[int, ...]:
    """Return the uncompressed bytes of these columns in each row group."""
    prefixes = tuple(f"{name}." for name in columns)
    leaves = [at for at, leaf in enumerate(table.schema) if f"{leaf.path}.".startswith(prefixes)]
    _check_footer(table.metadata, leaves)
    groups = map(table.metadata.row_group, range(table.num_row_groups))
    return tuple(sum(group.column(at).total_uncompressed_size for at in leaves) for group in groups)


def _check_footer(metadata: Any, leaves: list[int]) -> None:
    """Raise an error for a footer whose statistics are damaged.

    PyArrow ends the process when it is asked for such a column.

    Its reader raises instead, before it looks for any data. So it is given a file without any.
    """
    reader = pq.ParquetFile(pa.BufferReader(b""), metadata=metadata, pre_buffer=False).reader
    for group, leaf in product(range(metadata.num_row_groups), leaves):
        try:
            reader.read_row_group(group, [leaf], use_threads=False)
        except (OSError, pa.ArrowException) as error:
            if "histogram" in str(error) or "Unencoded" in str(error):
                raise


def read_parquet(stream: Stream, section: Section, stats: ReadStatistics) -> Iterator[Strings]:
    file = section.file
    table = pq.ParquetFile(
        stream, buffer_size=BATCH_BYTES, pre_buffer=False, page_checksum_verification=True
    )
    columns = columns_to_read(file, table.schema_arrow)
    counts = [table.metadata.row_group(group).num_rows for group in range(table.num_row_groups)]
    row = sum(counts[: section.start])
    for group in range(len(counts))[section.start : section.stop]:
        for batch in _batches(table, group, columns, file.row_groups[group], BATCH_BYTES):
            yield from read_tables([batch], file, stats, file.path, row)
            row += len(batch)
        for name, sizes in file.sampled_columns:
            _weigh_sample(table, group, name, sizes, file, stats)
    if row != sum(counts[: section.stop]):
        raise EOFError("it has other rows than its footer says")


def _batches(table: Any, group: int, columns: list[str], stored: int, batch_bytes: int) -> Any:
    rows = batch_bytes * table.metadata.row_group(group).num_rows // max(stored, 1)
    return table.iter_batches(min(max(rows, 1), _MOST_ROWS), [group], columns, use_threads=False)


def _weigh_sample(
    table: Any, group: int, name: str, sizes: Sequence[int], file: CorpusFile, stats: ReadStatistics
) -> None:
    """Estimate the prose in a large unread column from samples, evenly spread over its bytes.

    Arrow cannot skip rows, so the samples that fall into a row group are taken from its start.
    """
    ends = list(accumulate(sizes))
    count = max(ends[-1] // _BYTES_BETWEEN_SAMPLES, _FEWEST_SAMPLES)
    step = ends[-1] / count
    samples = sum(bisect(ends, (number + 0.5) * step) == group for number in range(count))
    if not samples:
        return
    columns = [*text_columns(file, table.schema_arrow), name]
    found, seen = ReadStatistics(), 0
    for batch in _batches(table, group, columns, sizes[group], _SAMPLE_BYTES):
        weigh_rows(batch, file, found)
        seen += max(batch[name].nbytes - _MOST_BYTES_OF_A_NULL * len(batch), 0)
        if seen >= samples * _SAMPLE_BYTES:
            break
    else:
        seen = sizes[group]
    for field, size in found.unread.items():
        if f"{field}.".startswith(f"{name}."):
            stats.unread[field] += round(size * samples * step / seen)
