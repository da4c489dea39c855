"""Whether a chat template gives a model the same ids when it serves as when it trained."""

import importlib.util
import logging
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice

from cnfmce._base.errors import InputError
from cnfmce._base.text import show
from cnfmce._export.options import ExportOptions
from cnfmce._mce.encoder import MinCostEncoder
from cnfmce._mce.prompts import SortedTokens, encode_prompt
from cnfmce._vocabulary.foreign.model_settings import DEFAULT_TEMPLATE
from cnfmce._vocabulary.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_QUESTION = {"role": "user", "content": "Hello"}
_REPLY = {"role": "assistant", "content": "CnfmceReply"}
_MARKER = re.compile(r"<[|｜][^\s<>]+[|｜]>")
_MOST_REPLIES = 20_000


def check_chat_templates(vocabulary: Vocabulary, options: ExportOptions) -> None:
    if importlib.util.find_spec("transformers") is None:
        log.warning("transformers is not installed, so the chat template has not been checked")
        return
    for name, template in options.templates.items():
        try:
            _check(vocabulary, template, options.roles)
        except _NotForPlainChatError:
            if name == DEFAULT_TEMPLATE:  # another may need tools or documents
                raise


def end_of_turn(template: str, roles: dict[str, str], special: Collection[str]) -> str | None:
    """Return the first special token that a template writes after a reply."""
    if importlib.util.find_spec("transformers") is None:
        return None
    for chat in ([_QUESTION, _REPLY], [_QUESTION, _REPLY, _QUESTION]):
        with suppress(InputError):
            after = _render(template, roles, chat).partition(_REPLY["content"])[2]
            if found := [name for name in special if name in after]:
                return min(found, key=lambda name: (after.index(name), -len(name)))
    return None


class _NotForPlainChatError(InputError):
    pass


def _check(vocabulary: Vocabulary, template: str, roles: dict[str, str]) -> None:
    prompt = _render(template, roles, [_QUESTION], add_generation_prompt=True)
    example = _render(template, roles, [_QUESTION, _REPLY])
    known = {*vocabulary.special_tokens, *map(bytes.decode, vocabulary.atomic_tokens)}
    if markers := sorted(set(_MARKER.findall(prompt + example)) - known):
        log.warning(
            "the chat template writes %s, which this vocabulary encodes as ordinary text: give "
            "each its own id with --special-token when you train",
            ", ".join(markers),
        )
    before_reply = example.partition(_REPLY["content"])[0]
    lead_in = before_reply[len(prompt) :] if before_reply.startswith(prompt) else ""
    if token := _joining_token(vocabulary, prompt.encode(), lead_in.encode()):
        log.warning(
            "the chat template's generation prompt is unstable: the token '%s' joins its end to "
            "the reply, so the model is served ids that it did not see in training. Train the "
            "vocabulary with the defaults and end the prompt in a line break, or end it in a "
            "special token",
            show(token),
        )


def _render(
    template: str,
    roles: dict[str, str],
    messages: list[dict[str, str]],
    *,
    add_generation_prompt: bool = False,
) -> str:
    from jinja2 import TemplateError, TemplateSyntaxError
    from transformers.utils.chat_template_utils import render_jinja_template

    try:
        rendered, _ = render_jinja_template(
            [messages],
            chat_template=template,
            add_generation_prompt=add_generation_prompt,
            **roles,
        )
    except TemplateSyntaxError as error:
        raise InputError(f"the chat template is wrong at line {error.lineno}: {error}") from None
    except (TemplateError, TypeError) as error:
        cure = ": give it with --bos-token" if "bos_token" in str(error) else ""
        raise _NotForPlainChatError(
            f"the chat template fails on a plain question ({error}){cure}"
        ) from None
    return str(rendered[0])


def _joining_token(vocabulary: Vocabulary, prompt: bytes, lead_in: bytes) -> bytes | None:
    """Find a token by which some reply changes the prompt's ids.

    `lead_in` comes before every reply.
    """
    encoder = MinCostEncoder.of(vocabulary)
    served = encoder.encode(prompt, "all").to_list()
    _, pending = encode_prompt(encoder, prompt, "all")
    for token, reply in islice(_risky_replies(vocabulary, pending, lead_in), _MOST_REPLIES):
        if encoder.encode(prompt + lead_in + reply, "all").to_list()[: len(served)] != served:
            return token
    return None


def _risky_replies(
    vocabulary: Vocabulary, pending: bytes, lead_in: bytes
) -> Iterator[tuple[bytes, bytes]]:
    """Yield each token that could span the prompt's end, and the reply that would complete it."""
    tokens, sorted_tokens = list(vocabulary.tokens), SortedTokens(vocabulary)
    for start in range(len(pending)):
        end = pending[start:]
        for token in map(tokens.__getitem__, sorted_tokens.agreeing_with(end + lead_in)):
            reply = token[len(end + lead_in) :]
            if len(token) > len(end) and not reply[:1].isspace():
                yield token, reply or _REPLY["content"].encode()
