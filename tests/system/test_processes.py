"""Whole commands in their own processes: signals, a standalone cluster, and S3."""

import json
import os
import signal
import subprocess
import sys
import time
import venv
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pyspark
import pytest
import yaml
from support import CNFMCE, ROOT, SAMPLED, contents_of, free_port, prose, wait_for, write_jsonl

import cnfmce
from cnfmce import Tokenizer
from cnfmce._base.files import as_path

SPARK_BIN = Path(pyspark.__file__).parent / "bin"


@contextmanager
def running(command, log, **environment):
    """A process that is ended, with all that it started, when the block is left."""
    with log.open("w") as output:
        process = psutil.Popen(
            list(map(str, command)),
            stdout=output,
            stderr=subprocess.STDOUT,
            env=os.environ | {"SPARK_LOCAL_IP": "127.0.0.1"} | environment,
            cwd=log.parent,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()


def wait_for_line(text, log, process):
    wait_for(lambda: text in log.read_text() or process.poll() is not None)
    assert text in log.read_text()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_ctrl_c_then_a_killed_driver_then_resuming(corpus, tok, tmp_path):
    (tmp_path / "slow.toml").write_text('buckets = [3, 4, 6, 8]\npreset = "paper"')
    log, output = tmp_path / "log", tmp_path / "v"
    command = [*CNFMCE, "train", corpus, "--output", output, "--vocab-size", 1000]
    command += ["--config", tmp_path / "slow.toml"]

    with running(command, log) as driver:
        wait_for_line("counting candidates of 4-4", log, driver)
        (jvm,) = driver.children()
        driver.send_signal(signal.SIGINT)
        assert driver.wait(60) == 1
        assert not is_alive(jvm)
    assert "interrupted" in log.read_text().splitlines()[-1]
    assert "Traceback" not in log.read_text()

    with running(command, log) as driver:
        wait_for_line("round 3 done", log, driver)
        (jvm,) = driver.children()
        driver.kill()
        wait_for(lambda: not is_alive(jvm))
    assert "resuming after round" in log.read_text()
    assert not output.exists()

    with running(command, log) as driver:
        assert driver.wait(200) == 0
    assert "counting candidates of 5-6" not in log.read_text()
    assert "WARN" not in log.read_text()
    assert Tokenizer.load(output).fingerprint == tok.fingerprint


@pytest.mark.parametrize("delay", [0, 0.7, 2])
def test_sigterm_while_spark_starts_leaves_no_process(corpus, tmp_path, delay):
    command = [*CNFMCE, "train", corpus, "--output", tmp_path / "v", "--vocab-size", 1000]
    with running(command, tmp_path / "log") as driver:
        wait_for(driver.children)
        time.sleep(delay)
        started = driver.children(recursive=True)
        driver.terminate()
        assert driver.wait(60) == 1
        wait_for(lambda: not any(map(is_alive, started)), 5)
    assert "interrupted" in (tmp_path / "log").read_text().splitlines()[-1]


def test_tokenize_killed_after_five_of_eight_shards(vocab, tmp_path):
    for number in range(8):
        write_jsonl(tmp_path / f"in/{number}.jsonl", prose(5, seed=number))
    tokenize = ["tokenize", vocab, tmp_path / "in", "--format", "datatrove", "--partitions", 8]
    tokenize = list(map(str, [*tokenize, "--output", tmp_path / "out"]))
    killed_at_the_sixth = """
import os, sys
from cnfmce._cli import main
def watch(event, details):
    if event == "os.rename" and details[1].endswith("tokens-00005.ds.index"):
        os.kill(os.getpid(), 9)
sys.addaudithook(watch)
main([*sys.argv[1:], "--no-spark", "--master", "local[1]"])
"""
    assert subprocess.run([sys.executable, "-c", killed_at_the_sixth, *tokenize]).returncode == -9
    finished = {file: file.stat().st_ino for file in tmp_path.glob("out/tokens-0000[0-4].*")}
    assert len(finished) == 15
    subprocess.run([*CNFMCE, *tokenize], check=True)  # Spark takes over from threads
    assert finished == {file: file.stat().st_ino for file in finished}
    cnfmce.tokenize(
        vocab, tmp_path / "in", tmp_path / "unbroken", "datatrove", partitions=8, spark=False
    )
    assert contents_of(tmp_path / "out") == contents_of(tmp_path / "unbroken")


@pytest.fixture
def cluster(tmp_path):
    """A master and two workers on loopback."""
    port = free_port()
    url = f"spark://127.0.0.1:{port}"
    environment = {"SPARK_DAEMON_JAVA_OPTS": "-XX:TieredStopAtLevel=1", "PYTHONPATH": ""}
    environment["SPARK_MASTER_OPTS"] = "-Dspark.master.rest.enabled=false"

    def daemon(name, kind, *options):
        command = [SPARK_BIN / "spark-class", f"org.apache.spark.deploy.{kind}"]
        command += ["--host", "127.0.0.1", "--webui-port", free_port(), *options]
        home = {"SPARK_HOME": str(SPARK_BIN.parent)}
        return running(command, tmp_path / f"{name}.log", **environment, **home)

    def worker(name):
        return daemon(name, "worker.Worker", "-c", 1, "-m", "1g", "-d", tmp_path / name, url)

    with daemon("master", "master.Master", "--port", port) as master:
        wait_for_line("ALIVE", tmp_path / "master.log", master)
        with worker("first") as first, worker("second") as second:
            wait_for(lambda: (tmp_path / "master.log").read_text().count("Registering worker") >= 2)
            yield url, [first, second]


def with_defaults(properties):
    """The guide's way to add properties to the cluster's own, for this version of Spark."""
    if not pyspark.__version__.startswith("3."):
        return ["--properties-file", properties, "--load-spark-defaults"]
    program = '/^spark/ { print "--conf", $1 "=" $2 }'
    return subprocess.check_output(["awk", program, properties], text=True).split()


def test_spark_submit_on_a_cluster_that_lacks_cnfmce_and_loses_an_executor(
    cluster, cli, corpus, sampled, tmp_path
):
    url, workers = cluster
    venv.create(tmp_path / "bare", symlinks=True)
    python = tmp_path / "bare/bin/python"
    assert subprocess.run([python, "-I", "-c", "import cnfmce"], capture_output=True).returncode
    shipping = cli("bundle", "--output", tmp_path / "bundle.zip").out.split()
    command = [
        SPARK_BIN / "spark-submit", "--master", url, *shipping,
        *with_defaults(ROOT / "conf/standalone.properties"),
        "--executor-cores", 1, "--executor-memory", "600m", "--driver-memory", "1g",
        "--conf", f"spark.pyspark.python={python}",
        "--conf", f"spark.pyspark.driver.python={sys.executable}",
        "--conf", "spark.ui.enabled=false",
        "--conf", "spark.executor.extraJavaOptions=-XX:TieredStopAtLevel=1",
        ROOT / "jobs/train.py", corpus, "--output", tmp_path / "v", "--vocab-size", 1000,
        "--partitions", 3, "--config", tmp_path / "a.toml",
    ]  # fmt: skip
    (tmp_path / "a.toml").write_text(f"buckets = [64]\ndigest_bytes = {SAMPLED['digest_bytes']}")
    log = tmp_path / "submit.log"
    (tmp_path / "spark-defaults.conf").write_text(
        f"spark.eventLog.enabled true\nspark.eventLog.dir {tmp_path}"
    )
    homes = {"SPARK_HOME": str(SPARK_BIN.parent), "SPARK_CONF_DIR": str(tmp_path)}
    with running(command, log, **homes) as driver:
        wait_for_line("round 1 done", log, driver)
        (executor,) = [child for child in workers[0].children() if child.name() == "java"]
        executor.kill()
        assert driver.wait(300) == 0, log.read_text()
    assert "Lost executor" in log.read_text()
    assert list(tmp_path.glob("*app-*"))  # the event log that the cluster's defaults ask for
    assert Tokenizer.load(tmp_path / "v").fingerprint == sampled.fingerprint


def test_training_and_tokenizing_from_s3_to_s3(bucket, corpus, tok, tmp_path):
    for file in corpus.iterdir():
        as_path(f"{bucket}/my corpus/{file.name}").write(file.read_bytes())
    (tmp_path / "quick.toml").write_text('buckets = [64]\npreset = "paper"')
    train = ["train", f"{bucket}/my corpus/*.jsonl", "--vocab-size", "1000"]
    train += ["--config", tmp_path / "quick.toml", "--output", f"{bucket}/v"]
    subprocess.run([*CNFMCE, *train], check=True)
    assert Tokenizer.load(f"{bucket}/v").fingerprint == tok.fingerprint
    assert [child.path.name for child in as_path(bucket).children()] == ["my corpus", "v"]
    assert subprocess.run([*CNFMCE, *train]).returncode == 2

    submit = [SPARK_BIN / "spark-submit", "--conf", "spark.ui.enabled=false"]
    submit += ["--conf", f"spark.pyspark.python={sys.executable}", ROOT / "jobs/tokenize_corpus.py"]
    submit += [f"{bucket}/v", f"{bucket}/my corpus", "--format", "nanogpt", "-o", f"{bucket}/ids"]
    with running(submit, tmp_path / "log", SPARK_HOME=str(SPARK_BIN.parent)) as driver:
        assert driver.wait(200) == 0, (tmp_path / "log").read_text()
    manifest = json.loads(as_path(f"{bucket}/ids/manifest.json").read())
    assert manifest["documents"] == 180
    assert len(as_path(f"{bucket}/ids/tokens-00000.bin").read()) == 2 * manifest["tokens"]


@pytest.mark.skipif(pyspark.__version__ < "4", reason="the CronJob is for Spark 4")
def test_the_cronjobs_command_exits_with_the_status_of_a_refusal(corpus, tmp_path):
    """On a local master. It also shows that a session starts even when nothing is trained."""
    job = yaml.safe_load((ROOT / "conf/rebuild-cronjob.yaml").read_text())
    (container,) = job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    (tmp_path / "a.toml").write_text("vocab_size = 200000")
    unseen = corpus / "0.jsonl"
    with pytest.raises(cnfmce.CnfmceError, match="refused"):
        cnfmce.rebuild(corpus, tmp_path / "store", unseen, config=tmp_path / "a.toml", spark=False)
    command = "\n".join(container["command"])
    for theirs, ours in {
        "/opt/spark/bin": SPARK_BIN,
        "k8s://https://kubernetes.default.svc:443": "local[1]",
        "/opt/cnfmce/conf/cluster.toml": tmp_path / "a.toml",
        "/opt/cnfmce": ROOT,
        "$(POD_IP)": "127.0.0.1",
        "s3://my-bucket": tmp_path,
    }.items():
        command = command.replace(theirs, str(ours))
    arguments = [*command.split("\n"), corpus, "--heldout", unseen]
    environment = {"SPARK_HOME": str(SPARK_BIN.parent), "PYSPARK_PYTHON": sys.executable}
    with running(arguments, tmp_path / "log", **environment) as driver:
        assert driver.wait(200) == 3, (tmp_path / "log").read_text()
    assert "SparkContext" in (tmp_path / "log").read_text()
