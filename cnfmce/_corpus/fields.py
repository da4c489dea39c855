"""Which fields of a record hold the text, and the document that they make."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

from cnfmce._base.errors import InputError
from cnfmce._base.text import to_bytes

FieldPath: TypeAlias = tuple[str, ...]  # ("messages", "content"): a list has no step of its own
BETWEEN_TEXTS = b"\n\n"
_USUAL_NAMES = ("text", "content")
_WORDS_OF_A_TURN = ("content", "value", "text", "parts")
_SPEAKER_OF_A_TURN = ("role", "from", "speaker")
_OPEN_KINDS = ("map", "JSON")  # a table's schema does not show the keys inside them
_NAMES_OF_A_CHAT = ("messages", "conversations", "conversation")
_MOST_LISTED, _LONGEST_LISTED = 30, 60


class Field(NamedTuple):
    """What a field holds or, if it is a list, what its items hold."""

    kind: str  # "string", "binary", "null", "struct", one of _OPEN_KINDS, or a type that is no text
    is_list: bool = False


Fields: TypeAlias = Mapping[FieldPath, Field]


class NotTextError(Exception):
    """A record holds something else where its text should be."""

    def __init__(self, reason: str = "the text is not a string") -> None:
        self.reason = reason


def named_field(names: Collection[str], *wanted: str) -> str | None:
    """The first of the wanted names that is there, in any case and spacing."""
    for target in wanted:
        if target in names:
            return target
        for name in names:
            if name.strip().casefold() == target.strip().casefold():
                return name
    return None


def usual_field(names: Collection[str]) -> str | None:
    return named_field(names, *_USUAL_NAMES)


def find_field(fields: Fields, wanted: str) -> FieldPath | None:
    """`a.b` is the field of that very name, or else `b` inside `a`."""
    paths = {".".join(path): path for path in sorted(fields, key=len, reverse=True)}
    name = named_field(paths, wanted)
    return None if name is None else paths[name]


def choose_fields(
    where: object, fields: Fields, wanted: Sequence[str] | None
) -> tuple[FieldPath, ...]:
    """The fields that were asked for, or else the one that leaves no doubt."""
    if not wanted:
        obvious = _obvious_field(fields)
        if obvious is None:
            raise _refusal(where, "has no obvious text field", fields)
        return (obvious,)
    paths: list[FieldPath] = []
    for name in wanted:
        path = find_field(fields, name)
        if path is None:
            raise _refusal(where, f"has no field {name!r}", fields)
        if any(path[: len(other)] == other[: len(path)] for other in paths):
            raise InputError(f"--text-column {name} repeats another one, or a part of it")
        paths.append(path)
    return tuple(paths)


def _obvious_field(fields: Fields) -> FieldPath | None:
    top = {path[0]: field for path, field in fields.items() if len(path) == 1}
    if (name := usual_field(top)) is not None:
        return (name,)
    nested = [name for name, field in top.items() if field.is_list or field.kind == "struct"]
    if nested:  # the only string beside a nested field is an id or a label as often as not
        names = [name for name in nested if holds_turns(fields, (name,))]
        if len(names) == 1 and not _is_repeated(fields, names[0]):
            return None
    else:
        names = [name for name, field in top.items() if field.kind == "string"]
    return (names[0],) if len(names) == 1 else None


def _is_repeated(fields: Fields, name: str) -> bool:
    """A list of turns, or lists of speakers and of words side by side, but not a lone turn."""
    speaker = named_field(_names_in(fields, (name,)), *_SPEAKER_OF_A_TURN)
    return fields[name,].is_list or (speaker is not None and fields[name, speaker].is_list)


def holds_turns(fields: Fields, path: FieldPath) -> bool:
    if fields[path].kind in _OPEN_KINDS:
        return path[-1].casefold() in _NAMES_OF_A_CHAT
    return is_turn(_names_in(fields, path))


def is_turn(names: Collection[str]) -> bool:
    return bool(named_field(names, *_SPEAKER_OF_A_TURN) and named_field(names, *_WORDS_OF_A_TURN))


def _names_in(fields: Fields, parent: FieldPath) -> list[str]:
    return [path[-1] for path in fields if path[:-1] == parent]


def check_holds_text(where: object, fields: Fields, path: FieldPath) -> None:
    while words := named_field(_names_in(fields, path), *_WORDS_OF_A_TURN):
        path = (*path, words)
    kind = fields[path].kind
    if kind not in ("string", "binary", "null", *_OPEN_KINDS):
        held = "nested fields" if kind == "struct" else kind
        raise _refusal(where, f"holds {held}, not strings, in {'.'.join(path)!r}", fields)


def _refusal(where: object, fault: str, fields: Fields) -> InputError:
    names = [".".join(path)[:_LONGEST_LISTED] for path in sorted(fields, key=len)[:_MOST_LISTED]]
    return InputError(
        f"{where} {fault}; its fields are {', '.join(map(repr, names)) or 'none'}.\n"
        "Choose one or more with --text-column, or read files whole with --input-format text"
    )


def text_field(
    where: object, names: Mapping[str, str], strings: Collection[str], wanted: Sequence[str] | None
) -> str:
    """The DataFrame column that holds the text. `names` gives Spark's name of each type."""
    nested = [name for name, kind in names.items() if kind.startswith(("array", "map", "struct"))]
    fields: Fields = {
        (name,): Field("string" if name in strings else kind, name in nested)
        for name, kind in names.items()
    }
    cure = (
        "Select the text into one string column, "
        "such as array_join(col('messages.content'), '\\n\\n'), and name it with text_column"
    )
    try:
        (name,), *others = choose_fields(where, fields, wanted)
    except InputError as error:
        if not nested:
            raise
        raise InputError(f"{str(error).splitlines()[0]}\n{cure}") from None
    if others or name in nested:
        raise InputError(f"{where} must have its text in one column of strings.\n{cure}")
    return name


def document_of(record: Any, paths: Sequence[FieldPath]) -> bytes:
    """The texts at the paths, with a blank line between them."""
    return BETWEEN_TEXTS.join(to_bytes(text) for text in _texts(record, paths) if text)


def _texts(value: Any, paths: Sequence[FieldPath]) -> Iterator[str | bytes]:
    """Paths that pass through one list are followed item by item, to keep a dialogue's order."""
    has_arrived = not paths[0]
    if isinstance(value, list) and value and isinstance(value[0], tuple):  # Arrow's map
        yield from _texts(dict(value), paths)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, paths)
    elif isinstance(value, dict) and has_arrived:
        yield from _texts(_words_of(value), paths)
    elif isinstance(value, dict):
        for name, group in groupby(paths, lambda path: path[0]):
            yield from _texts(value.get(named_field(value, name)), [path[1:] for path in group])
    elif isinstance(value, str | bytes) and has_arrived:
        yield value
    elif value is not None:
        raise NotTextError


def _words_of(turn: dict[str, Any]) -> Any:
    """Of a turn or of a part of one. A tool call or an image has none."""
    filled = [name for name, value in turn.items() if value is not None]
    if name := named_field(filled, *_WORDS_OF_A_TURN):
        return turn[name]
    strings = [name for name, value in turn.items() if isinstance(value, str)]
    has_speaker_alone = len(strings) == 1 and named_field(strings, *_SPEAKER_OF_A_TURN)
    if has_speaker_alone or named_field(turn, "type", *_WORDS_OF_A_TURN):
        return None
    raise NotTextError
