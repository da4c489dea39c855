"""What the HTML reports share: each is one file with no script, which loads nothing."""

from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from cnfmce._base.errors import InputError
from cnfmce._base.files import PathLike, StoragePath, as_path
from cnfmce._base.outputs.names import Output
from cnfmce._base.outputs.single_files import BLANK_SEAL, check_file, write_file
from cnfmce._base.text import printable


def render(package: str, **values: Any) -> str:
    """Render the package's templates/report.html.

    Every string is escaped, control characters too.
    """
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("cnfmce._evaluation.report")]),
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html").render(values, seal=BLANK_SEAL)


def report_file(name: PathLike | None) -> StoragePath | None:
    """Return where a report goes. It may replace an earlier report, and nothing else."""
    if name is None:
        return None
    try:
        check_file(as_path(name), Output.REPORT)
    except InputError as error:
        raise InputError(f"--html takes the name of the report to write. {error}") from None
    return as_path(name)


def write_report(file: StoragePath, html: str) -> None:
    write_file(file, Output.REPORT, html.encode())
