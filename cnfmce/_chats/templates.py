"""A reply's prompt and its own text, as one chat template writes them with one set of options."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from os.path import commonprefix
from typing import Any

from cnfmce._base.errors import InputError
from cnfmce._chats.checking import (
    TOOLS,
    Shape,
    mark,
    missing_mark,
    missing_text,
    outline_of,
    shapes_of,
)
from cnfmce._corpus.fields import SYSTEM
from cnfmce._corpus.readers.chats import ASSISTANT, USER, Message
from cnfmce._corpus.readers.turns import BadRecordError

MARKER = re.compile(r"[<\[][^\s<>\[\]]+[>\]]")  # how a token that is not text is spelled
_EMPTY_THOUGHT = re.compile(
    r"(?i)([<\[][^\s<>\[\]]*(think|thought|reason|channel)[^\s<>\[\]]*[>\]])\w*\s*"
    r"[<\[][^\s<>\[\]]*\2[^\s<>\[\]]*[>\]]\s*\Z"
)
_LONGEST_EMPTY_THOUGHT = 100
_LONGEST_SHOWN, _END_SHOWN = 150, 24
_QUESTION = outline_of((Shape(USER),))

Tools = list[dict[str, Any]] | None


def any_of(names: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)")


@dataclass(frozen=True, eq=False)
class Template:
    source: str
    options: str  # as JSON, without the tools
    roles: tuple[tuple[str, str], ...]  # with their special tokens
    has_tools: bool
    markers: tuple[str, ...]  # the tokens in which a turn can end

    def render(self, messages: list[Message], tools: Tools, *, is_prompt: bool = False) -> str:
        compiled, given = self._compiled
        given = given | {"messages": messages, "tools": tools, "add_generation_prompt": is_prompt}
        try:
            return "".join(compiled.root_render_func(compiled.new_context(given, shared=True)))
        except Exception as error:  # a template is a program, and can raise anything
            raise BadRecordError(f"the template fails ({str(error)[:_LONGEST_SHOWN]})") from None

    def exchange(self, messages: list[Message], tools: Tools, following: str) -> tuple[str, str]:
        """Give the prompt of the last message, and all that the model writes after it.

        `following` is the role of the next turn.
        """
        prompt = self.render(messages[:-1], tools, is_prompt=True)
        whole = self.render(messages, tools)
        reply = _after(prompt, whole)
        if reply is None:
            reply = self._reply_alone(messages[-1], prompt, whole)
        if lost := self._left_out(shapes_of(messages)) or missing_text(
            messages, self._options | {"tools": tools}, prompt, reply
        ):
            number, what = lost
            place = f" of turn {number + 1}, by the {messages[number]['role']}" * (number >= 0)
            raise BadRecordError(f"the template leaves text out (the {what}{place})")
        opening = (Shape(SYSTEM),) if messages[0]["role"] == SYSTEM else ()
        return prompt, self._ended(reply, opening, "tool_calls" in messages[-1], following)

    def _reply_alone(self, message: Message, prompt: str, whole: str) -> str:
        """Some templates write earlier turns otherwise once a reply follows, as Mistral's does.

        Then the reply is what they write for it after a plain question, if the chat ends alike.
        """
        asked = self.render(_QUESTION, self._some_tools, is_prompt=True)
        unasked = self.render(_QUESTION, self._some_tools)
        header = asked[len(commonprefix([asked, unasked])) :]  # noqa: RUF071
        answered = self.render([*_QUESTION, message], self._some_tools)
        reply = _after(asked, answered)
        if reply is None and header.strip():
            reply = answered.partition(_QUESTION[0]["content"])[2].partition(header)[2] or None
        if reply is None or not whole.endswith(reply) or not prompt.endswith(header):
            raise BadRecordError(
                "the template starts a reply in another way than its generation prompt does "
                f"(that ends in {prompt[-_END_SHOWN:]!r})"
            )
        return reply

    def _ended(self, reply: str, opening: tuple[Shape, ...], is_call: bool, following: str) -> str:
        """Make a reply end in the token at which a server stops."""
        closing, between = self._after_reply(opening, False, USER)
        if found := list(self._markers.finditer(closing)):
            # What only the last turn has after its first token, the model does not write.
            last = found[-1] if between.startswith(closing.rstrip()) else found[0]
            reply = reply.removesuffix(closing[last.end() :]).rstrip()
        elif not closing.strip():  # the turn stays open, until the next one starts
            own_closing, own_between = self._after_reply(opening, is_call, following)
            after = own_between.removeprefix(own_closing)
            if end := self._markers.match(after, len(after) - len(after.lstrip())):
                return reply + after[: end.end()]
            has_marker = MARKER.match(between.lstrip()) or self._markers.match(between.lstrip())
            if not has_marker and not reply.rstrip().endswith(self.markers):
                reply += dict(self.roles).get("eos_token", "")
            reply, closing = reply.rstrip(), after
        if not reply.endswith(self.markers):
            raise BadRecordError(
                "the template does not end a reply in a token of this tokenizer "
                f"(it writes {closing.strip()[:_END_SHOWN]!r})"
            )
        return reply

    @lru_cache(maxsize=256)  # noqa: B019
    def _after_reply(
        self, opening: tuple[Shape, ...], is_call: bool, following: str
    ) -> tuple[str, str]:
        """Give what follows a reply's last word: if it ends the chat, and if another turn comes."""
        shapes = (*opening, Shape(USER), Shape(ASSISTANT, not is_call, calls=int(is_call)))
        last = mark(len(shapes) - 1, "arguments of call 1" if is_call else "text")
        closing = self.render(outline_of(shapes), self._some_tools).rpartition(last)
        between = ""
        with suppress(BadRecordError):  # as where only one reply is allowed
            longer = outline_of((*shapes, Shape(following)))
            between = self.render(longer, self._some_tools).rpartition(last)[2]
        return closing[2] if closing[1] else "", between

    @lru_cache(maxsize=4096)  # noqa: B019
    def _left_out(self, shapes: tuple[Shape, ...]) -> tuple[int, str] | None:
        """Find what the template leaves out of any chat of this shape, if it can write marks."""
        with suppress(BadRecordError):
            messages, tools = outline_of(shapes), self._some_tools
            prompt = self.render(messages[:-1], tools, is_prompt=True)
            return missing_mark(shapes, self.has_tools, prompt, self.render(messages, tools))
        return None

    @property
    def _some_tools(self) -> Tools:
        return TOOLS if self.has_tools else None

    @cached_property
    def _compiled(self) -> tuple[Any, dict[str, Any]]:
        """Compile it as transformers does, whose own rendering would copy the chat each time."""
        from jinja2 import TemplateSyntaxError
        from transformers.utils.chat_template_utils import _compile_jinja_template

        try:
            compiled = _compile_jinja_template(self.source)
        except TemplateSyntaxError as error:
            raise InputError(
                f"the chat template is wrong at line {error.lineno}: {error}"
            ) from None
        return compiled, {
            **compiled.globals,
            "documents": None,
            **dict(self.roles),
            **self._options,
        }

    @cached_property
    def _options(self) -> dict[str, Any]:
        return dict(json.loads(self.options))

    @cached_property
    def _markers(self) -> re.Pattern[str]:
        return any_of(self.markers)


def _after(prompt: str, whole: str) -> str | None:
    """A prompt may end in an empty thought, which the template leaves out of a finished turn."""
    if whole.startswith(prompt):
        return whole[len(prompt) :]
    thought = _EMPTY_THOUGHT.search(prompt, max(len(prompt) - _LONGEST_EMPTY_THOUGHT, 0))
    if thought and whole.startswith(prompt[: thought.start()]):
        reply = whole[thought.start() :]
        return None if reply.lstrip().startswith(thought[1]) else reply
    return None
