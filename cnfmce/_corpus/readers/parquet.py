"""Parquet files."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow.parquet as pq

from cnfmce._base.strings import Strings
from cnfmce._corpus.model import BATCH_BYTES, CorpusFile, Split
from cnfmce._corpus.readers.tables import text_column, valid_strings
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._corpus.streams import Stream

_MOST_ROWS = 1024  # a dictionary can make the text far larger than its stored size


def probe_parquet(stream: Stream, file: CorpusFile) -> CorpusFile:
    table = pq.ParquetFile(stream)
    name, metadata = text_column(file, table.schema_arrow), table.metadata
    leaf = [metadata.schema.column(i).path for i in range(metadata.num_columns)].index(name)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    sizes = tuple(group.column(leaf).total_uncompressed_size for group in groups)
    return replace(file, field=name, row_groups=sizes)


def read_parquet(stream: Stream, split: Split, stats: ReadStatistics) -> Iterator[Strings]:
    file = split.file
    table = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
    counts = [table.metadata.row_group(i).num_rows for i in range(table.num_row_groups)]
    row = sum(counts[: split.start])
    for group in range(len(counts))[split.start : split.stop]:
        rows = BATCH_BYTES * counts[group] // max(file.row_groups[group], 1)
        size = min(max(rows, 1), _MOST_ROWS)
        for batch in table.iter_batches(size, [group], [file.field], use_threads=False):
            yield valid_strings(batch[file.field], stats, file.path, row)
            row += len(batch)
