"""How many cores a job will have, by its configuration.

Spark's own `defaultParallelism` counts the executors that have registered so far, so it would make
the number of tasks depend on a race.
"""

import re
from collections.abc import Mapping

from cnfmce._base.limits import local_cores

_UNSTATED_CORES = 32  # a standalone job without spark.cores.max takes whatever the cluster has


def configured_cores(properties: Mapping[str, str]) -> int:
    master = properties.get("spark.master", "")
    if "spark.default.parallelism" in properties:
        return int(properties["spark.default.parallelism"])
    if found := re.match(r"local-cluster\[\s*(\d+)\s*,\s*(\d+)", master):
        return int(found[1]) * int(found[2])
    if master.startswith("local"):
        return local_cores(master)
    if "spark.cores.max" in properties:
        return int(properties["spark.cores.max"])
    executors = properties.get("spark.executor.instances")
    if properties.get("spark.dynamicAllocation.enabled", "").lower() == "true":
        executors = properties.get("spark.dynamicAllocation.maxExecutors")
    if executors and int(executors):
        return int(executors) * int(properties.get("spark.executor.cores", 1))
    return _UNSTATED_CORES
