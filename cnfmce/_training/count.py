"""The most frequent candidates, exactly, in one round for each bucket of lengths."""

import logging
import time
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.settings import Resources
from cnfmce._base.strings import Strings
from cnfmce._engines.protocol import Corpus
from cnfmce._kernels import bloom_filter, hash_strings
from cnfmce._training.candidate_rules import forbidden_patterns
from cnfmce._training.candidates import Candidates
from cnfmce._training.checkpoints import Checkpoints
from cnfmce._training.count_tasks import Bucket, Rules, merge_counts
from cnfmce._training.spec import VocabularySpec
from cnfmce._training.sums import sum_counters

log = logging.getLogger(__name__)

_COUNTERS_PER_CANDIDATE = 16
_SHARE_THAT_IS_REAL = 0.6  # of the counters that reach a threshold; a low guess is the cheap one
_MOST_IN_A_COUNTER = 2**32 - 1


def count_candidates(
    corpus: Corpus, spec: VocabularySpec, resources: Resources, checkpoints: Checkpoints
) -> tuple[Candidates, list[dict[str, Any]]]:
    base = spec.base
    rules = Rules(
        size=spec.top_size,
        max_digits=base.max_digits,
        unicode_version=base.unicode_version,
        cross_lines=spec.recipe.cross_lines,
        forbidden=forbidden_patterns(spec),
        budget=resources.task_memory_mb << 20,
    )
    return count_rounds(corpus, rules, bucket_ends(spec, resources), checkpoints)


def bucket_ends(spec: VocabularySpec, resources: Resources) -> list[int]:
    longest = spec.recipe.max_token_bytes
    return [*(end for end in resources.buckets if end < longest), longest]


def count_rounds(
    corpus: Corpus, rules: Rules, ends: Sequence[int], checkpoints: Checkpoints
) -> tuple[Candidates, list[dict[str, Any]]]:
    """The top candidates in rank, and a report on each round. `ends` are the buckets' ends."""
    top = Candidates.none()
    reports: list[dict[str, Any]] = []
    if saved := checkpoints.load("counts", corpus):
        (data, offsets, counts), reports = saved
        top = Candidates(Strings(data, offsets), counts)
        log.info("resuming after round %d", len(reports))
    for done, end in list(pairwise([1, *ends]))[len(reports) :]:
        if done >= 4 and not np.any(top.keys.lengths > done // 2):
            log.info("stopping early: no candidate of more than %d bytes can reach the top", done)
            break
        top, report = _count_round(corpus, rules, top, done + 1, end)
        reports.append(report)
        checkpoints.save("counts", corpus, [top.keys.data, top.keys.offsets, top.counts], reports)
        log.info(
            "round %d done: %s candidates of %d-%d bytes, threshold %s, %.1f s",
            len(reports), f"{report['candidates']:,}", done + 1, end,
            f"{report['threshold']:,}", report["seconds"],
        )  # fmt: skip
    return top.ranked(), reports


def _count_round(
    corpus: Corpus, rules: Rules, top: Candidates, shortest: int, longest: int
) -> tuple[Candidates, dict[str, Any]]:
    started, shuffled = time.monotonic(), corpus.shuffled_bytes
    lengths = f"{shortest}-{longest} bytes"
    known = bloom_filter(hash_strings(top.keys.data, top.keys.offsets))
    bucket = Bucket(rules, shortest, longest, corpus.engine.share(known))
    min_count = top.entry_count(rules.size, shortest)
    sketch = np.full(8, _MOST_IN_A_COUNTER, np.uint32)  # lets every candidate through
    if size := _sketch_size(corpus, rules, shortest):
        count = partial(bucket.sketch, size)
        sketch = sum_counters(corpus, f"sketching {lengths}", count, size, np.uint32)
        min_count = max(min_count, guess_threshold(sketch, top, rules.size))
    shards = max(corpus.parallelism, -(-64 * rules.size // max(rules.table_bytes, 1 << 24)))
    while True:
        gate = np.packbits(sketch >= min(min_count, _MOST_IN_A_COUNTER), bitorder="little")
        mapper = partial(bucket.tally, corpus.engine.share(gate), shards)
        found = corpus.map_reduce(
            f"counting {lengths}", mapper, partial(merge_counts, rules, min_count), shards
        )
        merged = Candidates.join([top, *found]).top(rules.size)
        needed = merged.entry_count(rules.size, shortest)
        if min_count <= needed:  # so nothing that was left out could have entered
            break
        min_count = max(needed, min_count // 2)
    return merged, {
        "shortest": shortest,
        "longest": longest,
        "threshold": int(merged.counts.min()) if len(merged) == rules.size else needed,
        "candidates": sum(map(len, found)),
        "kept": int(np.count_nonzero(merged.keys.lengths >= shortest)),
        "shuffled_bytes": corpus.shuffled_bytes - shuffled,
        "seconds": round(time.monotonic() - started, 2),
    }


def _sketch_size(corpus: Corpus, rules: Rules, shortest: int) -> int:
    """The number of counters, or 0 where shuffling every candidate costs less than a pass."""
    # Short candidates repeat so much that few are distinct.
    if corpus.text_bytes < (128 if shortest == 2 else 8) * rules.size:
        return 0
    return min(_COUNTERS_PER_CANDIDATE * rules.size, max(rules.budget // 128, 1) * 8)


def guess_threshold(sketch: NDArray[np.uint32], top: Candidates, size: int) -> int:
    """A count that the last place will probably reach after this round.

    Counters overstate, so the guess can be too high. The round checks it, and repeats if so.
    """
    sample = np.sort(sketch[: 1 << 20]).astype(np.int64)
    sample -= sample[len(sample) // 2]  # what a counter holds without a frequent candidate
    trials = np.unique(sample[sample > 0])
    counters = (len(sample) - np.searchsorted(sample, trials)) * (len(sketch) / len(sample))
    members = len(top) - np.searchsorted(np.sort(top.counts), trials)
    return int(trials[members + _SHARE_THAT_IS_REAL * counters >= size].max(initial=0))
