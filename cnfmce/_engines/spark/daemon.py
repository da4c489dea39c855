"""What a local Spark runs to start its Python workers: pyspark's own daemon, started faster.

Spark puts pyspark.zip first on their path. It holds no bytecode, so all of pyspark is compiled
for each job, and its index is read again before each task. The installed copy has neither fault.
"""

import runpy
import sys

_ARCHIVES = (".zip", ".jar")

if __name__ == "__main__":
    sys.path.sort(key=lambda entry: entry.endswith(_ARCHIVES))
    sys.path_importer_cache.clear()
    runpy.run_module("pyspark.daemon", run_name="__main__", alter_sys=True)
