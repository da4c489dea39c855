import json
import logging
import os
import sys
import uuid

import installing
import pytest
from hypothesis import HealthCheck, settings
from outputs import command_into  # noqa: F401
from support import ROOT, SAMPLED, Printed, prose, train_in_process, write_jsonl

import cnfmce
from cnfmce._cli import main

os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "HF_HUB_OFFLINE": "1"}

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=200,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "fuzz", settings.get_profile("seeded"), derandomize=False, max_examples=500
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


SKIPPED_IN_CI = {
    "test_vllm.py": "vLLM takes minutes to install: make test-environments runs it",
    "test_the_checked_build_checks_bounds": "the run with bounds checks has it",
}


def refuse_a_skip(report):
    is_listed = any(name in report.nodeid for name in SKIPPED_IN_CI)
    if report.skipped and os.environ.get("CNFMCE_NO_SKIPS") and not is_listed:
        report.outcome, report.longrepr = "failed", f"CI may not skip this: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return refuse_a_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return refuse_a_skip((yield))


def pytest_collection_modifyitems(items):
    """The slowest file goes first, so that no worker is left to run it alone at the end."""
    items.sort(key=lambda item: item.path.name != "test_processes.py")


@pytest.fixture(scope="session")
def spark():
    """One session for all tests. The commands find it running, and use it."""
    from pyspark.sql import SparkSession

    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    properties = {
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.sql.shuffle.partitions": 2,
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    }
    session = SparkSession.builder.master("local[2,4]").config(map=properties).getOrCreate()
    yield session
    session.stop()


@pytest.fixture
def cli(capfdbinary):
    """Run a command in this process."""

    def run(*arguments, status=0):
        capfdbinary.readouterr()
        with pytest.raises(SystemExit) as ending:
            main(list(map(str, arguments)))
        out, err = capfdbinary.readouterr()
        assert ending.value.code == status, err.decode()
        return Printed(out, out.decode(errors="replace"), err.decode())

    return run


@pytest.fixture
def no_digest(monkeypatch):
    """The stages read the corpus itself, as the reference does, even where phrases are few."""
    monkeypatch.setattr("cnfmce._training.spec._MOST_PHRASES_FOR_A_DIGEST", -1)


@pytest.fixture
def no_spark(monkeypatch):
    def refuse(*_):
        raise AssertionError("Spark was started")

    monkeypatch.setattr("cnfmce._engines.spark.engine.spark_context", refuse)


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    for number in range(3):
        write_jsonl(folder / f"{number}.jsonl", prose(60, seed=number))
    return folder


@pytest.fixture(scope="session")
def tok():
    """1,000 tokens from the documents of `corpus`, under the preset `paper`."""
    documents = [text for number in range(3) for text in prose(60, seed=number)]
    return train_in_process(documents, vocab_size=1000)


@pytest.fixture(scope="session")
def sampled(corpus):
    """As `tok`, but with the default settings, and a digest so small that it is a sample."""
    return cnfmce.train(corpus, 1000, spark=False, **SAMPLED)


@pytest.fixture(scope="session")
def vocab(tok, tmp_path_factory):
    folder = tmp_path_factory.mktemp("vocab") / "ours"
    tok.save(folder)
    return folder


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    """An sdist of the last commit, and the wheel that is built from it."""
    folder = tmp_path_factory.mktemp("dist")
    installing.run("git", "clone", ROOT, "clone", cwd=folder)
    installing.run(sys.executable, "-m", "build", "--outdir", folder, "clone", cwd=folder)
    return {"wheel": next(folder.glob("*.whl")), "sdist": next(folder.glob("*.tar.gz"))}


@pytest.fixture(scope="session")
def s3_server():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def bucket(s3_server, monkeypatch):
    """A new bucket on loopback. Processes that are started later reach it too."""
    import boto3

    for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    for name, value in {
        "AWS_ENDPOINT_URL": s3_server,
        "AWS_ENDPOINT_URL_S3": s3_server,
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(name, value)
    name = uuid.uuid4().hex
    boto3.client("s3", endpoint_url=s3_server, region_name="us-east-1").create_bucket(Bucket=name)
    return f"s3://{name}"


@pytest.fixture
def scan_files(cli, tmp_path):
    def scan(files, *options, status=0):
        for name, data in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(data)
        return cli("scan", tmp_path, *options, status=status)

    return scan


@pytest.fixture
def dump(scan_files):
    """The documents of a folder with these files."""
    return lambda files, *options: [
        json.loads(line)["text"] for line in scan_files(files, "--dump", *options).out.splitlines()
    ]


@pytest.fixture
def refusal(scan_files):
    """The message with which a folder with these files is refused."""
    return lambda files, *options: scan_files(files, "--dump", *options, status=2).err
