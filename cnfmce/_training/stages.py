"""Training from end to end, on any engine."""

import hashlib
import logging
import time
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from cnfmce._base.settings import Resources
from cnfmce._base.strings import Integers
from cnfmce._base.version import __version__
from cnfmce._engines.protocol import Engine
from cnfmce._mce.encoder import Encoding, Tables, build_tables
from cnfmce._training.checkpoints import Checkpoints
from cnfmce._training.count import count_candidates
from cnfmce._training.count_tasks import Rules
from cnfmce._training.filter import Choice, by_savings, by_usage
from cnfmce._training.spec import Frame, RawVocabulary
from cnfmce._training.usage import Usage, measure_usage
from cnfmce._vocabulary.folder import FIGURES, Provenance
from cnfmce._vocabulary.model import Vocabulary

log = logging.getLogger(__name__)


def build_vocabulary(
    engine: Engine, frame: Frame, resources: Resources, checkpoints: Checkpoints
) -> tuple[Vocabulary, Provenance]:
    rules, ends = _rules(frame, resources), bucket_ends(frame, resources)
    ranked, rounds = count_candidates(engine, rules, ends, checkpoints)
    raw = frame.raw_vocabulary(ranked)
    del ranked
    tables = build_tables(raw.tokens, np.arange(len(raw.tokens)))
    usage, usage_seconds = _usage(engine, frame, raw, tables, checkpoints)
    started = time.monotonic()
    choice = _filter(engine, frame, raw, tables, usage)
    learned = _by_falling_weight(raw, choice)
    vocabulary = frame.vocabulary(raw.tokens.take(learned))

    if len(vocabulary) < frame.vocab_size:
        log.warning(
            "the corpus is too small for %s tokens: the vocabulary is smaller, with %s",
            f"{frame.vocab_size:,}", f"{len(vocabulary):,}",
        )  # fmt: skip
    report = {
        "settings": _settings(frame, resources),
        "rounds": rounds,
        "raw_tokens": len(raw.tokens),
        "usage_seconds": usage_seconds,
        "filter_seconds": round(time.monotonic() - started, 2),
    }
    return vocabulary, Provenance(report, _figures(frame, raw, choice, learned))


def build_key(corpus_identity: str, frame: Frame, *more: object) -> str:
    """Two builds with the same key give the same vocabulary."""
    recipe = replace(frame.recipe, extend=None)
    parts = (__version__, corpus_identity, recipe, frame.base.fingerprint, more)
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def bucket_ends(frame: Frame, resources: Resources) -> list[int]:
    longest = frame.recipe.max_token_bytes
    return [*(end for end in resources.buckets if end < longest), longest]


def _rules(frame: Frame, resources: Resources) -> Rules:
    base = frame.base
    return Rules(
        size=frame.top_size,
        max_digits=base.max_digits,
        unicode_version=base.unicode_version,
        cross_lines=frame.recipe.cross_lines,
        excluded=tuple(name.encode() for name in base.special_tokens),
        budget=resources.task_memory_mb << 20,
    )


def _usage(
    engine: Engine, frame: Frame, raw: RawVocabulary, tables: Tables, checkpoints: Checkpoints
) -> tuple[Usage, float]:
    if saved := checkpoints.load("usage"):
        log.info("resuming after the usage pass")
        return Usage(*saved[0]), saved[1]
    started = time.monotonic()
    usage = measure_usage(engine, tables, frame.base.rules, len(raw.tokens))
    seconds = round(time.monotonic() - started, 2)
    checkpoints.save("usage", usage, seconds)
    return usage, seconds


def _filter(
    engine: Engine, frame: Frame, raw: RawVocabulary, tables: Tables, usage: Usage
) -> Choice:
    log.info("filtering %s raw tokens by %s", f"{len(raw.tokens):,}", frame.recipe.filter)
    if frame.recipe.filter == "usage":
        return by_usage(raw, usage, frame.room)
    documents = sum(ledger.parts for ledger in engine.ledgers)
    return by_savings(raw, usage, frame.room, Encoding(tables, *frame.base.rules), documents)


def _by_falling_weight(raw: RawVocabulary, choice: Choice) -> Integers:
    learned = np.concatenate([np.arange(raw.first_forced, raw.first_candidate), choice.kept])
    return learned[np.argsort(-choice.weights[learned], kind="stable")]


def _figures(frame: Frame, raw: RawVocabulary, choice: Choice, learned: Integers) -> Integers:
    by_raw_id = np.stack([raw.counts, choice.uses, choice.documents, choice.weights], axis=1)
    figures = np.zeros((len(frame.base) + len(learned), len(FIGURES)), np.int64)
    figures[frame.base.encodable] = by_raw_id[: len(frame.base.encodable)]
    figures[len(frame.base) :] = by_raw_id[learned]
    return figures


def _settings(frame: Frame, resources: Resources) -> dict[str, Any]:
    """Spark's properties are left out, since they may hold credentials."""
    return asdict(frame.recipe) | {
        "cost": frame.base.cost,
        "max_digits": frame.base.max_digits,
        "special_tokens": frame.base.special_tokens,
        "raw_size": frame.raw_size,
        "first_learned_id": len(frame.base),
        "buckets": bucket_ends(frame, resources),
        "task_memory_mb": resources.task_memory_mb,
    }
