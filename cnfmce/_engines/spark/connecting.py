"""A session with a Spark Connect server, which gives up when the server is gone."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import grpc
from pyspark.errors import PySparkException
from pyspark.sql.connect.client import DefaultChannelBuilder
from pyspark.sql.connect.client.retries import DefaultPolicy
from pyspark.sql.connect.session import SparkSession

from cnfmce._base.errors import CnfmceError, InputError

_PATIENCE_SECONDS = 15.0
_LONGEST_WAIT_MS = 2000  # between two attempts
_SECONDS_BETWEEN_OUTAGES = 5
_SECONDS_BETWEEN_LOOKS = 0.05  # one long wait can sleep through a signal


@contextmanager
def session_at(url: str, properties: dict[str, Any]) -> Iterator[Any]:
    _check_server(url)
    with SparkSession.builder.remote(url).config(map=properties).create() as session:
        session.client.set_retry_policies([_Patience(max_backoff=_LONGEST_WAIT_MS)])
        yield session


def _check_server(url: str) -> None:
    try:
        builder = DefaultChannelBuilder(url)
    except (PySparkException, ValueError) as error:
        raise InputError(f"{url} is not the URL of a Spark Connect server: {error}") from None
    # The channel closes once gRPC's watcher lets go of it. Closing it here may crash that thread.
    ready = grpc.channel_ready_future(builder.toChannel())
    deadline = time.monotonic() + _PATIENCE_SECONDS
    try:
        while not ready.done():
            if time.monotonic() > deadline:
                raise CnfmceError(
                    f"no Spark Connect server answers at {builder.endpoint}: start it, or "
                    "correct --remote or SPARK_REMOTE"
                )
            time.sleep(_SECONDS_BETWEEN_LOOKS)
    finally:
        ready.cancel()


class _Patience(DefaultPolicy):
    """This policy makes all requests share one short wait. pyspark retries each for ten minutes."""

    _first_failure = _last_failure = -math.inf

    def can_retry(self, e: BaseException) -> bool:
        if not super().can_retry(e):
            return False
        if isinstance(e, grpc.Call) and e.trailing_metadata():  # it is there, and asks us to wait
            return True
        now = time.monotonic()
        if now - self._last_failure > _SECONDS_BETWEEN_OUTAGES:
            self._first_failure = now
        self._last_failure = now
        return now - self._first_failure < _PATIENCE_SECONDS
