"""A receipt lists the files that we wrote into a folder, each with its kind and its checksum.

It is written before the files appear, so a run that is killed leaves none without its proof.
"""

import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from cnfmce._base.files import Entry, StoragePath, json_bytes, map_requests

_FORMAT_KEY, _FORMAT_VERSION = "cnfmce_receipt", 1
_START_BYTES = 32

Files: TypeAlias = dict[str, str]  # checksums, by name
MapFiles: TypeAlias = Callable[[Callable[[StoragePath], str], Sequence[StoragePath]], list[str]]


@dataclass(frozen=True)
class Proof:
    kind: str
    sha256: str
    # These are only for the files of an unfinished job, which writes a damaged one again.
    size: int | None = None
    start: str | None = None

    @classmethod
    def of_unfinished(cls, kind: str, file: StoragePath) -> "Proof":
        with file.open() as stream:
            start = stream.read(_START_BYTES).hex()
            stream.seek(0)
            checksum = hashlib.file_digest(stream, "sha256").hexdigest()
            return cls(kind, checksum, stream.seek(0, os.SEEK_END), start)

    def may_be_damaged_as(self, entry: Entry) -> bool:
        """Tell whether damage could have turned the listed file into this one.

        Damage keeps a file's size, or cuts off its end. Any other change is someone's edit.
        """
        if self.size is None or self.start is None or entry.is_folder or entry.size > self.size:
            return False
        return entry.size == self.size or self.start.startswith(
            entry.path.read_start(_START_BYTES).hex()
        )


@dataclass(frozen=True)
class Receipt:
    files: Mapping[str, Proof]
    note: Any = None  # what a job needs in order to resume

    def to_bytes(self) -> bytes:
        files = {
            name: {key: value for key, value in vars(proof).items() if value is not None}
            for name, proof in sorted(self.files.items())
        }
        note = {} if self.note is None else {"note": self.note}
        return json_bytes({_FORMAT_KEY: _FORMAT_VERSION, "files": files, **note})

    @classmethod
    def read(cls, file: StoragePath) -> "Receipt | None":
        """Read a receipt.

        Return None if the file is not one, or is too damaged to prove anything.
        """
        try:
            content = json.loads(file.read())
            files = {name: Proof(**proof) for name, proof in content["files"].items()}
            is_below = not any({"", ".."} & set(name.split("/")) for name in files)
            is_known = content[_FORMAT_KEY] == _FORMAT_VERSION
        except (ValueError, TypeError, KeyError, AttributeError, FileNotFoundError):
            return None
        return cls(files, content.get("note")) if is_below and is_known else None


def checksum_of(file: StoragePath) -> str:
    with file.open() as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


class Checksums:
    """This cache reads a file again only if it has been written since.

    `map_files` shares the work.
    """

    def __init__(self, map_files: MapFiles = map_requests) -> None:
        self._map_files = map_files
        self._known: dict[Entry, str] = {}

    def of(self, entries: Mapping[str, Entry]) -> Files:
        """Return the checksum of each file.

        A folder or a broken link has no checksum, and is left out.
        """
        files = {name: e for name, e in entries.items() if e.stamp and not e.is_folder}
        if new := [entry for entry in files.values() if entry not in self._known]:
            found = self._map_files(checksum_of, [entry.path for entry in new])
            self._known.update(zip(new, found, strict=True))
        return {name: self._known[entry] for name, entry in files.items()}
