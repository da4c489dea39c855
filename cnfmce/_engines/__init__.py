"""Where work runs: on threads or on Spark. Nothing outside this folder knows Spark."""

from contextlib import AbstractContextManager
from typing import Any

from cnfmce._base.errors import InputError
from cnfmce._base.settings import Resources
from cnfmce._engines.protocol import Engine


def open_engine(resources: Resources, session: Any = None) -> AbstractContextManager[Engine]:
    """The engine that the settings ask for. `session` is a caller's own SparkSession.

    Open it before planning a job: under spark-submit, a cluster waits only briefly for a session.
    """
    if resources.spark or session is not None:
        from cnfmce._engines.spark.engine import spark_engine

        return spark_engine(resources, session)
    if resources.master and not resources.master.startswith("local"):
        raise InputError(f"--no-spark runs in this process, so it cannot use {resources.master}")
    from cnfmce._engines.threads import thread_engine

    return thread_engine(resources)


def session_of(corpus: Any) -> Any:
    """The session of a Spark DataFrame, or None for any other corpus."""
    return getattr(corpus, "sparkSession", None)
