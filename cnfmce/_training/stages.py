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
from cnfmce._mce.encoder import EncodingRules, MinCostEncoder, Tables, build_tables
from cnfmce._training.checkpoints import Checkpoints
from cnfmce._training.count import count_candidates
from cnfmce._training.count_tasks import Rules
from cnfmce._training.filter import Choice, by_savings, by_usage
from cnfmce._training.spec import RawVocabulary, VocabularySpec
from cnfmce._training.usage import Usage, measure_usage
from cnfmce._vocabulary.folder import FIGURES, Provenance
from cnfmce._vocabulary.model import Vocabulary

log = logging.getLogger(__name__)


def build_vocabulary(
    engine: Engine, spec: VocabularySpec, resources: Resources, checkpoints: Checkpoints
) -> tuple[Vocabulary, Provenance]:
    rules, ends = _rules(spec, resources), bucket_ends(spec, resources)
    ranked, rounds = count_candidates(engine, rules, ends, checkpoints)
    raw = spec.raw_vocabulary(ranked)
    del ranked
    tables = build_tables(raw.tokens, np.arange(len(raw.tokens)))
    usage, usage_seconds = _usage(engine, spec, raw, tables, checkpoints)
    started = time.monotonic()
    choice = _filter(engine, spec, raw, tables, usage)
    learned = _by_falling_weight(raw, choice)
    vocabulary = spec.vocabulary(raw.tokens.take(learned))

    if len(vocabulary) < spec.vocab_size:
        log.warning(
            "the corpus is too small for %s tokens: the vocabulary is smaller, with %s",
            f"{spec.vocab_size:,}", f"{len(vocabulary):,}",
        )  # fmt: skip
    report = {
        "settings": _settings(spec, resources),
        "rounds": rounds,
        "raw_tokens": len(raw.tokens),
        "usage_seconds": usage_seconds,
        "filter_seconds": round(time.monotonic() - started, 2),
    }
    return vocabulary, Provenance(report, _figures(spec, raw, choice, learned))


def build_key(corpus_identity: str, spec: VocabularySpec, *more: object) -> str:
    """Two builds with the same key give the same vocabulary."""
    recipe = replace(spec.recipe, extend=None)
    parts = (__version__, corpus_identity, recipe, spec.base.fingerprint, more)
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def bucket_ends(spec: VocabularySpec, resources: Resources) -> list[int]:
    longest = spec.recipe.max_token_bytes
    return [*(end for end in resources.buckets if end < longest), longest]


def _rules(spec: VocabularySpec, resources: Resources) -> Rules:
    base = spec.base
    return Rules(
        size=spec.top_size,
        max_digits=base.max_digits,
        unicode_version=base.unicode_version,
        cross_lines=spec.recipe.cross_lines,
        excluded=tuple(name.encode() for name in base.special_tokens),
        budget=resources.task_memory_mb << 20,
    )


def _usage(
    engine: Engine,
    spec: VocabularySpec,
    raw: RawVocabulary,
    tables: Tables,
    checkpoints: Checkpoints,
) -> tuple[Usage, float]:
    if saved := checkpoints.load("usage"):
        log.info("resuming after the usage pass")
        return Usage(*saved[0]), saved[1]
    started = time.monotonic()
    usage = measure_usage(engine, tables, EncodingRules(*spec.base.rules), len(raw.tokens))
    seconds = round(time.monotonic() - started, 2)
    checkpoints.save("usage", usage, seconds)
    return usage, seconds


def _filter(
    engine: Engine, spec: VocabularySpec, raw: RawVocabulary, tables: Tables, usage: Usage
) -> Choice:
    log.info("filtering %s raw tokens by %s", f"{len(raw.tokens):,}", spec.recipe.filter)
    if spec.recipe.filter == "usage":
        return by_usage(raw, usage, spec.room)
    documents = sum(stats.parts for stats in engine.source_stats)
    encoder = MinCostEncoder(tables, EncodingRules(*spec.base.rules))
    return by_savings(raw, usage, spec.room, encoder, documents)


def _by_falling_weight(raw: RawVocabulary, choice: Choice) -> Integers:
    learned = np.concatenate([np.arange(raw.first_forced, raw.first_candidate), choice.kept])
    return learned[np.argsort(-choice.weights[learned], kind="stable")]


def _figures(
    spec: VocabularySpec, raw: RawVocabulary, choice: Choice, learned: Integers
) -> Integers:
    by_raw_id = np.stack([raw.counts, choice.uses, choice.documents, choice.weights], axis=1)
    figures = np.zeros((len(spec.base) + len(learned), len(FIGURES)), np.int64)
    figures[spec.base.encodable] = by_raw_id[: len(spec.base.encodable)]
    figures[len(spec.base) :] = by_raw_id[learned]
    return figures


def _settings(spec: VocabularySpec, resources: Resources) -> dict[str, Any]:
    """Spark's properties are left out, since they may hold credentials."""
    return asdict(spec.recipe) | {
        "cost": spec.base.cost,
        "max_digits": spec.base.max_digits,
        "special_tokens": spec.base.special_tokens,
        "raw_size": spec.raw_size,
        "first_learned_id": len(spec.base),
        "buckets": bucket_ends(spec, resources),
        "task_memory_mb": resources.task_memory_mb,
    }
