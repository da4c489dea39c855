"""The parts of a chat's turn, however its maker writes them.

`records.py` joins their texts into a document, and `chats.py` makes messages of them.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from cnfmce._corpus.fields import WORDS_OF_A_TURN, named_field

TEXT, REASONING, CALL, RESULT = "text", "reasoning", "call", "result"
CALLS_OF_A_TURN = ("tool_calls", "function_calls", "tool_call", "function_call")
TYPE_OF_A_PART = ("type", "content_type", "mime_type", "modality")
MEDIA = "image|audio|video"
# A part's type, or else the name of the field that holds it, says its kind. The first match counts.
_KINDS = {
    "": re.compile(f"(?i){MEDIA}|inline_?data|file|document|redacted"),  # no text
    RESULT: re.compile(r"(?i)(tool|function|mcp).*(result|response|output)"),
    CALL: re.compile(r"(?i)(tool|function|mcp)_?(use|call)|^function$"),
    REASONING: re.compile(r"(?i)reasoning|thinking"),
    TEXT: re.compile(r"(?i)text|markdown|code|refusal|json"),
}
_WORDS = {  # the fields that hold them
    TEXT: (*WORDS_OF_A_TURN, "refusal", "code"),
    REASONING: ("thinking", "reasoning", *WORDS_OF_A_TURN, "summary"),
    CALL: ("arguments", "args", "input", "parameters", *WORDS_OF_A_TURN),
    RESULT: ("response", "output", "result", *WORDS_OF_A_TURN),
}
_LONGEST_TYPE = 40


class BadRecordError(Exception):
    """A record gives no document. It is skipped, and counts against --max-bad-records."""

    def __init__(self, reason: str = "the text is not a string") -> None:
        self.reason = reason


class Part(NamedTuple):
    kind: str  # one of the four above, or the type of what is not text
    words: Any  # a text, a call's arguments, or the parts of a result
    fields: dict[str, Any]  # all its others, such as a call's name


def parts_of(value: Any, kind: str = TEXT, outer: dict[str, Any] | None = None) -> Iterator[Part]:
    """Yield the parts of a turn's words or calls. `outer` has the fields of a part around them."""
    if isinstance(value, list) and value and isinstance(value[0], tuple):  # Arrow's map
        value = dict(value)
    if isinstance(value, str | bytes):
        yield Part(kind, value, dict(outer or {}))
    elif isinstance(value, list):
        for item in value:
            yield from parts_of(item, kind, outer)
    elif isinstance(value, dict):
        yield from _parts_of_object(filled(value), kind, outer or {})
    elif value is not None:
        raise BadRecordError


def _parts_of_object(part: dict[str, Any], within: str, outer: dict[str, Any]) -> Iterator[Part]:
    kind, is_typed = kind_of(part, in_turn=True), take(part, *TYPE_OF_A_PART) is not None
    kind = REASONING if part.pop("thought", False) else within if kind == TEXT else kind
    if kind not in _WORDS:
        yield Part(kind, "", {})
        return
    while kind != TEXT and (box := _box_in(part, kind)):
        part |= filled(part.pop(box))
    words = take(part, *_WORDS[kind])
    if words is None and kind != CALL and "json" in part:
        words = spelled(part.pop("json"))
    if kind == CALL:
        yield Part(kind, words, outer | part)
    elif kind == RESULT:
        yield Part(kind, list(parts_of_result(words)), outer | part)
    elif words is None and part and not is_typed:
        raise BadRecordError(f"the text is not a string (a part has {', '.join(part)[:99]})")
    else:
        yield from parts_of("" if words is None else words, kind, outer | part)


def _box_in(part: dict[str, Any], kind: str) -> str | None:
    """Find the field that holds all of a part, as `function` does in a call."""
    return next((n for n in part if isinstance(part[n], dict) and _KINDS[kind].search(n)), None)


def parts_of_result(value: Any) -> Iterator[Part]:
    """A tool answers with text, with a list of parts, or with any data, which is shown as JSON."""
    is_parts = isinstance(value, list) and bool(value) and all(map(_is_part, value))
    return parts_of(value if is_parts or value is None else spelled(value))


def _is_part(item: Any) -> bool:
    names = list(filled(item)) if isinstance(item, dict) else []
    named = [item["type"]] if "type" in names else names if len(names) == 1 else []
    return any(pattern.search(str(name)) for name in named for pattern in _KINDS.values())


def kind_of(part: dict[str, Any], *, in_turn: bool) -> str:
    """Within a turn, a part of an unknown type may hold a path or base64, so it is no text."""
    declared = next(filter(None, map(part.get, TYPE_OF_A_PART)), None)
    if isinstance(declared, str):
        names = [declared]
    elif in_turn and not named_field(filled(part), *WORDS_OF_A_TURN, "name"):
        names = list(filled(part))
    else:
        return TEXT
    for kind, pattern in _KINDS.items():
        for name in filter(pattern.search, names):
            is_text = not re.search(f"(?i){MEDIA}", name) and (part.get("text") or not in_turn)
            return kind or (TEXT if is_text else name[:_LONGEST_TYPE])
    is_unknown = in_turn and isinstance(declared, str) and not part.get("text")
    return names[0][:_LONGEST_TYPE] if is_unknown else TEXT


def take(fields: dict[str, Any], *names: str) -> Any:
    """Remove the first of these fields that is there, and return its value."""
    name = named_field(fields, *names)
    return None if name is None else fields.pop(name)


def filled(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def spelled(value: Any) -> str | bytes:
    if isinstance(value, str | bytes):
        return value
    return json.dumps(value, ensure_ascii=False, default=_as_string)


def _as_string(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def without_nulls(value: Any) -> Any:
    """Drop null fields, since a table gives each call the fields of all the others."""
    if isinstance(value, list) and value and isinstance(value[0], tuple):  # Arrow's map
        value = dict(value)
    if isinstance(value, dict):
        return {name: without_nulls(item) for name, item in value.items() if item is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value
