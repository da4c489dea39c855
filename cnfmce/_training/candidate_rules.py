"""What no candidate may contain, as RE2 patterns over bytes.

A rule of this form also holds for every part of a legal candidate, which early stopping relies on.
"""

import logging
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import compress, count, filterfalse, pairwise

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from cnfmce._base.errors import InputError
from cnfmce._base.settings import Recipe
from cnfmce._base.strings import Strings, as_mask
from cnfmce._base.text import bracketed, to_bytes
from cnfmce._mce.units import digits_of, is_word_tail
from cnfmce._vocabulary.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_TEXTS_IN_A_PATTERN = 1000  # RE2 refuses a pattern that is too large
_TOKENS_AT_A_TIME = 10_000
_ANY_BYTE = r"[\x00-\xff]"
# The ideographic full stop, and the full-width . ? and !, which no space follows.
_FULL_WIDTH_ENDS = "\u3002\uff0e\uff1f\uff01"
_FULL_WIDTH_COLON = "\uff1a"
# Two spaces, a tab or an ideographic space, and then anything but white space.
_INDENT_AND_TEXT = r"(?:[ \t] |\t|\xe3\x80\x80)(?:[^ \t\r\n\xe3]|\xe3[^\x80]|\xe3\x80[^\x80])"
_OPERATOR = r"[=+*<>%^|&!]"
_LETTER = r"(?:[A-Za-z\xc3-\xe1\xe4-\xed]|\xe3[^\x80])"  # or the start of one beyond ASCII
# A - or / is an operator only with a space before it, so hyphens and paths keep their tokens.
_OPERATOR_AND_LETTER = (
    f"{_OPERATOR}{_ANY_BYTE}*{_LETTER}|{_LETTER}{_ANY_BYTE}*(?:{_OPERATOR}| [-/])| [-/] {_ANY_BYTE}"
)
# Such as ` of the `. It saves a little before a digit, and takes the space of many a word.
_WORDS_AND_A_SPACE = r"[!-~] [A-Za-z\x80-\xff]+ $"
_MARKER = re.compile(rb"<[^\s<>]+>|\[/?[A-Z_]+\]")  # such as <think> or [INST]
_FLAGS = {
    "cross_sentences": "--no-cross-sentences",
    "split_digits": "--split-digits",
    "split_indents": "--split-indents",
    "split_operators": "--split-operators",
}
# What \b, \a and \1 become in a string whose backslashes are escapes.
_LOST_BACKSLASH = re.compile(r"[\x00-\x08]")
# A token as `inspect` shows it, which as a pattern would be a set of characters.
_TOKEN_IN_BRACKETS = re.compile(r"(?=.*[A-Za-z]{3})\[(?:[^]\\^-]|\\[nrt])+\]")
# An escape, a set of characters or a character, and those that Rust would read in another way.
_PARTS_OF_A_BAN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^]])*\]|.", re.DOTALL)
_IN_RUST = {"$": r"(?:\n?$)", r"\Z": r"\z", r"\<": "<", r"\>": ">"}


def forbidden_patterns(recipe: Recipe, base: Vocabulary) -> tuple[str, ...]:
    """As one, since RE2 takes most of its time to start on each token."""
    patterns = _rule_patterns(recipe, base).values()
    return ("|".join(patterns),) if patterns else ()


def any_of(texts: Sequence[bytes]) -> tuple[str, ...]:
    """Patterns that, between them, find each of the texts."""
    starts = range(0, len(texts), _TEXTS_IN_A_PATTERN)
    return tuple(_one_of(texts[start : start + _TEXTS_IN_A_PATTERN]) for start in starts)


def is_forbidden(tokens: Strings, patterns: Iterable[str]) -> NDArray[np.bool_]:
    found = np.zeros(len(tokens), bool)
    for pattern in patterns if len(tokens) else ():
        found |= as_mask(pc.match_substring_regex(tokens.to_arrow(), pattern))
    return found


def tears_words(tokens: Strings, unicode_version: str) -> NDArray[np.bool_]:
    """What `whole_words` keeps out. Parts of legal tokens are among it, so it is counted."""
    tears = is_word_tail(tokens, unicode_version)
    spaced = np.flatnonzero(tokens.data[tokens.offsets[1:] - 1] == ord(" "))
    tears[spaced] |= is_forbidden(tokens.take(spaced), [_WORDS_AND_A_SPACE])
    return tears


def is_banned(tokens: Strings, bans: Sequence[str]) -> NDArray[np.bool_]:
    """The user's bans are regular expressions over text."""
    banned = np.zeros(len(tokens), bool)
    if not bans:
        return banned
    searches, data = list(map(_linear_search, bans)), tokens.data.tobytes()
    for first in range(0, len(tokens), _TOKENS_AT_A_TIME):
        cuts = tokens.offsets[first : first + _TOKENS_AT_A_TIME + 1].tolist()
        texts = [data[start:stop].decode("utf-8", "replace") for start, stop in pairwise(cuts)]
        for search in searches:
            banned[list(compress(count(first), map(search, texts)))] = True
    return banned


def _linear_search(ban: str) -> Callable[[str], bool]:
    """Python's engine can take for ever, and RE2's \\w and \\b know only ASCII. This is Rust's."""
    from pydantic_core import SchemaValidator, core_schema

    pattern = _PARTS_OF_A_BAN.sub(lambda part: _IN_RUST.get(part[0], part[0]), ban)
    schema = core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")
    return SchemaValidator(schema).isinstance_python


def check_bans(bans: Sequence[str], fixed: Strings) -> None:
    """Refuse a ban that cannot work. Messages give its number, since it may spell a secret."""
    from pydantic_core import SchemaError

    for number, ban in enumerate(bans, 1):
        if _LOST_BACKSLASH.search(ban):
            raise InputError(
                f'ban {number} holds a control character, such as the backspace that "\\b" is: '
                "write it in single quotes in TOML, and as r'...' in Python"
            )
        if _TOKEN_IN_BRACKETS.fullmatch(ban):
            raise InputError(
                f"ban {number} would ban each of its letters: to ban a token, leave out the "
                "brackets in which it is shown. For a set of characters, write (?:[...])"
            )
        try:
            re.compile(ban)
            _linear_search(ban)
        except re.error as error:
            raise InputError(
                f"bans are regular expressions, and ban {number} has a mistake at its character "
                f"{(error.pos or 0) + 1}"
            ) from None
        except SchemaError:
            raise InputError(
                f"ban {number} cannot be matched in linear time: leave out look-ahead, look-behind "
                "and references to groups, and put a backslash before a plain { or ["
            ) from None
        if matches := np.count_nonzero(is_banned(fixed, [ban]) & (fixed.lengths > 1)):
            log.warning(f"ban {number} matches {matches:,} old or forced tokens, and those stay")


def banned_candidates(candidates: Strings, bans: Sequence[str]) -> NDArray[np.bool_]:
    """As `is_banned`, with a warning of each ban that does nothing."""
    banned = np.zeros(len(candidates), bool)
    for number, ban in enumerate(bans, 1):
        matches = is_banned(candidates, [ban])
        if not matches.any():
            log.warning(
                f"ban {number} matches no candidate. It is tried on each token alone, so it "
                "misses text that is longer than a token, or that a rule cuts"
            )
        banned |= matches
    return banned


def is_marker(token: bytes) -> bool:
    return _MARKER.fullmatch(token) is not None


def check_rules(recipe: Recipe, base: Vocabulary) -> None:
    """Refuse a forced token that breaks one of the user's rules, and warn of other exceptions."""
    named = map(to_bytes, recipe.force + recipe.include)
    forced = Strings.of([token for token in named if not is_marker(token)])
    for setting, pattern in _rule_patterns(recipe, base).items():
        flag = _FLAGS[setting]
        exceptions = forced.take(is_forbidden(forced, [pattern]))
        if len(exceptions) and setting not in recipe.from_preset:
            raise InputError(
                f"the token {bracketed(exceptions[0])} contradicts {flag}: leave out one of them"
            )
        old = base.tokens.take(base.encodable)
        if broken := sorted(
            filterfalse(is_marker, {*exceptions, *old.take(is_forbidden(old, [pattern]))})
        ):
            log.warning(
                f"{flag} holds only for the tokens that are learned now. Old or forced tokens "
                f"that break it: {len(broken):,}, such as {bracketed(broken[0])}"
            )


def _rule_patterns(recipe: Recipe, base: Vocabulary) -> dict[str, str]:
    """By the name of the setting that asks for it."""
    patterns = {}
    if not recipe.cross_sentences:
        sentence_end = _one_of(map(str.encode, _FULL_WIDTH_ENDS))
        colon = _one_of([_FULL_WIDTH_COLON.encode()])
        patterns["cross_sentences"] = rf"[.?!:] |{sentence_end}[^\r\n]|{colon}{_ANY_BYTE}"
    if recipe.split_digits:
        digit = _one_of(map(str.encode, digits_of(base.unicode_version)))
        patterns["split_digits"] = f"{_ANY_BYTE}{digit}|{digit}{_ANY_BYTE}"
    if recipe.split_indents:
        patterns["split_indents"] = _INDENT_AND_TEXT
    if recipe.split_operators:
        patterns["split_operators"] = _OPERATOR_AND_LETTER
    return patterns


def _one_of(texts: Iterable[bytes]) -> str:
    spelled = ("".join(f"\\x{byte:02x}" for byte in text) for text in texts)
    return f"(?:{'|'.join(spelled)})"
