"""The command line. Each command imports what it needs, so that `encode` never loads Spark."""

import atexit
import errno
import gc
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from cnfmce._base.errors import CnfmceError, InputError
from cnfmce._base.version import __version__
from cnfmce._cli.commands import demo, encode, judging, making, review, shipping, store
from cnfmce._cli.console import logging_to_stderr, whole_writes_to_stdout

log = logging.getLogger(__name__)
_COMMANDS = (
    demo.demo, making.train, making.refilter, making.grow, encode.encode, encode.decode,
    judging.scan, judging.evaluate, judging.trial, review.inspect, review.diff, shipping.export,
    shipping.tokenize, store.rebuild, store.versions, store.rollback, shipping.bundle,
)  # fmt: skip
_INTERRUPTED = 130  # Typer's status for it
_BAD_PATHS = (
    FileNotFoundError,
    FileExistsError,
    IsADirectoryError,
    NotADirectoryError,
    PermissionError,
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"cnfmce {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    """Train and use CNF-MCE tokenizers.

    Exit status: 0 done, 2 bad usage or input, 3 a quality gate refused, 1 anything else.
    """


def _app_for(arguments: Sequence[str]) -> typer.Typer:
    """Build only the command that is named, since Typer takes a while over each flag."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_options)
    for command in [named for named in _COMMANDS if named.__name__ in arguments[:1]] or _COMMANDS:
        app.command()(command)
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    # pydantic would search every installed package for plug-ins, of which we need none.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    atexit.register(gc.freeze)  # or Python searches every library's objects for cycles as it exits
    if arguments is None and sys.argv[1:2] in (["grow"], ["export"], ["tokenize"]):
        _hide_torch()
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with logging_to_stderr():
            sys.exit(_run(sys.argv[1:] if arguments is None else arguments))
    finally:
        signal.signal(signal.SIGTERM, before)


def _hide_torch() -> None:
    """transformers would take seconds to import it, though its tokenizers need none of it."""
    sys.modules.setdefault("torch", None)  # type: ignore[arg-type]
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")  # that it is missing


def _run(arguments: Sequence[str]) -> int:
    try:
        with whole_writes_to_stdout():
            _app_for(arguments)(arguments, prog_name="cnfmce")
    except SystemExit as ending:
        if ending.code != _INTERRUPTED:
            return int(ending.code or 0)
        log.error("interrupted; the same command resumes a training or tokenizing run, or a trial")
    except CnfmceError as error:
        if os.environ.get("CNFMCE_DEBUG"):
            raise
        log.error(error)
        return error.exit_status
    except BrokenPipeError:
        pass  # the reader has had enough, as `head` does
    except OSError as error:
        log.error(_explain(error))
        return InputError.exit_status if isinstance(error, _BAD_PATHS) else 1
    except MemoryError:
        log.error("out of memory: docs/guides/cluster.md says how much a job needs")
    return 1


def _explain(error: OSError) -> str:
    message = str(error.strerror or error)
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        message += ". The disk is full: free some space and run the same command again"
    return f"{error.filename}: {message}" if error.filename else message
