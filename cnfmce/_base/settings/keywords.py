"""The settings that each function takes, written out so that an editor can complete them.

The other modules here declare them, and a test checks that the two agree.
"""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, ParamSpec, TypedDict, TypeVar, get_args

from cnfmce._base.errors import InputError
from cnfmce._base.files import PathLike
from cnfmce._base.settings.loading import SETTINGS

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Texts = str | Sequence[str]
Share = float | str  # such as 0.01 or "1%"


class ReadingKeywords(TypedDict, total=False):
    input_format: str
    text_column: Texts
    encoding: str
    documents: Literal["file", "line", "paragraph"]
    max_bad_records: int | Share
    quoting: bool
    header: bool
    all_splits: bool


class MixtureKeywords(ReadingKeywords, total=False):
    sources: Sequence[Mapping[str, Any]]


class TrialKeywords(MixtureKeywords, total=False):
    model_size: str
    tokens: int | None
    seeds: int
    dropout: Share
    heldout_bytes: int | None
    runs: PathLike | None
    html: PathLike | None
    model: PathLike | None
    examples: int
    learning_rate: float
    lora: bool


class _EngineKeywords(TypedDict, total=False):
    master: str
    remote: str
    partitions: int
    spark_properties: Mapping[str, Any]


class EvaluateKeywords(MixtureKeywords, _EngineKeywords, total=False):
    pass


class _ModelKeywords(TypedDict, total=False):
    eos_token: str | None
    bos_token: str | None
    recut: bool


class TokenizeKeywords(EvaluateKeywords, _ModelKeywords, total=False):
    task_memory_mb: int
    allow_special: bool
    dropout: Share
    seed: int
    shuffle: bool
    mix: bool
    validation: Share | None
    by_source: bool
    tokenizer_name: str | None
    chat: bool
    chat_template: PathLike | None


class GrowKeywords(EvaluateKeywords, total=False):
    add: int
    chat_template: PathLike | None


class ExportKeywords(_ModelKeywords, total=False):
    pad_token: str | None
    end_of_turn_token: str | None
    fim_prefix_token: str | None
    fim_suffix_token: str | None
    fim_middle_token: str | None
    chat_template: PathLike | None
    model: PathLike | None


class FilterKeywords(TypedDict, total=False):
    filter: Literal["savings", "usage"]
    ban: Texts
    include: Texts
    include_characters: Texts
    everyday_tokens: bool
    force: Texts
    force_atomic: bool
    character_coverage: Share
    min_documents: int
    max_phrase_share: Share
    max_words: int


class IteratorKeywords(FilterKeywords, _EngineKeywords, total=False):
    preset: Texts
    cost: Literal["boundary", "portable"]
    max_digits: Literal[3, 1]
    cross_lines: bool
    cross_sentences: bool
    split_digits: bool
    split_indents: bool
    split_operators: bool
    whole_words: bool
    keep_secrets: bool
    padding_token: bool
    second_pass: bool
    refine: bool
    special_tokens: Sequence[str] | Mapping[str, int]
    reserved: int
    max_token_bytes: int
    raw_size: int
    digest_bytes: int
    extend: PathLike
    first_new_id: int
    task_memory_mb: int
    keep_usage: bool
    buckets: Sequence[int]


class TrainKeywords(IteratorKeywords, MixtureKeywords, total=False):
    by: str
    balance: Share
    parity: PathLike
    disk_cache: bool


class RebuildKeywords(TrainKeywords, total=False):
    vocab_size: int
    tolerance: Share
    max_shrink: Share
    keep: int
    lease_seconds: int


def with_keywords(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Show a function's `**settings` by name, as a notebook needs, and refuse any others.

    A settings file may hold others, since one may well serve several functions.
    """
    signature = inspect.signature(function)
    *named, settings = signature.parameters.values()
    (keywords,) = get_args(settings.annotation)
    kind = inspect.Parameter.KEYWORD_ONLY
    named += [inspect.Parameter(name, kind, default=None) for name in keywords.__annotations__]
    known = {parameter.name for parameter in named}

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **given: Arguments.kwargs) -> Result:
        for name in (given.keys() - known) & {*SETTINGS, "sources"}:
            if given[name] is not None:
                raise InputError(f"{name} does not apply to {function.__name__}: leave it out")
        return function(*arguments, **given)

    call.__signature__ = signature.replace(parameters=[*named, settings])  # type: ignore[attr-defined]
    return call
