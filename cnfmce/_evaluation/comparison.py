"""How two vocabularies differ, in their tokens and on text."""

from collections.abc import Iterable
from typing import Any

from cnfmce._base.text import bracketed
from cnfmce._corpus.model import Batch
from cnfmce._evaluation.measuring import agreed_bytes, mce_cut
from cnfmce._tokenizer import Tokenizer
from cnfmce._vocabulary.model import Kind, Vocabulary


def compare_tokens(old: Vocabulary, new: Vocabulary, limit: int) -> dict[str, Any]:
    before, after = _ids(old), _ids(new)
    changes = {
        "added": [key for key in after if key not in before],
        "removed": [key for key in before if key not in after],
        "renumbered": [key for key in before if after.get(key, before[key]) != before[key]],
    }
    rules = zip(("cost", "max_digits", "unicode_version"), old.rules, new.rules, strict=True)
    return {
        "identical": old.fingerprint == new.fingerprint,
        "rules": {name: [first, second] for name, first, second in rules if first != second},
        "unchanged": len(before) - len(changes["removed"]) - len(changes["renumbered"]),
        **{name: len(keys) for name, keys in changes.items()},
        "examples": {
            name: [
                {"token": bracketed(key[0]), "old_id": before.get(key), "new_id": after.get(key)}
                for key in keys[:limit]
            ]
            for name, keys in changes.items()
        },
    }


def _ids(vocabulary: Vocabulary) -> dict[tuple[bytes, int], int]:
    ids: dict[tuple[bytes, int], int] = {}
    for token, key in enumerate(zip(vocabulary.tokens, vocabulary.kinds.tolist(), strict=True)):
        if key[1] != Kind.UNUSED:
            ids.setdefault(key, token)
    return ids


def compare_on_text(old: Tokenizer, new: Tokenizer, batches: Iterable[Batch]) -> dict[str, Any]:
    size = before = after = agreed = 0
    for documents, *_ in batches:
        first, second = mce_cut(old, documents), mce_cut(new, documents)
        size += len(documents.data)
        before, after = before + len(first.ids), after + len(second.ids)
        agreed += agreed_bytes(first, second)
    return {
        "bytes": size,
        "old_bytes_per_token": size / before,
        "new_bytes_per_token": size / after,
        "change": before / after - 1,
        "cut_differently": 1 - agreed / size,
    }
