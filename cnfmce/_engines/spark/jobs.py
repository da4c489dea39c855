"""Running one Spark job, with its progress shown and its failure explained."""

import json
import logging
import re
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from py4j.protocol import Py4JError
from pyspark import RDD, SparkContext

from cnfmce._base.errors import CnfmceError, InputError

log = logging.getLogger(__name__)

_MARK = "cnfmce-error="
_LOG_EVERY = 60  # seconds


@contextmanager
def errors_for_the_driver() -> Iterator[None]:
    """Spark hands a task's error on as text, so ours are marked to be found in it."""
    try:
        yield
    except CnfmceError as error:
        raise RuntimeError(_MARK + json.dumps([error.exit_status, str(error)])) from None


def collect(rdd: "RDD[Any]", title: str) -> list[Any]:
    context, done = rdd.context, threading.Event()
    group = context.getLocalProperty("spark.jobGroup.id")
    own_group = group or f"cnfmce-{uuid.uuid4().hex}"  # a caller's group must stay cancellable
    description = context.getLocalProperty("spark.job.description")
    context.setLocalProperty("spark.jobGroup.id", own_group)
    context.setLocalProperty("spark.job.description", title)
    log.info(title, extra={"progress": (title, 0, None)})
    watcher = threading.Thread(target=_watch, args=(context, own_group, title, done), daemon=True)
    watcher.start()
    try:
        return rdd.collect()
    except Exception as error:
        raise _explained(error) from error
    finally:
        done.set()
        watcher.join(5)
        log.debug(title, extra={"progress": None})
        with suppress(Py4JError, OSError):
            context.setLocalProperty("spark.jobGroup.id", group)  # type: ignore[arg-type]
            context.setLocalProperty("spark.job.description", description)  # type: ignore[arg-type]


def _watch(context: SparkContext, group: str, title: str, done: threading.Event) -> None:
    tracker, logged = context.statusTracker(), time.monotonic()
    with suppress(Py4JError, OSError):  # the job's own error says more than ours would
        while not done.wait(0.5):
            jobs = tracker.getJobIdsForGroup(group)
            job = tracker.getJobInfo(max(jobs)) if len(jobs) else None
            stages = [s for s in map(tracker.getStageInfo, job.stageIds if job else []) if s]
            finished = sum(stage.numCompletedTasks for stage in stages)
            total = sum(stage.numTasks for stage in stages)
            level = logging.DEBUG
            if time.monotonic() - logged > _LOG_EVERY:
                level, logged = logging.INFO, time.monotonic()
            extra = {"progress": (title, finished, total or None)}
            log.log(level, "%s: %d of %d tasks", title, finished, total, extra=extra)


def _explained(error: Exception) -> CnfmceError:
    text = str(error)
    if marked := re.search(_MARK + r"(\[\d, .*\])", text):
        status, message = json.loads(marked[1])
        return (InputError if status == InputError.exit_status else CnfmceError)(message)
    if "No space left on device" in text or "Disk quota exceeded" in text:
        return CnfmceError(
            "a disk is full: free some space for the output, or point SPARK_LOCAL_DIRS at a "
            "larger scratch disk, and run the same command again"
        )
    if missing := re.search(r"No module named '(cnfmce|numpy|pyarrow)", text):
        return CnfmceError(f"the executors lack {missing[1]}: ship what `cnfmce bundle` builds")
    if "OutOfMemoryError" in text:
        return CnfmceError("Spark ran out of memory: raise spark.driver.memory or the executors'")
    causes = re.findall(r"(?m)^[\w.: ]*(?:Error|Exception): .*", text)
    return CnfmceError(f"a Spark job failed: {(causes[-1] if causes else text)[:600]}")
