"""The settings that, with the corpus, decide the vocabulary."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from cnfmce._base.limits import MAX_VOCAB_SIZE
from cnfmce._base.settings.declaring import setting, share
from cnfmce._kernels import MAX_CANDIDATE_BYTES

# A preset is a set of defaults. Any setting that is given, in a file or as a flag, overrides it.
_CHAT = {
    "cross_lines": False,
    "cross_sentences": False,
    "split_digits": True,
    "character_coverage": 0.9995,
    "force_atomic": True,
}
# Small models learn worse with many phrases. Runs of symbols such as `):` are no phrases, since
# models of code learn worse without them.
_BALANCED = {"max_phrase_share": 0.05}
_MODEL = {
    "cost": "portable",
    "max_words": 4,
    "second_pass": True,
    "whole_words": True,
    "split_indents": True,
    "split_operators": True,
    "everyday_tokens": True,
    "padding_token": True,
}
PRESETS: dict[str, dict[str, Any]] = {
    "model": _CHAT | _BALANCED | _MODEL,
    "chat": _CHAT,
    "balanced": _BALANCED,
    "paper": {},  # the fields' own defaults
}
DEFAULT_PRESET = "model"
# These decide only the filter, so `refilter` can change them.
CHANGEABLE = (
    "vocab_size", "filter", "ban", "force", "force_atomic", "character_coverage", "min_documents",
    "max_phrase_share", "max_words", "include", "include_characters", "everyday_tokens",
)  # fmt: skip
_MOST_DOCUMENTS = 10**12


def _presets(value: Any) -> Any:
    if not isinstance(value, tuple) or not all(name in tuple(PRESETS) for name in value):
        raise ValueError(" or ".join(PRESETS))
    return value


def _special_tokens(value: Any) -> Any:
    if isinstance(value, tuple) and len(set(map(str, value))) < len(value):
        raise ValueError("different from each other")
    if isinstance(value, dict) and not all(type(id) is int and id >= 0 for id in value.values()):
        raise ValueError("names, or a table of names that each have an id (NAME=ID)")
    return value


def _max_digits(value: Any) -> Any:
    if type(value) is not int:  # pydantic would take true for 1
        raise ValueError("3 or 1")
    return value


@dataclass(frozen=True)
class Recipe:
    """These settings decide the vocabulary.

    Where one is None, the vocabulary that is extended decides, or else the default.
    """

    vocab_size: int | None = setting(
        None, "The number of ids, bytes and special tokens included.", within=(256, MAX_VOCAB_SIZE)
    )
    preset: tuple[str, ...] = setting(
        (),
        "model (default): all that we advise for a language model. chat and balanced are parts "
        "of it. paper: no limits, and the fewest tokens. Repeatable. Other settings override it.",
        metavar="NAME",
        parse=_presets,
    )
    by: str | None = setting(
        None, "Make a source of each value in this column, such as a language.", metavar="COLUMN"
    )
    balance: float | None = setting(
        None,
        "Even the sources out: 0 leaves them as they are, and 1 makes them weigh alike.",
        metavar="P",
        parse=share,
    )
    parity: str | None = setting(
        None,
        "Parallel text. Even out only its languages, by content. --balance is then 0.75.",
        metavar="FILE",
    )
    # `usage` compresses less, and small models of English and of code learned worse with it.
    filter: Literal["savings", "usage"] = setting(
        "savings", "savings (default, ours) or usage (the paper's)."
    )
    cost: Literal["boundary", "portable"] | None = setting(
        None, "portable (default) for a stock tokenizer.json, or boundary (the paper's)."
    )
    max_digits: Literal[3, 1] | None = setting(
        None, "Digits in a unit, and so the most in a token: 3 or 1.", parse=_max_digits
    )
    cross_lines: bool = setting(True, "Whether phrases go past line ends.")
    cross_sentences: bool = setting(True, "Whether phrases go past . ? ! or : and a space.")
    split_digits: bool = setting(False, "Whether each digit is a token alone.")
    whole_words: bool = setting(
        False, "Whether no phrase starts inside a word, and phrases take the last ids."
    )
    split_indents: bool = setting(False, "Whether an indent is never joined to the text after it.")
    split_operators: bool = setting(False, "Whether no token joins an operator to a letter.")
    everyday_tokens: bool = setting(
        False,
        "Whether the everyday characters of the corpus's scripts, common emoji, JSON's separators "
        "and CRLF get tokens.",
    )
    character_coverage: float = setting(
        0.0,
        "Give tokens to the commonest characters that make up this share of each source.",
        metavar="SHARE",
        parse=share,
    )
    min_documents: int = setting(
        1, "Learn only tokens that occur in this many documents.", within=(1, _MOST_DOCUMENTS)
    )
    max_phrase_share: float = setting(
        1.0,
        "The share of the vocabulary that may be phrases, which a BPE could not learn.",
        metavar="SHARE",
        parse=share,
    )
    max_words: int | None = setting(
        None, "The most words that a token may hold.", within=(1, MAX_CANDIDATE_BYTES)
    )
    second_pass: bool = setting(
        False,
        "Whether the last choice is by real use, which leaves out tokens that text never gets.",
    )
    refine: bool = setting(False, "Gain up to about 1% of compression from 31 more passes.")
    special_tokens: tuple[str, ...] | dict[str, int] | None = setting(
        None,
        "Repeatable. Default: <|endoftext|>. NAME=ID fixes its id.",
        flag="--special-token",
        parse=_special_tokens,
    )
    reserved: int = setting(0, "The number of reserved special tokens.", within=(0, MAX_VOCAB_SIZE))
    padding_token: bool = setting(False, "Whether to add <|pad|>, if no special token pads.")
    max_token_bytes: int = setting(64, within=(2, MAX_CANDIDATE_BYTES))
    raw_size: int | None = setting(
        None,
        "The number of candidates that the filter chooses from.",
        within=(1, 8 * MAX_VOCAB_SIZE),
    )
    digest_bytes: int | None = setting(
        None,
        "The digest's bound. More compresses a large corpus a little better.",
        within=(1, 1 << 40),
    )
    keep_secrets: bool = setting(
        False,
        "Learn from e-mail addresses, keys, passwords and phone numbers too.",
        flag="--keep-secrets",
    )
    ban: tuple[str, ...] = setting((), "Learn no token that matches. Repeatable.", metavar="REGEX")
    include: tuple[str, ...] = setting(
        (), "Make this a plain token, which longer ones may hold. Repeatable.", metavar="TEXT"
    )
    include_characters: tuple[str, ...] = setting(
        (), "As --include, for each of these characters. Repeatable.", metavar="TEXT"
    )
    force: tuple[str, ...] = setting((), "Make this a token. Repeatable.", metavar="TEXT")
    force_atomic: bool = setting(False, "Whether a forced token is used wherever its text stands.")
    extend: str | None = setting(
        None, "Keep this vocabulary's ids, and add to it.", metavar="VOCAB"
    )
    first_new_id: int | None = setting(
        None, "With --extend: leave the ids below this one unused.", within=(0, MAX_VOCAB_SIZE)
    )
    from_preset: tuple[str, ...] = ()  # the settings that the preset gave, and not the user


def preset_values(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return what the presets add to the settings that were given."""
    names = given.get("preset") or [DEFAULT_PRESET]
    values = {setting: value for name in names for setting, value in PRESETS[name].items()}
    overridden = {*given, "split_digits"} if given.get("max_digits") == 3 else set(given)
    return {name: value for name, value in values.items() if name not in overridden}
