"""How two vocabularies differ, in their tokens and on text."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from cnfmce._base.strings import Integers, Strings, as_integers
from cnfmce._base.text import bracketed
from cnfmce._corpus.datatypes import Batch
from cnfmce._evaluation.measuring import agreed_bytes, mce_tokenization
from cnfmce._evaluation.rivals.contenders import Contender
from cnfmce._vocabulary.vocabulary import Kind, Vocabulary

ENCODING_RULES = ("cost", "max_digits", "unicode_version")
_ABSENT = -1


def compare_tokens(old: Vocabulary, new: Vocabulary, limit: int) -> dict[str, Any]:
    before, after = _paired_ids(old, new)
    is_old, is_new = before != _ABSENT, after != _ABSENT
    changes = {
        "added": np.flatnonzero(is_new & ~is_old),
        "removed": np.flatnonzero(is_old & ~is_new),
        "renumbered": np.flatnonzero(is_old & is_new & (before != after)),
    }

    def example(at: int) -> dict[str, Any]:
        return {
            "token": bracketed(old.tokens[before[at]] if is_old[at] else new.tokens[after[at]]),
            "old_id": int(before[at]) if is_old[at] else None,
            "new_id": int(after[at]) if is_new[at] else None,
        }

    rules = {name: [getattr(old, name), getattr(new, name)] for name in ENCODING_RULES}
    return {
        "identical": old.fingerprint == new.fingerprint,
        "rules": {name: [was, now] for name, (was, now) in rules.items() if was != now},
        "unchanged": int(np.count_nonzero(is_old & (before == after))),
        **{name: len(found) for name, found in changes.items()},
        "examples": {name: list(map(example, found[:limit])) for name, found in changes.items()},
    }


def _paired_ids(old: Vocabulary, new: Vocabulary) -> Integers:
    """Return the old and the new id of each token, in the order of the old ids and then the new.

    Tokens are the same if they have the same bytes and kind. Of several, the lowest id counts.
    """
    both, kinds = Strings.join([old.tokens, new.tokens]), np.append(old.kinds, new.kinds)
    keys = Strings(
        np.insert(both.data, both.offsets[:-1], kinds), both.offsets + np.arange(len(both) + 1)
    )
    numbers = as_integers(keys.to_arrow().dictionary_encode().indices)
    paired = np.full((2, len(numbers)), _ABSENT)
    for row, vocabulary, own in zip(paired, (old, new), np.split(numbers, [len(old)]), strict=True):
        ids = np.flatnonzero(vocabulary.kinds != Kind.UNUSED)[::-1]
        row[own[ids]] = ids
    return paired


def compare_on_text(old: Contender, new: Contender, batches: Iterable[Batch]) -> dict[str, Any]:
    size = before = after = agreed = 0
    with ThreadPoolExecutor(2) as pool:
        for documents, *_ in batches:
            old_tokens, new_tokens = pool.map(mce_tokenization, (old, new), (documents, documents))
            size += len(documents.data)
            before += len(old_tokens.ids)
            after += len(new_tokens.ids)
            agreed += agreed_bytes(old_tokens, new_tokens)
    return {
        "bytes": size,
        "old_bytes_per_token": size / before,
        "new_bytes_per_token": size / after,
        "change": before / after - 1,
        "cut_differently": 1 - agreed / size,
    }
