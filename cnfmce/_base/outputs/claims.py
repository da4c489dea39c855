"""One run's hold on a folder. A later run takes it over, and the earlier one then writes no more.

So a killed run leaves no lock behind: only drafts, which the next one clears.
"""

import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any, BinaryIO

from cnfmce._base.errors import CnfmceError, InputError
from cnfmce._base.files import RemotePath, StoragePath, map_requests
from cnfmce._base.outputs.names import (
    MANIFEST_FILE,
    MARKER_FILE,
    REPLACED,
    SHARD_FILE,
    STAGED,
    VOCABULARY_FILE,
    Output,
    final_name,
    hidden,
    is_hidden,
)
from cnfmce._base.outputs.ownership import (
    MARKER_START,
    RESUMABLE,
    Marker,
    own_files,
    read_marker,
    start_of,
)

_ENDS_SHARDS = (MANIFEST_FILE, Output.SHARDS)  # while it is there, readers trust the shards


def check_folder(
    folder: StoragePath, kind: Output, names: Sequence[str], *, overwrite: bool
) -> list[str]:
    """Refuse a folder in which files with these names cannot be written. The last ends the output.

    The result is the files there that are of this kind, which are ours to replace.
    """
    folder.check_writable()
    present, wanted = (
        set(sizes_in(folder, [*names, *own_files(folder, folder.names())])),
        set(names),
    )
    own, marker = own_files(folder, present, wanted), read_marker(folder)
    for name in sorted(present):
        final = final_name(name)
        if final in wanted or name == MARKER_FILE or (kind == Output.SHARDS and _is_shard(final)):
            if name not in own:
                raise not_ours(folder / name)
            is_shared = is_hidden(name) or (name, own[name]) == (VOCABULARY_FILE, Output.VOCABULARY)
            if own[name] != kind and not is_shared:
                raise InputError(f"{folder} holds another kind of {name}: name another folder")
    if marker and marker.kind in RESUMABLE and marker.kind != kind:
        raise InputError(f"{folder} holds unfinished {marker.kind}: name another folder")
    ours = sorted(name for name in present if own.get(name) == kind and name != MARKER_FILE)
    if not overwrite:
        if marker and marker.replaced:
            raise InputError(
                f"a run was stopped while it replaced {folder}: run it with --overwrite"
            )
        if names[-1] in present:
            raise InputError(f"{folder} already holds {names[-1]}: use --overwrite to replace it")
        if not marker and not all(map(is_hidden, present.difference(ours))):
            raise InputError(f"{folder} is not empty: name another folder, or use --overwrite")
    return ours


def _is_shard(name: str) -> bool:
    """Of any format and number, since a reader's pattern would take it for one of ours."""
    return bool(SHARD_FILE.fullmatch(name))


def not_ours(file: StoragePath) -> InputError:
    return InputError(
        f"{file} was not written by cnfmce, so it is never replaced, even with --overwrite: "
        "move it away, or write somewhere else"
    )


def sizes_in(folder: StoragePath, names: Iterable[str] = ()) -> dict[str, int]:
    """Of all that the folder holds, and those of its subfolders in which the names lie."""
    sizes = {child.path.name: child.size for child in folder.children()}
    for inner in _folders_of(names):
        sizes |= {f"{inner}/{c.path.name}": c.size for c in (folder / inner).children()}
    return sizes


def _folders_of(names: Iterable[str]) -> set[str]:
    return {
        str(folder) for name in names if "/" in name for folder in PurePosixPath(name).parents[:-1]
    }


@dataclass(frozen=True)
class Claim:
    """It is small, so that it can go with each task."""

    folder: StoragePath
    run: str

    @classmethod
    def take(
        cls, folder: StoragePath, kind: Output, names: Sequence[str], *, overwrite: bool
    ) -> "Claim":
        """As `check_folder`. What a stopped run left half done is then undone."""
        ours = check_folder(folder, kind, names, overwrite=overwrite)
        before = read_marker(folder) or Marker("", kind)
        inherited = before.names if before.kind == kind or kind not in RESUMABLE else []
        claim = cls(folder, uuid.uuid4().hex)
        listed = sorted({*names, *map(final_name, ours), *inherited})
        marker = replace(before, run=claim.run, kind=kind, names=listed)
        (folder / MARKER_FILE).write(marker.to_bytes())
        claim._undo_publishing()
        may_resume = kind in RESUMABLE
        claim.remove(name for name in claim._drafts() if not (may_resume and name.endswith(STAGED)))
        return claim

    def is_held(self) -> bool:
        return start_of(self.folder / MARKER_FILE).startswith(MARKER_START + self.run.encode())

    def confirm(self) -> None:
        if not self.is_held():
            raise CnfmceError(f"another run has taken over {self.folder}")

    def create(self, name: str) -> AbstractContextManager[BinaryIO]:
        """The file appears whole, and only if the claim still holds then."""
        self.confirm()
        return (self.folder / name).create(self.confirm)

    def write(self, name: str, data: bytes) -> None:
        with self.create(name) as file:
            file.write(data)

    def remove(self, names: Iterable[str]) -> None:
        def remove_file(file: StoragePath) -> None:
            self.confirm()
            file.remove()

        map_requests(remove_file, [self.folder / name for name in names])

    def write_files(self, files: Mapping[str, bytes]) -> None:
        for name, data in files.items():
            self.write(hidden(name, STAGED), data)
        self.publish(list(files))

    def publish(self, names: Sequence[str]) -> None:
        """Put the staged files in the place of the old output, which comes back if that fails."""
        marker = self.marker()
        assert marker.kind
        ours = check_folder(self.folder, marker.kind, names, overwrite=True)
        old = {name for name in ours if not is_hidden(name)}
        old |= {name for name in names if name == VOCABULARY_FILE and (self.folder / name).exists()}
        # The manifest vouches for the rest, so it goes before them and comes back after them.
        replaced = sorted(old, key=lambda name: (name != VOCABULARY_FILE, name != MANIFEST_FILE))
        listed = sorted({*marker.names, *replaced})
        self._mark(names=listed, added=list(names), replaced=replaced)
        try:
            for name in replaced:
                self._set_aside(
                    name, may_stay=name in names and (name, marker.kind) != _ENDS_SHARDS
                )
            for name in names:
                self._move(hidden(name, STAGED), name)
            self._mark(added=[], replaced=[])
        except BaseException:
            with suppress(CnfmceError, OSError):  # or else the next run does it
                self._undo_publishing()
            raise

    def release(self) -> None:
        """End the claim, unless it is lost, or is still needed to put an old output back."""
        if self.is_held() and not self.marker().added:
            self.remove(self._drafts())
            for inner in sorted(_folders_of(self.marker().names), reverse=True):
                (self.folder / inner).remove_if_empty()
            self.remove([MARKER_FILE])

    @contextmanager
    def kept_for_resuming(self) -> Iterator[None]:
        """If the block fails, the claim stays to vouch for its work, unless there is none."""
        try:
            yield
        except BaseException:
            with suppress(CnfmceError, OSError):
                if self.folder.names() == {MARKER_FILE}:
                    self.release()
                    self.folder.remove_if_empty()
            raise

    def _set_aside(self, name: str, *, may_stay: bool) -> None:
        """A file that may stay until it is overwritten is copied, where that is cheap.

        So a server can go on loading a vocabulary. And on an object store, where a run may stall
        between a check of its claim and its next request, that request deletes nothing.
        """
        file, aside = self.folder / name, hidden(name, REPLACED)
        if may_stay and isinstance(file, RemotePath):
            self.confirm()
            file.copy_to(RemotePath((self.folder / aside).location))
            if not self.is_held():
                (self.folder / aside).remove()
        elif may_stay and name == VOCABULARY_FILE:
            self.write(aside, file.read())
        else:
            self._move(name, aside)

    def _undo_publishing(self) -> None:
        marker = self.marker()
        if not marker.added:
            return
        present = sizes_in(self.folder, marker.names)
        for name in reversed(marker.added):
            if name in present and hidden(name, STAGED) not in present:
                self._move(name, hidden(name, STAGED))
        for name in reversed(marker.replaced):
            if hidden(name, REPLACED) in present:
                self._move(hidden(name, REPLACED), name)
        self._mark(added=[], replaced=[])

    def _drafts(self) -> list[str]:
        listed = {*self.marker().names, MARKER_FILE}
        present = sizes_in(self.folder, listed)
        return [name for name in present if name not in listed and final_name(name) in listed]

    def _move(self, name: str, to: str) -> None:
        self.confirm()
        (self.folder / name).move_to(self.folder / to)

    def marker(self) -> Marker:
        marker = read_marker(self.folder)
        self.confirm()
        assert marker
        return marker

    def _mark(self, **changes: Any) -> None:
        self.write(MARKER_FILE, replace(self.marker(), **changes).to_bytes())


def remove_output(folder: StoragePath, wanted: Collection[str] = ()) -> None:
    """Remove our files, each before whatever vouches for it, and the folder if that was all."""
    own = own_files(folder, sizes_in(folder), wanted)
    for name in sorted(own, key=lambda name: (name == MARKER_FILE, name == MANIFEST_FILE)):
        (folder / name).remove()
    folder.remove_if_empty()
