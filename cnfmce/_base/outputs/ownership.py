"""Which files of a folder are ours, and whether an output can be written there."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from cnfmce._base.errors import InputError
from cnfmce._base.files import Entry, StoragePath, map_requests
from cnfmce._base.outputs import earlier
from cnfmce._base.outputs.claims import (
    RECEIPT_SUFFIX,
    ClaimRecord,
    changed,
    check_claim_record,
    entries_in,
    folders_of,
    not_ours,
    read_claim_record,
)
from cnfmce._base.outputs.names import (
    CLAIM_FILE,
    RECEIPT_FILE,
    SHARD_FILE,
    VOCABULARY_FILE,
    Output,
)
from cnfmce._base.outputs.receipts import Checksums, Files, Proof, Receipt


@dataclass(frozen=True)
class Target:
    """A target is an output that is to be written. The last of its names completes it."""

    folder: StoragePath
    kind: Output
    names: Sequence[str]
    overwrite: bool

    def needs(self, present: Collection[str]) -> set[str]:
        """Return the present names that are in the way of this output.

        A shard of any format and number counts, since a reader would take it for one of ours.
        """
        shards = filter(SHARD_FILE.fullmatch, present) if self.kind == Output.SHARDS else ()
        return {*shards, *(name for name in self.names if name in present)}


class Survey(NamedTuple):
    old: Files  # the files that the new output replaces
    others: dict[str, Proof]  # those of other outputs, which stay in the receipt


def finished_files(folder: StoragePath, present: Collection[str]) -> dict[str, Proof]:
    """List the files of the folder's receipt. Those of an earlier release have no checksum."""
    if RECEIPT_FILE not in present:
        return {name: Proof(kind, "") for name, kind in earlier.files_in(folder, present).items()}
    receipt = Receipt.read(folder / RECEIPT_FILE)
    return dict(receipt.files) if receipt else {}


def unfinished_receipts(
    folder: StoragePath, record: ClaimRecord, present: Collection[str]
) -> dict[str, Receipt]:
    """Read the receipts of the parts that a stopped job finished, by their own names."""
    names = [name for name in present if record.is_work_file(name, RECEIPT_SUFFIX)]
    receipts = map_requests(Receipt.read, [folder / name for name in names])
    return {name: receipt for name, receipt in zip(names, receipts, strict=True) if receipt}


def own_files(folder: StoragePath, present: Collection[str]) -> set[str]:
    """List what a reader of corpora leaves out. No checksum is checked, so delete none of it."""
    own: set[str] = set()
    with suppress(PermissionError):
        own.update(finished_files(folder, present))
        if CLAIM_FILE in present and (record := read_claim_record(folder)):
            own.update(record.leaving, record.coming)
            own.update(*(r.files for r in unfinished_receipts(folder, record, present).values()))
    return own


def proven(listed: dict[str, Proof], entries: dict[str, Entry], checksums: Checksums) -> Files:
    """Pick the listed files that are there, and still have their checksums."""
    found = checksums.of({name: entries[name] for name in listed if name in entries})
    return {name: sha256 for name, sha256 in found.items() if listed[name].sha256 in ("", sha256)}


def check_folder(target: Target, checksums: Checksums | None) -> Survey:
    """Refuse a folder in which the output cannot be written.

    Without `checksums` it reads no large file, finds only some of the faults, and lists nothing.
    """
    folder, kind = target.folder, target.kind
    record = check_claim_record(folder, kind)
    if record and record.coming:  # it can be judged once it is claimed and put in order
        return Survey({}, {})
    entries = entries_in(folder)
    if RECEIPT_FILE in entries and not Receipt.read(folder / RECEIPT_FILE):
        raise not_ours(folder / RECEIPT_FILE)
    listed = finished_files(folder, entries)
    if inner := folders_of([*target.names, *listed]):
        entries = entries_in(folder, inner)
    listed = {name: proof for name, proof in listed.items() if name in entries}
    needed = target.needs(entries)
    for name in sorted(needed - listed.keys() - _unfinished_files(folder, record, entries)):
        raise not_ours(folder / name)
    for name in sorted(needed & listed.keys() - {VOCABULARY_FILE}):  # an export has one too
        if listed[name].kind != kind:
            raise InputError(f"{folder} holds another kind of {name}: name another folder")
    # A folder may hold several GGUF files, each of which is an output.
    old = {
        name: proof
        for name, proof in listed.items()
        if name in needed or (proof.kind == kind and kind != Output.GGUF)
    }
    # A run that was stopped after it had published may be run again: see `Publication.publish`.
    if not target.overwrite and not (record and record.is_published and record.kind == kind):
        if old:
            raise already_holds(folder, target.names[-1] if target.names[-1] in old else min(old))
        if not record and not all(entry.path.name.startswith(".") for entry in entries.values()):
            raise InputError(f"{folder} is not empty: name another folder, or use --overwrite")
    if checksums is None:
        return Survey({}, {})
    unchanged = proven(old, entries, checksums)
    for name in sorted(needed & old.keys() - unchanged.keys()):
        raise changed(folder / name)
    others = {name: proof for name, proof in listed.items() if name not in old}
    adopted = checksums.of({name: entries[name] for name in others if not others[name].sha256})
    return Survey(unchanged, others | {n: Proof(others[n].kind, s) for n, s in adopted.items()})


def _unfinished_files(
    folder: StoragePath, record: ClaimRecord | None, entries: dict[str, Entry]
) -> set[str]:
    receipts = unfinished_receipts(folder, record, entries) if record else {}
    return {name for receipt in receipts.values() for name in in_place(receipt, entries)}


def in_place(receipt: Receipt, entries: dict[str, Entry]) -> list[str]:
    """List the files of an unfinished job's receipt that are there, whole or damaged."""
    files = receipt.files
    return [n for n in files if n in entries and files[n].may_be_damaged_as(entries[n])]


def already_holds(folder: StoragePath, name: str) -> InputError:
    return InputError(f"{folder} already holds {name}: use --overwrite to replace it")
