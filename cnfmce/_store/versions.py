"""Immutable versions, and the pointer that says which of them exist and which is current."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from cnfmce._base.errors import InputError
from cnfmce._base.files import StoragePath, json_bytes
from cnfmce._store.lease import LEASE_FILE, Confirm, hold_lease
from cnfmce._vocabulary.folder import (
    MANIFEST_FILE,
    POINTER_FILE,
    VOCABULARY_FILE,
    Provenance,
    save_folder,
)
from cnfmce._vocabulary.loading import load_vocabulary
from cnfmce._vocabulary.model import Vocabulary
from cnfmce._vocabulary.pointer import (
    STORE_FORMAT_VERSION,
    Pointer,
    damaged_pointer,
    read_pointer,
    version_folder,
)

LAST_RUN_FILE = "last-run.json"
_OWN_NAMES = {POINTER_FILE, LEASE_FILE, LAST_RUN_FILE, "versions", "refused", "runs", "lost+found"}
_RUNS_KEPT = 200


@dataclass(frozen=True)
class Store:
    root: StoragePath

    @property
    def refused(self) -> StoragePath:
        """The last candidate that the gate refused."""
        return self.root / "refused"

    @property
    def rounds(self) -> StoragePath:
        return self.root / ".rounds"

    def check_usable(self) -> None:
        foreign = [name for name in self.root.names_in_output() - _OWN_NAMES if name[0] != "."]
        if foreign and not read_pointer(self.root):
            raise InputError(f"{self.root} is neither a version store nor empty: name another")

    def checked_pointer(self) -> Pointer | None:
        """Versions are deleted on the pointer's word, so it must agree with the folders."""
        pointer = read_pointer(self.root)
        if pointer is None:
            return None
        listed, present = pointer["versions"], self._whole_versions()
        if missing := [number for number in listed if number not in present]:
            raise damaged_pointer(self.root, f"it lists version {missing[0]}, which does not exist")
        if listed != sorted(set(listed)):
            raise damaged_pointer(self.root, "its versions are repeated or out of order")
        if pointer["version"] not in listed:
            raise damaged_pointer(self.root, f"it does not list version {pointer['version']}")
        return pointer

    def pointer(self) -> Pointer:
        pointer = self.checked_pointer()
        if pointer is None:
            raise InputError(f"{self.root} is not a version store: `cnfmce rebuild` makes one")
        return pointer

    def manifest(self, number: int) -> dict[str, Any]:
        return dict((version_folder(self.root, number) / MANIFEST_FILE).read_json())

    def point(self, version: int, versions: list[int], build_key: str, confirm: Confirm) -> None:
        confirm()
        pointer = Pointer(
            format_version=STORE_FORMAT_VERSION,
            version=version,
            versions=versions,
            build_key=build_key,
        )
        (self.root / POINTER_FILE).write(json_bytes(pointer))

    def publish(
        self, vocabulary: Vocabulary, provenance: Provenance, key: str, keep: int, confirm: Confirm
    ) -> int:
        """Write a new version, point to it, and only then remove the oldest."""
        present = self._whole_versions()
        folders = [child.path for child in (self.root / "versions").children()]
        number = 1 + max((int(f.name) for f in folders if f.name.isdecimal()), default=0)
        has_pointer = self.checked_pointer() is not None
        confirm()
        save_folder(version_folder(self.root, number), vocabulary, provenance)
        # A whole version that the pointer leaves out may be a crashed run's, or a slip of someone's
        # editor. Nothing tells them apart, so it is kept until it is among the oldest.
        kept = [*present, number][-keep:] if has_pointer else [*present, number]
        self.point(number, kept, key, confirm)
        for folder in folders:
            is_old = folder.name.isdecimal() and int(folder.name) not in kept
            if is_old or folder.name.endswith(".draft"):
                folder.remove()
        return number

    def _whole_versions(self) -> list[int]:
        folders = [child.path for child in (self.root / "versions").children()]
        numbered = [folder for folder in folders if folder.name.isdecimal()]
        whole = [f for f in numbered if {VOCABULARY_FILE, MANIFEST_FILE} <= _names_in(f)]
        return sorted(int(folder.name) for folder in whole)

    def versions(self) -> list[dict[str, Any]]:
        pointer = self.pointer()
        shown = ("created", "vocab_size", "fingerprint")
        return [
            {"version": number, "current": number == pointer["version"]}
            | {name: value for name, value in self.manifest(number).items() if name in shown}
            for number in pointer["versions"]
        ]

    def rollback(self, version: int | None, lease_seconds: int) -> int:
        """The build key stays, so that a rebuild of the same inputs does not undo this."""
        self.pointer()
        with hold_lease(self.root, lease_seconds) as confirm:
            pointer = self.pointer()
            if version is None:
                earlier = [number for number in pointer["versions"] if number < pointer["version"]]
                if not earlier:
                    raise InputError(f"{self.root} has no version before {pointer['version']}")
                version = max(earlier)
            load_vocabulary(self.root, version=version)  # never point to what does not load
            self.point(version, pointer["versions"], pointer["build_key"], confirm)
        return version

    def record(self, summary: dict[str, Any]) -> None:
        runs = self.root / "runs"
        (runs / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}.json").write(json_bytes(summary))
        if summary["status"] != "busy":  # the run that holds the store will have the last word
            (self.root / LAST_RUN_FILE).write(json_bytes(summary))
            for old in runs.children()[:-_RUNS_KEPT]:
                old.path.remove()


def _names_in(folder: StoragePath) -> set[str]:
    return {child.path.name for child in folder.children()}
