"""Parallel text: a table that holds the same texts, in the same order, in several languages."""

import numpy as np

from cnfmce._base.errors import InputError
from cnfmce._base.files import PathLike, as_path
from cnfmce._base.settings import Reading, Source, locations_of
from cnfmce._corpus.groups import Group
from cnfmce._corpus.plan import plan_corpus

_READING = Reading(text_column=("text",), max_bad_records=0, all_splits=True)
_CURE = (
    "Parallel text is a table with the columns `text` and `language`, "
    "which holds the same texts in the same order for each language"
)
# The logarithms of translations' lengths correlate by 0.9 or so. A few texts, or texts of about
# one length, show nothing either way.
_LEAST_CORRELATION, _FEWEST_TO_JUDGE, _LEAST_SPREAD = 0.5, 10, 0.25


def read_parallel(path: PathLike) -> dict[str, list[bytes]]:
    """Return the texts of each language. Both are in the file's order."""
    try:
        texts = _by_language(path)
        _check(texts)
    except InputError as error:
        cause = str(error).splitlines()[0].rstrip(".")  # the reader's cures do not apply
        raise InputError(f"{as_path(path)} is no parallel text: {cause}.\n{_CURE}") from None
    return texts


def _by_language(path: PathLike) -> dict[str, list[bytes]]:
    plan = plan_corpus([Source("parallel text", locations_of(path), _READING)], in_parts=False)
    if any(file.format in ("text", "wet") for file in plan.files[0]):
        raise InputError("it has no columns")
    texts: dict[str, list[bytes]] = {}
    for batch in plan.grouped_by("language").batches():
        group = batch.documents
        if not isinstance(group, Group) or group.name is None:
            raise InputError("a text has no language")
        texts.setdefault(group.name, []).extend(group)
    return texts


def _check(texts: dict[str, list[bytes]]) -> None:
    first, *others = texts
    if not others:
        raise InputError(f"its only language is {first!r}")
    for other in others:
        if len(texts[other]) != len(texts[first]):
            raise InputError(
                f"it has {len(texts[first]):,} texts in {first!r} and {len(texts[other]):,} in "
                f"{other!r}, not counting empty ones"
            )
        if not _go_together(texts[first], texts[other]):
            raise InputError(f"the lengths of its texts in {first!r} and {other!r} are unrelated")


def _go_together(some: list[bytes], others: list[bytes]) -> bool:
    lengths = np.log([list(map(len, some)), list(map(len, others))])
    spreads = lengths.std(axis=1)
    if len(some) < _FEWEST_TO_JUDGE or spreads.max() < _LEAST_SPREAD:
        return True
    return bool(np.cov(lengths, bias=True)[0, 1] > _LEAST_CORRELATION * spreads.prod() > 0)
