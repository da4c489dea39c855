"""Other ways to install, and other versions of Python, tokenizers and Airflow.

Each test builds an environment from the package index, so they run apart from the rest.
"""

import json
import os
import shutil
import sys

import pytest
from installing import IN_PARALLEL, TESTS, environment_with, run, run_tests
from support import ROOT, prose, tokens_of, write_jsonl

import cnfmce
from cnfmce import Tokenizer

pytestmark = pytest.mark.environments

NEWEST_PYTHON = "3.14"  # that pyspark supports


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_the_demo_works_outside_the_checkout(dist, tmp_path, source):
    programs = environment_with(tmp_path, dist.get(source, f"git+{ROOT.as_uri()}"))
    assert "bytes per token" in run(programs / "cnfmce", "demo", cwd=tmp_path)
    assert Tokenizer.load(tmp_path / "cnfmce-demo").vocab_size == 16_384


def test_a_repaired_wheel_needs_no_compiler_and_no_java(dist, corpus, tmp_path):
    tools = environment_with(tmp_path / "tools", "auditwheel", "patchelf")
    run(tools / "auditwheel", "repair", dist["wheel"], cwd=tmp_path, PATH=str(tools))
    [wheel] = tmp_path.glob("wheelhouse/*manylinux*.whl")
    programs = environment_with(tmp_path, "pip")
    for command in (
        ["pip", "install", "--no-compile", wheel],
        ["cnfmce", "train", corpus, "--output", "vocab", "--vocab-size", 1000, "--no-spark"],
        ["cnfmce", "tokenize", "vocab", corpus, "--output", "shards", "--no-spark"],
        ["cnfmce", "export", "vocab", "--output", "exported"],
    ):
        run(*command, cwd=tmp_path, PATH=str(programs), JAVA_HOME="")
    assert (
        Tokenizer.load(tmp_path / "exported").fingerprint
        == cnfmce.train(corpus, 1000, spark=False).fingerprint
    )
    assert json.loads((tmp_path / "shards/_manifest.json").read_text())["documents"] == 180


def test_our_transformers_class_needs_no_other_library_of_ours(dist, tok, tmp_path):
    tok.export(tmp_path / "exported")
    python = environment_with(tmp_path, "numpy", "transformers") / "python"
    run(python, "-m", "pip", "install", "--no-deps", dist["wheel"])
    code = """
import json, sys, transformers
theirs = transformers.AutoTokenizer.from_pretrained("exported", trust_remote_code=True)
theirs.save_pretrained("saved")
theirs = transformers.AutoTokenizer.from_pretrained("saved", trust_remote_code=True)
ids = theirs(sys.argv[1:], return_offsets_mapping=True)["input_ids"]
print(json.dumps([ids, theirs.batch_decode(ids)]))
"""
    texts = prose(3, seed=4)
    printed = run(python, "-c", code, *texts, cwd=tmp_path, HF_HOME=str(tmp_path / "cache"))
    assert json.loads(printed) == [tok.encode_batch(texts), texts]


def test_the_newest_python(dist, tmp_path):
    if not (python := shutil.which(f"python{NEWEST_PYTHON}")):
        assert shutil.which("micromamba"), f"this needs python{NEWEST_PYTHON} or micromamba on PATH"
        create = ["micromamba", "create", "--yes", "--channel", "conda-forge"]
        run(*create, "--prefix", tmp_path / "conda", f"python={NEWEST_PYTHON}")
        python = tmp_path / "conda/bin/python"
    python = environment_with(tmp_path, f"{dist['sdist']}[test]", python=python) / "python"
    run_tests(python, *IN_PARALLEL, TESTS)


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
