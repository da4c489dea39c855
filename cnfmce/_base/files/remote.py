"""Files and folders behind a URI, through Arrow's file systems."""

import io
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, BinaryIO, TypeVar

from cnfmce._base.errors import InputError, require
from cnfmce._base.files.paths import LARGE_REQUEST_BYTES, NANOSECONDS, Entry, StoragePath

URI = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]+)://([^/]*)(.*)", re.DOTALL)
_S3_ATTEMPTS = 9  # the waits between them double, and come to about 13 seconds
_FIRST_WAIT_SECONDS = 0.025
_REQUESTS_AT_ONCE = 32
_LARGEST_S3_COPY = 5 << 30  # in one request, which is all that Arrow makes
_HDFS_NEEDS = (
    "hdfs:// needs a Hadoop client on the driver and on every executor: set JAVA_HOME, HADOOP_HOME "
    "(or ARROW_LIBHDFS_DIR, the folder of libhdfs.so) and CLASSPATH=$(hadoop classpath --glob)"
)
Result = TypeVar("Result")


class RemotePath(StoragePath):
    def _resolve(self) -> tuple[Any, str]:
        uri = URI.fullmatch(self.location)
        assert uri is not None
        filesystem, root = _filesystem(uri[1], uri[2], *_s3_endpoint_and_region())
        return filesystem, root.rstrip("/") + uri[3]

    def _entry(self, where: StoragePath, info: Any) -> Entry:
        # A listing may give fractions of a second that a look at one file does not.
        stamp = str((info.mtime_ns or 0) // NANOSECONDS)
        return Entry(where, not info.is_file, info.size or 0, stamp)

    def entry(self) -> Entry | None:
        filesystem, path = self._resolve()
        info = filesystem.get_file_info(path)
        return None if info.type.name == "NotFound" else self._entry(self, info)

    def children(self) -> list[Entry]:
        return self._list(recursive=False)[self]

    def listings(self) -> dict[StoragePath, list[Entry]]:
        return self._list(recursive=True)

    def _list(self, *, recursive: bool) -> dict[StoragePath, list[Entry]]:
        from pyarrow.fs import FileSelector

        filesystem, path = self._resolve()
        selector = FileSelector(path, allow_not_found=True, recursive=recursive)
        found: dict[StoragePath, list[Entry]] = {self: []}
        for info in sorted(filesystem.get_file_info(selector), key=lambda info: info.path):
            name = info.path.removeprefix(path).strip("/") if recursive else info.base_name
            entry = self._entry(self / name, info)
            found.setdefault(entry.path.parent, []).append(entry)
            if recursive and entry.is_folder:
                found.setdefault(entry.path, [])
        return found

    def open(self, request_bytes: int = LARGE_REQUEST_BYTES) -> io.BufferedReader:
        """Without a buffer, each read would be a request."""
        filesystem, path = self._resolve()
        return io.BufferedReader(_RemoteFile(filesystem.open_input_file(path)), request_bytes)

    def is_unchanged(self, size: int, stamp: str, etag: str, *, same_machine: bool) -> bool:
        if not etag:
            return super().is_unchanged(size, stamp, etag, same_machine=same_machine)
        try:
            with self.open(io.DEFAULT_BUFFER_SIZE) as file:
                return etag_of(file) == etag
        except FileNotFoundError:
            return False

    @contextmanager
    def _open_for_writing(self) -> Iterator[BinaryIO]:
        """Goes through a local file, in which a writer can seek."""
        import tempfile

        filesystem, path = self._resolve()
        with tempfile.TemporaryFile() as file:
            yield file
            file.seek(0)
            with filesystem.open_output_stream(path, compression=None) as upload:
                shutil.copyfileobj(file, upload, LARGE_REQUEST_BYTES)

    def move_to(self, target: StoragePath) -> None:
        assert isinstance(target, RemotePath)
        filesystem, path = self._resolve()
        if filesystem.type_name == "hdfs":
            filesystem.move(path, target._resolve()[1])
        else:
            self.copy_to(target)
            self.remove()

    def copy_to(self, target: "RemotePath") -> None:
        filesystem, path = self._resolve()
        is_s3 = filesystem.type_name == "s3"
        if is_s3 and (filesystem.get_file_info(path).size or 0) > _LARGEST_S3_COPY:
            client = s3_client("writing a file of more than 5 GB to S3")
            client.copy(s3_object(self), **s3_object(target))
        else:
            filesystem.copy_file(path, target._resolve()[1])

    def remove(self) -> None:
        filesystem, path = self._resolve()
        with suppress(FileNotFoundError):
            filesystem.delete_file(path)

    def remove_if_empty(self) -> None:
        filesystem, path = self._resolve()
        if not self.is_root and self.exists() and not self.children():
            filesystem.delete_dir(path)


class _RemoteFile(io.RawIOBase):
    """Arrow retries a read, unless S3's refusal is longer than the bytes that were asked for."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self.etag: str = file.metadata().get("ETag", b"").decode()

    def readinto(self, buffer: Any) -> int:
        for attempt in range(_S3_ATTEMPTS):
            try:
                return int(self._file.readinto(buffer))
            except OSError as error:
                if "RESOURCE_NOT_FOUND" in str(error):  # it went after it was opened
                    raise FileNotFoundError(str(error)) from None
                if "Failed to flush response stream" not in str(error):
                    raise
                time.sleep(_FIRST_WAIT_SECONDS * 2**attempt)
        return int(self._file.readinto(buffer))

    def readall(self) -> bytes:
        buffer = bytearray(self._file.size() - self._file.tell())
        return bytes(buffer[: self.readinto(buffer)])

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return int(self._file.seek(offset, whence))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._file.close()
        super().close()


def s3_client(purpose: str) -> Any:
    """For the few requests that Arrow cannot make."""
    endpoint, region = _s3_endpoint_and_region()
    return require("boto3", "s3", purpose).client("s3", endpoint_url=endpoint, region_name=region)


def s3_object(path: StoragePath) -> dict[str, str]:
    bucket, _, key = path.location.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": key}


def _s3_endpoint_and_region() -> tuple[str | None, str | None]:
    return (
        os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"),
        os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"),
    )


def etag_of(file: io.BufferedReader) -> str:
    """What an object store calls this version of an open file, or nothing."""
    return file.raw.etag if isinstance(file.raw, _RemoteFile) else ""


def map_requests(
    work: Callable[[StoragePath], Result], paths: Sequence[StoragePath]
) -> list[Result]:
    """The work's result for each path. Waits for an object store overlap."""
    if not any(isinstance(path, RemotePath) for path in paths):
        return list(map(work, paths))
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE)
    try:
        return list(pool.map(work, paths))
    finally:
        pool.shutdown(cancel_futures=True)


@cache
def _filesystem(
    scheme: str, authority: str, endpoint: str | None, region: str | None
) -> tuple[Any, str]:
    from pyarrow import ArrowException, fs

    try:
        if scheme == "s3" and (endpoint or region or "@" not in authority):
            region = region or ("us-east-1" if endpoint else fs.resolve_s3_region(authority))
            retries = fs.AwsDefaultS3RetryStrategy(max_attempts=_S3_ATTEMPTS)
            s3 = fs.S3FileSystem(endpoint_override=endpoint, region=region, retry_strategy=retries)
            return s3, authority
        filesystem, root = fs.FileSystem.from_uri(f"{scheme}://{authority}/")
    except (ArrowException, OSError) as error:
        cure = f"\n{_HDFS_NEEDS}" if scheme in ("hdfs", "viewfs") else ""
        raise InputError(f"cannot use {scheme}://{authority}: {error}{cure}") from None
    return filesystem, root
