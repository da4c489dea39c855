"""What the first pass counts in all of a source's text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from cnfmce._base.strings import Integers

CharacterCounts: TypeAlias = Integers  # sorted rows of (source, code point, count)


@dataclass
class Census:
    documents: int = 0  # as training counts them, after the large ones are divided
    bytes: int = 0
    secret_bytes: int = 0
    secrets: Counter[str] = field(default_factory=Counter)  # by kind
    characters: Counter[int] = field(default_factory=Counter)  # by code point

    def add(self, other: Census) -> None:
        self.documents += other.documents
        self.bytes += other.bytes
        self.secret_bytes += other.secret_bytes
        self.secrets += other.secrets
        self.characters.update(other.characters)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"characters": list(self.characters.items())}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Census:
        counters: dict[str, Any] = {k: Counter(dict(values[k])) for k in ("secrets", "characters")}
        return cls(**values | counters)


def character_counts(censuses: Iterable[Census]) -> CharacterCounts:
    rows = [
        (source, code, count)
        for source, census in enumerate(censuses)
        for code, count in sorted(census.characters.items())
    ]
    return np.array(rows, np.int64).reshape(-1, 3)
