"""Training through Spark Connect beside classic Spark, with both sessions already started."""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from common import parser, print_table
from pyspark.sql import SparkSession
from pyspark.sql.connect.session import SparkSession as ConnectSession

import cnfmce

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from connect_server import connect_server

SIZE, ROUNDS = 250_000, 3

if __name__ == "__main__":
    corpus = parser(__doc__).parse_args().corpus.resolve()
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    properties = {"spark.driver.memory": "2g", "spark.driver.extraJavaOptions": "-XX:+UseG1GC"}
    classic = SparkSession.builder.master("local[2]").config(map=properties).getOrCreate()
    with (
        tempfile.TemporaryDirectory() as folder,
        connect_server(Path(folder), **properties) as url,
    ):
        sessions = {"classic": classic, "Connect": ConnectSession.builder.remote(url).create()}
        seconds: dict[str, list[float]] = {name: [] for name in sessions}
        fingerprints = {}
        for session in sessions.values():  # so that each has started its workers
            cnfmce.train(corpus / "heldout/en", 1000, session)
        for _ in range(ROUNDS):
            for name, session in sessions.items():
                started = time.perf_counter()
                fingerprints[name] = cnfmce.train(corpus / "train/en", SIZE, session).fingerprint
                seconds[name].append(time.perf_counter() - started)
        sessions["Connect"].stop()
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    print_table(
        ["session", "seconds", "ratio", "fingerprint"],
        (
            [name, f"{median:.1f}", f"{median / medians['classic']:.2f}", fingerprints[name][:8]]
            for name, median in medians.items()
        ),
    )
