"""Counted candidates, and their order: higher count, then shorter, then lower bytes."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.limits import usable_cores
from cnfmce._base.strings import Integers, Strings
from cnfmce._kernels import MAX_CANDIDATE_BYTES, rank_order
from cnfmce._training.ranking import highest

MIN_COUNT = 2
_WORTH_THREADS = 10_000  # candidates
_SAMPLE_STEP = 100


@dataclass(frozen=True, eq=False)
class Candidates:
    """In no particular order, until `ranked`."""

    keys: Strings
    counts: Integers

    @classmethod
    def none(cls) -> Candidates:
        return cls(Strings.of([]), np.zeros(0, np.int64))

    @classmethod
    def join(cls, parts: Sequence[Candidates]) -> Candidates:
        counts = np.concatenate([part.counts for part in parts])
        return cls(Strings.join([part.keys for part in parts]), counts)

    def __len__(self) -> int:
        return len(self.counts)

    def take(self, chosen: NDArray[Any]) -> Candidates:
        return Candidates(self.keys.take(chosen), self.counts[chosen])

    def _merits(self) -> Integers:
        """Numbers that order candidates by count and then by length."""
        return self.counts * (MAX_CANDIDATE_BYTES + 1) - self.keys.lengths

    def ranked(self) -> Candidates:
        """Each core sorts one range of the ranks."""
        if len(self) < _WORTH_THREADS:
            return self.take(self._order())
        merits, cores = self._merits(), usable_cores()
        limits = np.quantile(merits[::_SAMPLE_STEP], np.arange(1, cores) / cores, method="lower")
        ranges = np.searchsorted(limits, merits)

        def sort(number: int) -> Candidates:
            part = self.take(ranges == number)
            return part.take(part._order())

        with ThreadPoolExecutor(cores) as pool:
            return Candidates.join(list(pool.map(sort, reversed(range(cores)))))

    def _order(self) -> Integers:
        return rank_order(self.keys.data, self.keys.offsets, self.counts)

    def top(self, size: int) -> Candidates:
        """The first `size` in rank. Only those that tie for the last place need sorting."""
        if len(self) <= size:
            return self
        return self.take(highest(self._merits(), size, lambda tied: tied[self.take(tied)._order()]))

    def entry_count(self, size: int, shortest: int) -> int:
        """The count below which no candidate of `shortest` bytes or more can join this top."""
        if len(self) < size:
            return MIN_COUNT
        last = self._merits().argmin()
        last_count, last_length = int(self.counts[last]), len(self.keys[int(last)])
        return last_count + 1 if last_length < shortest else last_count
