"""One run's hold on a folder. A later run takes it over, and the earlier one then writes no more.

So a killed run leaves no lock behind, only work files. These are hidden, and their names hold a
random token that is in the folder's claim record and nowhere else, which is what proves them ours.
"""

import json
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any

from cnfmce._base.errors import CnfmceError, InputError
from cnfmce._base.files import Draft, Entry, StoragePath, map_requests
from cnfmce._base.outputs.names import CLAIM_FILE, Output
from cnfmce._base.outputs.receipts import Files

RESUMABLE = (Output.SHARDS, Output.CHECKPOINTS)
RECEIPT_SUFFIX = "receipt"  # of a work file that is the receipt of a part of an output
_RECORD_START = b"cnfmce-claim "
_CHECKSUM_DIGITS = 16  # in a name


@dataclass(frozen=True)
class ClaimRecord:
    """This record lies in a folder from the start of a run until a run has finished there."""

    run: str = ""
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    kind: str = ""
    folders: list[str] = field(default_factory=list)  # the subfolders that may hold work files
    # While a run publishes: the files that make way, and those that it puts in place.
    leaving: Files = field(default_factory=dict)
    coming: Files = field(default_factory=dict)
    is_published: bool = False

    def to_bytes(self) -> bytes:
        return _RECORD_START + f"{self.run}\n{json.dumps(vars(self))}".encode()

    def is_work_file(self, name: str, suffix: str = "") -> bool:
        return f".{self.token}.{suffix}" in name


def read_claim_record(folder: StoragePath) -> ClaimRecord | None:
    if not (folder / CLAIM_FILE).read_start().startswith(_RECORD_START):
        return None
    try:
        return ClaimRecord(**json.loads((folder / CLAIM_FILE).read().partition(b"\n")[2]))
    except (ValueError, TypeError):
        return ClaimRecord()  # it is damaged, or an earlier release's, so it proves nothing


def check_claim_record(folder: StoragePath, kind: Output) -> ClaimRecord | None:
    """Refuse a folder that cannot be claimed. The result is the claim record of a stopped run."""
    folder.check_writable()
    record = read_claim_record(folder)
    if record is None and (folder / CLAIM_FILE).exists():
        raise not_ours(folder / CLAIM_FILE)
    if record and record.kind in RESUMABLE and record.kind != kind:
        raise InputError(f"{folder} holds unfinished {record.kind}: name another folder")
    return record


def not_ours(file: StoragePath) -> InputError:
    return InputError(
        f"{file} was not written by cnfmce, as far as it can prove, so it is never replaced, even "
        "with --overwrite: move it away, or write somewhere else"
    )


def changed(file: StoragePath) -> InputError:
    return InputError(
        f"{file} has been changed since cnfmce wrote it, so it is never replaced, even with "
        "--overwrite: move it away, or write somewhere else"
    )


def folders_of(names: Iterable[str]) -> set[str]:
    return {
        str(folder) for name in names if "/" in name for folder in PurePosixPath(name).parents[:-1]
    }


def entries_in(folder: StoragePath, inner: Iterable[str] = ()) -> dict[str, Entry]:
    """List all that a folder and some of its subfolders hold, by the names below the folder."""
    prefixes = ["", *(f"{name}/" for name in inner)]
    paths = [folder / prefix[:-1] if prefix else folder for prefix in prefixes]
    listings = map_requests(lambda path: path.children(), paths)
    return {
        prefix + child.path.name: child
        for prefix, children in zip(prefixes, listings, strict=True)
        for child in children
    }


def clear_drafts(file: StoragePath, is_ours: Callable[[StoragePath], bool]) -> None:
    """Remove the drafts of one file that killed runs left, if they are empty or say whose."""
    pattern = re.compile(rf"\.{re.escape(file.name)}\.[0-9a-f]{{8}}\.draft")
    for child in file.parent.children():
        is_draft = pattern.fullmatch(child.path.name) and not child.is_folder
        if is_draft and (not child.size or is_ours(child.path)):
            child.path.remove()


@dataclass(frozen=True)
class Claim:
    """A claim is one run's right to write into a folder.

    It is small, so that it can go with each task.
    """

    folder: StoragePath
    run: str
    token: str

    @classmethod
    def take(cls, folder: StoragePath, kind: Output, inner: Iterable[str] = ()) -> "Claim":
        """Claim a folder, and with it the work files of any run that stopped there."""
        before = check_claim_record(folder, kind) or ClaimRecord()
        record = replace(
            before,
            run=uuid.uuid4().hex,
            kind=kind,
            folders=sorted({*before.folders, *inner}),
            is_published=before.is_published and before.kind == kind,
        )
        (folder / CLAIM_FILE).write(record.to_bytes())
        clear_drafts(folder / CLAIM_FILE, lambda file: file.read_start().startswith(_RECORD_START))
        return cls(folder, record.run, record.token)

    def is_held(self) -> bool:
        start = _RECORD_START + self.run.encode()
        return (self.folder / CLAIM_FILE).read_start().startswith(start)

    def confirm(self) -> None:
        if not self.is_held():
            raise self._lost()

    def record(self) -> ClaimRecord:
        record = read_claim_record(self.folder)
        if record is None or record.run != self.run:
            raise self._lost()
        return record

    def mark(self, **changes: Any) -> None:
        self.write(CLAIM_FILE, replace(self.record(), **changes).to_bytes())

    def work_file(self, name: str, suffix: str) -> str:
        folder, slash, file = name.rpartition("/")
        return f"{folder}{slash}.{file}.{self.token}.{suffix}"

    def spare(self, name: str, checksum: str) -> str:
        """Name the work file in which one version of a file waits while another is in place."""
        return self.work_file(name, checksum[:_CHECKSUM_DIGITS])

    def entries(self) -> dict[str, Entry]:
        return entries_in(self.folder, self.record().folders)

    def work_files(self) -> list[str]:
        return list(filter(self.record().is_work_file, self.entries()))

    def draft(self, name: str, *, private: bool = False) -> AbstractContextManager[Draft]:
        return (self.folder / name).draft(f".{self.token}", private=private)

    def put(self, draft: Draft, name: str) -> None:
        draft.finish()
        self.confirm()
        draft.put(self.folder / name)

    def write(self, name: str, data: bytes, *, private: bool = False) -> None:
        with self.draft(name, private=private) as draft:
            draft.file.write(data)
            self.put(draft, name)

    def move(self, name: str, to: str) -> None:
        self.confirm()
        (self.folder / name).move_to(self.folder / to)

    def remove(self, names: Iterable[str]) -> None:
        def remove_file(file: StoragePath) -> None:
            self.confirm()
            file.remove()

        map_requests(remove_file, [self.folder / name for name in names])

    def release(self) -> None:
        """End the claim, unless it is lost, or is still needed to put an old output back."""
        record = read_claim_record(self.folder)
        if record and record.run == self.run and not record.coming:
            self.remove(filter(record.is_work_file, entries_in(self.folder, record.folders)))
            for inner in reversed(record.folders):
                (self.folder / inner).remove_if_empty()
            self.remove([CLAIM_FILE])

    @contextmanager
    def kept_for_resuming(self) -> Iterator[None]:
        """Keep the claim if the block fails and leaves work that a later run can resume."""
        try:
            yield
        except BaseException:
            with suppress(CnfmceError, OSError):
                if not self.work_files():
                    self.release()
                    self.folder.remove_if_empty()
            raise

    def _lost(self) -> CnfmceError:
        return CnfmceError(f"another run has taken over {self.folder}")
