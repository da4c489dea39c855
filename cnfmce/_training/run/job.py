"""A training run: it checks its output, opens its corpus, trains and saves."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from cnfmce._base.files import StoragePath
from cnfmce._base.hashing import key_of
from cnfmce._base.outputs.names import ROUNDS_FOLDER
from cnfmce._base.settings import Resources, Settings
from cnfmce._base.version import __version__
from cnfmce._corpus.plan import Plan, prepare_corpus
from cnfmce._engines import InMemory, open_engine
from cnfmce._engines.protocol import Engine
from cnfmce._training.count.rounds import bucket_ends
from cnfmce._training.run.checkpoints import Checkpoints
from cnfmce._training.run.manifest import describe_files
from cnfmce._training.spec import VocabularySpec, make_spec
from cnfmce._training.train import train_vocabulary
from cnfmce._vocabulary.folder import check_writable, claiming, write_folder
from cnfmce._vocabulary.provenance import Provenance
from cnfmce._vocabulary.vocabulary import Vocabulary

Trained: TypeAlias = tuple[Vocabulary, Provenance]


@dataclass(frozen=True)
class Training:
    """Each method trains on one kind of corpus, and saves the result if there is an output."""

    engine: Engine
    spec: VocabularySpec
    settings: Settings
    output: StoragePath | None
    overwrite: bool

    def on_files(self, inputs: Any) -> Trained:
        plan = prepare_corpus(self.settings.sources_with(inputs), in_parts=True)
        resources, checkpoints = self.settings.resources, Checkpoints()
        if output := self.output:
            # Inside a folder that exists, which may be a mount or a bucket; else beside it.
            beside = output.parent / f".{output.name}{ROUNDS_FOLDER}"
            folder = output / ROUNDS_FOLDER if output.exists() and not beside.exists() else beside
            checkpoints = checkpoints_for(folder, plan, self.spec, resources)
        trained = train_on_files(self.engine, plan, self.spec, resources, checkpoints)
        checkpoints.confirm()
        self._save(trained, checkpoints)
        return trained

    def on_memory(self, given: InMemory) -> Trained:
        corpus = given.open(self.engine, self.settings, in_parts=True, by=self.spec.recipe.by)
        trained = train_vocabulary(corpus, self.spec, self.settings.resources, Checkpoints())
        self._save(trained, Checkpoints())
        return trained

    def _save(self, trained: Trained, checkpoints: Checkpoints) -> None:
        if self.output:
            with claiming(
                self.output,
                with_usage=self.settings.resources.keep_usage,
                overwrite=self.overwrite,
                tidy=checkpoints.clear,
            ) as output:
                write_folder(output, *trained)


@contextmanager
def open_training(
    settings: Settings, session: Any, output: StoragePath | None, overwrite: bool
) -> Iterator[Training]:
    """All that can be refused without reading the corpus is refused first."""
    with open_engine(settings.resources, session) as engine:
        spec = make_spec(settings.recipe)
        if output:
            check_writable(output, with_usage=settings.resources.keep_usage, overwrite=overwrite)
        yield Training(engine, spec, settings, output, overwrite)


def checkpoints_for(
    folder: StoragePath, plan: Plan, spec: VocabularySpec, resources: Resources
) -> Checkpoints:
    return Checkpoints.in_folder(folder, build_key(plan, spec, bucket_ends(spec, resources)))


def train_on_files(
    engine: Engine, plan: Plan, spec: VocabularySpec, resources: Resources, checkpoints: Checkpoints
) -> Trained:
    with checkpoints.claim.kept_for_resuming() if checkpoints.claim else nullcontext():
        grouped = plan.grouped_by(spec.recipe.by) if spec.recipe.by else plan
        corpus = engine.read_files(grouped, cache=not spec.reads_once, long_tasks=spec.reads_once)
        vocabulary, provenance = train_vocabulary(corpus, spec, resources, checkpoints)
    for source, files in zip(provenance.manifest["sources"], describe_files(plan), strict=True):
        source["files"] = files
    return vocabulary, provenance.with_manifest(**plan.manifest_entries())


def build_key(plan: Plan, spec: VocabularySpec, *more: object) -> str:
    """Two builds with the same key give the same vocabulary. It starts with cnfmce's version."""
    recipe = replace(spec.recipe, extend=None, parity=None)  # their content counts, not their place
    key = key_of(plan.identity, recipe, spec.base.fingerprint, spec.parallel_bytes, more)
    return f"{__version__}:{key}"
