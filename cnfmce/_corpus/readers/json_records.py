"""JSON records as documents, for JSON Lines and JSON arrays."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, TypeAlias

from cnfmce._base.errors import InputError
from cnfmce._base.strings import Strings
from cnfmce._base.text import to_bytes
from cnfmce._corpus.datatypes import CorpusFile
from cnfmce._corpus.fields import (
    Field,
    FieldPath,
    check_holds_text,
    find_field,
    is_turn,
    named_field,
    usual_field,
)
from cnfmce._corpus.groups import batches_of
from cnfmce._corpus.readers.chats import chat_document
from cnfmce._corpus.readers.records import document_of
from cnfmce._corpus.readers.turns import BadRecordError
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._corpus.unread import weighed

Records: TypeAlias = Iterable[tuple[object, Any, int]]  # each between its place and its size
_LONGEST_INTEGER = 640  # Python may refuse more digits
DECODER = json.JSONDecoder(
    parse_int=lambda digits: int(digits) if len(digits) < _LONGEST_INTEGER else float(digits)
)
PROBED_RECORDS = 200
_RECORDS_SEARCHED = 10_000  # for a field that was asked for, which may be a rare one
_RECORDS_SHOWN = 20  # at most, to learn what a list holds that is empty in the first
_DEEPEST_FIELD = 8
_KINDS = {type(None): "null", dict: "struct", bytes: "string", str: "string"}
_RANKS = ("null", "numbers", "struct", "string")  # of a field's kinds, the last wins


def probe_records(
    records: Iterable[Any], file: CorpusFile, wanted: Sequence[str] | None
) -> CorpusFile:
    fields: dict[FieldPath, Field] = {}
    key_sets: dict[tuple[str, ...], None] = {}
    for number, record in enumerate(islice(records, _RECORDS_SEARCHED), 1):
        if isinstance(record, dict):
            key_sets[tuple(record)] = None
            note_fields(record, fields)
        found = [find_field(fields, name) for name in wanted or ["text"]]
        is_all_seen = number >= _RECORDS_SHOWN or Field("null", True) not in fields.values()
        if is_all_seen and all(path and fields[path].kind == "string" for path in found):
            break
        if number >= PROBED_RECORDS and (all(found) or not wanted):
            break
    if not key_sets:
        return replace(file, text_fields=tuple((name,) for name in wanted or ["text"]))
    file = file.with_text_in(fields, wanted)
    paths = file.text_fields
    for path in paths:
        if fields[path].kind == "struct":  # a number is a bad record, which may be an odd one out
            check_holds_text(file.path, fields, path)
    usual = {key: None for keys in key_sets if any(p[0] in keys for p in paths) for key in keys}
    return replace(file, fields=tuple(usual))


def note_fields(
    record: dict[str, Any], fields: dict[FieldPath, Field], parent: FieldPath = ()
) -> None:
    """Add what a record shows of the file's fields."""
    for name, value in record.items():
        path = (*parent, name)
        kind, is_list = fields.get(path, Field("null"))
        for item in _items_of(value):
            kind = max(kind, _KINDS.get(type(item), "numbers"), key=_RANKS.index)
            if isinstance(item, dict) and len(path) < _DEEPEST_FIELD:
                note_fields(item, fields, path)
        fields[path] = Field(kind, is_list or isinstance(value, list))


def _items_of(value: Any) -> list[Any]:
    """Return the first items of a list, or of lists in a list. Any other value is its own item."""
    items = [value]
    while any(isinstance(item, list) for item in items):
        lists = (item if isinstance(item, list) else [item] for item in items)
        items = [item for inner in lists for item in inner][:PROBED_RECORDS]
    return items


def too_deep(where: object) -> InputError:
    return InputError(f"{where}: the JSON is nested too deeply. Flatten or remove that record")


def read_records(records: Records, file: CorpusFile, stats: ReadStatistics) -> Iterator[Strings]:
    return batches_of(weighed(_with_texts(records, file, stats), file, stats), file)


def _with_texts(
    records: Records, file: CorpusFile, stats: ReadStatistics
) -> Iterator[tuple[Any, bytes, int]]:
    """Yield each record that is not bad, with its document and its size."""
    plain_name = None if file.reading.as_chats else file.plain_field
    for where, record, size in records:
        is_flat = isinstance(record, dict) and list not in map(type, record.values())
        if is_flat and isinstance(text := record.get(plain_name), str):
            yield record, to_bytes(text), size
            continue
        try:
            if file.reading.as_chats:
                yield record, chat_document(record, file, stats), size
            else:
                yield record, document_of(record, _paths_in(record, file), stats.not_text), size
        except BadRecordError as error:
            stats.reject(where, error.reason, size)
        except RecursionError:
            raise too_deep(where) from None


def _paths_in(record: Any, file: CorpusFile) -> Sequence[FieldPath]:
    """Find where this record has its text, since records need not be alike."""
    if not isinstance(record, dict):
        if file.fields:
            raise BadRecordError("not a JSON object")
        if isinstance(record, list) and not any(isinstance(t, dict) and is_turn(t) for t in record):
            raise BadRecordError  # a row of cells, of which any may be the text
        return [()]
    if named_field(record, *(path[0] for path in file.text_fields)) is not None:
        return file.text_fields
    if not file.reading.text_column and (name := usual_field(record)):
        return [(name,)]
    # Spark leaves null fields out. A string under a new name may be the text, though.
    unknown: dict[FieldPath, Field] = {}
    note_fields({name: record[name] for name in record if name not in file.fields}, unknown)
    if any(field.kind == "string" for field in unknown.values()):
        raise BadRecordError(f"no field {'.'.join(file.text_fields[0])!r}")
    return file.text_fields
