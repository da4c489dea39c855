"""From a TOML file and keywords to checked settings."""

import difflib
import os
import tomllib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from cnfmce._base.errors import InputError
from cnfmce._base.files import PathLike, StoragePath, as_path, has_scheme, without_secrets
from cnfmce._base.files.names import may_be_on_the_hub
from cnfmce._base.settings.declaring import checked, declared
from cnfmce._base.settings.reading import Reading, Source
from cnfmce._base.settings.running import Policy, Resources
from cnfmce._base.settings.training import Recipe, preset_values

Group = TypeVar("Group")
SETTINGS = declared(Recipe, Reading, Resources, Policy)
_SOURCE_SETTINGS = declared(Source, Reading)
_PATHS = ("extend", "parity")


@dataclass(frozen=True)
class Settings:
    recipe: Recipe
    reading: Reading
    resources: Resources
    policy: Policy
    sources: tuple[Source, ...]

    def for_chats(self, render: Callable[..., bytes], allow_special: bool = False) -> "Settings":
        """Return the same settings, with which each record is read as a chat, and rendered."""

        def as_chats(reading: Reading, own: bool | None = None) -> Reading:
            render_chat = partial(render, allow_special=allow_special if own is None else own)
            return replace(reading, as_chats=True, render_chat=render_chat)

        sources = [replace(s, reading=as_chats(s.reading, s.allow_special)) for s in self.sources]
        return replace(self, reading=as_chats(self.reading), sources=tuple(sources))

    def sources_with(self, inputs: Any) -> tuple[Source, ...]:
        """Return the named sources, and one more for the inputs that were given directly."""
        paths = locations_of(inputs)
        sources = self.sources + ((Source("input", paths, self.reading),) if paths else ())
        if not sources:
            raise InputError("there is no input: name a file, folder, glob or URI")
        ((name, count),) = Counter(source.name for source in sources).most_common(1)
        if count > 1:
            raise InputError(f"two sources are named {name!r}")
        return sources

    def heldout_with(self, names: Iterable[str]) -> list[Source]:
        """Return the sources' own held-out texts, and then one for each of the names."""
        own = [(s.name, s.heldout, s.reading) for s in self.sources if s.heldout]
        named = [(name, (name,), self.reading) for name in dict.fromkeys(names)]
        return [Source(name, locations_of(paths), reading) for name, paths, reading in own + named]


def names_of(inputs: Any) -> list[str]:
    """Turn None, one path or several paths into a list of strings."""
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    try:
        return [] if paths is None else [without_secrets(os.fspath(path)) for path in paths]
    except TypeError:
        raise InputError(
            f"only paths can be given here, not this {type(inputs).__name__}"
        ) from None


def locations_of(inputs: Any) -> tuple[str, ...]:
    """Turn None, one path or several paths into absolute paths or URIs."""
    return tuple(as_path(name).location for name in names_of(inputs))


def make_settings(config: PathLike | None = None, **overrides: Any) -> Settings:
    """Merge the defaults, the preset, the file and the overrides that are not None.

    The later wins.
    """
    given = _checked(overrides)
    values = (_read_file(as_path(config)) if config else {}) | given
    for name in values.keys() & _PATHS:
        values[name] = without_secrets(values[name])
    preset = preset_values(values)
    return Settings(
        replace(_pick(Recipe, preset | values), from_preset=tuple(preset)),
        _pick(Reading, values),
        _pick(Resources, values),
        _pick(Policy, values),
        tuple(_source(table, values | table | given) for table in values.get("sources", ())),
    )


def make_options(group: type[Group], keywords: Mapping[str, Any]) -> Group:
    """Make a job's own options from keywords. None stands for the default."""
    return group(**_checked_table(keywords, declared(group)))


def split_options(group: type[Group], keywords: Mapping[str, Any]) -> tuple[Group, dict[str, Any]]:
    """Make a job's own options from keywords, and return the other keywords with them."""
    others = dict(keywords)
    return make_options(group, {name: others.pop(name, None) for name in declared(group)}), others


def _read_file(file: StoragePath) -> dict[str, Any]:
    try:
        values = _checked(tomllib.loads(file.read().decode("utf-8-sig")))
    except (FileNotFoundError, IsADirectoryError):
        raise InputError(f"the settings file {file} does not exist") from None
    except ValueError as error:
        raise InputError(f"{file}: {error}") from None

    for name in values.get("spark_properties", {}):
        if "." not in name:
            raise InputError(
                f"{file}: {name} stands below [spark_properties], so it would go to Spark: "
                "move it above that line"
            )

    def beside(path: str) -> str:  # so that a scheduler's working folder does not matter
        is_absolute = has_scheme(path) or os.path.isabs(os.path.expanduser(path))
        return path if is_absolute else (file.parent / path).location

    for name in values.keys() & _PATHS:
        is_model = name == "extend" and may_be_on_the_hub(values[name])
        if not is_model or (file.parent / values[name]).exists():
            values[name] = beside(values[name])
    for source in values.get("sources", []):
        for name in {"paths", "heldout"} & set(source):
            source[name] = tuple(map(beside, source[name]))
    return values


def _checked(values: Mapping[str, Any]) -> dict[str, Any]:
    _check_names(values, [*SETTINGS, "sources"])
    found = _checked_table({name: values[name] for name in values if name in SETTINGS}, SETTINGS)
    if (tables := values.get("sources")) is None:
        return found
    if not isinstance(tables, list | tuple) or not all(isinstance(t, Mapping) for t in tables):
        raise InputError(f"sources must be [[sources]] tables, not {tables!r}")
    return found | {"sources": list(map(_checked_source, tables))}


def _checked_source(table: Mapping[str, Any]) -> dict[str, Any]:
    _check_names(table, _SOURCE_SETTINGS)
    if not table.get("name") or not table.get("paths"):
        raise InputError("each source needs a name and paths")
    try:
        return _checked_table(table, _SOURCE_SETTINGS)
    except InputError as error:
        raise InputError(f"in the source {table['name']!r}, {error}") from None


def _checked_table(values: Mapping[str, Any], known: Mapping[str, Any]) -> dict[str, Any]:
    _check_names(values, known)
    return {name: checked(known[name], item) for name, item in values.items() if item is not None}


def _check_names(values: Mapping[str, Any], known: Collection[str]) -> None:
    for name in values:
        if name not in known:
            close = difflib.get_close_matches(name, known, 1)
            hint = f"did you mean {close[0]}?" if close else "docs/reference/settings.md lists them"
            raise InputError(f"unknown setting {name!r}: {hint}")


def _source(table: Mapping[str, Any], reading: Mapping[str, Any]) -> Source:
    source = _pick(Source, table)
    return replace(
        source,
        paths=locations_of(source.paths),
        heldout=tuple(names_of(source.heldout)),
        reading=_pick(Reading, reading),
    )


def _pick(group: type[Group], values: Mapping[str, Any]) -> Group:
    return group(**{name: values[name] for name in declared(group) if name in values})
