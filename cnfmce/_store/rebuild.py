"""One unattended rebuild: skip it, or train, gate and publish."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from cnfmce._base.errors import CnfmceError, GateError, InputError
from cnfmce._base.settings import Settings, Source, locations_of
from cnfmce._base.version import __version__
from cnfmce._corpus.plan import Plan, prepare_corpus, prepare_each
from cnfmce._engines import open_engine
from cnfmce._engines.protocol import Engine
from cnfmce._store.gate import Build, measure_heldout, objections
from cnfmce._store.lease import BusyError, Confirm, hold_lease
from cnfmce._store.versions import Store
from cnfmce._tokenizer import Tokenizer
from cnfmce._training.run.checkpoints import clear_checkpoints
from cnfmce._training.run.job import build_key, train_on_files
from cnfmce._training.run.manifest import describe_files
from cnfmce._training.spec import VocabularySpec, make_spec
from cnfmce._vocabulary.folder import Provenance, load_provenance, load_usage, save_folder
from cnfmce._vocabulary.loading import load_vocabulary
from cnfmce._vocabulary.model import Vocabulary

log = logging.getLogger(__name__)


@dataclass
class Rebuild:
    store: Store
    inputs: Sequence[str]
    heldout: Sequence[str]
    settings: Settings
    keep_ids: bool = False
    accept: bool = False  # publish whatever the gate says
    session: Any = None
    summary: dict[str, Any] = field(default_factory=dict)

    def run(self) -> dict[str, Any]:
        """The summary says how it ended. It is also in the store, and on any error."""
        started = time.monotonic()
        self.summary |= {
            "status": "failed",
            "reasons": [],
            "store": self.store.root.location,
            "started": datetime.now(UTC).isoformat(timespec="seconds"),
            "version": None,
            "previous_version": None,
            "fingerprint": None,
            "heldout": [],
        }
        is_a_store = False
        try:
            self.store.check_usable()
            is_a_store = True
            with open_engine(self.settings.resources, self.session) as engine:
                self._run(engine)
        except BaseException as error:
            if isinstance(error, BusyError):
                self.summary["status"] = "busy"
            self.summary["reasons"] = self.summary["reasons"] or [str(error) or repr(error)]
            error.summary = self.summary  # type: ignore[attr-defined]
            raise
        finally:
            self.summary["seconds"] = round(time.monotonic() - started, 2)
            if is_a_store:
                self._record()
        return self.summary

    def _record(self) -> None:
        try:
            if self.store.root.exists():
                self.store.record(self.summary)
        except OSError as error:
            log.warning("the summary could not be written to the store: %s", error)

    def _run(self, engine: Engine) -> None:
        spec = make_spec(self.settings.recipe)
        plan = prepare_corpus(self.settings.sources_with(self.inputs), cut=True)
        heldout = self._heldout_plans()
        _warn_of_overlap(plan, heldout)
        key = build_key(plan, spec, self.keep_ids)
        with hold_lease(self.store.root, self.settings.policy.lease_seconds) as confirm:
            pointer, current = self.store.checked_pointer(), None
            if pointer:
                version = pointer["version"]
                current = Build(
                    Tokenizer.load(self.store.root.location), self.store.manifest(version)
                )
                self.summary |= {"version": version, "previous_version": version}
                self.summary["fingerprint"] = current.tokenizer.fingerprint
                if pointer["build_key"] == key:
                    return self._unchanged("the inputs and settings are unchanged")
                if self.keep_ids and _is_only_upgraded(pointer["build_key"], current, plan, spec):
                    self.store.point(version, pointer["versions"], key, confirm)
                    return self._unchanged("the inputs and the size are unchanged")
                if self.keep_ids:
                    recipe = replace(spec.recipe, extend=None, first_new_id=None)
                    spec = make_spec(recipe, current.tokenizer._vocabulary)
            vocabulary, provenance = self._candidate(engine, plan, spec)
            # Files that were only touched must neither add a version nor undo a rollback.
            if pointer and vocabulary.fingerprint in (
                self.store.manifest(number)["fingerprint"]
                for number in (pointer["version"], max(pointer["versions"]))
            ):
                self.store.point(pointer["version"], pointer["versions"], key, confirm)
                self._unchanged("the vocabulary came out as before")
            else:
                self._gate(vocabulary, provenance, current, heldout)
                self._publish(vocabulary, provenance, key, confirm)
            clear_checkpoints(self.store.rounds)
        return None

    def _heldout_plans(self) -> list[Plan]:
        plans = prepare_each(self.heldout, self.settings.reading)
        for source in self.settings.sources:
            if source.heldout:
                text = Source(source.name, locations_of(source.heldout), source.reading)
                plans.append(prepare_corpus([text], cut=False))
        if not plans:
            raise InputError("the gate needs held-out text: give --heldout")
        return plans

    def _unchanged(self, reason: str) -> None:
        self.summary["status"], number = "unchanged", self.summary["version"]
        log.info("%s: version %d stays current", reason, number)
        if self.settings.resources.keep_usage and "usage_sha256" not in self.store.manifest(number):
            log.warning("it has no stored usage, and never changes: use `train --keep-usage`")

    def _candidate(
        self, engine: Engine, plan: Plan, spec: VocabularySpec
    ) -> tuple[Vocabulary, Provenance]:
        """A candidate that was refused is judged again, not trained again."""
        key = build_key(plan, spec)
        with suppress(CnfmceError):
            vocabulary = load_vocabulary(self.store.refused)
            provenance = load_provenance(self.store.refused, vocabulary)
            if provenance.manifest.get("build_key") == key:
                usage = load_usage(self.store.refused, provenance.manifest)
                if usage is not None or not self.settings.resources.keep_usage:
                    return vocabulary, replace(provenance, usage=usage)
        resources, rounds = self.settings.resources, self.store.rounds
        vocabulary, provenance = train_on_files(engine, plan, spec, resources, rounds)
        return vocabulary, provenance.with_manifest(build_key=key)

    def _gate(
        self,
        vocabulary: Vocabulary,
        provenance: Provenance,
        current: Build | None,
        plans: list[Plan],
    ) -> None:
        new = Build(Tokenizer(vocabulary), provenance.manifest)
        self.summary["heldout"] = figures = measure_heldout(new, current, plans)
        self.summary["reasons"] = reasons = list(
            objections(new, current, figures, self.settings.policy)
        )
        if reasons and not self.accept:
            save_folder(self.store.refused, vocabulary, provenance, overwrite=True)
            clear_checkpoints(self.store.rounds)
            self.summary |= {"status": "refused", "candidate": self.store.refused.location}
            raise GateError(
                f"the gate refused the new vocabulary: {'; '.join(reasons)}.\n"
                f"It is kept in {self.store.refused}; --accept publishes it anyway"
            )
        for reason in reasons:
            log.warning("accepted although %s", reason)

    def _publish(
        self, vocabulary: Vocabulary, provenance: Provenance, key: str, confirm: Confirm
    ) -> None:
        number = self.store.publish(vocabulary, provenance, key, self.settings.policy.keep, confirm)
        self.summary |= {"status": "published", "version": number}
        self.summary["fingerprint"] = vocabulary.fingerprint
        log.info("version %d is now current", number)


def _warn_of_overlap(plan: Plan, heldout: list[Plan]) -> None:
    def paths(plan: Plan) -> set[str]:
        return {file.path.location for files in plan.files for file in files}

    if both := paths(plan) & set().union(*map(paths, heldout)):
        log.warning(f"{min(both)} is both trained on and held out, so the gate is too easy")


def _is_only_upgraded(old_key: str, current: Build, plan: Plan, spec: VocabularySpec) -> bool:
    """Another release's key cannot be compared with ours, so the manifest is.

    Otherwise `--keep-ids` would find no room for new tokens on the first night after an upgrade.
    """
    old_files = [source.get("files") for source in current.manifest["sources"]]
    return (
        not old_key.startswith(f"{__version__}:")
        and spec.vocab_size == current.tokenizer.vocab_size
        and old_files == describe_files(plan)
    )
