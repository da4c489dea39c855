"""One unattended rebuild: skip it, or train, gate and publish."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from cnfmce._base.errors import CnfmceError, GateError, InputError
from cnfmce._base.files import PathLike, as_path
from cnfmce._base.settings import Settings, Source, locations_of
from cnfmce._base.text import masked
from cnfmce._base.version import __version__
from cnfmce._corpus.plan import Plan, prepare_corpus, prepare_each
from cnfmce._engines.protocol import Engine
from cnfmce._store.gate import Build, describe_changed_settings, measure_heldout, objections
from cnfmce._store.lease import BusyError, Confirm, hold_lease
from cnfmce._store.versions import Store
from cnfmce._training.run.checkpoints import Checkpoints
from cnfmce._training.run.job import build_key, checkpoints_for, train_on_files
from cnfmce._training.run.manifest import describe_files
from cnfmce._training.spec import VocabularySpec, make_spec
from cnfmce._vocabulary.folder import save_folder
from cnfmce._vocabulary.loading import load_vocabulary
from cnfmce._vocabulary.provenance import Provenance, load_provenance
from cnfmce._vocabulary.vocabulary import Vocabulary

log = logging.getLogger(__name__)


@contextmanager
def recording(name: PathLike) -> Iterator[tuple[Store, dict[str, Any]]]:
    """Yield the store, and a summary to fill in.

    The summary goes into the store, and onto any error.
    """
    started, usable = time.monotonic(), None
    summary: dict[str, Any] = {
        "status": "failed",
        "reasons": [],
        "store": masked(str(name)),
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "version": None,
        "previous_version": None,
        "fingerprint": None,
        "heldout": [],
    }
    try:
        store = Store(as_path(name))
        summary["store"] = store.root.location
        store.check_usable()
        usable = store
        yield store, summary
    except BaseException as error:
        if isinstance(error, BusyError):
            summary["status"] = "busy"
        if not isinstance(error, GateError):  # whose reasons are there already
            summary["reasons"] = [masked(str(error) or repr(error)), *summary["reasons"]]
        error.summary = summary  # type: ignore[attr-defined]
        raise
    finally:
        summary["seconds"] = round(time.monotonic() - started, 2)
        try:
            if usable and usable.root.exists():
                usable.record(summary)
        except OSError as error:
            log.warning("the summary could not be written to the store: %s", error)


@dataclass
class Rebuild:
    store: Store
    summary: dict[str, Any]
    inputs: Sequence[str]
    heldout: Sequence[str]
    settings: Settings
    keep_ids: bool
    accept: bool  # publish whatever the gate says

    def run(self, engine: Engine) -> None:
        spec = make_spec(self.settings.recipe)
        sources = self.settings.sources_with(self.inputs)
        heldout = self._heldout_plans()
        unseen = {file.path.real() for one in heldout for files in one.files for file in files}
        plan = prepare_corpus(sources, in_parts=True, heldout=unseen)
        key = build_key(plan, spec, self.keep_ids)
        with hold_lease(self.store.root, self.settings.policy.lease_seconds) as confirm:
            pointer, current = self.store.checked_pointer(), None
            if pointer:
                version = pointer["version"]
                current = Build(load_vocabulary(self.store.root), self.store.manifest(version))
                self.summary |= {"version": version, "previous_version": version}
                self.summary["fingerprint"] = current.vocabulary.fingerprint
                if pointer["build_key"] == key:
                    return self._unchanged("the inputs and settings are unchanged")
                if self.keep_ids and _is_only_upgraded(pointer["build_key"], current, plan, spec):
                    self.store.point(version, pointer["versions"], key, confirm)
                    return self._unchanged("the inputs and the size are unchanged")
                if self.keep_ids:
                    recipe = replace(spec.recipe, extend=None, first_new_id=None)
                    spec = make_spec(recipe, self.store.root)
            checkpoints = checkpoints_for(self.store.rounds, plan, spec, self.settings.resources)
            vocabulary, provenance = self._candidate(engine, plan, spec, checkpoints)
            # Files that were only touched must neither add a version nor undo a rollback.
            if pointer and vocabulary.fingerprint in (
                self.store.manifest(number)["fingerprint"]
                for number in (pointer["version"], max(pointer["versions"]))
            ):
                self.store.point(pointer["version"], pointer["versions"], key, confirm)
                self._unchanged("the vocabulary came out as before")
            elif self._passes_gate(vocabulary, provenance, current, heldout):
                self._publish(vocabulary, provenance, key, confirm)
            else:
                confirm()
                save_folder(self.store.refused, vocabulary, provenance, overwrite=True)
                self.summary |= {"status": "refused", "candidate": self.store.refused.location}
            checkpoints.clear()
        if self.summary["status"] == "refused":
            raise GateError(
                f"the gate refused the new vocabulary: {'; '.join(self.summary['reasons'])}.\n"
                f"{describe_changed_settings(Build(vocabulary, provenance.manifest), current)}"
                f"It is kept in {self.store.refused}; --accept publishes it anyway"
            )
        return None

    def _heldout_plans(self) -> list[Plan]:
        plans = prepare_each(self.heldout, self.settings.reading)
        for source in self.settings.sources:
            if source.heldout:
                text = Source(source.name, locations_of(source.heldout), source.reading)
                plans.append(prepare_corpus([text], in_parts=False))
        if not plans:
            raise InputError("the gate needs held-out text: give --heldout")
        return plans

    def _unchanged(self, reason: str) -> None:
        self.summary["status"], number = "unchanged", self.summary["version"]
        log.info("%s: version %d stays current", reason, number)
        if self.settings.resources.keep_usage and "usage_sha256" not in self.store.manifest(number):
            log.warning("it has no stored usage, and never changes: use `train --keep-usage`")

    def _candidate(
        self, engine: Engine, plan: Plan, spec: VocabularySpec, checkpoints: Checkpoints
    ) -> tuple[Vocabulary, Provenance]:
        """Train the candidate.

        One that was refused before is judged again, and not trained again.
        """
        key = build_key(plan, spec)
        with suppress(CnfmceError):
            vocabulary = load_vocabulary(self.store.refused)
            provenance = load_provenance(self.store.refused, vocabulary, with_usage=True)
            has_enough = provenance.usage is not None or not self.settings.resources.keep_usage
            if provenance.manifest.get("build_key") == key and has_enough:
                return vocabulary, provenance
        resources = self.settings.resources
        vocabulary, provenance = train_on_files(engine, plan, spec, resources, checkpoints)
        return vocabulary, provenance.with_manifest(build_key=key)

    def _passes_gate(
        self,
        vocabulary: Vocabulary,
        provenance: Provenance,
        current: Build | None,
        plans: list[Plan],
    ) -> bool:
        new = Build(vocabulary, provenance.manifest)
        self.summary["heldout"] = figures = measure_heldout(new, current, plans)
        self.summary["reasons"] = reasons = list(
            objections(new, current, figures, self.settings.policy)
        )
        for reason in reasons if self.accept else ():
            log.warning("accepted although %s", reason)
        return self.accept or not reasons

    def _publish(
        self, vocabulary: Vocabulary, provenance: Provenance, key: str, confirm: Confirm
    ) -> None:
        number = self.store.publish(vocabulary, provenance, key, self.settings.policy.keep, confirm)
        self.summary |= {"status": "published", "version": number}
        self.summary["fingerprint"] = vocabulary.fingerprint
        log.info("version %d is now current", number)


def _is_only_upgraded(old_key: str, current: Build, plan: Plan, spec: VocabularySpec) -> bool:
    """Tell whether only the release has changed.

    Another release's key cannot be compared with ours, so the manifest is.

    Otherwise `--keep-ids` would find no room for new tokens on the first night after an upgrade.
    """
    old_files = [source.get("files") for source in current.manifest["sources"]]
    return (
        not old_key.startswith(f"{__version__}:")
        and spec.vocab_size == len(current.vocabulary)
        and old_files == describe_files(plan)
    )
