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
from cnfmce._vocabulary.loading import (
    STORE_FORMAT_VERSION,
    Pointer,
    load_vocabulary,
    read_pointer,
    version_folder,
)
from cnfmce._vocabulary.model import Vocabulary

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

    def pointer(self) -> Pointer:
        pointer = read_pointer(self.root)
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
        pointer = read_pointer(self.root)
        listed = pointer["versions"] if pointer else []
        folders = [child.path for child in (self.root / "versions").children()]
        numbers = {folder: int(folder.name) for folder in folders if folder.name.isdecimal()}
        number = max([0, *listed, *numbers.values()]) + 1
        confirm()
        save_folder(version_folder(self.root, number), vocabulary, provenance)
        # Without a pointer, nothing tells a crashed run's folder from a version, so all are kept.
        kept = [*listed, number][-keep:] if pointer else [*self._whole(numbers), number]
        self.point(number, kept, key, confirm)
        for folder in folders:
            if folder.name.endswith(".draft") or numbers.get(folder, number) not in kept:
                folder.remove()
        return number

    @staticmethod
    def _whole(numbers: dict[StoragePath, int]) -> list[int]:
        return sorted(n for folder, n in numbers.items() if (folder / VOCABULARY_FILE).exists())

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
