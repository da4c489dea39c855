"""Training on real Spark, in this process."""

import json
import logging
import os
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import die_once, prose, train_in_process, write_jsonl

import cnfmce
from cnfmce._engines.spark import engine
from cnfmce._training import stages as pipeline

DOCUMENTS = [text for number in range(3) for text in prose(60, seed=number)]
QUICK = {"buckets": [64], "vocab_size": 1000}


def test_any_partitions_order_and_form_give_one_fingerprint(spark, tok, tmp_path):
    shuffled = random.Random(0).sample(DOCUMENTS, len(DOCUMENTS))
    files = [write_jsonl(tmp_path / f"{n}.jsonl", shuffled[n::8]) for n in range(7)]
    pq.write_table(pa.table({"text": shuffled[7::8]}), tmp_path / "7.parquet")
    files.append(tmp_path / "7.parquet")
    assert cnfmce.train(files, partitions=1, **QUICK).fingerprint == tok.fingerprint
    other = cnfmce.train(files[::-1], 1000, spark, partitions=7, buckets=[5], task_memory_mb=1)
    assert other.fingerprint == tok.fingerprint
    assert spark.sparkContext.parallelize([1]).count() == 1  # the session is still running


def test_a_dataframe_is_a_corpus(spark, tok):
    frame = spark.createDataFrame([(1, text) for text in [*DOCUMENTS, None]], "n int, `a.b` string")
    trained = cnfmce.train(frame, **QUICK)
    assert trained.fingerprint == tok.fingerprint
    assert trained._provenance.manifest["sources"][0]["empty"] == 1
    with pytest.raises(cnfmce.InputError, match="holds int"):
        cnfmce.train(frame, 1000, text_column="n")


def test_the_column_function(spark, tok):
    texts = [DOCUMENTS[0], None, "", "好<|endoftext|>"]
    frame = spark.createDataFrame([(text,) for text in texts], "text string").coalesce(1)
    rows = frame.select(cnfmce.encode_column(tok, "text")).collect()
    assert [row[0] for row in rows] == [None if t is None else tok.encode(t) for t in texts]


def test_a_mixture_is_weighted_and_accounted_for(spark, corpus, tmp_path):
    unlike = prose(50, letters="xyz")
    sources = [{"name": "rare", "paths": write_jsonl(tmp_path / "b.jsonl", unlike), "weight": 5}]
    mixed = cnfmce.train(corpus, sources=sources, **QUICK)
    expected = train_in_process(unlike + DOCUMENTS, [5] * 50 + [1] * 180, vocab_size=1000)
    assert mixed.fingerprint == expected.fingerprint
    gave = [(s["name"], s["weight"], s["documents"]) for s in mixed._provenance.manifest["sources"]]
    assert gave == [("rare", 5, 50), ("input", 1, 180)]


def test_a_worker_that_is_killed_mid_round_changes_nothing(
    spark, corpus, tok, tmp_path, monkeypatch
):
    wrap = die_once(str(tmp_path / "died"))

    def map_splits(*arguments):
        from cnfmce._engines.spark.engine import (
            _map_splits,  # the real one, since this runs in a worker
        )

        return wrap(_map_splits(*arguments))

    monkeypatch.setattr(engine, "_map_splits", map_splits)
    trained = cnfmce.train(corpus, **QUICK)
    assert (tmp_path / "died").exists()
    assert trained.fingerprint == tok.fingerprint
    assert trained._provenance.manifest["sources"][0]["documents"] == 180


@pytest.mark.parametrize("change", [None, "input", "setting"])
def test_finished_rounds_are_reused_only_for_the_same_job(
    spark, tmp_path, monkeypatch, caplog, change
):
    caplog.set_level(logging.INFO, "cnfmce")
    documents, settings = DOCUMENTS, {"buckets": [64], "vocab_size": 1000}
    file = write_jsonl(tmp_path / "a.jsonl", documents)
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "measure_usage", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            cnfmce.train(file, output=tmp_path / "v", **settings)
    assert not (tmp_path / "v").exists()
    if change == "input":  # the same size and time
        times, documents = file.stat(), [*documents[:-1], documents[-1].replace(" ", "x")]
        os.utime(write_jsonl(file, documents), ns=(times.st_atime_ns, times.st_mtime_ns))
    settings["cross_lines"] = change != "setting"
    trained = cnfmce.train(file, output=tmp_path / "v", **settings)
    assert ("resuming after round 1" in caplog.text) == (change is None)
    assert trained.fingerprint == train_in_process(documents, **settings).fingerprint
    assert json.loads((tmp_path / "v/manifest.json").read_text())["sources"][0]["documents"] == 180


def test_bad_input_that_only_a_task_meets_is_a_clear_error(spark, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("cnfmce._corpus.plan._READ_BEFORE_STARTING", 0)
    write_jsonl(tmp_path / "in/a.jsonl", DOCUMENTS)
    (tmp_path / "in/b.json").write_text(json.dumps([{"text": "a"}] * 9)[:-1])
    train = ["train", tmp_path / "in", "--output", tmp_path / "v", "--vocab-size", 300]
    assert "b.json, line 1: malformed" in cli(*train, status=2).err.splitlines()[-1]
    (tmp_path / "in/b.json").write_text('{"text": "a"}\n{"text":\n')
    assert "--max-bad-records" in cli(*train, status=2).err
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_a_clear_error(spark, cli, corpus, tmp_path, monkeypatch):
    def fill(*_):
        with open("/dev/full", "wb", buffering=0) as disk:
            disk.write(b"x")

    train = ["train", corpus, "--output", tmp_path / "v", "--vocab-size", 300]
    for where in ("cnfmce._engines.spark.engine._map_splits", "os.fsync"):
        with monkeypatch.context() as patch:
            patch.setattr(where, fill)
            assert "disk is full" in cli(*train, status=1).err.splitlines()[-1]
    assert not (tmp_path / "v").exists()
