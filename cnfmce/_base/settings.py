"""Settings: their defaults, their checks, and the TOML file that may hold them."""

from __future__ import annotations

import codecs
import difflib
import os
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from cnfmce._base.errors import InputError
from cnfmce._base.files import PathLike, StoragePath, as_path
from cnfmce._kernels import MAX_CANDIDATE_BYTES
from cnfmce._vocabulary.model import COSTS, MAX_VOCAB_SIZE

INPUT_FORMATS = ("parquet", "arrow", "jsonl", "json", "csv", "tsv", "text")
MAX_WEIGHT = 10_000  # keeps the filter's sums within 64 bits on a corpus of many terabytes


@dataclass(frozen=True)
class Reading:
    """How files become documents. None means: find out from the file."""

    input_format: str | None = None
    text_column: str | None = None
    encoding: str | None = None
    documents: str = "file"
    max_bad_records: int | float | None = None  # a count, or a share


@dataclass(frozen=True)
class Source:
    name: str
    paths: tuple[str, ...]
    reading: Reading = Reading()
    weight: int = 1
    sample: float = 1.0
    heldout: tuple[str, ...] = ()


@dataclass(frozen=True)
class Recipe:
    """With the corpus, these decide the vocabulary. None means: as the extended one, or default."""

    vocab_size: int | None = None
    filter: str = "savings"
    cost: str | None = None
    max_digits: int | None = None
    cross_lines: bool = True
    special_tokens: tuple[str, ...] | dict[str, int] | None = None
    reserved: int = 0
    max_token_bytes: int = 64
    raw_size: int | None = None
    ban: tuple[str, ...] = ()
    force: tuple[str, ...] = ()
    extend: str | None = None
    first_new_id: int | None = None


@dataclass(frozen=True)
class Resources:
    """These decide time and memory, and never the vocabulary."""

    master: str | None = None
    partitions: int | None = None
    task_memory_mb: int = 1024
    buckets: tuple[int, ...] = (8, 16, 32, 64)
    spark_properties: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Policy:
    """What a scheduled rebuild accepts, and keeps."""

    tolerance: float = 0.01
    max_shrink: float = 0.2
    keep: int = 10
    lease_seconds: int = 120


@dataclass(frozen=True)
class Settings:
    recipe: Recipe
    reading: Reading
    resources: Resources
    policy: Policy
    sources: tuple[Source, ...]

    def sources_with(self, inputs: Any) -> tuple[Source, ...]:
        """The named sources, and one more for the inputs that were given directly."""
        paths = locations_of(inputs)
        sources = self.sources + ((Source("input", paths, self.reading),) if paths else ())
        if not sources:
            raise InputError("there is no input: name a file, folder, glob or URI")
        names = [source.name for source in sources]
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"two sources are named {twice[0]!r}")
        return sources


def locations_of(inputs: Any) -> tuple[str, ...]:
    names = [inputs] if isinstance(inputs, str | os.PathLike) else inputs or []
    return tuple(as_path(name).location for name in names)


def make_settings(config: PathLike | None = None, **overrides: Any) -> Settings:
    """The defaults, then the file, then each override that is not None."""
    _check_names(overrides, set(_CHECKS))
    given = {name: value for name, value in overrides.items() if value is not None}
    values = _checked({**(_read_file(as_path(config)) if config else {}), **given})
    flags = _checked({name: given[name] for name in _names(Reading) & set(given)})
    return Settings(
        _pick(Recipe, values),
        _pick(Reading, values),
        _pick(Resources, values),
        _pick(Policy, values),
        tuple(_source(table, values, flags) for table in values.get("sources", ())),
    )


def _read_file(file: StoragePath) -> dict[str, Any]:
    try:
        values = tomllib.loads(file.read().decode("utf-8-sig"))
        _check_names(values, set(_CHECKS))
        _checked(values)
    except (FileNotFoundError, IsADirectoryError):
        raise InputError(f"the settings file {file} does not exist") from None
    except ValueError as error:
        raise InputError(f"{file}: {error}") from None

    def beside(path: str) -> str:  # so that a scheduler's working folder does not matter
        is_absolute = "://" in path or os.path.isabs(os.path.expanduser(path))
        return path if is_absolute else (file.parent / path).location

    if "extend" in values:
        values["extend"] = beside(values["extend"])
    for source in values.get("sources", []):
        for name in {"paths", "heldout"} & set(source):
            source[name] = list(map(beside, _checked({name: source[name]})[name]))
    return values


def _source(table: Mapping[str, Any], shared: dict[str, Any], flags: dict[str, Any]) -> Source:
    _check_names(table, _names(Reading) | set(_SOURCE_CHECKS))
    if not table.get("name") or not table.get("paths"):
        raise InputError("each source needs a name and paths")
    own = _checked(table)
    reading = _pick(Reading, {**shared, **own, **flags})
    source: Source = _pick(Source, {**own, "paths": locations_of(own["paths"]), "reading": reading})
    return source


def _names(group: Any) -> set[str]:
    return {item.name for item in fields(group)}


def _pick(group: Any, values: Mapping[str, Any]) -> Any:
    return group(**{name: values[name] for name in _names(group) & set(values)})


def _check_names(values: Mapping[str, Any], known: set[str]) -> None:
    for name in values:
        if name not in known:
            close = difflib.get_close_matches(name, known, 1)
            hint = f"did you mean {close[0]}?" if close else "docs/settings.md lists them"
            raise InputError(f"unknown setting {name!r}: {hint}")


def _checked(values: Mapping[str, Any]) -> dict[str, Any]:
    checked = {}
    for name, value in values.items():
        try:
            checked[name] = (_CHECKS | _SOURCE_CHECKS)[name](value)
        except _Expected as expected:
            raise InputError(f"{name} must be {expected}, not {value!r}") from None
    return checked


class _Expected(Exception):
    """Says what a value should have been."""


def _expect(condition: object, what: str) -> None:
    if not condition:
        raise _Expected(what)


def _whole(low: int, high: int) -> Callable[[Any], int]:
    def check(value: Any) -> int:
        is_whole = hasattr(value, "__index__") and not isinstance(value, bool)
        _expect(is_whole and low <= value <= high, f"a whole number from {low:,} to {high:,}")
        return int(value)

    return check


def _one_of(*choices: Any) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        matches = type(value) is type(choices[0]) and value in choices
        _expect(matches, " or ".join(str(choice).lower() for choice in choices))
        return value

    return check


def _text(value: Any) -> str:
    _expect(isinstance(value, str | os.PathLike) and value, "a non-empty string")
    return str(os.fspath(value))


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(map(_text, value if isinstance(value, list | tuple) else [value]))


def _share(value: Any) -> float:
    what = "a share from 0 to 1, or a percentage such as 1%"
    _expect(isinstance(value, str | int | float) and not isinstance(value, bool), what)
    try:
        text = str(value)
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise _Expected(what) from None
    _expect(0 <= share <= 1, what)
    return share


def _count_or_share(value: Any) -> int | float:
    try:
        return int(value) if str(value).isdecimal() else _share(value)
    except _Expected as expected:
        raise _Expected(f"a count, {expected}") from None


def _encoding(value: Any) -> str:
    try:
        "".encode(_text(value))
        return codecs.lookup(value).name
    except (LookupError, ValueError):
        raise _Expected("a text encoding such as gb18030, shift_jis or cp1252") from None


def _patterns(value: Any) -> tuple[str, ...]:
    try:
        return tuple(re.compile(pattern).pattern for pattern in _texts(value))
    except re.error as error:
        raise _Expected(f"regular expressions ({error})") from None


def _special_tokens(value: Any) -> tuple[str, ...] | dict[str, int]:
    if isinstance(value, Mapping):
        return {_text(name): _whole(0, MAX_VOCAB_SIZE - 1)(id) for name, id in value.items()}
    names = _texts(value)
    _expect(len(set(names)) == len(names), "different from each other")
    return names


def _buckets(value: Any) -> tuple[int, ...]:
    _expect(isinstance(value, list | tuple), "a list of byte lengths")
    return tuple(sorted(set(map(_whole(2, MAX_CANDIDATE_BYTES), value))))


def _properties(value: Any, prefix: str = "") -> dict[str, str]:
    """TOML reads the key spark.driver.memory as tables within tables."""
    _expect(isinstance(value, Mapping), "a table of Spark properties")
    flat = {}
    for name, item in value.items():
        if isinstance(item, Mapping):
            flat.update(_properties(item, f"{prefix}{name}."))
        else:
            flat[prefix + name] = str(item).lower() if isinstance(item, bool) else str(item)
    return flat


def _tables(value: Any) -> Any:
    is_list = isinstance(value, list | tuple)
    _expect(is_list and all(isinstance(item, Mapping) for item in value), "[[sources]] tables")
    return value


_CHECKS: dict[str, Callable[[Any], Any]] = {
    "vocab_size": _whole(256, MAX_VOCAB_SIZE),
    "filter": _one_of("savings", "usage"),
    "cost": _one_of(*COSTS),
    "max_digits": _one_of(3, 1),
    "cross_lines": _one_of(True, False),
    "special_tokens": _special_tokens,
    "reserved": _whole(0, MAX_VOCAB_SIZE),
    "max_token_bytes": _whole(2, MAX_CANDIDATE_BYTES),
    "raw_size": _whole(1, 8 * MAX_VOCAB_SIZE),
    "ban": _patterns,
    "force": _texts,
    "extend": _text,
    "first_new_id": _whole(0, MAX_VOCAB_SIZE),
    "input_format": _one_of(*INPUT_FORMATS),
    "text_column": _text,
    "encoding": _encoding,
    "documents": _one_of("file", "line", "paragraph"),
    "max_bad_records": _count_or_share,
    "master": _text,
    "partitions": _whole(1, 1_000_000),
    "task_memory_mb": _whole(1, 65_536),
    "buckets": _buckets,
    "spark_properties": _properties,
    "tolerance": _share,
    "max_shrink": _share,
    "keep": _whole(1, 1_000_000),
    "lease_seconds": _whole(3, 86_400),
    "sources": _tables,
}
_SOURCE_CHECKS: dict[str, Callable[[Any], Any]] = {
    "name": _text,
    "paths": _texts,
    "heldout": _texts,
    "weight": _whole(1, MAX_WEIGHT),
    "sample": _share,
}
