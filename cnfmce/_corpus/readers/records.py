"""The document that the text fields of one record make."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from cnfmce._base.text import to_bytes
from cnfmce._corpus.fields import (
    REPLIES,
    SPEAKER_OF_A_TURN,
    TOOL_DEFINITIONS,
    WORDS_OF_A_TURN,
    FieldPath,
    is_turn,
    named_field,
)
from cnfmce._corpus.readers.turns import (
    CALL,
    CALLS_OF_A_TURN,
    REASONING,
    RESULT,
    TEXT,
    TYPE_OF_A_PART,
    BadRecordError,
    Part,
    kind_of,
    parts_of,
    spelled,
    without_nulls,
)

BETWEEN_TEXTS = b"\n\n"
_ABOUT_TOOLS = frozenset((*TOOL_DEFINITIONS, *CALLS_OF_A_TURN))
_BOOKKEEPING = re.compile(r"(?i)(.*_|toolUse)?id|type|index|status|role|.*signature|cache_control")
_MOST_TYPES = 20  # that are counted apart


def document_of(record: Any, paths: Sequence[FieldPath], not_text: Counter[str]) -> bytes:
    """Join the texts at the paths with blank lines, and count what is not text in `not_text`."""
    texts = _texts(record, paths, not_text, depth=0)
    return BETWEEN_TEXTS.join(to_bytes(text) for text in texts if text)


def _texts(
    value: Any,
    paths: Sequence[FieldPath],
    not_text: Counter[str],
    depth: int,
    in_turn: bool = False,
) -> Iterator[str | bytes]:
    """Yield the texts at the paths.

    Paths that pass through one list are followed item by item, to keep a dialogue's order.
    """
    if isinstance(value, list) and value and isinstance(value[0], tuple):  # Arrow's map
        value = dict(value)
    if isinstance(value, list):
        for item in value:
            yield from _texts(item, paths, not_text, depth, in_turn)
    elif isinstance(value, dict) and not paths[0] and tuple(value) == ("role", "content"):
        # The commonest turn needs none of the searching below.
        yield from _texts(value["content"], paths, not_text, depth + 1, in_turn=True)
    elif isinstance(value, dict):
        wants_words = all(not path or path[0] in WORDS_OF_A_TURN for path in paths)
        is_part = in_turn and not paths[0] and not named_field(value, *SPEAKER_OF_A_TURN)
        if is_part or (depth and wants_words and kind_of(value, in_turn=in_turn) != TEXT):
            yield from _texts_of_parts(parts_of(without_nulls(value)), not_text)
            return
        steps = _steps(value, paths)
        has_tools = not _ABOUT_TOOLS.isdisjoint(value) and _is_chat(value, paths, steps)
        for name in TOOL_DEFINITIONS if has_tools else ():
            if name not in dict(steps) and (tools := without_nulls(value.get(name))) != "[]":
                yield from map(spelled, tools if isinstance(tools, list) else filter(None, [tools]))
        for name, rest in steps:
            inside = in_turn or (type(value[name]) in (list, dict) and is_turn(value))
            yield from _texts(value[name], rest, not_text, depth + 1, inside)
        for name in CALLS_OF_A_TURN if has_tools else ():
            if name not in dict(steps):
                yield from _texts_of_parts(parts_of(without_nulls(value.get(name)), CALL), not_text)
        for name, items in value.items():
            if type(items) is list and _are_replies(value, name) and name not in dict(steps):
                yield from _texts(items, paths, not_text, depth + 1)
    elif isinstance(value, str | bytes) and not paths[0]:
        yield value
    elif value is not None:
        raise BadRecordError


def _is_chat(
    node: dict[str, Any], paths: Sequence[FieldPath], steps: list[tuple[str, list[FieldPath]]]
) -> bool:
    """Tell whether it is a turn, or its text is a list of turns."""
    lists = [node[name] for name, _ in steps if type(node[name]) is list and node[name]]
    has_turns = any(not isinstance(items[0], str) for items in lists)
    return has_turns or not paths[0] or named_field(node, *SPEAKER_OF_A_TURN) is not None


def _steps(node: dict[str, Any], paths: Sequence[FieldPath]) -> list[tuple[str, list[FieldPath]]]:
    """Return the fields to go into, each with the rest of its paths.

    At the end of a path, that is the field with a turn's words.
    """
    if paths[0]:
        groups = groupby(paths, lambda path: named_field(node, path[0]))
        return [(name, [path[1:] for path in group]) for name, group in groups if name is not None]
    filled = [name for name, value in node.items() if value is not None]
    if words := named_field(filled, *WORDS_OF_A_TURN):
        return [(words, [()])]
    strings = [name for name, value in node.items() if isinstance(value, str)]
    has_speaker_alone = len(strings) == 1 and named_field(strings, *SPEAKER_OF_A_TURN)
    if has_speaker_alone or named_field(node, *TYPE_OF_A_PART, *WORDS_OF_A_TURN, *CALLS_OF_A_TURN):
        return []
    raise BadRecordError


def _texts_of_parts(parts: Iterable[Part], not_text: Counter[str]) -> Iterator[str | bytes]:
    """A call gives its function's name, and then its arguments: as spelled, or else as JSON."""
    for kind, words, fields in parts:
        if kind == CALL:
            yield from (spelled(fields[n]) for n in fields if not _BOOKKEEPING.fullmatch(n))
            yield "" if words is None else spelled(words)
        elif kind == RESULT:
            yield spelled(fields.get("name", ""))
            yield from _texts_of_parts(words, not_text)
        elif kind in (TEXT, REASONING):
            yield words
        else:
            not_text[kind if kind in not_text or len(not_text) < _MOST_TYPES else "others"] += 1


def _are_replies(node: dict[str, Any], name: str) -> bool:
    first = next(iter(node[name]), None)
    return isinstance(first, dict) and (name == REPLIES or (is_turn(node) and is_turn(first)))
