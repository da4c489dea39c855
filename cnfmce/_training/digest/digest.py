"""The digest: all that training needs of the corpus, in a size that the vocabulary's bounds."""

import logging
import time
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from cnfmce._base.limits import usable_cores
from cnfmce._base.settings import Resources
from cnfmce._base.strings import Strings
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._engines.protocol import Corpus
from cnfmce._kernels import SECRET_KINDS
from cnfmce._training.digest.census import Census, CharacterCounts, character_counts
from cnfmce._training.digest.levels import Entries, bag_of, lowest_floor
from cnfmce._training.digest.tasks import FirstPass, Key, Kind, Summary, check_source_count
from cnfmce._training.run.checkpoints import Checkpoints
from cnfmce._training.spec import VocabularySpec
from cnfmce._training.text import REGISTERS, Origin

log = logging.getLogger(__name__)

_BYTES_FOR_AN_ID = 1024
_FEWEST_IDS = 250_000  # a smaller vocabulary gets the digest of this one
_SHARE_OF_THE_SAMPLE = 0.25
_PROBE_BYTES = 1 << 21  # the sample where the stages read the corpus itself
_MOST_REDUCERS = 32


@dataclass(frozen=True)
class Digest:
    """The factors of its entries make up for the text that was left out."""

    censuses: Mapping[Origin, Census]  # in order
    entries: Mapping[Key, Entries]
    steps: Mapping[Key, int]  # they hold one part in so many of their source
    seconds: float

    @property
    def documents(self) -> int:
        return sum(census.documents for census in self.censuses.values())

    @property
    def secrets(self) -> dict[str, int]:
        return {
            k: sum(census.secrets[k] for census in self.censuses.values()) for k in SECRET_KINDS
        }

    @cached_property
    def characters(self) -> CharacterCounts:
        return character_counts(self.censuses.values())


def make_digest(
    corpus: Corpus, spec: VocabularySpec, resources: Resources, checkpoints: Checkpoints
) -> Digest:
    if saved := checkpoints.load("digest"):
        log.info("resuming after the reading of the corpus")
        arrays, note = saved
        corpus.source_stats = list(map(ReadStatistics.from_json, note["statistics"]))
        censuses = {Origin(*origin): Census.from_json(values) for origin, values in note["sources"]}
        steps = {(Origin(*origin), kind): step for (origin, kind), step in note["steps"]}
        found = map(Entries, map(Strings, arrays[0::3], arrays[1::3]), arrays[2::3])
        return Digest(censuses, dict(zip(steps, found, strict=True)), steps, note["seconds"])
    digest = _read(corpus, spec, resources)
    note = {
        "statistics": [stats.to_json() for stats in corpus.source_stats],
        "sources": [(origin, census.to_json()) for origin, census in digest.censuses.items()],
        "steps": list(digest.steps.items()),
        "seconds": digest.seconds,
    }
    rows = ((keys.data, keys.offsets, factors) for keys, factors in digest.entries.values())
    checkpoints.save("digest", list(chain(*rows)), note)
    return digest


def bounds_for(spec: VocabularySpec) -> dict[Kind, int]:
    if not spec.reads_once:
        return {"sample": _PROBE_BYTES}
    bound = spec.recipe.digest_bytes or _BYTES_FOR_AN_ID * max(spec.vocab_size, _FEWEST_IDS)
    of_sample = int(_SHARE_OF_THE_SAMPLE * bound)
    return {"words": bound - of_sample, "sample": of_sample}


def _read(corpus: Corpus, spec: VocabularySpec, resources: Resources) -> Digest:
    started, reducers = time.monotonic(), min(corpus.parallelism, _MOST_REDUCERS)
    budget = (resources.task_memory_mb << 20) // 2  # the bags' slots and growth take the rest
    first = FirstPass(spec.markers, spec.base.unicode_version, bounds_for(spec), budget, reducers)
    summaries = corpus.map_reduce("reading the corpus", first.map, first.reduce, reducers)
    censuses = dict(sorted(summaries[0].censuses.items()))
    check_source_count(len(censuses))
    entries, steps = {}, {}
    for key in sorted({key for summary in summaries for key in summary.levels}):
        entries[key], steps[key] = _kept(key, summaries, first.bound_of(key, censuses))
    return Digest(censuses, entries, steps, round(time.monotonic() - started, 2))


def _kept(key: Key, summaries: list[Summary], bound: int) -> tuple[Entries, int]:
    """The entries of the levels that fit, and for how many times their text they stand."""
    parts = [summary.levels.pop(key, {}) for summary in summaries]
    sizes = sum(
        (Counter({n: level.size for n, level in part.items()}) for part in parts), Counter[int]()
    )
    floor = max(lowest_floor(sizes, bound), *(summary.floors[key] for summary in summaries))
    kept = [[level.entries for n, level in part.items() if n >= floor] for part in parts]
    if key[1] == "words":  # a word may be in several levels, but only in one reducer
        with ThreadPoolExecutor(usable_cores()) as pool:
            kept = list(pool.map(lambda levels: Entries.of(bag_of(levels)), kept))
    entries = Entries.join(list(chain(*kept)))
    entries.factors[:, :REGISTERS] <<= np.uint64(floor)
    return entries, 1 << floor
