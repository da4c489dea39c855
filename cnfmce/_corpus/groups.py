"""Documents in groups, by their records' value in a second column, for `evaluate --by`."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from cnfmce._base.errors import InputError
from cnfmce._base.strings import Strings
from cnfmce._base.text import to_bytes
from cnfmce._corpus.fields import named_field
from cnfmce._corpus.model import BATCH_BYTES, BYTES_OF_AN_OBJECT, CorpusFile

_MOST_LISTED = 30


@dataclass(frozen=True, eq=False)
class Group(Strings):
    """Documents whose records have the same value. None is for those that have none."""

    name: str | None


def in_groups(documents: Iterable[tuple[str | None, bytes]]) -> Iterator[Group]:
    """As `in_batches`, for documents that each come with their group's name."""
    held: dict[str | None, list[bytes]] = defaultdict(list)
    size = 0
    for name, document in documents:
        held[name].append(document)
        size += len(document) + BYTES_OF_AN_OBJECT
        if size >= BATCH_BYTES:
            yield from _groups(held)
            held, size = defaultdict(list), 0
    yield from _groups(held)


def _groups(held: dict[str | None, list[bytes]]) -> Iterator[Group]:
    for name, documents in held.items():
        joined = Strings.of(documents)
        yield Group(joined.data, joined.offsets, name)


def group_column_among(names: Collection[str], file: CorpusFile) -> str:
    """Of a table's columns, the one that is or holds the file's group column."""
    wanted = str(file.group_column)
    found = named_field(names, wanted, wanted.partition(".")[0])
    if found is None:
        listed = ", ".join(map(repr, list(names)[:_MOST_LISTED]))
        raise InputError(f"{file.path} has no field {wanted!r}; its fields are {listed}")
    return found


def group_of(record: Any, file: CorpusFile) -> str | None:
    """The value as text, so that 7 is one group in JSON, in CSV and in Parquet."""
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
    """`a.b` is the field of that very name, or else `b` inside `a`."""
    if not isinstance(record, dict):
        return None
    if (whole := named_field(record, name)) is not None:
        return record[whole]
    outer, _, inner = name.partition(".")
    return _value_at(record.get(named_field(record, outer)), inner) if inner else None
