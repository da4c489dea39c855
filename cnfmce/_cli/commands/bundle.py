"""The bundle command."""

import logging
import sys
from typing import Annotated

from typer import Option

from cnfmce._base.files import as_path, without_secrets
from cnfmce._cli.options import Overwrite

log = logging.getLogger(__name__)


def bundle(
    output: Annotated[str, Option("--output", "-o", metavar="FILE")] = "cnfmce-bundle.zip",
    libraries: Annotated[bool, Option(help="Include NumPy and PyArrow.")] = True,
    overwrite: Overwrite = False,
    library: Annotated[
        list[str] | None,
        Option("--with", metavar="NAME", help="Include this installed library too. Repeatable."),
    ] = None,
) -> None:
    """Build the archive to ship to executors that do not have cnfmce installed."""
    from cnfmce._engines.spark.bundle import NEEDED_BY_TASKS, write_bundle

    names = [*(NEEDED_BY_TASKS if libraries else ()), *(library or ())]
    write_bundle(as_path(output), names, overwrite=overwrite)
    log.info("executors need this platform and Python %d.%d", *sys.version_info[:2])
    print(f"--archives {without_secrets(output)}#deps --conf spark.executorEnv.PYTHONPATH=deps")
