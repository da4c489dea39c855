"""Arrow IPC files and streams."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from cnfmce._base.strings import Strings
from cnfmce._corpus.model import BATCH_BYTES, CorpusFile, Split
from cnfmce._corpus.readers.tables import batches_of, columns_to_read, text_columns
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._corpus.streams import Stream


def probe_arrow(stream: Stream, file: CorpusFile) -> CorpusFile:
    schema, _ = _open(stream)
    return replace(file, text_fields=text_columns(file.path, schema, file.reading.text_column))


def read_arrow(stream: Stream, split: Split, stats: ReadStatistics) -> Iterator[Strings]:
    row, file = 0, split.file
    _, batches = _open(stream)
    for whole in batches:
        batch = whole.select(columns_to_read(file, whole.schema))
        batch.validate()
        size = max(1, BATCH_BYTES * len(batch) // max(batch.nbytes, 1))
        for start in range(0, len(batch), size):
            yield from batches_of(batch.slice(start, size), file, stats, row + start)
        row += len(batch)


def _open(stream: Stream) -> tuple[Any, Iterator[Any]]:
    """The schema and the batches."""
    if stream.peek().startswith(b"ARROW1"):
        reader = pa.ipc.open_file(stream)
        return reader.schema, map(reader.get_batch, range(reader.num_record_batches))
    reader = pa.ipc.open_stream(stream)
    return reader.schema, reader
