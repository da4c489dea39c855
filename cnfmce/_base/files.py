"""Files and folders, on a local disk or behind a URI."""

from __future__ import annotations

import json
import os
import re
import shutil
import stat
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, BinaryIO, Self, TypeAlias
from urllib.parse import unquote

from cnfmce._base.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]
_URI = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]+)://([^/]*)(.*)", re.DOTALL)


def as_path(name: PathLike | StoragePath) -> StoragePath:
    if isinstance(name, StoragePath):
        return name
    if not isinstance(name, str | os.PathLike):
        raise TypeError(f"expected a path or URI, not {type(name).__name__}")
    text = os.fspath(name)
    if not text:
        raise InputError("a path is empty")
    uri = _URI.fullmatch(text)
    if uri is None:
        return LocalPath(os.path.abspath(os.path.expanduser(text)))
    if uri[1] == "file":
        return LocalPath(os.path.abspath(unquote(uri[3])))
    return RemotePath(re.sub("^s3[an]:", "s3:", text).rstrip("/"))


def json_bytes(value: object) -> bytes:
    return (json.dumps(value, indent=2) + "\n").encode()


@dataclass(frozen=True)
class Entry:
    """What is at a path. `stamp` changes when a file is written."""

    path: StoragePath
    is_folder: bool
    size: int
    stamp: str


@dataclass(frozen=True)
class StoragePath(ABC):
    location: str  # an absolute path, or a URI

    def __str__(self) -> str:
        return self.location

    def __truediv__(self, name: str) -> Self:
        return type(self)(f"{self.location.rstrip('/')}/{name}")

    @property
    def name(self) -> str:
        return self.location.rpartition("/")[2]

    @property
    def parent(self) -> Self:
        return type(self)(self.location.rpartition("/")[0] or "/")

    def exists(self) -> bool:
        return self.entry() is not None

    def read(self) -> bytes:
        with self.open() as file:
            return file.read()

    def read_json(self) -> Any:
        try:
            return json.loads(self.read())
        except (ValueError, RecursionError) as error:
            raise InputError(f"{self} is damaged: it is not valid JSON ({error})") from None

    def write(self, data: bytes) -> None:
        with self.create() as file:
            file.write(data)

    def write_files(self, files: Mapping[str, bytes]) -> None:
        """Write files into this folder. The last one is the marker: it appears after the rest."""
        for name, data in files.items():
            (self / name).write(data)

    @abstractmethod
    def entry(self) -> Entry | None: ...

    @abstractmethod
    def children(self) -> list[Entry]:
        """What a folder holds, by name. A missing folder holds nothing."""

    @abstractmethod
    def open(self) -> BinaryIO: ...

    @abstractmethod
    def create(self) -> AbstractContextManager[BinaryIO]:
        """Write a file, and any missing folder above it. It appears when the block ends."""

    @abstractmethod
    def remove(self) -> None:
        """Remove a file, or a folder with all in it, if it is there."""

    def names_in_output(self) -> set[str]:
        """What a folder holds before it is written. A path that cannot be one is refused."""
        entry = self.entry()
        if entry and not entry.is_folder:
            raise InputError(f"{self} is a file: name a folder")
        return {child.path.name for child in self.children()}

    def real(self) -> StoragePath:
        """The one name that all links to this path share."""
        return self


class LocalPath(StoragePath):
    def entry(self) -> Entry | None:
        try:
            info = os.stat(self.location)
        except (FileNotFoundError, NotADirectoryError):
            return None
        stamp = f"{info.st_mtime_ns}-{info.st_ctime_ns}"  # a copy can restore mtime, not ctime
        return Entry(self, stat.S_ISDIR(info.st_mode), info.st_size, stamp)

    def children(self) -> list[Entry]:
        names = sorted(os.listdir(self.location)) if os.path.isdir(self.location) else []
        # A broken link is listed as a file, so that whoever opens it hears of it.
        return [(self / name).entry() or Entry(self / name, False, 0, "") for name in names]

    def open(self) -> BinaryIO:
        return open(self.location, "rb")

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


class RemotePath(StoragePath):
    def _resolve(self) -> tuple[Any, str]:
        uri = _URI.fullmatch(self.location)
        assert uri is not None
        filesystem, root = _filesystem(uri[1], uri[2], *s3_endpoint_and_region())
        return filesystem, root.rstrip("/") + uri[3]

    def _entry(self, where: StoragePath, info: Any) -> Entry:
        return Entry(where, not info.is_file, info.size or 0, str(info.mtime_ns))

    def entry(self) -> Entry | None:
        filesystem, path = self._resolve()
        info = filesystem.get_file_info(path)
        return None if info.type.name == "NotFound" else self._entry(self, info)

    def children(self) -> list[Entry]:
        from pyarrow.fs import FileSelector

        filesystem, path = self._resolve()
        found = filesystem.get_file_info(FileSelector(path, allow_not_found=True))
        found.sort(key=lambda info: info.base_name)
        return [self._entry(self / info.base_name, info) for info in found]

    def open(self) -> BinaryIO:
        filesystem, path = self._resolve()
        file: BinaryIO = filesystem.open_input_file(path)
        return file

    @contextmanager
    def create(self) -> Iterator[BinaryIO]:
        """Goes through a local file, because closing an upload after an error would publish it."""
        import tempfile

        filesystem, path = self._resolve()
        with tempfile.TemporaryFile() as file:
            yield file
            file.seek(0)
            with filesystem.open_output_stream(path, compression=None) as upload:
                shutil.copyfileobj(file, upload, 8 << 20)

    def remove(self) -> None:
        filesystem, path = self._resolve()
        if entry := self.entry():
            (filesystem.delete_dir if entry.is_folder else filesystem.delete_file)(path)


def s3_endpoint_and_region() -> tuple[str | None, str | None]:
    return (
        os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"),
        os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"),
    )


@cache
def _filesystem(
    scheme: str, authority: str, endpoint: str | None, region: str | None
) -> tuple[Any, str]:
    from pyarrow import ArrowException, fs

    if scheme == "s3" and (endpoint or region):  # from_uri would ask AWS for the bucket's region
        return fs.S3FileSystem(endpoint_override=endpoint, region=region or "us-east-1"), authority
    try:
        filesystem, root = fs.FileSystem.from_uri(f"{scheme}://{authority}/")
    except (ArrowException, OSError) as error:
        raise InputError(f"cannot use {scheme}://{authority}: {error}") from None
    return filesystem, root
