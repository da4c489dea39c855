"""Documents in groups, by their records' value in a second column, for `--by`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from cnfmce._base.batching import batched
from cnfmce._base.errors import InputError
from cnfmce._base.strings import Strings
from cnfmce._base.text import to_bytes
from cnfmce._corpus.datatypes import (
    BATCH_BYTES,
    BYTES_OF_AN_OBJECT,
    CHAT_BATCH_BYTES,
    CorpusFile,
    in_batches,
)
from cnfmce._corpus.fields import named_field

_MOST_LISTED = 30


@dataclass(frozen=True, eq=False)
class Group(Strings):
    """A group holds documents whose records have the same value.

    Its name is None if they have none.
    """

    name: str | None


def batches_of(documents: Iterable[tuple[Any, bytes]], file: CorpusFile) -> Iterator[Strings]:
    """Gather documents into batches.

    Each document comes with its record, which says its group if the file is read in groups.
    """
    if not file.group_column:
        size = CHAT_BATCH_BYTES if file.reading.as_chats else BATCH_BYTES
        yield from in_batches((text for _, text in documents), size)
        return
    named = ((_group_of(record, file), text) for record, text in documents)
    for batch in batched(named, lambda pair: len(pair[1]) + BYTES_OF_AN_OBJECT, BATCH_BYTES):
        groups = defaultdict(list)
        for name, text in batch:
            groups[name].append(text)
        for name, texts in groups.items():
            joined = Strings.of(texts)
            yield Group(joined.data, joined.offsets, name)


def has_groups(file: CorpusFile) -> bool:
    """Tell whether the file's records may have the column."""
    if file.format in ("text", "wet"):
        return False
    return file.format in ("json", "jsonl") or not file.fields or bool(group_columns(file))


def check_groups(file: CorpusFile) -> None:
    if file.group_column is None or has_groups(file):
        return
    if file.format in ("text", "wet"):
        raise InputError(f"{file.path} has no columns to group by: name each file as an input")
    listed = ", ".join(map(repr, file.fields[:_MOST_LISTED]))
    raise InputError(f"{file.path} has no field {file.group_column!r}; its fields are {listed}")


def group_columns(file: CorpusFile) -> list[str]:
    """Return the column that is or holds the group, if the file is read in groups."""
    wanted = file.group_column
    found = named_field(file.fields, wanted, wanted.partition(".")[0]) if wanted else None
    return [found] if found else []


def _group_of(record: Any, file: CorpusFile) -> str | None:
    """Return the record's group as text, so that 7 is one group in JSON, in CSV and in Parquet."""
    value = _value_at(record, str(file.group_column))
    if isinstance(value, list | dict):
        raise InputError(
            f"{file.path} holds several values in {file.group_column!r}: "
            "name a field with one, such as meta.language"
        )
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, str | bytes):
        return to_bytes(value).decode(errors="replace") or None
    return None if value is None else str(value)


def _value_at(record: Any, name: str) -> Any:
    """Look up a record's field. `a.b` is the field of that very name, or else `b` inside `a`."""
    if not isinstance(record, dict):
        return None
    if (whole := named_field(record, name)) is not None:
        return record[whole]
    outer, _, inner = name.partition(".")
    return _value_at(record.get(named_field(record, outer)), inner) if inner else None
