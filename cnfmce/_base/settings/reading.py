"""The settings that say which files are read, and how they become documents."""

import codecs
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from math import lcm
from typing import Any, Literal, get_args

from cnfmce._base.settings.declaring import exactly, setting, share

InputFormat = Literal["parquet", "orc", "arrow", "jsonl", "json", "csv", "tsv", "wet", "text"]
MAX_WEIGHT = 10_000  # keeps the filter's sums within 64 bits on a corpus of many terabytes


def _text_encoding(value: Any) -> str:
    try:
        "".encode(value)  # refuses codecs such as hex, which are not for text
        return codecs.lookup(value).name
    except (LookupError, TypeError, ValueError):
        raise ValueError("a text encoding such as gb18030, shift_jis or cp1252") from None


def _count_or_share(value: Any) -> int | float:
    try:
        return int(value) if str(value).isdecimal() else share(value)
    except ValueError as expected:
        raise ValueError(f"a count, {expected}") from None


def _weight(value: Any) -> int | float:
    if type(value) not in (int, float) or not 0 < value <= MAX_WEIGHT:
        raise ValueError(f"a number above 0, and at most {MAX_WEIGHT:,}")
    return int(value) if value == int(value) else float(value)


@dataclass(frozen=True)
class Reading:
    """These settings say how files become documents. Where one is None, the file decides."""

    input_format: InputFormat | None = setting(
        None, f"{', '.join(get_args(InputFormat))}. Default: by the file."
    )
    text_column: tuple[str, ...] | None = setting(
        None,
        "The field that holds the text, such as body or a.b. Repeat it to join several.",
        metavar="FIELD",
    )
    encoding: str | None = setting(
        None, "Such as gb18030. Default: UTF-8, or as a BOM says.", parse=_text_encoding
    )
    documents: Literal["file", "line", "paragraph"] = setting(
        "file", "What a text file's documents are: file (default), line or paragraph."
    )
    max_bad_records: float | int | None = setting(
        None,
        "A count, or a share of the records and of their bytes. Default: 0.1%.",
        parse=_count_or_share,
    )
    quoting: bool | None = setting(
        None, "Whether quotes in CSV and TSV enclose a cell. Default: yes, but stop if in doubt."
    )
    header: bool | None = setting(
        None, "Whether CSV and TSV have a row of names. Default: yes, but stop if in doubt."
    )
    all_splits: bool = setting(
        False, "Read test and validation files beside the training split too.", flag="--all-splits"
    )
    as_chats: bool = False  # a job sets this to get each record whole: see readers/chats.py
    render_chat: Callable[[Any], bytes] | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class Source:
    """A source is a named set of files in a mixture, with its weight and its way of being read."""

    name: str = setting("input")
    paths: tuple[str, ...] = setting(())
    reading: Reading = Reading()
    weight: int | float = setting(1, parse=_weight)
    sample: float = setting(1.0, parse=share)
    heldout: tuple[str, ...] = setting(())
    allow_special: bool | None = setting(None)  # in place of the option of `tokenize`
    whole_weight: int = 1  # what training multiplies by: see `with_whole_weights`


def with_whole_weights(sources: Sequence[Source]) -> tuple[Source, ...]:
    """Give each source a whole weight.

    Training sums integers, so 1 and 2.5 count as 2 and 5. Past MAX_WEIGHT they are rounded.
    """
    weights = [exactly(source.weight) for source in sources]
    scale = min(
        Fraction(lcm(*(weight.denominator for weight in weights))), MAX_WEIGHT / max(weights)
    )
    return tuple(
        replace(source, whole_weight=max(1, round(weight * scale)))
        for source, weight in zip(sources, weights, strict=True)
    )
