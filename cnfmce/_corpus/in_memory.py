"""Documents that a program hands over one by one."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

import pyarrow as pa

from cnfmce._base.errors import InputError
from cnfmce._base.files import as_path
from cnfmce._base.settings import Source
from cnfmce._base.text import printable, to_bytes
from cnfmce._corpus.discovery.listing import list_files
from cnfmce._corpus.model import Batch, in_batches
from cnfmce._corpus.reading import admit
from cnfmce._corpus.statistics import ReadStatistics

_TEXT = str | bytes | bytearray | memoryview
_CHARACTERS_SHOWN = 200
_URI = re.compile(r"(?!http)\w\w+:/.*")


def batches_of_texts(
    texts: Iterable[Any], source: Source, stats: ReadStatistics
) -> Iterator[Batch]:
    """Each item is a document or a list of them. Bytes are kept as they are, and None is empty."""
    if isinstance(texts, _TEXT | Mapping) or not isinstance(texts, Iterable):
        raise InputError(f"texts must be an iterable of texts, not one {type(texts).__name__}")
    if hasattr(texts, "columns"):  # iterating over a table would give its columns' names
        raise InputError("texts is a table: pass one of its columns, such as table['text']")
    for documents in in_batches(_documents(texts)):
        if admitted := admit(documents, source, stats, cut=True):
            yield Batch(admitted)
    if not stats.parts:
        raise InputError("the corpus is empty: the iterator gave no text. Was it consumed before?")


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


def refuse_texts(corpus: Any) -> list[Any]:
    """The paths that `train` was given. If the first names nothing, they may well be texts."""
    if corpus is None:
        return []
    items = iter([corpus] if isinstance(corpus, _TEXT | os.PathLike) else corpus)
    first = list(islice(items, 1))
    if first and (fault := _why_not_a_path(first[0])):
        raise InputError(
            f"{fault}.\ntrain takes paths or a Spark DataFrame: "
            "give texts to cnfmce.train_from_iterator"
        )
    return [*first, *items]


def _why_not_a_path(item: Any) -> str | None:
    if not isinstance(item, str):
        return None if isinstance(item, os.PathLike) else f"{type(item).__name__} is not a path"
    if _URI.fullmatch(item) or os.path.lexists(item):
        return None
    if item.isprintable() and not _URI.match(item):
        with suppress(InputError, OSError):
            list_files([as_path(item).location])  # it may be a pattern
            return None
    shown = printable(item[:_CHARACTERS_SHOWN])
    return f"{shown} {'matches no file' if '*' in item else 'does not exist'}"
