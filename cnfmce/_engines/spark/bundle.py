"""The archive that gives executors cnfmce. `--py-files` cannot carry a compiled module."""

import zipfile
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path

import cnfmce
from cnfmce._base.errors import InputError
from cnfmce._base.files import StoragePath

_NEEDED_BY_TASKS = ("numpy", "pyarrow")


def write_bundle(output: StoragePath, *, with_libraries: bool, overwrite: bool) -> None:
    if not output.name.endswith(".zip"):
        raise InputError(f"{output} must end in .zip, or Spark will not unpack it")
    if output.exists() and not overwrite:
        raise InputError(f"{output} exists: use --overwrite to replace it")
    if output.exists() and not _is_bundle(output):
        raise InputError(f"{output} is not a bundle, so it is not replaced: name another file")
    with output.create() as file, zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
        for path, name in _contents(with_libraries):
            if path.is_file() and not {"..", "__pycache__", "tests"} & set(name.parts):
                archive.write(path, name, zipfile.ZIP_DEFLATED, compresslevel=1)


def _is_bundle(path: StoragePath) -> bool:
    try:
        with path.open() as file:
            return "cnfmce/__init__.py" in zipfile.ZipFile(file).namelist()
    except zipfile.BadZipFile:
        return False


def _contents(with_libraries: bool) -> Iterator[tuple[Path, Path]]:
    package = Path(cnfmce.__file__).parent
    for path in sorted(package.rglob("*")):
        yield path, path.relative_to(package.parent)
    for library in _NEEDED_BY_TASKS if with_libraries else ():
        for name in distribution(library).files or ():
            yield Path(name.locate()), Path(name)
