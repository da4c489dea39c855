"""Putting an output in place: a folder of files with their receipt."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace

from cnfmce._base.files import Draft, LocalPath, StoragePath
from cnfmce._base.outputs.claims import (
    Claim,
    entries_in,
    folders_of,
    read_claim_record,
)
from cnfmce._base.outputs.names import MANIFEST_FILE, MANIFEST_FILES, RECEIPT_FILE, Output
from cnfmce._base.outputs.ownership import (
    Survey,
    Target,
    already_holds,
    check_folder,
    finished_files,
    proven,
)
from cnfmce._base.outputs.receipts import Checksums, Files, Proof, Receipt, checksum_of
from cnfmce._base.outputs.swapping import settle, swap


@dataclass(frozen=True)
class Publication:
    """This is a claimed folder, and the output that is to go there."""

    target: Target
    claim: Claim
    checksums: Checksums
    is_replacing: bool

    @classmethod
    def begin(cls, target: Target, checksums: Checksums) -> "Publication":
        """Check the folder, claim it, and put in order what a stopped run left half done."""
        survey = check_folder(target, checksums)
        claim = Claim.take(target.folder, target.kind, folders_of([*target.names, *survey.old]))
        if claim.record().coming:
            settle(claim)
            survey = check_folder(target, checksums)
        return cls(target, claim, checksums, bool(survey.old))

    @property
    def folder(self) -> StoragePath:
        return self.target.folder

    def write_files(self, contents: Mapping[str, bytes], files: Files | None = None) -> None:
        """Publish these contents, and any `files` that are written already."""
        with ExitStack() as stack:
            drafts = {name: self._draft(stack, name, data) for name, data in contents.items()}
            self.publish(drafts, files)

    def publish(self, drafts: Mapping[str, Draft], written: Files | None = None) -> None:
        """Put the new output in the place of the old, which comes back if that fails.

        Its files are the drafts, and those `written`, which are spares or are in place.
        """
        claim, target = self.claim, self.target
        files = (written or {}) | {name: checksum_of(d.finish()) for name, d in drafts.items()}
        survey = check_folder(
            replace(target, names=[*files, *target.names], overwrite=True), self.checksums
        )
        leaving = {name: sha256 for name, sha256 in survey.old.items() if files.get(name) != sha256}
        # Only the same command may finish a stopped one. A manifest differs by its times.
        if not target.overwrite and (changed := leaving.keys() - {MANIFEST_FILE}):
            raise already_holds(target.folder, max(changed))
        entries = claim.entries()
        coming = {
            name: sha256
            for name, sha256 in files.items()
            if survey.old.get(name) != sha256
            and (name in drafts or claim.spare(name, sha256) in entries)
        }
        if (last := target.names[-1]) in survey.old and last in drafts:
            leaving[last], coming[last] = survey.old[last], files[last]
        if RECEIPT_FILE in entries:
            leaving[RECEIPT_FILE] = checksum_of(target.folder / RECEIPT_FILE)
        receipt = self._receipt(survey, files)
        coming[RECEIPT_FILE] = hashlib.sha256(receipt).hexdigest()
        with ExitStack() as stack:
            drafts = {**drafts, RECEIPT_FILE: self._draft(stack, RECEIPT_FILE, receipt)}
            swap(claim, self._in_order(leaving), self._in_order(coming), drafts)

    def _receipt(self, survey: Survey, files: Files) -> bytes:
        ours = {name: Proof(self.target.kind, sha256) for name, sha256 in files.items()}
        return Receipt(survey.others | ours).to_bytes()

    def _draft(self, stack: ExitStack, name: str, data: bytes) -> Draft:
        draft = stack.enter_context(self.claim.draft(name))
        draft.file.write(data)
        return draft

    def _in_order(self, files: Files) -> Files:
        """Order the files so that those which say that the output is complete come last."""
        last = self.target.names[-1]
        names = sorted(files, key=lambda name: (name == last, name in MANIFEST_FILES, name))
        return {name: files[name] for name in names}


@contextmanager
def writing_folder(
    folder: StoragePath,
    kind: Output,
    names: Sequence[str],
    *,
    overwrite: bool,
    tidy: Callable[[], None] = lambda: None,
) -> Iterator[Publication]:
    """Hold a claim for as long as the block runs. On a disk, a new folder appears in one rename.

    `tidy` runs before the claim ends, so that the same command can finish what it leaves undone.
    """
    folder.check_writable()
    is_new = isinstance(folder, LocalPath) and not folder.exists()
    place = folder.parent / f".{folder.name}.draft" if is_new else folder
    if is_new and read_claim_record(place):
        remove_output(place, kind)
    target = Target(place, kind, names, overwrite and not is_new)
    publication = Publication.begin(target, Checksums())
    claim = publication.claim
    try:
        yield publication
        if is_new:
            claim.confirm()
            place.move_to(folder)
        tidy()
    finally:
        with suppress(OSError):  # the next run clears what is left
            if is_new and claim.is_held():
                _remove_all(place, claim)
            replace(claim, folder=folder).release()


def remove_output(folder: StoragePath, kind: Output) -> None:
    """Remove what is proven ours, then its proof, and the folder if that was all."""
    _remove_all(folder, Claim.take(folder, kind) if read_claim_record(folder) else None)


def _remove_all(folder: StoragePath, claim: Claim | None) -> None:
    if claim:
        settle(claim)
    entries = entries_in(folder)
    ours = proven(finished_files(folder, entries), entries, Checksums())
    for name in sorted(ours, key=lambda name: name == MANIFEST_FILE):  # it may be the only proof
        (folder / name).remove()
    if RECEIPT_FILE in entries and Receipt.read(folder / RECEIPT_FILE):
        (folder / RECEIPT_FILE).remove()
    if claim:
        claim.release()
    folder.remove_if_empty()
