"""Arrow IPC files and streams."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from cnfmce._base.strings import Strings
from cnfmce._corpus.model import BATCH_BYTES, CorpusFile, Split
from cnfmce._corpus.readers.tables import text_column, valid_strings
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._corpus.streams import Stream


def probe_arrow(stream: Stream, file: CorpusFile) -> CorpusFile:
    schema, _ = _open(stream)
    return replace(file, field=text_column(file, schema))


def read_arrow(stream: Stream, split: Split, stats: ReadStatistics) -> Iterator[Strings]:
    row = 0
    _, batches = _open(stream)
    for batch in batches:
        column = batch[split.file.field]
        column.validate()
        size = max(1, BATCH_BYTES * len(column) // max(column.nbytes, 1))
        for start in range(0, len(column), size):
            yield valid_strings(column.slice(start, size), stats, split.file.path, row + start)
        row += len(column)


def _open(stream: Stream) -> tuple[Any, Iterator[Any]]:
    """The schema and the batches."""
    if stream.peek().startswith(b"ARROW1"):
        reader = pa.ipc.open_file(stream)
        return reader.schema, map(reader.get_batch, range(reader.num_record_batches))
    reader = pa.ipc.open_stream(stream)
    return reader.schema, reader
