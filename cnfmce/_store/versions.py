"""Immutable versions, and the pointer that says which of them exist and which is current."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from cnfmce._base.errors import InputError
from cnfmce._base.files import StoragePath, json_bytes
from cnfmce._base.outputs.claims import not_ours, remove_output
from cnfmce._base.outputs.names import (
    LAST_RUN_FILE,
    LEASE_FILE,
    MANIFEST_FILE,
    POINTER_FILE,
    ROUNDS_FOLDER,
    RUN_FILE,
    VERSIONS_FOLDER,
    VOCABULARY_FILE,
    Output,
)
from cnfmce._base.outputs.ownership import kind_of, own_files
from cnfmce._store.lease import Confirm, hold_lease
from cnfmce._vocabulary.folder import Provenance, save_folder
from cnfmce._vocabulary.loading import load_vocabulary
from cnfmce._vocabulary.model import Vocabulary
from cnfmce._vocabulary.pointer import (
    STORE_FORMAT_VERSION,
    Pointer,
    damaged_pointer,
    read_pointer,
    version_folder,
)

_REFUSED_FOLDER, _RUNS_FOLDER = "refused", "runs"
_FOLDERS = (VERSIONS_FOLDER, _REFUSED_FOLDER, _RUNS_FOLDER, "lost+found")
_RUNS_KEPT = 200


@dataclass(frozen=True)
class Store:
    root: StoragePath

    @property
    def refused(self) -> StoragePath:
        """The last candidate that the gate refused."""
        return self.root / _REFUSED_FOLDER

    @property
    def rounds(self) -> StoragePath:
        return self.root / ROUNDS_FOLDER

    def check_usable(self) -> None:
        """A store may hold other files too, which stay. Any other folder must be empty."""
        self.root.check_writable()
        sizes = {child.path.name: child.size for child in self.root.children()}
        kinds = own_files(self.root, sizes)
        own = {name for name in kinds if kinds[name] == Output.STORE}
        if sizes.get(LEASE_FILE) == 0:  # as it is while a run takes the lock
            own.add(LEASE_FILE)
        if POINTER_FILE not in own and not self._whole_versions():
            others = [self.root / name for name in sizes if name not in (*own, *_FOLDERS)]
            others += [file for name in _FOLDERS[:-1] for file in _foreign_files(self.root / name)]
            if visible := [path for path in others if not path.name.startswith(".")]:
                raise InputError(
                    f"{self.root} is neither a version store nor empty, since it holds "
                    f"{visible[0]}: name another folder"
                )
        for name in sizes.keys() & {LEASE_FILE, LAST_RUN_FILE} - own:
            raise not_ours(self.root / name)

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
        present, taken = self._whole_versions(), self._numbers()
        number = 1 + max(taken, default=0)
        has_pointer = self.checked_pointer() is not None
        confirm()
        save_folder(version_folder(self.root, number), vocabulary, provenance)
        # A whole version that the pointer leaves out may be a crashed run's, or a slip of someone's
        # editor. Nothing tells them apart, so it is kept until it is among the oldest.
        kept = [*present, number][-keep:] if has_pointer else [*present, number]
        self.point(number, kept, key, confirm)
        for old in set(taken) - set(kept):
            confirm()
            remove_output(version_folder(self.root, old))
        return number

    def _numbers(self) -> list[int]:
        """Of the folders that are named as versions are."""
        folders = [child.path for child in (self.root / VERSIONS_FOLDER).children()]
        numbers = {int(folder.name) for folder in folders if folder.name.isdecimal()}
        return sorted(number for number in numbers if version_folder(self.root, number) in folders)

    def _whole_versions(self) -> list[int]:
        def is_whole(folder: StoragePath) -> bool:
            return all(kind_of(folder / name) for name in (VOCABULARY_FILE, MANIFEST_FILE))

        return [number for number in self._numbers() if is_whole(version_folder(self.root, number))]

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
        runs = self.root / _RUNS_FOLDER
        (runs / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}.json").write(json_bytes(summary))
        if summary["status"] != "busy":  # the run that holds the store will have the last word
            (self.root / LAST_RUN_FILE).write(json_bytes(summary))
            for old in sorted(filter(RUN_FILE.fullmatch, runs.names()))[:-_RUNS_KEPT]:
                if kind_of(runs / old) == Output.STORE:
                    (runs / old).remove()


def _foreign_files(folder: StoragePath) -> Iterator[StoragePath]:
    own = own_files(folder, folder.names())
    for child in folder.children():
        if child.is_folder:
            yield from _foreign_files(child.path)
        elif child.path.name not in own:
            yield child.path
