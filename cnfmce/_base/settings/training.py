"""The settings that, with the corpus, decide the vocabulary."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from cnfmce._base.limits import MAX_VOCAB_SIZE
from cnfmce._base.settings.declaring import setting
from cnfmce._kernels import MAX_CANDIDATE_BYTES


def _patterns(value: Any) -> Any:
    try:
        return tuple(re.compile(pattern).pattern for pattern in value)
    except (re.error, TypeError) as error:
        raise ValueError(f"regular expressions ({error})") from None


def _special_tokens(value: Any) -> Any:
    if isinstance(value, tuple) and len(set(map(str, value))) < len(value):
        raise ValueError("different from each other")
    if isinstance(value, dict) and not all(type(id) is int and id >= 0 for id in value.values()):
        raise ValueError("names, or a table of names and ids")
    return value


def _max_digits(value: Any) -> Any:
    if type(value) is not int:  # pydantic would take true for 1
        raise ValueError("3 or 1")
    return value


@dataclass(frozen=True)
class Recipe:
    """None means: as in the vocabulary that is extended, or else the default."""

    vocab_size: int | None = setting(
        None, "The number of ids, bytes and special tokens included.", within=(256, MAX_VOCAB_SIZE)
    )
    filter: Literal["savings", "usage"] = setting(
        "savings", "savings (default, ours) or usage (the paper's)."
    )
    cost: Literal["boundary", "portable"] | None = setting(
        None, "boundary (default), or portable for a stock tokenizer.json."
    )
    max_digits: Literal[3, 1] | None = setting(
        None, "Digits in a unit: 3 (default) or 1.", parse=_max_digits
    )
    cross_lines: bool = setting(True, "Whether phrases go past line ends.")
    special_tokens: tuple[str, ...] | dict[str, int] | None = setting(
        None,
        "Repeatable. Default: <|endoftext|>. NAME=ID fixes its id.",
        flag="--special-token",
        parse=_special_tokens,
    )
    reserved: int = setting(0, "The number of reserved special tokens.", within=(0, MAX_VOCAB_SIZE))
    max_token_bytes: int = setting(64, within=(2, MAX_CANDIDATE_BYTES))
    raw_size: int | None = setting(
        None,
        "The number of candidates that the filter chooses from.",
        within=(1, 8 * MAX_VOCAB_SIZE),
    )
    ban: tuple[str, ...] = setting(
        (), "Learn no token that matches. Repeatable.", metavar="REGEX", parse=_patterns
    )
    force: tuple[str, ...] = setting((), "Make this a token. Repeatable.", metavar="TEXT")
    extend: str | None = setting(
        None, "Keep this vocabulary's ids, and add to it.", metavar="VOCAB"
    )
    first_new_id: int | None = setting(
        None, "With --extend: leave the ids below this one unused.", within=(0, MAX_VOCAB_SIZE)
    )
