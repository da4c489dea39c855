"""A `portable` vocabulary as the tokens of llama.cpp's `plamo2` tokenizer.

That tokenizer finds the shortest path over characters and falls back to bytes, so it gives our ids
except where two paths tie.
"""

import logging
import re
from typing import NamedTuple

from cnfmce._base.errors import InputError
from cnfmce._base.text import show
from cnfmce._vocabulary.foreign.names import preference
from cnfmce._vocabulary.vocabulary import Kind, Vocabulary, VocabularyBuilder

log = logging.getLogger(__name__)

# llama.cpp multiplies scores by 10,000, and charges 10**7 for a character that falls back to bytes.
# With our own base of 2**24, every token would cost more than that.
_BASE_COST, _SCORE_SCALE = 2**21, 10_000
_NEVER_SCORE = -10_000.0  # it ignores a token that scores under -2,000
_FIRST_NON_ASCII = 0x80
# Not the usual <unk>: llama.cpp would give this id to any prompt that spells its name.
UNKNOWN_TOKEN = "<|cnfmce unknown|>"

# llama.cpp turns a token with one of these texts into a control token, whatever the file says.
# It is then never printed, and most of them end generation. From src/llama-vocab.cpp.
_CONTROL_TEXTS = frozenset(
    """
    </s> <eos> [EOS] <EOT> _<EOT> [EOT] [e~[ <turn|> <end_of_turn> <end_of_utterance> <|end|>
    <|endoftext|> <|end_of_text|> <|eot_id|> <|eom_id|> <|im_end|> <|return|> <|call|> <|calls|>
    <|flush|> <|tool_response> <｜end▁of▁sentence｜> <|eot|> <|ifm|im_end|>
    <|plamo:file_separator|> <|plamo:fim_prefix|> <|plamo:fim_suffix|> <|plamo:fim_middle|>
    <PAD> [PAD] <|fim_pad|> <fim-pad> <fim_pad>
    <REPO> <reponame> <|repo_name|> <|fim_repo|> <fim-repo> <|file_sep|>
    <PRE> ▁<PRE> <|fim_prefix|> <fim-prefix> <fim_prefix> <|code_prefix|> <|prefix|> <｜fim▁begin｜>
    <SUF> ▁<SUF> <|fim_suffix|> <fim-suffix> <fim_suffix> <|code_suffix|> <|suffix|> <｜fim▁hole｜>
    <MID> ▁<MID> <|fim_middle|> <fim-middle> <fim_middle> <|code_middle|> <|middle|> <｜fim▁end｜>
    """.split()  # noqa: SIM905
)


class Token(NamedTuple):
    text: str
    type: str  # a member of gguf.TokenType
    score: float = _NEVER_SCORE


def gguf_tokens(vocabulary: Vocabulary) -> list[Token]:
    """List our tokens by id, then the spare ones that llama.cpp insists on.

    The last is its unknown token.
    """
    if vocabulary.cost != "portable":
        raise InputError(
            "llama.cpp cannot run the `boundary` cost, which depends on the text around a token: "
            "train the vocabulary with --cost portable, before you train the model"
        )
    tokens = [unused_token(token) for token in range(len(vocabulary))]
    taken = set()
    for token in vocabulary.encodable.tolist():
        entry = _text_token(token, vocabulary.tokens[token], Kind(vocabulary.kinds[token]))
        if entry and (entry.text, entry.type == "BYTE") not in taken:
            taken.add((entry.text, entry.type == "BYTE"))
            tokens[token] = entry
    for name, token in vocabulary.special_tokens.items():
        tokens[token] = Token(name, "CONTROL")
    spare = [_byte_token(byte) for byte in range(256)]
    tokens += [entry for entry in spare if (entry.text, True) not in taken]
    tokens.append(Token(UNKNOWN_TOKEN, "UNKNOWN"))
    _check_names(tokens)
    return tokens


def warn_of_llama_cpp(base: Vocabulary) -> None:
    """The tokens are tried before the cost, since another cost would be no cure for them."""
    try:
        gguf_tokens(VocabularyBuilder.of(base).build("portable", base.max_digits))
        gguf_tokens(base)
    except InputError as error:
        log.warning(f"llama.cpp will not take the extended vocabulary: {error}")


def unused_token(token: int) -> Token:
    return Token(f"<|cnfmce unused {token}|>", "UNUSED")


def _byte_token(byte: int) -> Token:
    return Token(f"<0x{byte:02X}>", "BYTE")


def _text_token(token: int, data: bytes, kind: Kind) -> Token | None:
    """Convert a token, or return None where llama.cpp cannot have it at this id."""
    if len(data) == 1 and not 0 < data[0] < _FIRST_NON_ASCII:
        return _byte_token(data[0]) if token > 0 else None  # to llama.cpp, id 0 means no byte token
    if b"\0" in data:
        log.warning("llama.cpp ends a token at NUL, so it will never use or print '%s'", show(data))
        return None
    try:
        text = data.decode()
    except UnicodeDecodeError:
        raise InputError(
            f"token {token}, '{show(data)}', holds part of a character, which llama.cpp cannot "
            "match: export to Hugging Face instead, or train a vocabulary of your own on text"
        ) from None
    score = -(_BASE_COST + preference(token)) / _SCORE_SCALE
    return Token(text, "USER_DEFINED" if kind == Kind.ATOMIC else "NORMAL", score)


def _check_names(tokens: list[Token]) -> None:
    ids: dict[str, int] = {}
    for token, (text, type, _) in enumerate(tokens):
        if text in _CONTROL_TEXTS and type != "CONTROL":
            raise InputError(
                f"llama.cpp would take token {token}, '{text}', for an end or control token. Train "
                f"with --ban '^{re.escape(text)}$', or accept that with "
                f"--special-token '{text}={token}'"
            )
        if ids.setdefault(text, token) != token:
            raise InputError(
                f"llama.cpp cannot tell tokens {ids[text]} and {token} apart, as it writes both "
                f"{text!r}: train with --ban '^{re.escape(text)}$', or rename the special token"
            )
