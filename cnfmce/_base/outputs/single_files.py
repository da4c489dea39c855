"""Outputs of one file: a report, a bundle or a kept BPE.

Such a file has no receipt beside it, so it holds its own checksum, in a seal.
"""

import hashlib
import os
import re
from contextlib import suppress

from cnfmce._base.files import LocalPath, StoragePath
from cnfmce._base.outputs.claims import changed, clear_drafts, not_ours
from cnfmce._base.outputs.earlier import kind_of
from cnfmce._base.outputs.names import Output

BLANK_SEAL = "cnfmce-sha256:" + "0" * 64  # a writer puts it where its format has a comment
_SEAL = re.compile(rb"cnfmce-sha256:([0-9a-f]{64})")


def check_file(file: StoragePath, kind: Output) -> None:
    """Refuse a path unless it is free, or holds an unchanged output of the same kind."""
    if isinstance(file, LocalPath):
        (file.parent if file.exists() else file).check_writable()
    # A script may first make its report with mktemp, and an empty file holds nothing to lose.
    is_empty = os.path.isfile(file.location) and not os.path.getsize(file.location)
    if not file.exists() or (is_empty and file.name.endswith(".html")):
        return
    seal = _SEAL.search(file.read()) if kind_of(file) == kind else None
    if seal is None:
        raise not_ours(file)
    if seal[1] != _checksum(seal):
        raise changed(file)


def write_file(file: StoragePath, kind: Output, data: bytes) -> None:
    """Fill in the seal and write the file whole. Then clear the drafts that killed runs left."""
    seal, view = _SEAL.search(data), memoryview(data)
    assert seal
    with file.create(lambda: check_file(file, kind)) as stream:
        stream.writelines([view[: seal.start(1)], _checksum(seal), view[seal.end(1) :]])
    with suppress(OSError):  # one may write a file without the right to see what is around it
        clear_drafts(file, lambda draft: kind_of(draft) == kind)


def _checksum(seal: re.Match[bytes]) -> bytes:
    """Hash all of the file's bytes but the seal's own digits."""
    view = memoryview(seal.string)
    checksum = hashlib.sha256(view[: seal.start(1)])
    checksum.update(view[seal.end(1) :])
    return checksum.hexdigest().encode()
