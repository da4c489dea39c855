"""Which runs of old tokens become new ones.

A run may start with a choice, such as a tool's name, but goes on only while the next token is
nearly certain, given the reply so far. So the model makes the same choices as before, at the same
places, and a new token spares it only the steps at which it had none.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from cnfmce._base.settings import Resources, Source
from cnfmce._base.strings import Integers, Strings
from cnfmce._chats.runs import (
    BYTE_TOKENS,
    CHARACTER_BYTES,
    RULES,
    Run,
    RunEncoder,
    run_of,
    spelled_lists,
    tokens_for,
)
from cnfmce._corpus.datatypes import Batch
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._engines.threads import thread_engine
from cnfmce._growing.forks import cuts_at_forks
from cnfmce._growing.replies import CERTAINTY, FEWEST_CHATS, NUMBER, Mask, Replies, text_of
from cnfmce._kernels import Automaton, OccurrenceCounter
from cnfmce._mce.encoder import build_tables
from cnfmce._training.count.rounds import count_rounds
from cnfmce._training.count.tasks import CountSettings
from cnfmce._training.filter.pruner import Pruner
from cnfmce._training.raw_vocabulary import RawVocabulary
from cnfmce._training.run.checkpoints import Checkpoints

_MOSTLY_COPIED = 0.9  # of the replies that hold a run
_BUCKETS = (4, 12, 63)  # the longest run of each round. Counting takes keys of up to 255 bytes
_CANDIDATES = 200_000


def choose_runs(
    replies: Replies, count: int, addable: Callable[[Sequence[Run]], list[Run]]
) -> list[Run]:
    """Choose at most so many runs, the most used first. `addable` picks those that can be added."""
    counts, cuts = _frequent(replies.parts_between(replies.is_forbidden)[0]), replies.is_choice
    while True:
        frames = _frames(replies, _certain(replies, counts, cuts))
        runs = _saving_most(replies, addable(frames), count)
        forks = cuts_at_forks(replies, runs, counts)
        if not np.any(forks & ~cuts):
            return runs
        cuts = cuts | forks


def uses_of(replies: Replies, runs: Sequence[Run]) -> Integers:
    old_size = len(replies.old)
    ids, _ = RunEncoder(old_size, runs).encode(replies.spelled())
    return np.bincount(ids, minlength=old_size + len(runs))[old_size:]


def _frames(replies: Replies, runs: Sequence[Run]) -> list[Run]:
    """Pick the runs that many chats hold, and that are not mostly copied from the request."""
    chats = _chats_with(replies, runs, replies.is_forbidden)
    not_copied = _chats_with(replies, runs, replies.is_forbidden | replies.is_copied)
    is_frame = (chats >= FEWEST_CHATS) & (not_copied > (1 - _MOSTLY_COPIED) * chats)
    return [runs[number] for number in np.flatnonzero(is_frame).tolist()]


def _certain(replies: Replies, anywhere: Mapping[Run, int], cuts: Mask) -> list[Run]:
    """List the runs that nearly always hold no cut, and never a value."""
    stretches, _ = replies.parts_between(replies.is_forbidden | replies.is_value, cuts)

    def share_needed(run: Run) -> float:
        return 1 if NUMBER.search(text_of(replies.old, run).decode(errors="replace")) else CERTAINTY

    return [
        run
        for run, count in _frequent(stretches).items()
        if len(run) > 1 and run in anywhere and count >= share_needed(run) * anywhere[run]
    ]


def _frequent(parts: Strings) -> dict[Run, int]:
    """Count the most frequent runs, single tokens included."""
    if not len(parts):
        return {}
    resources = Resources()
    settings = CountSettings(
        _CANDIDATES,
        RULES.max_digits,
        RULES.unicode_version,
        True,
        (),
        resources.task_memory_mb << 20,
    )
    stats = ReadStatistics(documents=len(parts), parts=len(parts), bytes=len(parts.data))
    with thread_engine(resources) as engine:
        corpus = engine.read_batches([Batch(parts)], Source("replies"), stats)
        corpus.source_stats = [stats]  # or the stretches would be reported as documents
        ends = [CHARACTER_BYTES * tokens for tokens in _BUCKETS]
        top, _ = count_rounds(corpus, settings, ends, Checkpoints())
    top = top.take(top.counts >= FEWEST_CHATS)
    return dict(zip(map(run_of, top.keys), top.counts.tolist(), strict=True))


def _chats_with(replies: Replies, runs: Sequence[Run], fences: Mask) -> Integers:
    """Count for each run the different chats whose replies hold it, between the fences."""
    tokens = Strings.join([tokens_for(0, []), spelled_lists(runs)])
    counter = OccurrenceCounter(Automaton(*build_tables(tokens, np.arange(len(tokens)))))
    parts, groups = replies.parts_between(fences)
    counter.add(parts.data, parts.offsets[:-1], parts.offsets[1:], groups)
    return counter.totals()[BYTE_TOKENS:]


def _saving_most(replies: Replies, runs: Sequence[Run], count: int) -> list[Run]:
    """Filter by savings, as training does."""
    tokens = tokens_for(len(replies.old), runs)
    first = len(tokens) - len(runs)
    uses = np.concatenate([np.zeros(first, np.int64), uses_of(replies, runs)])
    pruner = Pruner(RawVocabulary(tokens, uses, first, first, RULES), uses)
    pruner.shrink(pruner.alive, count, np.ones(len(tokens), bool))
    runs = [runs[number] for number in pruner.alive - first]
    uses = uses_of(replies, runs)
    order = np.argsort(-uses, kind="stable")
    return [runs[number] for number in order if uses[number] >= FEWEST_CHATS]
