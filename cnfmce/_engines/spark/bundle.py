"""The archive that gives executors cnfmce. `--py-files` cannot carry a compiled module."""

import zipfile
from collections.abc import Iterator
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path

from cnfmce._base.errors import InputError
from cnfmce._base.files import StoragePath
from cnfmce._base.outputs.names import Output
from cnfmce._base.outputs.publishing import check_file, writing_file

_NEEDED_BY_TASKS = ("numpy", "pyarrow")


def write_bundle(output: StoragePath, *, with_libraries: bool, overwrite: bool) -> None:
    if not output.name.endswith(".zip"):
        raise InputError(f"{output} must end in .zip, or Spark will not unpack it")
    check_file(output, Output.BUNDLE)
    if output.exists() and not overwrite:
        raise InputError(f"{output} exists: use --overwrite to replace it")
    with (
        writing_file(output, Output.BUNDLE) as file,
        zipfile.ZipFile(file, "w", strict_timestamps=False) as archive,
    ):
        for path, name in _contents(with_libraries):
            if path.is_file() and not {"..", "__pycache__", "tests"} & set(name.parts):
                archive.write(path, name, zipfile.ZIP_DEFLATED, compresslevel=1)


def _contents(with_libraries: bool) -> Iterator[tuple[Path, Path]]:
    package = Path(str(files("cnfmce")))
    for path in sorted(package.rglob("*")):
        yield path, path.relative_to(package.parent)
    for library in _NEEDED_BY_TASKS if with_libraries else ():
        for name in distribution(library).files or ():
            yield Path(name.locate()), Path(name)
