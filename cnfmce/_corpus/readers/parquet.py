"""Parquet files."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow.parquet as pq

from cnfmce._base.strings import Strings
from cnfmce._corpus.discovery.own_outputs import OWN_OUTPUT, is_own_shard
from cnfmce._corpus.model import BATCH_BYTES, CorpusFile, Split
from cnfmce._corpus.readers.tables import batches_of, columns_to_read, names_of, text_columns
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._corpus.streams import Stream

_MOST_ROWS = 1024  # a dictionary can make the text far larger than its stored size


def probe_parquet(stream: Stream, file: CorpusFile) -> CorpusFile | str:
    table = pq.ParquetFile(stream)
    schema, metadata = table.schema_arrow, table.metadata
    if is_own_shard(file.path.name) and schema.names == ["input_ids"]:
        return OWN_OUTPUT
    paths = text_columns(file.path, schema, file.reading.text_column)
    prefixes = tuple(f"{name}." for name in names_of(paths))
    leaves = [at for at, leaf in enumerate(table.schema) if f"{leaf.path}.".startswith(prefixes)]
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    sizes = [sum(group.column(at).total_uncompressed_size for at in leaves) for group in groups]
    return replace(file, text_fields=paths, row_groups=tuple(sizes))


def read_parquet(stream: Stream, split: Split, stats: ReadStatistics) -> Iterator[Strings]:
    file = split.file
    table = pq.ParquetFile(stream, buffer_size=BATCH_BYTES, pre_buffer=False)
    columns = columns_to_read(file, table.schema_arrow)
    counts = [table.metadata.row_group(group).num_rows for group in range(table.num_row_groups)]
    row = sum(counts[: split.start])
    for group in range(len(counts))[split.start : split.stop]:
        rows = BATCH_BYTES * counts[group] // max(file.row_groups[group], 1)
        size = min(max(rows, 1), _MOST_ROWS)
        for batch in table.iter_batches(size, [group], columns, use_threads=False):
            yield from batches_of(batch, file, stats, row)
            row += len(batch)
