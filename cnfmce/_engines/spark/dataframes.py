"""Spark DataFrames: as a corpus, and with a column to encode."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark import RDD, StorageLevel, TaskContext
from pyspark.sql import Column, DataFrame, SparkSession, functions
from pyspark.sql.pandas.functions import pandas_udf

from cnfmce._base.errors import InputError
from cnfmce._base.settings import Settings, Source
from cnfmce._base.strings import Strings
from cnfmce._corpus.fields import text_field
from cnfmce._corpus.model import Batch
from cnfmce._corpus.readers.tables import valid_strings
from cnfmce._corpus.reading import admit
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._engines.protocol import Mapper
from cnfmce._engines.spark.engine import SparkEngine, map_task, task_count
from cnfmce._engines.spark.session import context_of
from cnfmce._tokenizer import Tokenizer


@contextmanager
def engine_for_dataframe(frame: DataFrame, settings: Settings) -> Iterator[SparkEngine]:
    """The text is kept on the executors' disks, so that every pass sees the same rows."""
    if settings.sources:
        raise InputError("a DataFrame cannot be mixed with named sources: union them in Spark")
    context = context_of(frame.sparkSession)
    types = dict(frame.dtypes)
    strings = [name for name, kind in types.items() if kind.startswith("string")]
    name = text_field("the DataFrame", types, strings, settings.reading.text_column)
    if name not in strings and types[name] != "binary":
        raise InputError(f"the DataFrame's column {name!r} holds {types[name]}, not strings")
    column = functions.col("`" + name.replace("`", "``") + "`")
    texts = frame.select(column.cast("binary").alias("cnfmce_text")).persist(StorageLevel.DISK_ONLY)
    source = Source("DataFrame", (), settings.reading)
    with ExitStack() as cleanup:
        cleanup.callback(texts.unpersist)
        text_bytes = texts.agg(functions.sum(functions.length("cnfmce_text"))).collect()[0][0]
        if not text_bytes:
            raise InputError("the corpus is empty: the DataFrame holds no text")
        tasks = task_count(context, settings.resources, text_bytes)
        enough = texts.rdd.getNumPartitions() >= tasks
        spread = texts.coalesce(tasks) if enough else texts.repartition(tasks)

        def read(mapper: Mapper) -> "RDD[tuple[int, bytes]]":
            work = partial(_map_batches, mapper, source)
            return spread.mapInArrow(work, "shard int, blob binary").rdd.map(tuple)

        yield SparkEngine(context, [source], text_bytes, read, cleanup)


def _map_batches(mapper: Mapper, source: Source, batches: Any) -> Iterator[Any]:
    task, stats = TaskContext.get(), ReadStatistics()
    number = task.partitionId() if task else 0

    def documents() -> Iterator[Batch]:
        row = 0
        for batch in batches:
            found = valid_strings(batch.column(0), stats, f"partition {number}", row)
            yield Batch(admit(found, source, stats, cut=True))
            row += len(batch)

    for shard, blob in map_task(mapper, number, documents(), [stats]):
        columns = [pa.array([shard], pa.int32()), pa.array([blob], pa.binary())]
        yield pa.record_batch(columns, ["shard", "blob"])


def encode_column(tokenizer: Tokenizer, column: Column | str) -> Column:
    shared = context_of(SparkSession.active()).broadcast(tokenizer)
    column = functions.col(column) if isinstance(column, str) else column

    def encode(texts: pd.Series) -> pd.Series:
        documents = Strings.of([bytes(text or b"") for text in texts])
        ids, offsets = shared.value._encoder.encode_documents(documents)
        arrays = np.split(ids.take_array().astype(np.int32), offsets[1:-1])
        rows = [None if text is None else array for text, array in zip(texts, arrays, strict=False)]
        return pd.Series(rows, dtype=object)

    encoded: Column = pandas_udf(encode, "array<int>")(column.cast("binary"))  # type: ignore[call-overload]
    return encoded
