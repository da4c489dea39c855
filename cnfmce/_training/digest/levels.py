"""Keeping a bounded share of some text, which is the same however the text is divided into tasks.

A hash of its content gives each document or stretch a level: 0 for half of them, 1 for a quarter,
and so on. Each level has its own bag. The levels from a *floor* up are kept, and they hold one
part in 2**floor of the text. The floor is the lowest at which those bags fit the bound. What does
not fit in one task cannot fit in all of them together, so each task drops its low levels early.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.strings import Bytes, Integers, Strings
from cnfmce._kernels import Bag
from cnfmce._training.text import FACTORS, Factors


class Entries(NamedTuple):
    keys: Strings
    factors: Factors

    @classmethod
    def of(cls, bag: Bag, groups: int = 1) -> list[Entries]:
        return [cls(Strings(data, cuts), factors) for data, cuts, factors in bag.entries(groups)]

    @classmethod
    def join(cls, parts: list[Entries]) -> Entries:
        return cls(
            Strings.join([p.keys for p in parts]), np.concatenate([p.factors for p in parts])
        )

    def to_bytes(self) -> list[Bytes]:
        count = np.array([len(self.keys)], np.int64)
        return [
            a.view(np.uint8).ravel()
            for a in (count, self.keys.offsets, self.factors, self.keys.data)
        ]

    @classmethod
    def from_bytes(cls, data: Bytes) -> Entries:
        count = int(data[:8].view(np.int64)[0])
        _, offsets, factors, keys = np.split(data, 8 * np.cumsum([1, count + 1, FACTORS * count]))
        return cls(
            Strings(keys, offsets.view(np.int64)), factors.view(np.uint64).reshape(count, FACTORS)
        )


def bag_of(parts: Iterable[Entries]) -> Bag:
    bag = None
    for keys, factors in parts:
        bag = bag or Bag(2 * len(keys), 2 * len(keys.data))
        bag.add_entries(keys.data, keys.offsets, factors)
    return bag or Bag()


def levels_of(hashes: NDArray[np.uint64]) -> Integers:
    """The number of zeros at the low end of each."""
    lowest_bits = (hashes & -hashes).astype(np.float64)
    levels: Integers = np.frexp(lowest_bits)[1].astype(np.int64).clip(1) - 1
    return levels


def lowest_floor(sizes: Mapping[int, int], bound: int) -> int:
    """For these sizes by level. The highest level stays even if it does not fit."""
    total = 0
    for level in sorted(sizes, reverse=True):
        total += sizes[level]
        if total > bound:
            return min(level + 1, max(sizes))
    return 0


class Levels:
    """The bags of one task for one source."""

    def __init__(self, bound: int) -> None:
        self.floor, self._bound = 0, bound
        self.bags: dict[int, Bag] = defaultdict(Bag)
        self._largest: Counter[int] = Counter()  # sizes, of bags that have been sent on too

    @property
    def size(self) -> int:
        return sum(bag.size for bag in self.bags.values())

    def by_level(self, levels: Integers) -> Iterator[tuple[Bag, NDArray[np.bool_]]]:
        """Each bag that is kept, with a mask of the texts that the caller is to put in it."""
        for level in np.unique(levels[levels >= self.floor]).tolist():
            yield self.bags[level], levels == level
        self._largest |= Counter({level: bag.size for level, bag in self.bags.items()})
        self.floor = lowest_floor(self._largest, self._bound)
        for level in range(self.floor):
            self.bags.pop(level, None)
