"""Files and folders on a disk that this machine has mounted."""

import io
import os
import shutil
import stat
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import BinaryIO, Self

from cnfmce._base.errors import InputError
from cnfmce._base.files.paths import LARGE_REQUEST_BYTES, NANOSECONDS, Entry, StoragePath

_LARGEST_BUFFER = 1 << 16


def _second(stamp: str) -> int:
    """When the file was last written."""
    return int(stamp.partition(" ")[0]) // NANOSECONDS


class LocalPath(StoragePath):
    def entry(self) -> Entry | None:
        try:
            info = os.stat(self.location)
        except (FileNotFoundError, NotADirectoryError):
            return None
        stamp = f"{info.st_mtime_ns} {info.st_ctime_ns}"  # a copy can restore mtime, not ctime
        return Entry(self, stat.S_ISDIR(info.st_mode), info.st_size, stamp)

    def children(self) -> list[Entry]:
        names = sorted(os.listdir(self.location)) if os.path.isdir(self.location) else []
        # A broken link is listed as a file, so that whoever opens it hears of it.
        return [(self / name).entry() or Entry(self / name, False, 0, "") for name in names]

    def open(self, request_bytes: int = LARGE_REQUEST_BYTES) -> io.BufferedReader:
        return io.BufferedReader(io.FileIO(self.location), min(request_bytes, _LARGEST_BUFFER))

    def is_unchanged(self, size: int, stamp: str, etag: str, *, same_machine: bool) -> bool:
        if same_machine:
            return super().is_unchanged(size, stamp, etag, same_machine=True)
        # Another machine may hold a copy, or see the file through a mount with coarser times.
        entry = self.entry()
        return entry is not None and (entry.size, _second(entry.stamp)) == (size, _second(stamp))

    def names_in_output(self) -> set[str]:
        if not self.exists():
            self.parent.names_in_output()
        elif os.path.isdir(self.location) and not os.access(self.location, os.W_OK):
            raise InputError(f"{self} cannot be written to: name another folder")
        return super().names_in_output()

    def real(self) -> StoragePath:
        return LocalPath(os.path.realpath(self.location))

    def remove(self) -> None:
        if os.path.isdir(self.location) and not os.path.islink(self.location):
            shutil.rmtree(self.location)
        else:
            with suppress(FileNotFoundError):
                os.remove(self.location)

    @contextmanager
    def _draft(self) -> Iterator[Self]:
        """A hidden sibling, which is removed unless it has been renamed."""
        os.makedirs(self.parent.location, exist_ok=True)
        draft = self.parent / f".{self.name}.{uuid.uuid4().hex[:8]}.draft"
        try:
            yield draft
        except OSError as error:
            error.filename = self.location
            raise
        finally:
            draft.remove()

    @contextmanager
    def create(self) -> Iterator[BinaryIO]:
        with self._draft() as draft:
            with open(draft.location, "wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft.location, self.location)

    def write_files(self, files: Mapping[str, bytes]) -> None:
        """A new folder appears in one rename. In an old one nothing moves until all is on disk."""
        is_new = not self.exists()
        with (self if is_new else self / "files")._draft() as draft:
            StoragePath.write_files(draft, files)
            if is_new:
                os.rename(draft.location, self.location)
                return
            for name in files:
                os.replace((draft / name).location, (self / name).location)
