"""A Spark DataFrame as a corpus."""

from collections.abc import Iterator
from typing import Any

from cnfmce._base.errors import InputError
from cnfmce._base.settings import Source
from cnfmce._corpus.fields import text_field
from cnfmce._corpus.model import Batch
from cnfmce._corpus.readers.tables import valid_strings
from cnfmce._corpus.reading import admit
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._engines.spark.jobs import errors_for_the_driver
from cnfmce._engines.tasks import Record, joined


def texts_of(frame: Any, source: Source) -> Any:
    """A DataFrame of the text column alone, as bytes."""
    types = dict(frame.dtypes)
    strings = [name for name, kind in types.items() if kind.startswith("string")]
    name = text_field("the DataFrame", types, strings, source.reading.text_column)
    if name not in strings and types[name] != "binary":
        raise InputError(f"the DataFrame's column {name!r} holds {types[name]}, not strings")
    return frame.selectExpr(f"cast(`{name.replace('`', '``')}` as binary) as text")


def records_of(
    source: Source, cut: bool, partition: int, batches: Iterator[Any]
) -> Iterator[Record]:
    stats = ReadStatistics()

    def admitted() -> Iterator[Batch]:
        row = 0
        for batch in batches:
            found = valid_strings(batch.column(0), stats, f"partition {partition}", row)
            if documents := admit(found, source, stats, cut=cut):
                yield Batch(documents, split=partition, first=stats.parts - len(documents))
            row += len(batch)

    with errors_for_the_driver():
        yield from joined(admitted())
    yield [stats]
