"""What a vocabulary's manifest says of its training."""

import hashlib
import json
import platform
import time
from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import pyarrow

from cnfmce._base.files import StoragePath
from cnfmce._base.settings import Reading, Resources
from cnfmce._base.settings.declaring import declared
from cnfmce._base.version import __version__
from cnfmce._corpus.plan import Plan
from cnfmce._engines.protocol import Corpus
from cnfmce._training.count.rounds import bucket_ends
from cnfmce._training.digest.digest import Digest
from cnfmce._training.filter.choice import Choice
from cnfmce._training.raw_vocabulary import RawVocabulary
from cnfmce._training.spec import VocabularySpec
from cnfmce._training.usage import Usage
from cnfmce._vocabulary.provenance import MODEL_SETTINGS
from cnfmce._vocabulary.vocabulary import Vocabulary


def describe_training(
    corpus: Corpus,
    spec: VocabularySpec,
    resources: Resources,
    digest: Digest,
    rounds: list[dict[str, Any]],
    raw: RawVocabulary,
    usage: Usage,
    choice: Choice,
) -> dict[str, Any]:
    return {
        "created": _now(),
        "seconds": round(time.monotonic() - corpus.opened, 2),
        "versions": {
            "cnfmce": __version__,
            "python": platform.python_version(),
            **corpus.engine.versions,
            "pyarrow": pyarrow.__version__,
            "unicode": spec.base.unicode_version,
        },
        **with_checksum(describe_settings(spec, resources)),
        **({MODEL_SETTINGS: spec.model_settings} if spec.model_settings else {}),
        "reading_seconds": digest.seconds,
        "rounds": rounds,
        **({} if spec.recipe.keep_secrets else {"secrets_cut": digest.secrets}),
        "raw_tokens": len(raw.tokens),
        "usage_seconds": usage.seconds,
        "filter_seconds": choice.seconds,
        "refine_seconds": choice.refine_seconds,
        "sources": [
            asdict(source) | {"reading": _describe_reading(source.reading)} | stats.to_json()
            for source, stats in zip(corpus.sources, corpus.source_stats, strict=True)
        ],
    }


def _describe_reading(reading: Reading) -> dict[str, Any]:
    """Give only the settings, so that `evaluate` can read the source again with them."""
    return {name: getattr(reading, name) for name in declared(Reading)}


def describe_settings(spec: VocabularySpec, resources: Resources) -> dict[str, Any]:
    """Spark's properties are left out, since they may hold credentials. Bans are only counted."""
    return {name: value for name, value in asdict(spec.recipe).items() if name != "ban"} | {
        "bans": len(spec.recipe.ban),
        "cost": spec.base.cost,
        "max_digits": spec.base.max_digits,
        "special_tokens": spec.base.special_tokens,
        "raw_size": spec.raw_size,
        "first_learned_id": len(spec.base),
        "buckets": bucket_ends(spec, resources),
        "task_memory_mb": resources.task_memory_mb,
    }


def with_checksum(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The manifest's entries for the settings. `refilter` acts on them, so an edit must show."""
    checksum = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
    return {"settings": settings, "settings_sha256": checksum}


def describe_files(plan: Plan) -> list[list[dict[str, Any]]]:
    """For each source."""
    return [
        [{"path": file.path.location, "format": file.format, "size": file.size} for file in files]
        for files in plan.files
    ]


def describe_refiltering(
    folder: StoragePath | None, old: Vocabulary, seconds: float
) -> dict[str, Any]:
    """What changes in the manifest. The rest still describes the training that read the corpus."""
    origin = {
        "path": folder and folder.location,
        "fingerprint": old.fingerprint,
        "vocab_size": len(old),
    }
    return {"created": _now(), "refiltered_from": origin, "refilter_seconds": round(seconds, 2)}


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
