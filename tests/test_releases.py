"""What a release stored opens whole, and gives the same ids. The fixtures never change."""

import json
import pickle

import pyarrow.parquet as pq
import pytest
from support import ROOT

from cnfmce import Tokenizer, refilter, tokenize

FIXTURES = ROOT / "tests/fixtures"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())
TEXT = EXPECTED.pop("text")


@pytest.mark.parametrize("name", EXPECTED)
def test_cnfmce_gives_the_same_ids(name):
    path = FIXTURES / name
    tok = pickle.loads(path.read_bytes()) if path.suffix == ".pickle" else Tokenizer.load(path)
    assert tok.fingerprint == EXPECTED[name]["fingerprint"]
    assert tok.encode(TEXT, "all") == EXPECTED[name]["ids"]


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.startswith("huggingface")])
def test_transformers_gives_the_same_ids(name):
    from transformers import AutoTokenizer

    if name.endswith("-1"):
        pytest.importorskip("transformers", "5", "cnfmce 0.1 exported for transformers 5 alone")
    theirs = AutoTokenizer.from_pretrained(FIXTURES / name, trust_remote_code="boundary" in name)
    assert theirs(TEXT)["input_ids"] == EXPECTED[name]["ids"]
    assert theirs.decode(EXPECTED[name]["ids"]) == TEXT


@pytest.mark.parametrize("name", ["vocabulary-1", "vocabulary-2"])
def test_saving_again_writes_the_same_file(name, tmp_path):
    Tokenizer.load(FIXTURES / name).save(tmp_path)
    file = "vocabulary.cnfmce"
    assert (tmp_path / file).read_bytes() == (FIXTURES / name / file).read_bytes()


def test_a_grown_tokenizer_gives_the_same_examples(tmp_path):
    expected = json.loads((FIXTURES / "grown-1.json").read_text())
    (tmp_path / "a.jsonl").write_text(json.dumps(expected["chat"]))
    tokenize(FIXTURES / "grown-1", tmp_path / "a.jsonl", tmp_path / "out", chat=True, spark=False)
    assert pq.read_table(tmp_path / "out", columns=["input_ids", "labels"]).to_pylist() == [
        expected["example"]
    ]


def test_usage_of_format_2_gives_the_same_vocabulary():
    assert refilter(FIXTURES / "usage-3").fingerprint == EXPECTED["usage-3"]["fingerprint"]
