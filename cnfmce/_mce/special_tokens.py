"""Finding the special tokens that a caller allows."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Literal, TypeAlias

import numpy as np

from cnfmce._base.errors import InputError
from cnfmce._base.strings import Integers
from cnfmce._mce.encoder import NO_SEPARATOR

Allowed: TypeAlias = Literal["all"] | Collection[str]


class SpecialFinder:
    """Cuts text at special tokens: the leftmost first, and the longest of those."""

    def __init__(self, ids: Mapping[bytes, int]) -> None:
        self._ids = ids
        self._longest = max(map(len, ids))
        self._pattern = re.compile(b"|".join(map(re.escape, sorted(ids, key=len, reverse=True))))

    def parts(self, data: bytes) -> tuple[Integers, Integers, Integers]:
        """The start and stop of each stretch of ordinary text, and the id that follows it."""
        starts, stops, ids = [0], [], []
        for found in self._pattern.finditer(data):
            stops.append(found.start())
            ids.append(self._ids[found[0]])
            starts.append(found.end())
        table = np.array([starts, [*stops, len(data)], [*ids, NO_SEPARATOR]], np.int64)
        return table[0], table[1], table[2]

    def open_stretch(self, data: bytes) -> tuple[int, int]:
        """The last stretch of text that is certain to be ordinary, however the data goes on."""
        tail = range(max(0, len(data) - self._longest + 1), len(data))
        may_open = [at for at in tail if self._may_grow(data[at:])]
        start = 0
        for found in self._pattern.finditer(data):
            if any(start <= at <= found.start() for at in may_open):
                break
            start = found.end()
        return start, next((at for at in may_open if at >= start), len(data))

    def _may_grow(self, text: bytes) -> bool:
        return any(name != text and name.startswith(text) for name in self._ids)


class SpecialFinders:
    """The finder for each choice of allowed tokens, kept for the next call."""

    def __init__(self, special_tokens: Mapping[str, int]) -> None:
        self._special_tokens = special_tokens
        self._all = frozenset(special_tokens)
        self._cached = lru_cache(maxsize=32)(self._make)

    def __getitem__(self, allowed: Allowed) -> SpecialFinder | None:
        if isinstance(allowed, str | bytes) and allowed != "all":
            raise TypeError(f'allowed_special must be "all" or a set of names, not {allowed!r}')
        return self._cached(self._all if allowed == "all" else frozenset(allowed))

    def _make(self, names: frozenset[str]) -> SpecialFinder | None:
        if unknown := names - self._all:
            known = ", ".join(list(self._special_tokens)[:8]) or "none"
            raise InputError(
                f"unknown special token {min(unknown, key=repr)!r}; this vocabulary has: {known}"
            )
        ids = {name.encode(): self._special_tokens[name] for name in names}
        return SpecialFinder(ids) if ids else None
