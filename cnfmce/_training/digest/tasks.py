"""The mappers and reducers of the first pass."""

import pickle
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from cnfmce._base.errors import InputError
from cnfmce._base.strings import Bytes, Strings
from cnfmce._corpus.datatypes import Batch
from cnfmce._engines.scratch import Extent, ScratchFile
from cnfmce._kernels import SECRET_KINDS, add_characters, hash_documents, padded
from cnfmce._mce.cutting import Segments
from cnfmce._mce.units import words_for
from cnfmce._training.digest.census import Census
from cnfmce._training.digest.levels import Entries, Levels, bag_of, levels_of, lowest_floor, size_of
from cnfmce._training.digest.sample import stretches_of
from cnfmce._training.markers import MarkerCutter, Markers
from cnfmce._training.text import Origin, origin_of

Kind: TypeAlias = Literal["words", "sample"]
Key: TypeAlias = tuple[Origin, Kind]
MOST_SOURCES = 2000
_EVEN_SHARES = 3
_CODE_POINTS = 0x110000
_HEADER_BYTES = 4  # before a blob's pickled header: its size
# Hashes deal the entries to the reducers. None gets this much more than its share of them.
_UNEVENNESS, _SPARE_BYTES = 1.1, 1 << 18


class Level(NamedTuple):
    size: int  # in a bag
    entries: Entries


@dataclass
class Summary:
    """What a task tells every reducer, and what a reducer tells the driver."""

    censuses: dict[Origin, Census] = field(default_factory=lambda: defaultdict(Census))
    floors: Counter[Key] = field(default_factory=Counter)
    levels: dict[Key, dict[int, Level]] = field(default_factory=dict)


@dataclass(frozen=True)
class FirstPass:
    markers: Markers
    unicode_version: str
    bounds: Mapping[Kind, int]  # in bytes: see `bound_of`. Without "words", no bag
    budget: int
    reducers: int

    def bound_of(self, key: Key, censuses: Mapping[Origin, Census]) -> int:
        """A source gets its share by size, and at least a few even ones, since most are small."""
        origin, kind = key
        total = sum(census.bytes for census in censuses.values())
        bound = self.bounds[kind]
        return max(
            bound * censuses[origin].bytes // total,
            bound * _EVEN_SHARES // max(len(censuses), _EVEN_SHARES),
        )

    def map(self, batches: Iterator[Batch]) -> Iterator[tuple[int, Bytes]]:
        task = _Task(self)
        for batch in batches:
            task.add(origin_of(batch), batch.documents)
            if sum(levels.nbytes for levels in task.levels.values()) > self.budget:
                yield from task.blobs()
        yield from task.blobs()
        floors = Counter({key: levels.floor for key, levels in task.levels.items()})
        yield 0, _blob(Summary(dict(task.censuses), floors))
        sizes = {origin: Census(bytes=census.bytes) for origin, census in task.censuses.items()}
        yield from ((n, _blob(Summary(sizes, floors))) for n in range(1, self.reducers))

    def reduce(self, blobs: Iterator[Bytes]) -> Summary:
        """The blobs wait on disk. Only those of the levels that may be kept are read again."""
        summary, waiting = Summary(), defaultdict[Key, dict[int, list[Extent]]](dict)
        with ScratchFile() as file:
            for blob in blobs:
                start = _HEADER_BYTES + int.from_bytes(blob[:_HEADER_BYTES].tobytes(), "little")
                header = pickle.loads(blob[_HEADER_BYTES:start].data)
                if not isinstance(header, Summary):
                    key, level = header
                    waiting[key].setdefault(level, []).append(file.add(blob[start:]))
                    continue
                summary.floors |= header.floors
                for origin, census in header.censuses.items():
                    summary.censuses[origin].add(census)
            for key, extents in waiting.items():
                share = self.bound_of(key, summary.censuses) / self.reducers
                bound, merged = int(_UNEVENNESS * share) + _SPARE_BYTES, dict[int, Level]()
                for level in sorted(extents, reverse=True):
                    if level < summary.floors[key]:
                        break
                    bag = bag_of(Entries.from_bytes(file.read(extent)) for extent in extents[level])
                    sizes = {level: size_of(bag)} | {n: higher.size for n, higher in merged.items()}
                    summary.floors[key] = max(summary.floors[key], lowest_floor(sizes, bound))
                    if level >= summary.floors[key]:
                        merged[level] = Level(size_of(bag), *Entries.of(bag))
                summary.levels[key] = merged
        return replace(summary, censuses=dict(summary.censuses))


class _Task:
    def __init__(self, settings: FirstPass) -> None:
        self.censuses: dict[Origin, Census] = defaultdict(Census)
        self.levels: dict[Key, Levels] = {}
        self._settings, self._cutter = settings, MarkerCutter(settings.markers)
        self._characters = np.zeros(_CODE_POINTS, np.int64)

    def add(self, origin: Origin, documents: Strings) -> None:
        if origin not in self.censuses:
            check_source_count(len(self.censuses) + 1)
            self.levels |= {(origin, k): Levels(n) for k, n in self._settings.bounds.items()}
        data = padded(documents.data)
        parts, groups = self._cutter.cut(documents)
        self.censuses[origin].add(self._census(documents, parts))

        words, sample = self.levels.get((origin, "words")), self.levels[origin, "sample"]
        hashes = hash_documents(data, documents.offsets)
        stretches, levels = stretches_of(documents, hashes, parts, groups), levels_of(hashes)
        is_needed = levels >= words.floor if words else np.zeros(len(documents), bool)
        is_needed[stretches.documents[stretches.levels >= sample.floor]] = True
        contexts = self._cutter.contexts(documents, hashes, is_needed)
        for bag, chosen in sample.by_level(stretches.levels):
            keys, factors = stretches.entries(chosen, data, contexts)
            bag.add_entries(keys.data, keys.offsets, factors)
        if words:
            rules = words_for(self._settings.unicode_version)
            for bag, chosen in words.by_level(levels):
                bag.add_documents(
                    rules, data, contexts, *parts[:2], groups, chosen.astype(np.int64)
                )

    def _census(self, documents: Strings, parts: Segments) -> Census:
        counts = self._characters
        codes = np.flatnonzero(counts[: add_characters(documents.data, *parts[:2], counts)])
        characters = Counter(dict(zip(codes.tolist(), counts[codes].tolist(), strict=True)))
        counts[codes] = 0
        starts, stops, kinds = self._cutter.secrets.T
        secrets = Counter(SECRET_KINDS[kind] for kind in kinds.tolist())
        secret_bytes = int((stops - starts).sum())
        return Census(len(documents), len(documents.data), secret_bytes, secrets, characters)

    def blobs(self) -> Iterator[tuple[int, Bytes]]:
        """Empty the bags."""
        for key, levels in self.levels.items():
            while levels.bags:
                level, bag = levels.bags.popitem()
                for reducer, entries in enumerate(Entries.of(bag, self._settings.reducers)):
                    if len(entries.keys):
                        yield reducer, _blob((key, level), *entries.to_bytes())


def check_source_count(count: int) -> None:
    if count > MOST_SOURCES:
        raise InputError(
            f"there are more than {MOST_SOURCES:,} sources: give --by a column with fewer "
            "values, such as a language"
        )


def _blob(header: tuple[Key, int] | Summary, *body: Bytes) -> Bytes:
    head = pickle.dumps(header)
    sized = len(head).to_bytes(_HEADER_BYTES, "little") + head
    return np.concatenate([np.frombuffer(sized, np.uint8), *body])
