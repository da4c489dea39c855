"""Whether all of a chat is in what its template wrote.

Two checks answer that. A short or a repeated text may be found by chance, so an outline of the chat
is rendered, with a mark in the place of each text. A template may also cut a text by what it
holds, so the texts themselves are looked for too.
"""

import json
import re
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from cnfmce._corpus.readers.chats import (
    ASSISTANT,
    MASKED_PARTS,
    REASONING_FIELDS,
    TOOL,
    Message,
)
from cnfmce._corpus.readers.metadata import texts_in

Lost = tuple[int, str] | None  # a turn's place, or -1, and what of it is missing
_KNOWN_FIELDS = {"role", "content", "tool_calls", MASKED_PARTS, *REASONING_FIELDS}
_END_OF_THOUGHT = "</think>"
_SWITCHES = re.compile(r"</?think>|/(?:no_?)?think\b")  # that templates take out of a text
_NOT_LETTERS = re.compile(r"\\+[nrt]|\W")


class Shape(NamedTuple):
    role: str
    has_text: bool = True
    has_reasoning: bool = False
    calls: int = 0


def mark(turn: int, what: str) -> str:
    return f"Mark{turn + 1}{what.title().replace(' ', '')}End"


TOOLS = [
    {
        "type": "function",
        "function": {
            "name": mark(-1, "tools"),
            "description": "A tool.",
            "parameters": {
                "type": "object",
                "properties": {"key": {"type": "string", "description": "A key."}},
                "required": ["key"],
            },
        },
    }
]


def shapes_of(messages: list[Message]) -> tuple[Shape, ...]:
    return tuple(
        Shape(
            m["role"],
            bool(m["content"].strip()),
            REASONING_FIELDS[0] in m,
            len(m.get("tool_calls", ())),
        )
        for m in messages
    )


def outline_of(shapes: tuple[Shape, ...]) -> list[Message]:
    messages = []
    for at, shape in enumerate(shapes):
        message: Message = {"role": shape.role, "content": mark(at, "text") * shape.has_text}
        if shape.has_reasoning:
            message |= dict.fromkeys(REASONING_FIELDS, mark(at, "reasoning"))
        for call in range(1, shape.calls + 1):
            arguments = {"key": mark(at, f"arguments of call {call}")}
            function = {"name": mark(at, f"call {call}"), "arguments": arguments}
            message.setdefault("tool_calls", []).append({"type": "function", "function": function})
        messages.append(message)
    return with_call_ids(messages)


def with_call_ids(messages: list[Message]) -> list[Message]:
    """Give each call and its result an id that every template takes: nine letters and digits."""
    found, waiting = [], []  # the calls without a result, each with its new id
    for at, message in enumerate(messages):
        if "tool_calls" in message and message["role"] == ASSISTANT:
            calls = message["tool_calls"]
            ids = [f"c{zlib.crc32(ascii([at, n, calls]).encode()):08x}" for n in range(len(calls))]
            waiting = list(zip(calls, ids, strict=True))
            message = message | {"tool_calls": [call | {"id": id} for call, id in waiting]}
        elif message["role"] == TOOL and waiting:
            call, id = max(waiting, key=lambda pair: _is_answered(pair[0], message))
            waiting.remove((call, id))
            message = {"name": call["function"]["name"]} | message | {"tool_call_id": id}
        found.append(message)
    return found


def _is_answered(call: dict[str, Any], result: Message) -> tuple[bool, bool]:
    has_its_id = "id" in call and call["id"] == result.get("tool_call_id")
    return has_its_id, call["function"]["name"] == result.get("name")


def missing_mark(shapes: tuple[Shape, ...], has_tools: bool, prompt: str, whole: str) -> Lost:
    """Earlier reasoning may be left out."""
    if has_tools and mark(-1, "tools") not in prompt:
        return -1, "tools"
    for at, shape in enumerate(shapes):
        is_reply = at == len(shapes) - 1
        wanted = ["text"] * shape.has_text + ["reasoning"] * (shape.has_reasoning and is_reply)
        for call in range(1, shape.calls + 1):
            wanted += [f"call {call}", f"arguments of call {call}"]
        for what in wanted:
            if mark(at, what) not in (whole if is_reply else prompt):
                return at, what
    return None


def missing_text(messages: list[Message], options: dict[str, Any], prompt: str, reply: str) -> Lost:
    for what, text in _texts_of_options(options):
        if not _holds(prompt, text):
            return -1, what
    for at, message in enumerate(messages):
        is_reply = at == len(messages) - 1
        for what, text in _texts_of_turn(message, is_reply):
            if not _holds(reply if is_reply else prompt, text):
                return at, what
    return None


def _texts_of_options(options: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Templates write a schema in their own ways, but each has its parameters' names and uses."""
    for name, value in options.items():
        if name != "tools":
            yield from ((f"option {name!r}", text) for text in texts_in(name, value))
    for function in (tool["function"] for tool in options["tools"] or ()):
        schema = function.get("parameters")
        named = schema.get("properties") if isinstance(schema, dict) else None
        described = [function, *named.values()] if isinstance(named, dict) else [function]
        texts = [function["name"], *(named if isinstance(named, dict) else ())]
        texts += [one.get("description") for one in described if isinstance(one, dict)]
        yield from ((f"definition of {function['name']!r}", text) for text in _leaves(texts))


def _texts_of_turn(message: Message, is_reply: bool) -> Iterator[tuple[str, str]]:
    text = message["content"]
    if message["role"] == ASSISTANT and not is_reply:
        text = text.rpartition(_END_OF_THOUGHT)[2]
    yield "text", text
    if is_reply and REASONING_FIELDS[0] in message:
        yield "reasoning", message[REASONING_FIELDS[0]]
    for number, call in enumerate(message.get("tool_calls", ()), 1):
        yield from ((f"call {number}", text) for text in _leaves(list(call["function"].values())))
    for name in message.keys() - _KNOWN_FIELDS:
        yield from ((f"field {name!r}", text) for text in texts_in(name, message[name]))


def _leaves(value: Any) -> Iterator[str]:
    """Templates spell true, false and null in several ways, so those are not looked for."""
    if isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _holds(written: str, text: str) -> bool:
    """A template may trim a text, escape it as JSON or Python does, or move its thought."""
    if text.strip() in written or json.dumps(text.strip())[1:-1] in written:
        return True
    escaped = json.dumps(text.strip(), ensure_ascii=False)[1:-1]
    if escaped in written or repr(text.strip())[1:-1] in written:
        return True
    letters = _NOT_LETTERS.sub("", written)
    return all(_NOT_LETTERS.sub("", piece) in letters for piece in _SWITCHES.split(text))
