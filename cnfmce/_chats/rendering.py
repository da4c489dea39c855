"""A chat as the texts of its prompts and replies, or the reason why it is a bad record.

The reader calls `Renderer.document`, so that a bad chat is named by its place, like any other.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from cnfmce._base.errors import InputError
from cnfmce._base.hashing import key_of
from cnfmce._base.text import to_bytes
from cnfmce._chats.checking import with_call_ids
from cnfmce._chats.templates import Template, Tools, any_of
from cnfmce._corpus.fields import SYSTEM
from cnfmce._corpus.readers.chats import (
    ASSISTANT,
    BETWEEN_PARTS,
    DEVELOPER,
    MASKED_PARTS,
    TOOL,
    USER,
    Chat,
    Message,
    is_reply,
)
from cnfmce._corpus.readers.turns import BadRecordError
from cnfmce._vocabulary.foreign.model_settings import DEFAULT_TEMPLATE

# This is put inside a special token's name where a message spells it. Encoders take it out again,
# once they have looked for special tokens. It is a hash, so that no text holds it, not even this.
NOT_SPECIAL = f"x{hashlib.sha256(b'not special').hexdigest()[:32]}x"
_TEMPLATE_FOR_TOOLS = "tool_use"
_PROMPT_THEN_COMPLETION = "{% for message in messages %}{{ message.content }}{% endfor %}"
_THINKING_OPTIONS = ("enable_thinking", "thinking")
_MOST_REPLIES_RENDERED_WHOLE = 6
_as_json = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode
_template = lru_cache(maxsize=64)(Template)  # each keeps what it has learned


class Exchange(NamedTuple):
    text: str  # shared by the exchanges that go on from each other
    known: int  # where the reply before ends in it, or 0
    start: int
    stop: int
    request: str  # what the user or a tool said since the reply before
    chat_key: str  # of what its chat says before the last reply, whatever the template writes

    @property
    def prompt(self) -> str:
        """All that a server gives the model, earlier turns included."""
        return self.text[: self.start]

    @property
    def reply(self) -> str:
        """All that the model writes, with its end token."""
        return self.text[self.start : self.stop]


class _Step(NamedTuple):
    goes_on: bool  # from the reply before. If not, `news` is the whole prompt
    news: str
    reply: str


def exchanges_in(document: bytes) -> Iterator[Exchange]:
    *_, chat_key, texts = json.loads(document)
    for pieces, requests in texts:
        text, ends = "".join(pieces), list(accumulate(map(len, pieces), initial=0))
        for at, request in enumerate(requests):
            known, start, stop = ends[2 * at : 2 * at + 3]
            yield Exchange(text, known, start, stop, request, chat_key)


def spells_special(document: bytes) -> bool:
    return document.startswith(b", true", len(key_in(document)))


def key_in(document: bytes) -> bytes:
    """A chat's key is a hash of what is said, so it is the same under any template, on any day."""
    return document[: document.index(b",")]


@dataclass(frozen=True)
class Renderer:
    templates: Mapping[str, str]
    roles: dict[str, str]
    special_tokens: tuple[str, ...]
    markers: tuple[str, ...]  # the tokens in which a turn can end
    start: str  # what the tokenizer puts before a text that no template has written

    @property
    def checksum(self) -> str:
        is_dated = any("strftime_now" in source for source in self.templates.values())
        return key_of(self.templates, self.roles, self.start, is_dated and date.today())

    def document(self, chat: Chat, allow_special: bool = False) -> bytes:
        """Render each reply that is to be trained on, for `exchanges_in`."""
        said = [(m["role"], m["content"].strip(), _functions_of(m)) for m in chat.messages]
        spells_one = bool(self._special_in_json.search(_as_json(chat)))
        if spells_one and not allow_special:
            chat = Chat(*self._as_plain_text(list(chat)))
        try:
            steps = self._steps(chat)
        except BadRecordError as error:
            raise BadRecordError(f"{error.reason}: {self._cure(chat)}") from None
        texts: list[tuple[list[str], list[str]]] = []
        for number, (goes_on, news, reply) in steps.items():
            if not goes_on:
                texts.append(([], []))
                news = news if self.templates else self.start + news
            pieces = _around_masks(news, reply, chat.messages[number].get(MASKED_PARTS))
            texts[-1][0].extend(pieces)
            texts[-1][1].extend([_request(chat.messages, number)] * (len(pieces) // 2))
        asked = said[: max(steps, default=0)]
        return to_bytes(_as_json([key_of(said), spells_one, key_of(asked), texts]))

    def _steps(self, chat: Chat) -> dict[int, _Step]:
        """Calls get new ids if a result could be taken for another's, or the template needs it."""
        template, tools = self._template_for(chat), chat.options["tools"]
        calls = [message["tool_calls"] for message in chat.messages if "tool_calls" in message]
        if not any(len(some) > 1 and "id" not in some[0] for some in calls):
            try:
                return _steps(template, chat.messages, tools)
            except BadRecordError:
                if not calls:
                    raise
        return _steps(template, with_call_ids(chat.messages), tools)

    def _cure(self, chat: Chat) -> str:
        """Name a change with which the chat passes."""
        source = self._template_for(chat).source
        changes = {
            f"give the record \"chat_template_kwargs\": {json.dumps(option)}, and serve with that":
            chat._replace(options=chat.options | option)
            for name in _THINKING_OPTIONS
            for option in ({name: False}, {name: True})
            if re.search(rf"\b{name}\b", source)
        }  # fmt: skip
        renamed = [m | {"role": SYSTEM} if m["role"] == DEVELOPER else m for m in chat.messages]
        changes["rename the role developer to system"] = chat._replace(messages=renamed)
        for cure, changed in changes.items():
            with suppress(BadRecordError):
                if changed != chat and self._steps(changed):
                    return cure
        return "change the chat, or give another template with --chat-template"

    def _template_for(self, chat: Chat) -> Template:
        has_tools = bool(chat.options["tools"])
        source = self.templates.get(_TEMPLATE_FOR_TOOLS) if has_tools else None
        source = source or self.templates.get(DEFAULT_TEMPLATE)
        if not source and (self.templates or not chat.is_pair):
            raise InputError("the tokenizer has no chat template: give one with --chat-template")
        options = {name: value for name, value in chat.options.items() if name != "tools"}
        source, roles = source or _PROMPT_THEN_COMPLETION, tuple(self.roles.items())
        return _template(source, _as_json(options), roles, has_tools, self.markers)

    def _as_plain_text(self, value: Any) -> Any:
        if isinstance(value, str) and self._special.search(value):
            return re.sub(f"(?s)(?={self._special.pattern}).", rf"\g<0>{NOT_SPECIAL}", value)
        if isinstance(value, dict):
            return {self._as_plain_text(k): self._as_plain_text(v) for k, v in value.items()}
        return list(map(self._as_plain_text, value)) if isinstance(value, list) else value

    @cached_property
    def _special(self) -> re.Pattern[str]:
        return any_of(self.special_tokens)

    @cached_property
    def _special_in_json(self) -> re.Pattern[str]:
        return any_of(_as_json(name)[1:-1] for name in self.special_tokens)


def _steps(template: Template, messages: list[Message], tools: Tools) -> dict[int, _Step]:
    replies = [number for number in range(1, len(messages)) if is_reply(messages[number])]
    if len(replies) > _MOST_REPLIES_RENDERED_WHOLE:
        with suppress(BadRecordError):
            if steps := _steps_of_one_text(template, messages, tools, replies):
                return steps
    steps, before = {}, ""
    for number in replies:
        prompt, reply = template.exchange(messages[: number + 1], tools, _next(messages, number))
        goes_on = bool(before) and prompt.startswith(before)
        steps[number] = _Step(goes_on, prompt[len(before) :] if goes_on else prompt, reply)
        before = prompt + reply
    return steps


def _steps_of_one_text(
    template: Template, messages: list[Message], tools: Tools, replies: list[int]
) -> dict[int, _Step]:
    """Render a long chat in linear time, or give nothing if it is not one text.

    Each reply is rendered after the chat's opening and the reply before it, and with one tool.
    That stands only if all the steps together are the very prompt of the last reply.
    """
    first, last, one_tool = replies[0], replies[-1], tools and tools[:1]
    opening = messages[: next(n for n in range(1, first + 1) if messages[n]["role"] == ASSISTANT)]
    opened = template.render(opening, one_tool, is_prompt=True)
    exchange = template.exchange(messages[: first + 1], tools, _next(messages, first))
    steps = {first: _Step(False, *exchange)}
    for earlier, number in pairwise(replies):
        window = opening + messages[earlier : number + 1]
        prompt, reply = template.exchange(window, one_tool, _next(messages, number))
        if not prompt.startswith(before := opened + steps[earlier].reply):
            return {}
        steps[number] = _Step(True, prompt[len(before) :], reply)
    text = "".join(news + reply for _, news, reply in steps.values())
    served = template.render(messages[:last], tools, is_prompt=True)
    return steps if text == served + steps[last].reply else {}


def _functions_of(message: Message) -> list[Any]:
    return [call["function"] for call in message.get("tool_calls", ())]


def _next(messages: list[Message], number: int) -> str:
    """Give the role of the turn that follows a reply, or that would follow the last."""
    if number + 1 < len(messages):
        return str(messages[number + 1]["role"])
    return TOOL if "tool_calls" in messages[number] else USER


def _request(messages: list[Message], number: int) -> str:
    first = next((n for n in range(number, 0, -1) if messages[n - 1]["role"] == ASSISTANT), 0)
    said = (m["content"] for m in messages[first:number] if m["role"] in (USER, TOOL))
    return "\n".join(said).replace(NOT_SPECIAL, "")


def _around_masks(news: str, reply: str, parts: list[tuple[str, bool]] | None) -> list[str]:
    """Cut a step into pieces that are without labels and with them, in turn."""
    pieces, done = [news], 0
    if parts:
        text = BETWEEN_PARTS.join(words for words, _ in parts)
        if (first := reply.rfind(text.strip())) < 0:
            raise BadRecordError("the template changes a reply with masked parts: mask all of it")
        at, last = first - (len(text) - len(text.lstrip())), first + len(text.strip())
        for words, is_masked in parts:
            start, at = max(at, first), at + len(words) + len(BETWEEN_PARTS)
            if is_masked and start < (stop := min(at, last)):
                if start > done:
                    pieces += [reply[done:start], ""]
                pieces[-1] += reply[start:stop]
                done = stop
    return [*pieces, reply[done:]]
