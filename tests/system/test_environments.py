"""Other ways to install, and other versions of Spark, tokenizers and Airflow.

Each test builds an environment from the package index, so they run apart from the rest.
"""

import json
import os
import subprocess
import sys
import venv

import pytest
from support import ROOT, prose, tokens_of, write_jsonl

from cnfmce import Tokenizer

pytestmark = pytest.mark.environments


def run(*command, cwd, **environment):
    inherited = {k: v for k, v in os.environ.items() if k not in ("PYSPARK_PYTHON", "SPARK_HOME")}
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=inherited | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def environment_with(folder, *requirements):
    venv.create(folder / "env", with_pip=True)
    run(folder / "env/bin/pip", "install", "--no-compile", *requirements, cwd=folder)
    return folder / "env/bin"


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """An sdist of the last commit, and the wheel that is built from it."""
    folder = tmp_path_factory.mktemp("dist")
    run("git", "clone", ROOT, "clone", cwd=folder)
    run(sys.executable, "-m", "build", "--outdir", folder, "clone", cwd=folder)
    return {"wheel": next(folder.glob("*.whl")), "sdist": next(folder.glob("*.tar.gz"))}


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_the_demo_works_outside_the_checkout(dist, tmp_path, source):
    programs = environment_with(tmp_path, dist.get(source, f"git+{ROOT.as_uri()}"))
    assert "bytes per token" in run(programs / "cnfmce", "demo", cwd=tmp_path)
    assert Tokenizer.load(tmp_path / "cnfmce-demo").vocab_size == 16_384


def test_the_oldest_spark(dist, tmp_path):
    oldest = ["pyspark==3.5.*", "pyarrow==18.*", "numpy==1.26.*"]
    programs = environment_with(tmp_path, *oldest, f"{dist['wheel']}[test]")
    tests = [ROOT / "tests/system" / name for name in ("test_spark.py", "test_processes.py")]
    assert " passed" in run(programs / "pytest", *tests, cwd=tmp_path)


def test_a_portable_export_under_tokenizers_1(cli, tok, tmp_path):
    ours = Tokenizer.from_tokens(tokens_of(tok), "portable", special_tokens=["<|endoftext|>"])
    ours.save(tmp_path / "v")
    cli("export", tmp_path / "v", "--output", tmp_path / "hf")
    texts = [*prose(50, seed=7), "aaaaa  好\r\n😀<|endoftext|> x"]
    (tmp_path / "texts.json").write_text(json.dumps(texts))
    code = """
import json, tokenizers
theirs = tokenizers.Tokenizer.from_file("hf/tokenizer.json").compile()
print(json.dumps([list(theirs.encode(text).ids) for text in json.load(open("texts.json"))]))
"""
    python = environment_with(tmp_path, "tokenizers==1.0.*") / "python"
    found = json.loads(run(python, "-c", code, cwd=tmp_path))
    assert found == ours.encode_batch(texts, allowed_special="all")


def test_the_airflow_dag_runs(tmp_path):
    write_jsonl(tmp_path / "corpus/a.jsonl", prose(60))
    write_jsonl(tmp_path / "heldout/a.jsonl", prose(5, seed=9))
    (tmp_path / "settings.toml").write_text("buckets = [64]\nvocab_size = 400")
    airflow = environment_with(tmp_path, "apache-airflow>=3,<4") / "airflow"
    environment = {
        "AIRFLOW_HOME": str(tmp_path / "airflow"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "conf"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "CNFMCE_BASE": str(tmp_path),
        "PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}",
    }
    run(airflow, "db", "migrate", cwd=tmp_path, **environment)
    run(airflow, "dags", "test", "cnfmce_rebuild", cwd=tmp_path, **environment)
    assert Tokenizer.load(tmp_path / "store").vocab_size == 400
