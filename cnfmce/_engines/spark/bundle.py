"""The archive that gives executors cnfmce. `--py-files` cannot carry a compiled module."""

import io
import zipfile
from collections.abc import Iterator, Sequence
from importlib.metadata import Distribution, PackageNotFoundError, distribution
from importlib.resources import files
from pathlib import Path

from packaging.requirements import Requirement

from cnfmce._base.errors import InputError
from cnfmce._base.files import StoragePath
from cnfmce._base.outputs.names import Output
from cnfmce._base.outputs.single_files import BLANK_SEAL, check_file, write_file

NEEDED_BY_TASKS = ("numpy", "pyarrow")


def write_bundle(output: StoragePath, libraries: Sequence[str] = (), *, overwrite: bool) -> None:
    if not output.name.endswith(".zip"):
        raise InputError(f"{output} must end in .zip, or Spark will not unpack it")
    check_file(output, Output.BUNDLE)
    if output.exists() and not overwrite:
        raise InputError(f"{output} exists: use --overwrite to replace it")
    installed = _with_requirements(libraries)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", strict_timestamps=False) as archive:
        archive.comment = BLANK_SEAL.encode()
        for path, name in _contents(installed):
            if path.is_file() and not {"..", "__pycache__", "tests"} & set(name.parts):
                archive.write(path, name, zipfile.ZIP_DEFLATED, compresslevel=1)
    write_file(output, Output.BUNDLE, buffer.getvalue())


def _contents(libraries: Sequence[Distribution]) -> Iterator[tuple[Path, Path]]:
    package = Path(str(files("cnfmce")))
    for path in sorted(package.rglob("*")):
        yield path, path.relative_to(package.parent)
    for library in libraries:
        for name in library.files or ():
            yield Path(name.locate()), Path(name)


def _with_requirements(names: Sequence[str]) -> list[Distribution]:
    found: dict[str, Distribution] = {}
    wanted = list(names)
    while wanted:
        try:
            library = distribution(name := wanted.pop())
        except (PackageNotFoundError, ValueError):
            raise InputError(f"the bundle needs {name}: run `pip install {name}`") from None
        if library.name not in found:
            found[library.name] = library
            needs = map(Requirement, library.requires or ())
            wanted += [n.name for n in needs if not n.marker or n.marker.evaluate({"extra": ""})]
    return list(found.values())
