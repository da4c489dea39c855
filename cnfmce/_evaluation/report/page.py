"""What the HTML reports share: each is one file with no script, which loads nothing."""

import os
from collections.abc import Iterable
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from cnfmce._base.errors import InputError
from cnfmce._base.files import LocalPath, StoragePath, as_path
from cnfmce._base.settings import Source
from cnfmce._base.text import printable

# Every report since the first release starts so.
_START_OF_REPORT = (
    b'<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
    b'<meta http-equiv="Content-Security-Policy" '
    b"content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    b'<meta name="viewport" content="width=device-width, initial-scale=1">\n<title>'
)


def render(package: str, **values: Any) -> str:
    """The package's templates/report.html. Every string is escaped, control characters too."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("cnfmce._evaluation.report")]),
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html").render(values)


def report_file(
    name: str | None, inputs: Iterable[str], sources: Iterable[Source]
) -> StoragePath | None:
    """Where a report goes. It may replace an earlier report or an empty file, and nothing else."""
    if name is None:
        return None
    file = as_path(name)
    cure = "--html takes the name of the report to write, such as report.html"
    paths = [*inputs, *(path for source in sources for path in source.paths)]
    if any(file.real() == as_path(path).real() for path in paths):
        raise InputError(f"{name} is an input, which a report never replaces: {cure}")
    if file.exists() and not _may_replace(file):
        raise InputError(f"{name} exists and is not a cnfmce report, so it is kept: {cure}")
    if isinstance(file, LocalPath):
        file.parent.names_in_output()  # refuses a folder that cannot be written to
    return file


def _may_replace(file: StoragePath) -> bool:
    entry = file.entry()
    is_device = isinstance(file, LocalPath) and not os.path.isfile(file.location)
    if entry is None or entry.is_folder or is_device:
        return False
    with file.open() as opened:
        start = opened.read(len(_START_OF_REPORT))
    return start == _START_OF_REPORT or (not start and file.name.lower().endswith(".html"))
