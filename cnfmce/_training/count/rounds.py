"""The most frequent candidates, exactly, in one round for each bucket of lengths."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np

from cnfmce._base.settings import Resources
from cnfmce._base.strings import Strings
from cnfmce._engines.protocol import Corpus
from cnfmce._kernels import find_fragments, known_parts
from cnfmce._mce.units import is_phrase
from cnfmce._training.candidate_rules import forbidden_patterns, is_banned
from cnfmce._training.count.candidates import Candidates
from cnfmce._training.count.tasks import Bucket, CountSettings, merge_counts
from cnfmce._training.run.checkpoints import Checkpoints
from cnfmce._training.spec import VocabularySpec
from cnfmce._training.sums import Sums, packed_sums
from cnfmce._training.text import Material, Role

log = logging.getLogger(__name__)

_ROUND_DONE = (
    "round {number} done: {candidates:,} {subject} of {shortest}-{longest} bytes, "
    "threshold {threshold:,}, {seconds:.1f} s"
)
_LONGEST_CHARACTER = 4  # bytes. Below this, a candidate need not have a part of half its length
_BYTES_FOR_A_KEY = 64  # in a reducer's table
_SMALLEST_REDUCER_BYTES = 16 << 20
_COUNTERS_PER_CANDIDATE = 16
_FULL_COUNTER = np.iinfo(np.uint32).max
_SHARE_THAT_IS_REAL = 0.6  # of the counters that reach a threshold; a low guess is the cheap one
# A sketch costs a pass, so it pays only where there are many spans for each place in the top.
_SPANS_WORTH_A_SKETCH = 2
_SHORT_BYTES = 8  # candidates up to this length repeat so much that few are distinct
_BYTES_PER_SHORT_CANDIDATE = 64
_BYTES_PER_SPAN = 4


def count_candidates(
    material: Material, spec: VocabularySpec, resources: Resources, checkpoints: Checkpoints
) -> tuple[Candidates, list[dict[str, Any]]]:
    """The top candidates in rank, and a report on each round.

    With a digest, those that cross words have a top of their own.
    """
    settings = CountSettings(
        size=spec.top_size,
        max_digits=spec.base.max_digits,
        unicode_version=spec.base.unicode_version,
        cross_lines=spec.recipe.cross_lines,
        forbidden=forbidden_patterns(spec.recipe, spec.base),
        budget=resources.task_memory_mb << 20,
        max_words=spec.recipe.max_words,
        reader=material.reader,
    )
    ends = bucket_ends(spec, resources)
    sizes = {Role.TEXT: spec.top_size}
    if material.is_digest:
        crossing = spec.crossing_size
        sizes = {Role.COUNTED_WORDS: max(spec.top_size - crossing, 1), Role.COUNTED_TEXT: crossing}
    tops, reports = [], []
    for role, size in sizes.items():
        its = replace(settings, size=size, role=role, text_bytes=material.sizes.get(role, 0))
        top, its_reports = count_rounds(material.corpus, its, ends, checkpoints)
        tops.append(_without_fragments(top, spec) if role is Role.COUNTED_WORDS else top)
        reports += its_reports
    return Candidates.join(tops).ranked(), reports


def _without_fragments(top: Candidates, spec: VocabularySpec) -> Candidates:
    """Most candidates in rare words occur nowhere else, so a longer one would do more for an id."""
    keys, base = top.keys, spec.base
    is_limited = is_phrase(keys, base.unicode_version, base.max_digits)
    may_stand_in = ~(is_limited | is_banned(keys, spec.recipe.ban))
    is_kept = ~find_fragments(keys.data, keys.offsets, top.counts, may_stand_in.view(np.uint8))
    # A small corpus needs them to fill its ids.
    return top.take(is_kept) if np.count_nonzero(is_kept) > 2 * spec.room else top


def bucket_ends(spec: VocabularySpec, resources: Resources) -> list[int]:
    longest = spec.recipe.max_token_bytes
    return [*(end for end in resources.buckets if end < longest), longest]


def count_rounds(
    corpus: Corpus, settings: CountSettings, ends: Sequence[int], checkpoints: Checkpoints
) -> tuple[Candidates, list[dict[str, Any]]]:
    top = Candidates.none()
    reports: list[dict[str, Any]] = []
    if saved := checkpoints.load(settings.subject):
        (data, offsets, counts), reports = saved
        top = Candidates(Strings(data, offsets), counts)
        log.info(f"resuming after round {len(reports)}")
    for counted, end in list(pairwise([1, *ends]))[len(reports) :]:
        may_stop = (
            counted >= _LONGEST_CHARACTER and not settings.only_crossing
        )  # whose parts may be words
        if may_stop and not np.any(top.keys.lengths > counted // 2):
            log.info(f"stopping early: no candidate of more than {counted} bytes can reach the top")
            break
        top, report = _count_round(corpus, settings, top, counted + 1, end)
        reports.append(report)
        checkpoints.save(settings.subject, [top.keys.data, top.keys.offsets, top.counts], reports)
        log.info(_ROUND_DONE.format(number=len(reports), **report))
    return top, reports


def _count_round(
    corpus: Corpus, settings: CountSettings, top: Candidates, shortest: int, longest: int
) -> tuple[Candidates, dict[str, Any]]:
    started, shuffled = time.monotonic(), corpus.shuffled_bytes
    known = known_parts(top.keys.data, top.keys.offsets, shortest - 1)
    bucket = Bucket(settings, shortest, longest, corpus.engine.share(known))
    min_count = top.entry_count(settings.size, shortest)
    sketch, spans = None, _expected_spans(top, bucket)
    if spans >= _SPANS_WORTH_A_SKETCH * settings.size:
        sketch = _sketch(corpus, bucket)
        min_count = max(min_count, guess_threshold(sketch, top, settings.size))
    while True:
        found = _count_exactly(corpus, bucket, sketch, min_count, spans)
        merged = Candidates.join([top, *found]).top(settings.size)
        needed = merged.entry_count(settings.size, shortest)
        if min_count <= needed:  # so nothing that was left out could have entered
            break
        min_count = max(needed, min_count // 2)
    return merged, {
        "subject": settings.subject,
        "shortest": shortest,
        "longest": longest,
        "threshold": int(merged.counts.min()) if len(merged) == settings.size else needed,
        "candidates": sum(map(len, found)),
        "kept": int(np.count_nonzero(merged.keys.lengths >= shortest)),
        "shuffled_bytes": corpus.shuffled_bytes - shuffled,
        "seconds": round(time.monotonic() - started, 2),
    }


def _expected_spans(top: Candidates, bucket: Bucket) -> int:
    """Roughly how many spans a round will shuffle if it makes no sketch."""
    if bucket.longest <= _SHORT_BYTES:
        return bucket.settings.text_bytes // _BYTES_PER_SHORT_CANDIDATE
    if bucket.shortest == 2:
        return bucket.settings.text_bytes // _BYTES_PER_SPAN
    # A span survives early stopping only where it ends with a long part that is in the top.
    is_long = top.keys.lengths > (bucket.shortest - 1) * 3 // 4
    return min(int(top.counts[is_long].sum()), bucket.settings.text_bytes // _BYTES_PER_SPAN)


def _sketch(corpus: Corpus, bucket: Bucket) -> Sums:
    most = bucket.settings.sketch_bytes // np.dtype(np.uint32).itemsize
    size = min(_COUNTERS_PER_CANDIDATE * bucket.settings.size, most)
    size = 8 * ceil(size / 8)  # its bits fill whole bytes
    title = f"sketching {bucket.settings.subject} of {bucket.shortest}-{bucket.longest} bytes"
    return packed_sums(corpus, title, partial(bucket.sketch, size), size, np.uint32)


def guess_threshold(sketch: Sums, top: Candidates, size: int) -> int:
    """A count that the last place will probably reach after this round.

    Counters overstate, so the guess can be too high. The round checks it, and repeats if so.
    """
    sample = np.sort(next(sketch.slices())).astype(np.int64)
    sample -= sample[len(sample) // 2]  # what a counter holds without a frequent candidate
    trials = np.unique(sample[sample > 0])
    counters = (len(sample) - np.searchsorted(sample, trials)) * (sketch.size / len(sample))
    members = len(top) - np.searchsorted(np.sort(top.counts), trials)
    return int(trials[members + _SHARE_THAT_IS_REAL * counters >= size].max(initial=0))


def _count_exactly(
    corpus: Corpus, bucket: Bucket, sketch: Sums | None, min_count: int, spans: int
) -> list[Candidates]:
    """Each reducer's candidates that reach the minimum count."""
    settings = bucket.settings
    reducer_bytes = max(settings.table_bytes, _SMALLEST_REDUCER_BYTES)
    reducers = max(corpus.parallelism, ceil(settings.size * _BYTES_FOR_A_KEY / reducer_bytes))
    if sketch is None:
        promising, expected_keys = np.packbits(np.ones(8, bool)), spans // corpus.tasks
    else:
        masks = (counters >= min(min_count, _FULL_COUNTER) for counters in sketch.slices())
        promising = np.concatenate([np.packbits(mask, bitorder="little") for mask in masks])
        expected_keys = min(int(np.count_nonzero(promising)), spans // corpus.tasks)
    return corpus.map_reduce(
        f"counting {settings.subject} of {bucket.shortest}-{bucket.longest} bytes",
        partial(bucket.count, corpus.engine.share(promising), expected_keys, reducers),
        partial(merge_counts, settings, min_count),
        reducers,
    )
