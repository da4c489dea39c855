"""JSON files: an array of records, one record after another, or records inside one object."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from operator import getitem

from cnfmce._base.errors import InputError
from cnfmce._base.strings import Strings
from cnfmce._corpus.datatypes import CorpusFile, Section
from cnfmce._corpus.fields import Field, FieldPath, Fields, choose_fields, holds_turns
from cnfmce._corpus.readers.json_parser import JsonParser
from cnfmce._corpus.readers.json_records import Records, note_fields, probe_records, read_records
from cnfmce._corpus.readers.tables import is_utf8
from cnfmce._corpus.statistics import INVALID_UTF8, ReadStatistics
from cnfmce._corpus.streams import Stream


def probe_json(stream: Stream, file: CorpusFile) -> CorpusFile:
    records = (record for _, record, _ in _records(stream, file, ReadStatistics()))
    return probe_records(records, file, file.reading.text_column)


def probe_wrapped(stream: Stream, file: CorpusFile) -> CorpusFile | None:
    """Probe a file that is one object, in which a list on the way to the text holds the records.

    Return None for any other file.
    """
    wanted = file.reading.text_column

    def is_wanted(path: FieldPath) -> bool:
        prefix = ".".join([*path, ""]).casefold()
        return not wanted or any(f"{name}.".casefold().startswith(prefix) for name in wanted)

    try:
        outline = JsonParser(stream, file.path).only_value(is_wanted)
    except InputError:
        return None  # the other readers say what is wrong, and may take it for one bad line
    if outline is None:
        return None
    fields: dict[FieldPath, Field] = {}
    note_fields(outline, fields)
    paths = choose_fields(file.path, fields, wanted, as_chats=file.reading.as_chats)
    wrapper, *others = {_first_list(fields, path) for path in paths}
    if others or not wrapper or holds_turns(fields, wrapper):
        return None
    inside = [".".join(path[len(wrapper) :]) for path in paths if path != wrapper]
    unwrapped = replace(file, format="json", wrapper=wrapper)
    return probe_records(reduce(getitem, wrapper, outline), unwrapped, inside)


def _first_list(fields: Fields, path: FieldPath) -> FieldPath:
    prefixes = (path[:length] for length in range(1, len(path) + 1))
    return next((prefix for prefix in prefixes if fields[prefix].is_list), ())


def read_json(stream: Stream, section: Section, stats: ReadStatistics) -> Iterator[Strings]:
    return read_records(_records(stream, section.file, stats), section.file, stats)


def _records(stream: Stream, file: CorpusFile, stats: ReadStatistics) -> Records:
    records = JsonParser(stream, file.path).records(file.wrapper)
    for number, (record, source) in enumerate(records, 1):
        where = f"{file.path}, record {number}"
        data = source.encode(errors="surrogateescape")
        stats.record_bytes += len(data)
        if source.isascii() or is_utf8(data):
            yield where, record, len(data)
        else:
            stats.reject(where, INVALID_UTF8, len(data))
