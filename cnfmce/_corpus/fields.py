"""Which fields of a record hold the text."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from cnfmce._base.errors import InputError

FieldPath: TypeAlias = tuple[str, ...]  # ("messages", "content"): a list has no step of its own
REPLIES = "replies"
_USUAL_NAMES = ("text", "content")
WORDS_OF_A_TURN = ("content", "value", "text", "parts")
SPEAKER_OF_A_TURN = ("role", "from", "speaker")
NAMES_OF_TEXT = (
    *_USUAL_NAMES, REPLIES, "body", "title", "abstract", "summary", "caption",
    "comment", "question", "answer", "instruction", "prompt", "response", "completion",
    "reasoning", "reasoning_content", "thinking", "chosen", "rejected",
)  # fmt: skip
# The end of the name of a field that only describes a text.
LABEL = re.compile(
    r"(?i)((\b|_)(id|date|tag|meta|metadata)|ur[li]|link|title|headline|subject|name|path|source"
    r"|author)s?$"
)
TOOL_DEFINITIONS = ("tools", "functions")
_OPEN_KINDS = ("map", "JSON")  # a table's schema does not show the keys inside them
_NAMES_OF_A_CHAT = ("messages", "conversations", "conversation")
SYSTEM, HISTORY = "system", "history"
SYSTEM_PROMPTS = (
    SYSTEM, "system_prompt", "system_message", "system_instruction", "systeminstruction",
)  # fmt: skip
_PROMPTS = ("prompt", "instruction", "question", "query", "input")
_COMPLETIONS = ("completion", "response", "answer", "output")
_CHOOSE = "Choose one or more with --text-column, or read files whole with --input-format text"
_CHOOSE_A_CHAT = "Name the field of turns, or the prompt's and then the reply's, with --text-column"
_MOST_LISTED, _LONGEST_LISTED = 30, 60


class Field(NamedTuple):
    """This describes what a field holds or, if it is a list, what its items hold."""

    kind: str  # "string", "binary", "null", "struct", one of _OPEN_KINDS, or a type that is no text
    is_list: bool = False


Fields: TypeAlias = Mapping[FieldPath, Field]


def named_field(names: Collection[str], *wanted: str) -> str | None:
    """Find the first of the wanted names that is there, in any case and spacing."""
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
    """Find a field by its name. `a.b` is the field of that very name, or else `b` inside `a`."""
    paths = {".".join(path): path for path in sorted(fields, key=len, reverse=True)}
    name = named_field(paths, wanted)
    return None if name is None else paths[name]


def choose_fields(
    where: object, fields: Fields, wanted: Sequence[str] | None, *, as_chats: bool = False
) -> tuple[FieldPath, ...]:
    """Choose the fields that were asked for, or else the one that leaves no doubt."""
    if as_chats and not wanted:
        top = [path[0] for path in fields if len(path) == 1]
        wanted = fields_of_a_chat(top, [name for name in top if holds_turns(fields, (name,))])
        if not wanted:
            raise _refusal(where, "holds no chats, and so no replies", fields, _CHOOSE_A_CHAT)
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


def fields_of_a_chat(names: Collection[str], turns: Collection[str]) -> list[str]:
    """Choose a list of turns, or else a prompt and its completion. `turns` hold turns."""
    if chat := named_field(turns, *_NAMES_OF_A_CHAT):
        return [chat]
    prompt, completion = named_field(names, *_PROMPTS), named_field(names, *_COMPLETIONS)
    lists = [name for name in turns if name.strip().casefold() not in SYSTEM_PROMPTS]
    if len(lists) == 1 and lists[0] not in (prompt, completion, HISTORY):
        return lists
    history, *inputs = (named_field(names, name) for name in (HISTORY, "input", "context"))
    found = [history, prompt, *inputs, completion] if prompt and completion else []
    return list(dict.fromkeys(filter(None, found)))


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
    """Tell whether a field holds several turns, as a list or as lists of speakers and of words."""
    speaker = named_field(_names_in(fields, (name,)), *SPEAKER_OF_A_TURN)
    return fields[name,].is_list or (speaker is not None and fields[name, speaker].is_list)


def holds_turns(fields: Fields, path: FieldPath) -> bool:
    if fields[path].kind in _OPEN_KINDS:
        return path[-1].casefold() in _NAMES_OF_A_CHAT
    return is_turn(_names_in(fields, path))


def is_turn(names: Collection[str]) -> bool:
    return bool(named_field(names, *SPEAKER_OF_A_TURN) and named_field(names, *WORDS_OF_A_TURN))


def _names_in(fields: Fields, parent: FieldPath) -> list[str]:
    return [path[-1] for path in fields if path[:-1] == parent]


def check_holds_text(where: object, fields: Fields, path: FieldPath) -> None:
    while words := named_field(_names_in(fields, path), *WORDS_OF_A_TURN):
        path = (*path, words)
    kind = fields[path].kind
    are_parts = "type" in _names_in(fields, path) and path[-1] in WORDS_OF_A_TURN  # such as calls
    if kind not in ("string", "binary", "null", *_OPEN_KINDS) and not are_parts:
        held = "nested fields" if kind == "struct" else kind
        raise _refusal(where, f"holds {held}, not strings, in {'.'.join(path)!r}", fields)


def _refusal(where: object, fault: str, fields: Fields, cure: str = _CHOOSE) -> InputError:
    names = [".".join(path)[:_LONGEST_LISTED] for path in sorted(fields, key=len)[:_MOST_LISTED]]
    listed = ", ".join(map(repr, names)) or "none"
    return InputError(f"{where} {fault}; its fields are {listed}.\n{cure}")


def text_field(
    where: object, names: Mapping[str, str], strings: Collection[str], wanted: Sequence[str] | None
) -> str:
    """Return the DataFrame column that holds the text. `names` gives Spark's name of each type."""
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


def holds_replies(fields: Fields, path: FieldPath) -> bool:
    """Tell whether it is a list of further records like the one that it is in, as in a thread."""
    is_in_turn = is_turn(_names_in(fields, path[:-1])) and is_turn(_names_in(fields, path))
    return fields[path] == Field("struct", is_list=True) and (path[-1] == REPLIES or is_in_turn)


def unread_fields(fields: Fields, paths: Sequence[FieldPath]) -> tuple[str, ...]:
    """List the fields that are not read, though their names suggest text."""
    suggestive = {*NAMES_OF_TEXT, *(path[-1].casefold() for path in paths)}

    def is_read(field: FieldPath) -> bool:
        ends = range(1, len(field) + 1)
        steps = tuple(field[end - 1] for end in ends if not holds_replies(fields, field[:end]))
        return any(
            way[: len(path)] == path and set(way[len(path) :]) <= set(WORDS_OF_A_TURN)
            for way in (field, steps)
            for path in paths
        )

    return tuple(
        ".".join(path)
        for path, field in fields.items()
        if field.kind == "string" and not is_read(path)
        if path[-1].casefold() in suggestive
        or (path[-1] == "value" and path[:-1] and holds_turns(fields, path[:-1]))
    )
