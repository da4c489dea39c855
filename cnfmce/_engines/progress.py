"""A job's progress, as log records that the command line turns into a bar or into lines."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 60


@contextmanager
def showing_progress(title: str, unit: str = "tasks") -> Iterator[Callable[[int, int], None]]:
    """Call the result with how many are done, and how many there are."""
    last_line = time.monotonic()

    def show(done: int, total: int) -> None:
        nonlocal last_line
        level = logging.DEBUG
        if time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            level, last_line = logging.INFO, time.monotonic()
        extra = {"progress": (title, done, total or None)}
        log.log(level, "%s: %d of %d %s", title, done, total, unit, extra=extra)

    log.info(title, extra={"progress": (title, 0, None)})
    try:
        yield show
    finally:
        log.debug(title, extra={"progress": None})
