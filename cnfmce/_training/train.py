"""Training on Spark: from a corpus to a vocabulary and its manifest."""

import logging
import platform
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any

import pyarrow

from cnfmce._base.files import StoragePath
from cnfmce._base.settings import Resources, Settings
from cnfmce._base.version import __version__
from cnfmce._corpus.plan import Plan, prepare_corpus
from cnfmce._engines.spark.engine import SparkEngine, engine_for_files
from cnfmce._training.checkpoints import Checkpoints, clear_checkpoints
from cnfmce._training.spec import VocabularySpec, make_spec
from cnfmce._training.stages import bucket_ends, build_key, build_vocabulary
from cnfmce._vocabulary.folder import Provenance, check_writable, save_folder
from cnfmce._vocabulary.model import Vocabulary

log = logging.getLogger(__name__)


def train(
    corpus: Any, settings: Settings, output: StoragePath | None, overwrite: bool, spark: Any
) -> tuple[Vocabulary, Provenance]:
    """All that can be refused without Spark is refused before it starts."""
    spec = make_spec(settings.recipe)
    rounds = None
    if output is not None:
        check_writable(output, overwrite=overwrite)
        # Inside a folder that exists, which may be a mount or a bucket; else beside it.
        rounds = output / ".rounds" if output.exists() else output.parent / f".{output.name}.rounds"
    if hasattr(corpus, "sparkSession"):
        from cnfmce._engines.spark.dataframes import engine_for_dataframe

        trained = _train(engine_for_dataframe(corpus, settings), spec, settings.resources)
    else:
        plan = prepare_corpus(settings.sources_with(corpus), cut=True)
        trained = train_on_files(plan, spec, settings.resources, rounds, spark)
    if output is not None and rounds is not None:
        save_folder(output, *trained, overwrite=overwrite)
        clear_checkpoints(rounds)
    return trained


def train_on_files(
    plan: Plan, spec: VocabularySpec, resources: Resources, rounds: StoragePath | None, spark: Any
) -> tuple[Vocabulary, Provenance]:
    key = build_key(plan.identity, spec, bucket_ends(spec, resources))
    starting = engine_for_files(plan, resources, spark)
    vocabulary, provenance = _train(starting, spec, resources, rounds, key)
    sources = provenance.manifest["sources"]
    for source, files in zip(sources, plan.files, strict=True):
        source["files"] = _describe(files)
    manifest = {**provenance.manifest, "skipped_files": plan.skipped}
    return vocabulary, replace(provenance, manifest=manifest)


def _train(
    starting: AbstractContextManager[SparkEngine],
    spec: VocabularySpec,
    resources: Resources,
    rounds: StoragePath | None = None,
    key: str = "",
) -> tuple[Vocabulary, Provenance]:
    started = time.monotonic()
    with starting as engine:
        checkpoints = Checkpoints(engine, rounds, key)
        vocabulary, provenance = build_vocabulary(engine, spec, resources, checkpoints)
        versions = {
            "cnfmce": __version__,
            "python": platform.python_version(),
            "spark": engine.context.version,
            "pyarrow": pyarrow.__version__,
            "unicode": vocabulary.unicode_version,
        }
    manifest = {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "seconds": round(time.monotonic() - started, 2),
        "shuffled_bytes": engine.shuffled_bytes,
        "versions": versions,
        **provenance.manifest,
        "sources": [
            asdict(source) | stats.to_json()
            for source, stats in zip(engine.sources, engine.source_stats, strict=True)
        ],
    }
    return vocabulary, replace(provenance, manifest=manifest)


def _describe(files: Sequence[Any]) -> list[dict[str, Any]]:
    return [
        {"path": file.path.location, "format": file.format, "size": file.size} for file in files
    ]
