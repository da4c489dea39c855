"""JSON records as documents, for JSON Lines and JSON arrays."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from cnfmce._base.errors import InputError
from cnfmce._base.text import to_bytes
from cnfmce._corpus.fields import named_field, text_field
from cnfmce._corpus.model import CorpusFile
from cnfmce._corpus.statistics import ReadStatistics

DECODER = json.JSONDecoder(parse_int=float)  # Python refuses very long integers
_PROBED_RECORDS = 200


def probe_records(records: Iterable[tuple[object, Any]], file: CorpusFile) -> CorpusFile:
    names: dict[str, None] = {}
    strings: dict[str, None] = {}
    sample = []
    for _, record in islice(records, _PROBED_RECORDS):
        if isinstance(record, dict):
            sample.append(list(record))
            names |= dict.fromkeys(record)
            strings |= {name: None for name, value in record.items() if isinstance(value, str)}
            if named_field(record, file.reading.text_column or "text"):
                break
    if not sample:
        return replace(file, field=file.reading.text_column or "text")
    field = text_field(file.path, names, strings, file.reading.text_column)
    usual = {name: None for keys in sample if field in keys for name in keys}
    return replace(file, field=field, fields=tuple(usual))


def too_deep(where: object) -> InputError:
    return InputError(f"{where}: the JSON is nested too deeply. Flatten or remove that record")


def texts_of(
    records: Iterable[tuple[object, Any]], file: CorpusFile, stats: ReadStatistics
) -> Iterator[bytes]:
    for where, record in records:
        text = record
        if isinstance(record, dict):
            name = named_field(record, file.field)
            if name is None:
                name = named_field(record, file.reading.text_column)
            # Spark leaves null fields out. A string under a new name may be the text, though.
            if name is None and any(
                isinstance(value, str) for key, value in record.items() if key not in file.fields
            ):
                stats.reject(where, f"no field {file.field!r}")
                continue
            text = None if name is None else record[name]
        elif file.fields:
            stats.reject(where, "not a JSON object")
            continue
        if text is None or isinstance(text, str):
            yield to_bytes(text or "")
        else:
            stats.reject(where, "the text is not a string")
