"""Cutting text at atomic tokens, and at the special tokens that a caller allows."""

import bisect
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from cnfmce._base.errors import InputError
from cnfmce._base.strings import Bytes, Integers, Strings
from cnfmce._kernels import Cutter

Allowed: TypeAlias = Literal["all"] | Collection[str]
NO_SEPARATOR = -1


class Segments(NamedTuple):
    """Segments are stretches of a buffer. Each is encoded alone, and an id may follow it."""

    starts: Integers
    stops: Integers
    separators: Integers

    @classmethod
    def whole(cls, data: bytes) -> "Segments":
        return cls(*np.array([[0], [len(data)], [NO_SEPARATOR]], np.int64))


class TokenFinder:
    """This cuts text at some tokens: the leftmost first, and the longest of those."""

    def __init__(self, ids: Mapping[bytes, int]) -> None:
        self._tokens = sorted(ids)
        self._longest = max(map(len, ids))
        flat = Strings.of(self._tokens)
        sorted_ids = np.array([ids[token] for token in self._tokens], np.int64)
        self._kernel = Cutter(flat.data, flat.offsets, sorted_ids)

    def cut(self, data: bytes | Bytes, segments: Segments) -> tuple[Segments, Integers]:
        """Return smaller segments, and offsets that group them by the segment they came from."""
        rows, groups = self._kernel.cut(data, *segments)
        return Segments(rows[0], rows[1], rows[2]), groups

    def open_stretch(self, data: bytes) -> tuple[int, int]:
        """Find the last stretch that holds none of the tokens, however the data goes on."""
        tail = range(max(0, len(data) - self._longest + 1), len(data))
        may_open = [at for at in tail if self._may_grow(data[at:])]
        segments, _ = self.cut(data, Segments.whole(data))
        for start, stop in zip(segments.starts.tolist(), segments.stops.tolist(), strict=True):
            for at in may_open:
                if start <= at <= stop:
                    return start, at
        return int(segments.starts[-1]), len(data)

    def _may_grow(self, text: bytes) -> bool:
        """Tell whether the text is the start of a longer token."""
        after = bisect.bisect_right(self._tokens, text)
        return after < len(self._tokens) and self._tokens[after].startswith(text)


class Finders:
    """This gives the finders to apply in turn: allowed special tokens, then atomic tokens."""

    def __init__(
        self, special_tokens: Mapping[str, int], atomic_tokens: Mapping[bytes, int]
    ) -> None:
        self._special_tokens = special_tokens
        self._all = frozenset(special_tokens)
        self._atomic = (TokenFinder(atomic_tokens),) if atomic_tokens else ()
        self._cached = lru_cache(maxsize=32)(self._make)

    def __getitem__(self, allowed: Allowed) -> tuple[TokenFinder, ...]:
        if not allowed:
            return self._atomic
        if isinstance(allowed, str | bytes) and allowed != "all":
            raise TypeError(f'allowed_special must be "all" or a set of names, not {allowed!r}')
        return self._cached(self._all if allowed == "all" else frozenset(allowed))

    def _make(self, names: frozenset[str]) -> tuple[TokenFinder, ...]:
        if unknown := names - self._all:
            known = ", ".join(list(self._special_tokens)[:8]) or "none"
            raise InputError(
                f"unknown special token {min(unknown, key=repr)!r}; this vocabulary has: {known}"
            )
        ids = {name.encode(): self._special_tokens[name] for name in names}
        return (TokenFinder(ids), *self._atomic) if ids else self._atomic


def cut_into_segments(
    documents: Strings,
    finders: Iterable[TokenFinder],
    prefix: int | None = None,
    separator: int = NO_SEPARATOR,
) -> tuple[Segments, Integers]:
    """Return the segments between the finders' tokens, and offsets that group them by document."""
    count, starts, stops = len(documents), documents.offsets[:-1], documents.offsets[1:]
    segments = Segments(starts, stops, np.full(count, separator, np.int64))
    groups = np.arange(count + 1)
    if prefix is not None:  # it is the separator of an empty segment before each document
        segments = Segments(
            np.repeat(starts, 2),
            np.column_stack([starts, stops]).ravel(),
            np.tile(np.array([prefix, separator], np.int64), count),
        )
        groups *= 2
    for finder in finders:
        segments, inner_groups = finder.cut(documents.data, segments)
        groups = inner_groups[groups]
    return segments, groups
