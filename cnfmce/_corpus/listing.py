"""From the names that a user gives to the files behind them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from cnfmce._base.errors import InputError
from cnfmce._base.files import Entry, StoragePath, as_path

_GLOB = re.compile(r"[*?[]")
_BOOKKEEPING = re.compile(
    r"_(SUCCESS|(common_)?metadata|temporary|spark_metadata|delta_log|(committed|started)_.*)"
    r"|.*\.crc|.*_\$folder\$|__MACOSX|Thumbs\.db|desktop\.ini"
)


@dataclass
class Listing:
    """Files by their real path, so that a file named twice is read once."""

    files: dict[StoragePath, Entry] = field(default_factory=dict)
    named: set[StoragePath] = field(default_factory=set)  # asked for by name, so never passed over
    skipped: dict[str, str] = field(default_factory=dict)
    _folders: set[StoragePath] = field(default_factory=set)

    def add(self, entry: Entry, *, named: bool) -> None:
        name, real = entry.path.name, entry.path.real()
        if not named and name.startswith("."):
            self.skipped[entry.path.location] = "hidden"
        elif not named and _BOOKKEEPING.fullmatch(name):
            self.skipped[entry.path.location] = "marker or checksum"
        elif not entry.is_folder:
            if named:
                self.named.add(entry.path)
                self.skipped.pop(entry.path.location, None)
            if named or real not in self.files:
                self.files[real] = entry
        elif real not in self._folders:
            self._folders.add(real)
            for child in entry.path.children():
                self.add(child, named=False)


def list_files(paths: Sequence[str]) -> Listing:
    listing = Listing()
    for path in paths:
        if entry := as_path(path).entry():  # a name that exists is never taken for a pattern
            listing.add(entry, named=True)
            continue
        matches = list(_glob(as_path(path))) if _GLOB.search(path) else []
        if not matches:
            raise InputError(f"{path} {'matches no file' if '*' in path else 'does not exist'}")
        for match in matches:
            listing.add(match, named=False)
    return listing


def _glob(pattern: StoragePath) -> Iterator[Entry]:
    if entry := pattern.entry():
        yield entry
    elif _GLOB.search(pattern.location.split("://")[-1].partition("/")[2]):
        for parent in _glob(pattern.parent):
            if not parent.is_folder:
                continue
            if pattern.name == "**":
                yield from _folders_from(parent, set())
            elif exact := (parent.path / pattern.name).entry():
                yield exact
            else:
                children = parent.path.children()
                yield from (item for item in children if fnmatchcase(item.path.name, pattern.name))


def _folders_from(folder: Entry, seen: set[StoragePath]) -> Iterator[Entry]:
    if folder.path.real() in seen:
        return
    seen.add(folder.path.real())
    yield folder
    for child in folder.path.children():
        name = child.path.name
        if child.is_folder and not name.startswith(".") and not _BOOKKEEPING.fullmatch(name):
            yield from _folders_from(child, seen)
