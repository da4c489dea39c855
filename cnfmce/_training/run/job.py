"""A training run: it checks its output, opens its corpus, trains and saves."""

import hashlib
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from cnfmce._base.errors import InputError
from cnfmce._base.files import StoragePath
from cnfmce._base.settings import Resources, Settings, Source
from cnfmce._base.version import __version__
from cnfmce._corpus.in_memory import batches_of_texts
from cnfmce._corpus.plan import Plan, prepare_corpus
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._engines import open_engine, session_of
from cnfmce._engines.protocol import Corpus, Engine
from cnfmce._training.count.rounds import bucket_ends
from cnfmce._training.run.checkpoints import Checkpoints, clear_checkpoints
from cnfmce._training.run.manifest import describe_files
from cnfmce._training.spec import VocabularySpec, make_spec
from cnfmce._training.train import train_vocabulary
from cnfmce._vocabulary.folder import Provenance, check_writable, save_folder
from cnfmce._vocabulary.model import Vocabulary

Trained: TypeAlias = tuple[Vocabulary, Provenance]


def train_on_inputs(
    inputs: Any, settings: Settings, session: Any, output: StoragePath | None, overwrite: bool
) -> Trained:
    """`inputs` are paths, or a DataFrame."""

    def train(engine: Engine, spec: VocabularySpec, rounds: StoragePath | None) -> Trained:
        if session_of(inputs) is None:
            plan = prepare_corpus(settings.sources_with(inputs), cut=True)
            return train_on_files(engine, plan, spec, settings.resources, rounds)
        source = _only_source("DataFrame", settings)
        return _timed(partial(engine.read_dataframe, inputs, source), spec, settings.resources)

    if settings.resources.spark and session is None:
        session = session_of(inputs)
    return _run(train, settings, session, output, overwrite)


def train_on_texts(
    texts: Iterable[Any],
    settings: Settings,
    session: Any,
    output: StoragePath | None,
    overwrite: bool,
) -> Trained:
    def train(engine: Engine, spec: VocabularySpec, _: StoragePath | None) -> Trained:
        source, stats = _only_source("iterator", settings), ReadStatistics()
        batches = batches_of_texts(texts, source, stats)
        return _timed(
            partial(engine.read_batches, batches, source, stats), spec, settings.resources
        )

    return _run(train, settings, session, output, overwrite)


def train_on_files(
    engine: Engine,
    plan: Plan,
    spec: VocabularySpec,
    resources: Resources,
    rounds: StoragePath | None,
) -> Trained:
    """Finished stages are kept in `rounds`, from which the same job resumes."""
    checkpoints = Checkpoints(rounds, build_key(plan, spec, bucket_ends(spec, resources)))
    open_corpus = partial(engine.read_files, plan, cache=True)
    vocabulary, provenance = _timed(open_corpus, spec, resources, checkpoints)
    for source, files in zip(provenance.manifest["sources"], describe_files(plan), strict=True):
        source["files"] = files
    return vocabulary, provenance.with_manifest(skipped_files=plan.skipped)


def build_key(plan: Plan, spec: VocabularySpec, *more: object) -> str:
    """Two builds with the same key give the same vocabulary. It starts with cnfmce's version."""
    recipe = replace(spec.recipe, extend=None)
    parts = (plan.identity, recipe, spec.base.fingerprint, more)
    return f"{__version__}:{hashlib.sha256(ascii(parts).encode()).hexdigest()}"


def _run(
    train: Callable[[Engine, VocabularySpec, StoragePath | None], Trained],
    settings: Settings,
    session: Any,
    output: StoragePath | None,
    overwrite: bool,
) -> Trained:
    """All that can be refused without reading the corpus is refused first."""
    with open_engine(settings.resources, session) as engine:
        spec = make_spec(settings.recipe)
        if output is None:
            return train(engine, spec, None)
        check_writable(output, overwrite=overwrite)
        # Inside a folder that exists, which may be a mount or a bucket; else beside it.
        rounds = output / ".rounds" if output.exists() else output.parent / f".{output.name}.rounds"
        vocabulary, provenance = train(engine, spec, rounds)
        save_folder(output, vocabulary, provenance, overwrite=overwrite)
        clear_checkpoints(rounds)
        return vocabulary, provenance


def _timed(
    open_corpus: Callable[[], Corpus],
    spec: VocabularySpec,
    resources: Resources,
    checkpoints: Checkpoints | None = None,
) -> Trained:
    started = time.monotonic()
    vocabulary, provenance = train_vocabulary(
        open_corpus(), spec, resources, checkpoints or Checkpoints()
    )
    return vocabulary, provenance.with_manifest(seconds=round(time.monotonic() - started, 2))


def _only_source(name: str, settings: Settings) -> Source:
    if settings.sources:
        raise InputError(f"the {name} cannot be mixed with named sources: put all the text in it")
    return Source(name, (), settings.reading)
