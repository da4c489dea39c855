"""Spark DataFrames: as a corpus, and with a column to encode."""

import pickle
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark import RDD, TaskContext
from pyspark.sql import Column, DataFrame, SparkSession, functions
from pyspark.sql.pandas.functions import pandas_udf

from cnfmce._base.errors import InputError
from cnfmce._base.settings import Source
from cnfmce._corpus.fields import text_field
from cnfmce._corpus.model import Batch
from cnfmce._corpus.readers.tables import valid_strings
from cnfmce._corpus.reading import admit
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._engines.spark.jobs import errors_for_the_driver
from cnfmce._engines.spark.session import context_of
from cnfmce._engines.tasks import Record, joined
from cnfmce._tokenizer import Tokenizer


def records_of(frame: DataFrame, source: Source, cut: bool) -> "RDD[Record]":
    """The DataFrame's documents, partitioned as it is."""
    texts = frame.select(_text_column(frame, source).cast("binary").alias("text"))
    pickled = texts.mapInArrow(partial(_pickled_records, source, cut), "record binary")
    return pickled.rdd.map(_unpickled)


def _text_column(frame: DataFrame, source: Source) -> Column:
    types = dict(frame.dtypes)
    strings = [name for name, kind in types.items() if kind.startswith("string")]
    name = text_field("the DataFrame", types, strings, source.reading.text_column)
    if name not in strings and types[name] != "binary":
        raise InputError(f"the DataFrame's column {name!r} holds {types[name]}, not strings")
    return functions.col("`" + name.replace("`", "``") + "`")


def _pickled_records(source: Source, cut: bool, batches: Iterable[Any]) -> Iterator[Any]:
    with errors_for_the_driver():
        for record in joined(_records(source, cut, batches)):
            yield pa.record_batch([pa.array([pickle.dumps(record)], pa.binary())], ["record"])


def _records(source: Source, cut: bool, batches: Iterable[Any]) -> Iterator[Record]:
    task, stats, row = TaskContext.get(), ReadStatistics(), 0
    partition = task.partitionId() if task else 0
    for batch in batches:
        found = valid_strings(batch.column(0), stats, f"partition {partition}", row)
        if documents := admit(found, source, stats, cut=cut):
            yield Batch(documents, split=partition, first=stats.parts - len(documents))
        row += len(batch)
    yield [stats]


def _unpickled(row: Any) -> Record:
    record: Record = pickle.loads(row[0])
    return record


def encode_column(tokenizer: Tokenizer, column: Column | str) -> Column:
    shared = context_of(SparkSession.active()).broadcast(tokenizer)
    column = functions.col(column) if isinstance(column, str) else column

    def encode(texts: pd.Series) -> pd.Series:
        ids_of = shared.value.encode_to_numpy
        rows = [None if text is None else ids_of(text).astype(np.int32) for text in texts]
        return pd.Series(rows, dtype=object)

    encoded: Column = pandas_udf(encode, "array<int>")(column.cast("binary"))  # type: ignore[call-overload]
    return encoded
