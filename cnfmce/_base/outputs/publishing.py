"""Outputs that are written in one go: a folder of a few files, or one file."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import BinaryIO

from cnfmce._base.files import LocalPath, StoragePath
from cnfmce._base.outputs.claims import Claim, not_ours, remove_output
from cnfmce._base.outputs.names import Output, final_name
from cnfmce._base.outputs.ownership import kind_of, read_marker


@contextmanager
def writing_folder(
    folder: StoragePath, kind: Output, names: Sequence[str], *, overwrite: bool
) -> Iterator[Claim]:
    """A claim for as long as the block runs. On a disk, a new folder appears in one rename."""
    is_new = isinstance(folder, LocalPath) and not folder.exists()
    place = folder.parent / f".{folder.name}.draft" if is_new else folder
    if is_new and (killed := read_marker(place)):
        remove_output(place, killed.names)
    claim = Claim.take(place, kind, names, overwrite=overwrite and not is_new)
    try:
        yield claim
        if is_new:
            claim.confirm()
            place.move_to(folder)
    finally:
        with suppress(OSError):  # the next run clears what is left
            if is_new and claim.is_held():
                remove_output(place, names)
            replace(claim, folder=folder).release()


def check_file(file: StoragePath, kind: Output) -> None:
    """Refuse a path unless it is free, or holds an output of the same kind."""
    if isinstance(file, LocalPath):
        file.parent.check_writable()
    # A script may first make its report with mktemp, and an empty file holds nothing to lose.
    is_empty = os.path.isfile(file.location) and not os.path.getsize(file.location)
    if file.exists() and kind_of(file) != kind and not (is_empty and file.name.endswith(".html")):
        raise not_ours(file)


@contextmanager
def writing_file(file: StoragePath, kind: Output) -> Iterator[BinaryIO]:
    """It also clears the drafts that killed runs left."""
    with file.create(lambda: check_file(file, kind)) as stream:
        yield stream
    with suppress(OSError):  # one may write a file without the right to see what is around it
        for draft in (child.path for child in file.parent.children() if child.path != file):
            if final_name(draft.name) == file.name and kind_of(draft) == kind:
                draft.remove()
