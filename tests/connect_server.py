"""A real Spark Connect server on loopback, in its own process, whose workers lack cnfmce."""

import os
import subprocess
import sys
import sysconfig
import venv
from contextlib import contextmanager

from support import free_port, is_listening, wait_for


@contextmanager
def connect_server(folder, **properties):
    """Yields its URL."""
    port = free_port()
    venv.create(folder / "workers")  # it sees our libraries, but not the hook that finds cnfmce
    next(folder.glob("workers/lib/*/site-packages")).joinpath("a.pth").write_text(
        sysconfig.get_path("purelib")
    )
    properties = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "2g",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.ui.enabled": "false",
        **properties,
    }
    command = [f"{os.path.dirname(sys.executable)}/spark-submit", "--master", "local[2,4]"]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    command += [
        word for name, value in properties.items() for word in ("--conf", f"{name}={value}")
    ]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= {
        "PYSPARK_PYTHON": str(folder / "workers/bin/python"),
        "SPARK_HOME": f"{sysconfig.get_path('purelib')}/pyspark",
        "SPARK_LOCAL_IP": "127.0.0.1",
    }
    with (
        open(folder / "server.log", "w") as log,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log) as server,
    ):
        try:
            wait_for(lambda: server.poll() is not None or is_listening(port))
            assert server.poll() is None, (folder / "server.log").read_text()
            yield f"sc://127.0.0.1:{port}"
        finally:
            server.kill()  # its own shutdown may wait for a task that was cancelled
