"""Every job through Spark Connect.

pyspark keeps Connect's mode in the process, so each test that needs a session runs in another.
"""

import json
import os
import signal
import subprocess
import sys
import textwrap
import time

import pytest
from connect_server import connect_server
from outputs import files_below
from support import CNFMCE, ROOT, SAMPLED, prose, wait_for, write_jsonl

import cnfmce

PRELUDE = """
import logging, os, sys
import cnfmce
from pyspark.sql import SparkSession
from support import die_once, prose
url, corpus, vocab, folder = sys.argv[1:]
spark, tok = SparkSession.builder.remote(url).getOrCreate(), cnfmce.Tokenizer.load(vocab)
texts = [text for number in range(3) for text in prose(60, seed=number)]
"""


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with connect_server(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture
def client(url, corpus, vocab, tmp_path):
    def start(code):
        command = [
            sys.executable,
            "-c",
            PRELUDE + textwrap.dedent(code),
            url,
            corpus,
            vocab,
            tmp_path,
        ]
        path = os.pathsep.join([str(ROOT / "tests"), os.environ.get("PYTHONPATH", "")])
        return subprocess.Popen(
            command,
            env=os.environ | {"PYTHONPATH": path},
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    return start


def finish(process):
    said = process.communicate(timeout=200)[1]
    assert process.returncode == 0, said[-3000:]
    return said


def test_the_commands_give_what_threads_do(url, corpus, tok, sampled, vocab, tmp_path):
    def run(*arguments, status=0, **environment):
        done = subprocess.run(
            [*CNFMCE, *map(str, arguments)],
            env=os.environ | environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stderr[-3000:]
        return done.stdout + done.stderr * bool(status)

    (tmp_path / "a.toml").write_text(
        "buckets = [64]\nvocab_size = 1000\npartitions = 3\n"
        f"digest_bytes = {SAMPLED['digest_bytes']}"
    )
    rebuild = [
        "rebuild",
        corpus,
        "--heldout",
        write_jsonl(tmp_path / "unseen.jsonl", prose(5, seed=9)),
        "--config",
        tmp_path / "a.toml",
        "--store",
        tmp_path / "s",
    ]
    assert json.loads(run(*rebuild, SPARK_REMOTE=url))["fingerprint"] == sampled.fingerprint
    assert (
        "spark"
        in json.loads((tmp_path / "s/versions/000001/manifest.json").read_text())["versions"]
    )
    options = ["--shuffle", "--validation", 0.1, "--partitions", 5]
    run("tokenize", vocab, corpus, "-o", tmp_path / "there", "--remote", url, *options)
    cnfmce.tokenize(
        tok, corpus, tmp_path / "here", spark=False, shuffle=True, validation=0.1, partitions=5
    )
    assert files_below(tmp_path / "there") == files_below(tmp_path / "here")
    assert "neither --master nor --no-spark" in run(
        *rebuild, "--remote", url, "--no-spark", status=2
    )


def test_the_functions_take_a_session_and_a_dataframe(client):
    finish(
        client("""
        frame = spark.createDataFrame([[text] for text in [*texts, None]], "`a.b` string")
        trained = cnfmce.train(frame, 1000, preset="paper", buckets=[64])
        assert trained.fingerprint == tok.fingerprint
        expected = cnfmce.evaluate(tok, corpus, spark=False).tokens[0]
        assert cnfmce.evaluate(tok, frame).tokens[0] == expected
        assert cnfmce.tokenize(tok, corpus, folder)["tokens"] == expected + 180
        assert cnfmce.evaluate(tok, texts=texts, spark=spark).tokens[0] == expected
        found = frame.select(cnfmce.encode_column(tok, "`a.b`")).collect()
        assert [row[0] for row in found] == [*tok.encode_batch(texts), None]
        assert spark.range(3).count() == 3
    """)
    )


def test_a_killed_worker_a_refused_persist_and_a_large_result(client, tmp_path):
    said = finish(
        client("""
        from pyspark.errors import AnalysisException
        from cnfmce._base.settings import Resources
        from cnfmce._engines import open_engine
        from cnfmce._engines.spark import engine

        def refuse(*_):
            raise AnalysisException("PERSIST TABLE is not supported on serverless compute.")

        def read_sections(*arguments, wrap=die_once(f"{folder}/died")):
            from cnfmce._engines.spark.engine import _read_sections
            return wrap(_read_sections(*arguments))

        type(spark.range(1)).persist, engine._read_sections = refuse, read_sections
        trained = cnfmce.train(corpus, 1000, spark, preset="paper", buckets=[64])
        assert trained.fingerprint == tok.fingerprint
        with open_engine(Resources(), spark) as running:
            assert running.map("large", bytes, [140 << 20, 1]) == [bytes(140 << 20), bytes(1)]
    """)
    )
    assert (tmp_path / "died").exists()
    assert "each pass reads it again: PERSIST TABLE" in said


def test_progress_shows_and_ctrl_c_stops_the_servers_work(client, tmp_path):
    process = client("""
        from cnfmce._base.settings import Resources
        from cnfmce._engines import open_engine

        def beat(file):
            import time
            for _ in range(600):
                print(".", file=open(file, "a"))
                time.sleep(0.1)

        logging.getLogger("cnfmce").addHandler(logging.FileHandler(f"{folder}/log"))
        logging.getLogger("cnfmce").setLevel("DEBUG")
        try:
            with open_engine(Resources(), spark) as running:
                running.map("beating", beat, [f"{folder}/beats"])
        except KeyboardInterrupt:
            sys.stderr.write("stopped")
    """)
    wait_for(
        lambda: (tmp_path / "beats").exists() and "0 of 1 tasks" in (tmp_path / "log").read_text(),
        60,
    )
    process.send_signal(signal.SIGINT)
    assert finish(process).endswith("stopped")

    def is_still():
        before = (tmp_path / "beats").stat().st_size
        time.sleep(1)
        return (tmp_path / "beats").stat().st_size == before

    wait_for(is_still, 20)
