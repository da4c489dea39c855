"""A record as a whole chat, in the one form that servers hand to chat templates.

Each field is used, or is metadata, or makes a bad record. A turn's further fields stay in its
message, where the template must write them. A reply with a `weight` of 0 is only context.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple

from cnfmce._corpus.datatypes import CorpusFile
from cnfmce._corpus.fields import (
    HISTORY,
    SPEAKER_OF_A_TURN,
    SYSTEM,
    SYSTEM_PROMPTS,
    TOOL_DEFINITIONS,
    WORDS_OF_A_TURN,
    FieldPath,
    fields_of_a_chat,
    is_turn,
    named_field,
)
from cnfmce._corpus.readers.metadata import check_is_wanted, take_flags, texts_in
from cnfmce._corpus.readers.turns import (
    CALL,
    CALLS_OF_A_TURN,
    REASONING,
    RESULT,
    TEXT,
    BadRecordError,
    Part,
    filled,
    kind_of,
    parts_of,
    parts_of_result,
    spelled,
    take,
    without_nulls,
)
from cnfmce._corpus.statistics import INVALID_UTF8, ReadStatistics

USER, ASSISTANT, TOOL, DEVELOPER = "user", "assistant", "tool", "developer"
REASONING_FIELDS = ("reasoning_content", "thinking", "reasoning")  # templates differ
MASKED_PARTS = "masked_parts"  # of a reply with some labels: each part's text, and if it is masked
BETWEEN_PARTS = "\n"  # as vLLM and llama.cpp join them
_CALLERS = ("function_call", "tool_call")  # the speakers of turns that are calls
_ROLES = {
    **dict.fromkeys((USER, "human", "prompter"), USER),
    **dict.fromkeys((ASSISTANT, "gpt", "chatgpt", "bot", "model", "ai", *_CALLERS), ASSISTANT),
    **dict.fromkeys((TOOL, "function", "observation", "ipython", "tool_response"), TOOL),
    **{name: name for name in (SYSTEM, DEVELOPER)},
}
_OPTIONS = ("documents", "enable_thinking", "reasoning_effort")  # that a request has at its top
_CALL_IDS = ("tool_call_id", "call_id", "tool_use_id", "toolUseId")
_LISTS_OF_TOOLS = ("tools", "toolSpec", "functionDeclarations", "function_declarations")
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_LONGEST_SHOWN = 60

Message = dict[str, Any]


class Chat(NamedTuple):
    messages: list[Message]
    options: dict[str, Any]  # for the template, with `tools`
    is_pair: bool  # a prompt and its completion, which need no template


class _Turn(NamedTuple):
    role: str
    parts: list[Part]  # each with its `weight`
    fields: dict[str, Any]
    is_item: bool  # a call or a thought that stands alone, but belongs to the reply around it


def is_reply(message: Message) -> bool:
    has_text = message["content"] or "tool_calls" in message or REASONING_FIELDS[0] in message
    return message["role"] == ASSISTANT and bool(has_text) and message.get("weight") != 0


def chat_document(record: Any, file: CorpusFile, stats: ReadStatistics) -> bytes:
    """Give a record's chat as the job renders it, or nothing if the record is empty."""
    if file.format in ("parquet", "orc", "arrow"):
        record = _decoded(without_nulls(record))
    if not isinstance(record, list | dict):
        raise BadRecordError("a plain text, which holds no chat")
    paths = file.text_fields
    if isinstance(record, list):
        record, paths = {"messages": record}, (("messages",),)
    elif not file.reading.text_column:  # records need not be alike
        turns = [name for name, value in record.items() if _holds_turns(value)]
        paths = tuple((name,) for name in fields_of_a_chat(record, turns)) or paths
    chat, rest = _chat(record, paths)
    for name in _unread(rest, chat.messages):
        if not file.reading.text_column:
            raise BadRecordError(
                f"a field that is not read ({name!r}): to use it or to leave it out, name each "
                "field of the chat with --text-column, the replies' last"
            )
        stats.not_named[name] += 1
    if not chat.messages:
        return b""
    if not any(map(is_reply, chat.messages[1:])):
        raise BadRecordError("no reply by the assistant")
    if file.format not in ("json", "jsonl") and _NOT_UTF8.search(str(spelled(chat))):
        raise BadRecordError(INVALID_UTF8)
    assert file.reading.render_chat
    return file.reading.render_chat(chat)


def _chat(record: dict[str, Any], paths: tuple[FieldPath, ...]) -> tuple[Chat, dict[str, Any]]:
    """Give the chat and the other fields. The last text field holds the replies."""
    rest = filled(record)
    values = [_take_at(rest, record, path) for path in paths]
    messages = [
        message
        for name in list(rest)
        if name.strip().casefold() in SYSTEM_PROMPTS
        for message in _messages(rest.pop(name), SYSTEM)
    ]
    for number, ((name, *_), value) in enumerate(zip(paths, values, strict=True), 1):
        role = SYSTEM if name.casefold() in SYSTEM_PROMPTS else USER
        if number == len(paths):
            found = _messages(value, ASSISTANT if number > 1 else USER)
            messages += found[1:] if found[:1] == messages and role == USER else found
        elif isinstance(value, str) and value and messages and messages[-1]["role"] == role:
            messages[-1]["content"] += f"\n\n{value}"  # an instruction, and then its input
        else:
            found = _messages(_in_turns(value) if name.casefold() == HISTORY else value, role)
            messages += [m | {"weight": 0} if m["role"] == ASSISTANT else m for m in found]
    options = _options(rest) if rest else {"tools": None}
    check_is_wanted(rest)
    return Chat(messages, options, isinstance(values[-1], str)), rest


def _holds_turns(value: Any) -> bool:
    items = value if isinstance(value, list) else [value]
    return any(isinstance(item, dict) and is_turn(item) for item in items)


def _take_at(rest: dict[str, Any], record: dict[str, Any], path: FieldPath) -> Any:
    """Take a text field out of the rest. The fields beside a nested one count as the record's."""
    value: Any = record
    for name in path:
        if isinstance(value, dict) and (value is record or not is_turn(value)):
            rest |= {} if value is record else filled(value)
            take(rest, name)
            value = value.get(named_field(value, name))
    return value


def _unread(fields: dict[str, Any], messages: list[Message]) -> Iterator[str]:
    """A copy of a turn loses nothing, and nor does one of the whole chat, as in Alpaca's `text`."""
    said = [message["content"].strip() for message in messages]
    for name, value in fields.items():
        if name == "text" and len(said) > 1:
            is_whole = all(piece in str(value) for text in said for piece in text.split("\n\n"))
            value = None if is_whole else value
        if any(text.strip() not in said for text in texts_in(name, value)):
            yield name[:_LONGEST_SHOWN]


def _in_turns(pairs: Any) -> Any:
    if not pairs or _holds_turns(pairs := _parsed(pairs)):
        return pairs
    if not isinstance(pairs, list) or not all(type(p) is list and len(p) == 2 for p in pairs):
        raise BadRecordError("a history that is not a list of pairs, each a prompt and its reply")
    roles = (USER, ASSISTANT)
    return [{"role": r, "content": t} for pair in pairs for r, t in zip(roles, pair, strict=True)]


def _options(record: dict[str, Any]) -> dict[str, Any]:
    """Take the tools and the template's other options out of a record."""
    options = _parsed(take(record, "chat_template_kwargs")) or {}
    if not isinstance(options, dict):
        raise BadRecordError("chat_template_kwargs that are not a JSON object")
    for name in _OPTIONS:
        if (value := record.pop(name, "")) != "":  # CSV has empty cells, and Python's False
            options.setdefault(
                name, _parsed(value.lower() if value in ("True", "False") else value)
            )
    given = [take(record, name) for name in (*TOOL_DEFINITIONS, "toolConfig")]
    return options | {"tools": list(_definitions([options.get("tools"), *given])) or None}


def _definitions(value: Any) -> Iterator[dict[str, Any]]:
    """Yield each tool in OpenAI's form, which is how a server passes it on."""
    if isinstance(value := _parsed(value), list):
        for item in value:
            yield from _definitions(item)
    elif isinstance(value, dict) and (inner := named_field(value, *_LISTS_OF_TOOLS)):
        if unread := next(_unread(value | {inner: None}, []), None):
            raise BadRecordError(f"tools with a field that is not read ({unread!r})")
        yield from _definitions(value[inner])
    elif value:
        function = _parsed(value.get("function", value)) if isinstance(value, dict) else None
        if not isinstance(function, dict) or not isinstance(function.get("name"), str):
            raise BadRecordError("a tool that is not a JSON object with a name")
        function = {k: v for k, v in function.items() if k not in ("type", "cache_control")}
        if name := named_field(function, "parameters", "input_schema", "inputSchema"):
            schema = _parsed(function[name] if name == "parameters" else function.pop(name))
            is_boxed = isinstance(schema, dict) and list(schema) == ["json"]
            function["parameters"] = schema["json"] if is_boxed else schema
        yield {"type": "function", "function": function}


def _messages(value: Any, role: str) -> list[Message]:
    """Make messages from turns, or one message with this role from a text or its parts."""
    if value in (None, "", []):
        return []
    if type(value) is list and all(map(_is_message, value)):
        return value
    if role == SYSTEM and isinstance(value, dict) and _holds_turns(value):
        value = value | {"role": SYSTEM}  # Gemini gives it any role
    elif not isinstance(value, list | dict) or (role == SYSTEM and not _holds_turns(value)):
        value = {"role": role, "content": value}
    speakers = value.get(named_field(value, *SPEAKER_OF_A_TURN)) if isinstance(value, dict) else ""
    if isinstance(speakers, list):
        columns = {k: v if isinstance(v, list) else [v] * len(speakers) for k, v in value.items()}
        if len(set(map(len, columns.values()))) > 1:
            raise BadRecordError(f"lists of turns that differ in length ({', '.join(columns)})")
        value = [dict(zip(columns, t, strict=True)) for t in zip(*columns.values(), strict=True)]
    turns: list[_Turn] = []
    for turn in map(_turn, value if isinstance(value, list) else [value]):
        last = turns[-1] if turns and turns[-1].role == turn.role == ASSISTANT else None
        if last and (turn.is_item or (last.is_item and last.parts[-1].kind == REASONING)):
            turns[-1] = turn._replace(
                parts=last.parts + turn.parts, fields=last.fields | turn.fields
            )
        else:
            turns.append(turn)
    return [message for turn in turns for message in _messages_of(turn)]


def _is_message(turn: Any) -> bool:
    """The commonest turn is in its final form already."""
    is_short = type(turn) is dict and len(turn) == 2 and type(turn.get("content")) is str
    return is_short and turn.get("role") in (SYSTEM, USER, ASSISTANT)


def _turn(turn: Any) -> _Turn:
    fields = filled(turn) if isinstance(turn, dict) else {}
    speaker = str(take(fields, *SPEAKER_OF_A_TURN) or "").strip().casefold()
    is_part = kind_of(fields, in_turn=False) != TEXT
    role = _ROLES.get(speaker or (ASSISTANT if is_part else ""))
    if role is None:
        raise BadRecordError(
            f"a turn with an unknown speaker ({speaker[:_LONGEST_SHOWN]!r}): give it a `role` of "
            "system, user, assistant or tool"
        )
    if is_part:
        parts, fields = list(parts_of(fields)), {}
    elif role == TOOL:
        parts = list(parts_of_result(take(fields, *WORDS_OF_A_TURN)))
    else:
        parts = list(
            parts_of(take(fields, *WORDS_OF_A_TURN), CALL if speaker in _CALLERS else TEXT)
        )
    if fields:
        thoughts = [fields.pop(name) for name in REASONING_FIELDS if name in fields]
        distinct = [one for at, one in enumerate(thoughts) if one not in thoughts[:at]]
        parts += parts_of(list(filter(None, distinct)), REASONING)
        parts += parts_of([take(fields, name) or None for name in CALLS_OF_A_TURN], CALL)
    is_trained = take_flags(fields) is not False
    if role == ASSISTANT and not parts and (unread := next(_unread(fields, []), None)):
        raise BadRecordError(f"a reply without words ({unread!r} is not read): give it `content`")
    for part in parts:
        asked = take_flags(part.fields)
        part.fields["weight"] = is_trained if asked is None else asked
    return _Turn(role, parts, fields, bool(parts) and (not speaker or speaker == "tool_call"))


def _messages_of(turn: _Turn) -> Iterator[Message]:
    """Each result in a turn becomes a message of its own."""
    for is_result, run in groupby(turn.parts or [Part(TEXT, "", {})], lambda p: p.kind == RESULT):
        if is_result:
            yield from (_message(TOOL, part.words, turn.fields | part.fields) for part in run)
        else:
            yield _message(turn.role, list(run), turn.fields)


def _message(role: str, parts: list[Part], fields: dict[str, Any]) -> Message:
    message = {name: value for name, value in fields.items() if name != "weight"}
    if role == TOOL and (call_id := take(message, *_CALL_IDS, "id")):
        message["tool_call_id"] = call_id
    by_kind: dict[str, list[Any]] = {TEXT: [], REASONING: [], CALL: []}
    for part in parts:
        if part.kind not in by_kind or (part.kind != TEXT and role != ASSISTANT):
            raise BadRecordError(f"a part that is not text ({part.kind}, in a turn of the {role})")
        by_kind[part.kind] += _calls(part) if part.kind == CALL else [part.words]
        for name, value in part.fields.items():
            may_be_arguments = part.kind == CALL and not isinstance(value, bool)
            if any(texts_in(name, spelled(value) if may_be_arguments else value, may_be_arguments)):
                raise BadRecordError(f"a part with a field that is not read ({name!r})")
    message |= {"role": role, "content": BETWEEN_PARTS.join(by_kind[TEXT])}
    if thought := BETWEEN_PARTS.join(filter(None, by_kind[REASONING])):
        message |= dict.fromkeys(REASONING_FIELDS, thought)
    if by_kind[CALL]:
        message["tool_calls"] = by_kind[CALL]
    return message | _masking(parts) if role == ASSISTANT else message


def _masking(parts: list[Part]) -> Message:
    masked = [part for part in parts if not part.fields.get("weight", True)]
    if len(masked) in (0, len(parts)):
        return {"weight": 0} if masked else {}
    if any(part.kind != TEXT for part in masked):
        raise BadRecordError("a masked call or thought in a reply: mask all of it, or only text")
    return {MASKED_PARTS: [[p.words, not p.fields["weight"]] for p in parts if p.kind == TEXT]}


def _calls(part: Part) -> Iterator[dict[str, Any]]:
    """Yield calls in OpenAI's form with parsed arguments, as a server hands them to a template."""
    name, arguments = part.fields.get("name"), _parsed(part.words)
    if name is None and isinstance(part.words, str) and isinstance(arguments, list | dict):
        for inner in parts_of(arguments, CALL, part.fields):  # a string of JSON holds whole calls
            yield from _calls(inner)
            part.fields.update(inner.fields)
        return
    if not isinstance(name, str) or not name:
        raise BadRecordError("a call that is not a JSON object with a name and arguments")
    if not isinstance(arguments, dict) and arguments not in (None, "", []):
        raise BadRecordError(f"a call whose arguments are not a JSON object ({name[:99]!r})")
    call = {"type": "function", "function": {"name": name, "arguments": arguments or {}}}
    call_id = take(part.fields, *_CALL_IDS, "id")
    yield call if call_id is None else {"id": call_id} | call


def _parsed(value: Any) -> Any:
    """Parse a string that holds JSON, however often it was encoded. Anything else stays."""
    with suppress(ValueError, RecursionError):
        while isinstance(value, str):
            value = json.loads(value)
    return value


def _decoded(value: Any) -> Any:
    """Give a table's values the types that JSON has."""
    if isinstance(value, dict):
        return {str(name): _decoded(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_decoded, value))
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")  # which is refused, if it is used
    return value if isinstance(value, str | int | float | None) else str(value).replace(" ", "T")
