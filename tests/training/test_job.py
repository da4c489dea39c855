"""A training run from files or from an iterator, on threads."""

import json
import logging
import os
import subprocess
import sys

import pandas
import pyarrow as pa
import pytest
from support import prose, train_in_process, write_jsonl

import cnfmce
from cnfmce._training import train as pipeline

DOCUMENTS = [text for number in range(3) for text in prose(60, seed=number)]
QUICK = {"buckets": [64], "vocab_size": 1000, "preset": "paper"}


def test_a_mixture_is_weighted_and_accounted_for(corpus, tmp_path):
    unlike = prose(50, letters="xyz")
    sources = [{"name": "rare", "paths": write_jsonl(tmp_path / "b.jsonl", unlike), "weight": 5}]
    mixed = cnfmce.train(corpus, sources=sources, spark=False, **QUICK)
    expected = train_in_process(unlike + DOCUMENTS, [5] * 50 + [1] * 180, vocab_size=1000)
    assert mixed.fingerprint == expected.fingerprint
    gave = [(s["name"], s["weight"], s["documents"]) for s in mixed._provenance.manifest["sources"]]
    assert gave == [("rare", 5, 50), ("input", 1, 180)]


@pytest.mark.parametrize("change", [None, "input", "setting"])
@pytest.mark.parametrize("preset", ["model", "paper"])
def test_finished_rounds_are_reused_only_for_the_same_job(
    tmp_path, monkeypatch, caplog, change, preset
):
    caplog.set_level(logging.INFO, "cnfmce")
    documents, settings = DOCUMENTS, QUICK | {"preset": preset}
    file = write_jsonl(tmp_path / "a.jsonl", documents)
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "measure_usage", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            cnfmce.train(file, spark=False, output=tmp_path / "v", **settings)
    assert not (tmp_path / "v").exists()
    if change == "input":  # the same size and time
        times, documents = file.stat(), [*documents[:-1], documents[-1].replace(" ", "x")]
        os.utime(write_jsonl(file, documents), ns=(times.st_atime_ns, times.st_mtime_ns))
    settings |= {"max_words": 3} if change == "setting" else {}
    trained = cnfmce.train(file, spark=False, output=tmp_path / "v", **settings)
    assert ("resuming after round 1" in caplog.text) == (change is None)
    assert trained.fingerprint == train_in_process(documents, **settings).fingerprint
    assert json.loads((tmp_path / "v/manifest.json").read_text())["sources"][0]["documents"] == 180


def test_any_partitions_and_memory_give_one_fingerprint(corpus, tok):
    for settings in [{"partitions": 1}, {"partitions": 3, "buckets": [5], "task_memory_mb": 1}]:
        assert (
            cnfmce.train(corpus, 1000, False, preset="paper", **settings).fingerprint
            == tok.fingerprint
        )


@pytest.mark.parametrize(
    "form",
    [
        iter,
        lambda texts: (text.encode() for text in texts),
        lambda texts: (texts[start : start + 7] for start in range(0, len(texts), 7)),
        lambda texts: pandas.Series([*texts, None, ""], dtype=object),
        pa.array,
    ],
    ids=["str", "bytes", "lists", "pandas", "arrow"],
)
def test_an_iterator_gives_the_fingerprint_of_files(tok, form):
    assert cnfmce.train_from_iterator(form(DOCUMENTS), **QUICK).fingerprint == tok.fingerprint


def test_a_column_of_datasets_is_an_iterator(tok, tmp_path):
    import datasets

    table = datasets.Dataset.from_dict({"text": DOCUMENTS})
    cnfmce.train_from_iterator(table["text"], output=tmp_path / "v", **QUICK)
    assert cnfmce.Tokenizer.load(tmp_path / "v").fingerprint == tok.fingerprint
    with pytest.raises(cnfmce.InputError, match=r"dataset\['text'\]"):
        cnfmce.train_from_iterator(iter(table), 1000)


def test_large_documents_are_cut_alike_in_an_iterator_and_in_files(tmp_path):
    texts = ["\n".join(DOCUMENTS * 10), *DOCUMENTS]
    from_files = cnfmce.train(write_jsonl(tmp_path / "a.jsonl", texts), 500, spark=False)
    assert cnfmce.train_from_iterator(texts, 500).fingerprint == from_files.fingerprint


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ("one text", "not one str"),
        ([], "is empty"),
        (["a", 5], "item 1 .* holds int"),
        (pandas.DataFrame({"text": ["a"]}), "is a table"),
    ],
)
def test_what_is_not_texts_is_refused(texts, message):
    with pytest.raises(cnfmce.InputError, match=message):
        cnfmce.train_from_iterator(texts, 300)


@pytest.mark.parametrize(
    "texts",
    [["hello"], ["Why?\nSo."], [b"bytes"], iter(DOCUMENTS), "a\0b", ["x" * 9999], [""], [["a"]]],
    ids=range(8),
)
def test_texts_in_place_of_paths_name_the_other_function(no_spark, texts):
    with pytest.raises(cnfmce.InputError, match="train_from_iterator") as error:
        cnfmce.train(texts, 300)
    assert len(str(error.value)) < 400


def test_without_java(corpus, tmp_path):
    code = f"""
import sys, cnfmce
tok = cnfmce.train_from_iterator(["a b a b"], 258)
cnfmce.train({str(corpus)!r}, 300, spark=False)
cnfmce.tokenize(tok, {str(corpus)!r}, {str(tmp_path)!r}, spark=False)
assert "pyspark" not in sys.modules
cnfmce.train({str(corpus)!r}, 300)
"""
    environment = os.environ | {"JAVA_HOME": "/no/java"}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert b"--no-spark" in done.stderr.splitlines()[-1]
    assert (tmp_path / "_manifest.json").exists()
