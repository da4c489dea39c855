"""Documents that a program hands over one by one."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from cnfmce._base.batching import batched
from cnfmce._base.errors import InputError
from cnfmce._base.files import LocalPath, as_path
from cnfmce._base.settings import Source
from cnfmce._base.strings import Strings
from cnfmce._base.text import printable, to_bytes
from cnfmce._corpus.datatypes import BATCH_BYTES, Batch, CorpusFile, in_batches
from cnfmce._corpus.discovery.listing import list_files
from cnfmce._corpus.groups import check_groups
from cnfmce._corpus.readers.json_records import Records, probe_records, read_records
from cnfmce._corpus.readers.tables import columns_to_read, read_tables, slices_of, with_columns
from cnfmce._corpus.reading import admit
from cnfmce._corpus.statistics import ReadStatistics, describe_unread

log = logging.getLogger(__name__)

_TEXT = str | bytes | bytearray | memoryview
_MAPPED_ROWS, _STREAMED_ROWS = 1000, 16  # at a time
_BYTES_OF_A_TABLE = 1 << 10  # what Arrow adds to each
_CHARACTERS_SHOWN = 200
_FILE_NAME = re.compile(r"[!-~]*(/[!-~]*|\.\w+)")
_URI = re.compile(r"(?!http)\w\w+:/.*")


def is_dataset(given: Any) -> bool:
    """Tell whether it is a data set of Hugging Face's `datasets`, which need not be installed."""
    modules = (kind.__module__ for kind in type(given).__mro__)
    return hasattr(given, "with_format") and any(name.startswith("datasets.") for name in modules)


def batches_of_texts(
    texts: Iterable[Any],
    source: Source,
    stats: ReadStatistics,
    *,
    in_parts: bool,
    by: str | None = None,
) -> Iterator[Batch]:
    """Gather texts into batches.

    Each item is a document or a list of them. Bytes are kept as they are, and None is empty.
    """
    if is_dataset(texts):
        batches = _read_dataset(texts, source, stats, by)
    elif isinstance(texts, _TEXT | Mapping) or not isinstance(texts, Iterable):
        raise InputError(f"texts must be an iterable of texts, not one {type(texts).__name__}")
    elif hasattr(texts, "columns"):  # iterating over a table would give its columns' names
        raise InputError("texts is a table: pass one of its columns, such as table['text']")
    else:
        batches = in_batches(_documents(texts))
    first = 0
    for documents in batches:
        if admitted := admit(documents, source, stats, in_parts=in_parts):
            yield Batch(admitted, first=first)
            first += len(admitted)
    if not stats.parts:
        raise InputError(
            f"the corpus is empty: the {source.name} gave no text. Was it consumed before?"
        )


def _read_dataset(
    dataset: Any, source: Source, stats: ReadStatistics, by: str | None
) -> Iterator[Strings]:
    """Read a Dataset's rows as those of an Arrow file are read."""
    if isinstance(dataset, Mapping):
        raise InputError(
            f"the Dataset has splits: pass one, such as dataset[{next(iter(dataset))!r}]"
        )
    if getattr(dataset, "format", {}).get("type") == "custom":
        raise InputError("the Dataset has a transform, which is not applied here: use its `map`")
    file = CorpusFile(LocalPath("the Dataset"), 0, "", source.reading, "arrow", group_column=by)
    if dataset.features is None:
        return _read_rows(iter(dataset.with_format(None)), replace(file, format="jsonl"), stats)
    file = with_columns(file, dataset.features.arrow_schema)
    check_groups(file)
    _warn_of_unread(file)
    columns = columns_to_read(file, dataset.features.arrow_schema)
    # A Dataset's rows are mapped from its files, but a stream's are made as they are asked for.
    rows = _MAPPED_ROWS if hasattr(dataset, "__len__") else _STREAMED_ROWS
    tables = (table.select(columns) for table in dataset.with_format("arrow").iter(rows))
    gathered = map(
        pa.concat_tables,
        batched(tables, lambda table: table.nbytes + _BYTES_OF_A_TABLE, BATCH_BYTES),
    )
    slices = (part.combine_chunks().to_batches() for table in gathered for part in slices_of(table))
    return read_tables(chain.from_iterable(slices), file, stats, file.path)


def _read_rows(rows: Iterator[Any], file: CorpusFile, stats: ReadStatistics) -> Iterator[Strings]:
    """Read a stream whose columns have no types as JSON Lines are read."""

    def sized() -> Records:
        for number, row in enumerate(rows, 1):
            stats.record_bytes += (size := len(repr(row)))
            yield f"{file.path}, row {number}", row, size

    records = sized()
    head = next(batched(records, lambda record: record[2], BATCH_BYTES), [])
    file = probe_records((row for _, row, _ in head), file, file.reading.text_column)
    _warn_of_unread(file)
    return read_records(chain(head, records), file, stats)


def _warn_of_unread(file: CorpusFile) -> None:
    if file.unread_fields:
        log.warning(describe_unread(file.unread_fields))


def _documents(texts: Iterable[Any]) -> Iterator[bytes]:
    for number, item in enumerate(texts):
        item = item.as_py() if isinstance(item, pa.Scalar) else item
        is_list = isinstance(item, Iterable) and not isinstance(item, _TEXT | Mapping)
        for text in item if is_list else [item]:
            if text is not None and not isinstance(text, _TEXT):
                raise InputError(
                    f"item {number} of the iterator holds {type(text).__name__}, not str or "
                    "bytes: pass only the texts, such as dataset['text']"
                )
            yield b"" if text is None else to_bytes(text)


def refuse_texts(corpus: Any, cure: str) -> list[Any]:
    """Return the paths that a function was given, or refuse them if the first names nothing.

    They may well be texts, and `cure` says how to give those. Without one, no text is taken.
    """
    if corpus is None:
        return []
    items = iter([corpus] if isinstance(corpus, _TEXT | os.PathLike) else corpus)
    first = list(islice(items, 1))
    if first and (fault := _why_not_a_path(first[0])):
        if isinstance(first[0], str) and (not cure or _FILE_NAME.fullmatch(first[0])):
            raise InputError(fault)
        advice = f"It should be paths, a Dataset or a Spark DataFrame: {cure}".removesuffix(": ")
        raise InputError(f"{fault}.\n{advice}")
    return [*first, *items]


def _why_not_a_path(item: Any) -> str | None:
    if not isinstance(item, str):
        return None if isinstance(item, os.PathLike) else f"{type(item).__name__} is not a path"
    if _URI.fullmatch(item) or os.path.lexists(item):
        return None
    if item.isprintable() and not _URI.match(item):
        with suppress(InputError, OSError):
            list_files([as_path(item).location], {})  # it may be a pattern
            return None
    shown = printable(item[:_CHARACTERS_SHOWN])
    return f"{shown} {'matches no file' if '*' in item else 'does not exist'}"
