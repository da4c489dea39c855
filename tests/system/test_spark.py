"""Training on real Spark, in this process."""

import json
import os
import random
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from manual import run_examples
from outputs import files_below
from shard_readers import read_parquet
from small_bpes import calls, save_family, write_chats
from support import SAMPLED, contents_of, die_once, prose, write_jsonl

import cnfmce
from cnfmce._engines.spark import engine
from cnfmce._engines.spark.corpus import SparkCorpus

DOCUMENTS = [text for number in range(3) for text in prose(60, seed=number)]
QUICK = {"buckets": [64], "vocab_size": 1000, "preset": "paper"}


def test_any_partitions_order_and_form_give_one_fingerprint(spark, tok, tmp_path):
    shuffled = random.Random(0).sample(DOCUMENTS, len(DOCUMENTS))
    files = [write_jsonl(tmp_path / f"{n}.jsonl", shuffled[n::8]) for n in range(7)]
    pq.write_table(pa.table({"text": shuffled[7::8]}), tmp_path / "7.parquet")
    files.append(tmp_path / "7.parquet")
    assert cnfmce.train(files, partitions=1, **QUICK).fingerprint == tok.fingerprint
    other = cnfmce.train(
        files[::-1], 1000, spark, partitions=7, preset="paper", buckets=[5], task_memory_mb=1
    )
    assert other.fingerprint == tok.fingerprint
    assert spark.sparkContext.parallelize([1]).count() == 1  # the session is still running


@pytest.mark.parametrize("partitions", [1, 50])
def test_a_digest_is_that_of_threads(spark, sampled, tmp_path, partitions):
    for number in range(50):
        write_jsonl(tmp_path / f"{number}.jsonl", DOCUMENTS[number::50])
    trained = cnfmce.train(tmp_path, 1000, spark, partitions=partitions, buckets=[64], **SAMPLED)
    assert trained.fingerprint == sampled.fingerprint
    assert cached_rdds(spark) == 0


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


def test_a_worker_that_is_killed_mid_round_changes_nothing(
    spark, corpus, sampled, tmp_path, monkeypatch
):
    wrap = die_once(str(tmp_path / "died"))

    def read_sections(*arguments):
        from cnfmce._engines.spark.engine import (
            _read_sections,  # the real one, since this runs in a worker
        )

        return wrap(_read_sections(*arguments))

    monkeypatch.setattr(engine, "_read_sections", read_sections)
    trained = cnfmce.train(corpus, 1000, buckets=[64], **SAMPLED)
    assert (tmp_path / "died").exists()
    assert trained.fingerprint == sampled.fingerprint
    assert trained._provenance.manifest["sources"][0]["documents"] == 180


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
    for where in ("cnfmce._engines.spark.engine._read_sections", "os.fsync"):
        with monkeypatch.context() as patch:
            patch.setattr(where, fill)
            assert "disk is full" in cli(*train, status=1).err.splitlines()[-1]
    assert not (tmp_path / "v").exists()


def test_an_iterator_on_spark(spark, tok, monkeypatch):
    monkeypatch.setattr("cnfmce._corpus.datatypes.BATCH_BYTES", 40_000)
    trained = cnfmce.train_from_iterator(iter(DOCUMENTS), spark=spark, partitions=2, **QUICK)
    assert trained.fingerprint == tok.fingerprint
    assert trained._provenance.manifest["versions"]["spark"] == spark.version


def cached_rdds(spark):
    return len(spark.sparkContext._jsc.getPersistentRDDs())


def test_files_are_read_once_and_the_cache_is_freed(spark, corpus, tok, tmp_path, monkeypatch):
    folder, real = shutil.copytree(corpus, tmp_path / "in"), SparkCorpus._run

    def run_and_lose_the_files(*arguments):
        result = real(*arguments)
        assert cached_rdds(spark) == 1
        shutil.rmtree(folder, ignore_errors=True)
        return result

    monkeypatch.setattr(SparkCorpus, "_run", run_and_lose_the_files)
    assert cnfmce.train(folder, **QUICK).fingerprint == tok.fingerprint
    assert cached_rdds(spark) == 0


def test_a_lost_part_is_read_again_and_must_not_have_changed(spark, tmp_path, monkeypatch):
    file, real = write_jsonl(tmp_path / "a.jsonl", DOCUMENTS), SparkCorpus._run

    def run_and_lose_the_cache(corpus, *arguments):
        result = real(corpus, *arguments)
        corpus._records.unpersist()
        write_jsonl(file, DOCUMENTS[1:])
        return result

    monkeypatch.setattr(SparkCorpus, "_run", run_and_lose_the_cache)
    with pytest.raises(cnfmce.CnfmceError, match="changed"):
        cnfmce.train(file, **QUICK)


def test_shards_are_those_of_threads_even_if_a_task_is_killed(
    spark, tok, corpus, tmp_path, monkeypatch
):
    options = {"format": "megatron", "partitions": 3}
    cnfmce.tokenize(tok, corpus, tmp_path / "threads", spark=False, **options)
    wrap = die_once(str(tmp_path / "died"))

    def call(writer, _, tasks):
        from unittest.mock import patch

        from cnfmce._shards import in_order

        with patch.object(in_order, "until_stopped", wrap):
            return list(map(writer, tasks))

    monkeypatch.setattr(engine, "_call", call)
    cnfmce.tokenize(tok, corpus, tmp_path / "spark", **options)
    assert (tmp_path / "died").exists()
    assert contents_of(tmp_path / "spark") == contents_of(tmp_path / "threads")


@pytest.mark.parametrize("page", ["docs/reference/python.md", "docs/reference/shards.md"])
def test_the_examples_that_need_spark(spark, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_examples(page, tmp_path, spark) > 1


def test_mixed_shards_are_the_same_on_both_engines(spark, tok, corpus, tmp_path):
    sources = [{"name": f.stem, "paths": f, "weight": 1.5} for f in sorted(corpus.iterdir())]
    options = {
        "sources": sources,
        "mix": True,
        "validation": 0.1,
        "by_source": True,
        "partitions": 4,
    }
    for shuffle in (False, True):
        folders = tmp_path / f"spark-{shuffle}", tmp_path / f"threads-{shuffle}"
        for folder, where in zip(folders, (spark, False), strict=True):
            cnfmce.tokenize(tok, None, folder, spark=where, shuffle=shuffle, **options)
        assert files_below(folders[0]) == files_below(folders[1])


def test_spark_reads_a_folder_of_parquet_shards(spark, tok, corpus, tmp_path):
    cnfmce.tokenize(tok, corpus, tmp_path / "all", spark=False)
    assert spark.read.parquet(str(tmp_path / "all")).count() == 180
    splits = cnfmce.tokenize(tok, corpus, tmp_path / "two", spark=False, validation=0.2)["splits"]
    for name, counts in splits.items():
        assert spark.read.parquet(str(tmp_path / "two" / name)).count() == counts["documents"] > 0


def test_a_dataframe_with_its_prose_in_another_column_is_refused(spark, tok):
    prose = "These are the words that the user meant to have read."
    rows = [("short", None, "x" * 9000)] + [(None, prose, f'{{"a": "{prose}"}}')] * 20
    frame = spark.createDataFrame(rows, "text string, `a.b` string, payload string")
    with pytest.raises(cnfmce.InputError, match=r"not read: 'a.b' \(about 1,060 bytes, against 5 "):
        cnfmce.evaluate(tok, frame)
    assert cnfmce.evaluate(tok, frame, text_column="text")["documents"].tolist() == [1]
    assert cnfmce.evaluate(tok, frame.drop("a.b"))["documents"].tolist() == [1]


def test_a_dataframe_is_tokenized_and_evaluated_whole(spark, tok, tmp_path):
    texts = [*prose(50), "long line\n" * 120_000]
    frame = spark.createDataFrame([[text] for text in texts], "text string")
    cnfmce.tokenize(tok, frame, tmp_path, partitions=3)
    assert [tok.decode(ids[:-1]) for ids in read_parquet(tmp_path, 256)] == texts
    figures = ["documents", "tokens"]
    assert cnfmce.evaluate(tok, frame)[figures].equals(cnfmce.evaluate(tok, texts=texts)[figures])


def changing(spark, folder, change):
    """A DataFrame of DOCUMENTS whose first reading differs from all later ones."""

    def rows(_):
        import os

        import pyarrow as pa

        is_first = not os.path.exists(marker)
        open(marker, "w").close()
        yield pa.record_batch({"text": first if is_first else later})

    marker, first, later = str(folder / "read"), DOCUMENTS, change(DOCUMENTS)
    return spark.range(0, 1, 1, 1).mapInArrow(rows, "text string")


@pytest.fixture
def no_cache(monkeypatch):
    """As if every cached partition were lost."""
    monkeypatch.setattr("cnfmce._engines.spark.classic.Rdd.persist", lambda _: None)


@pytest.mark.usefixtures("no_cache")
def test_training_stops_if_a_dataframe_gives_other_rows_of_the_same_size(spark, tmp_path):
    frame = changing(spark, tmp_path, lambda texts: [texts[0][::-1], *texts[1:]])
    with pytest.raises(cnfmce.CnfmceError, match="gave other rows"):
        cnfmce.train(frame, **QUICK)


@pytest.mark.usefixtures("no_cache")
def test_tokenize_starts_afresh_if_a_dataframe_gives_another_order(spark, tok, tmp_path, caplog):
    frame = changing(spark, tmp_path, lambda texts: texts[::-1])
    cnfmce.tokenize(tok, frame, tmp_path / "out", partitions=1)
    assert "starting afresh" in caplog.text
    assert [tok.decode(ids[:-1]) for ids in read_parquet(tmp_path / "out", 256)] == DOCUMENTS[::-1]


def test_only_an_order_that_spark_promises_decides_the_shards(spark, tok, tmp_path):
    def texts_of(frame, name):
        cnfmce.tokenize(tok, frame, tmp_path / name, partitions=2)
        return [tok.decode(ids[:-1]) for ids in read_parquet(tmp_path / name, 256)]

    def shuffled(step):
        numbers = spark.range(*(0, 50) if step == 1 else (49, -1), step, 2)
        return numbers.selectExpr("id", "string(id) as text").repartition(2, "id")

    assert texts_of(shuffled(1), "up") == texts_of(shuffled(-1), "down")
    assert texts_of(shuffled(-1).orderBy("id"), "sorted") == list(map(str, range(50)))


def test_the_preset_is_the_same_on_both_engines(spark, corpus):
    both = (
        cnfmce.train(corpus, 900, engine, preset="model", buckets=[64]) for engine in (spark, False)
    )
    assert len({trained.fingerprint for trained in both}) == 1


def test_grow_and_chat_shards_are_the_same_on_both_engines(spark, tmp_path):
    model = save_family("qwen", tmp_path / "model")
    chats = [write_chats(tmp_path / f"{seed}.jsonl", calls(150, seed)) for seed in range(2)]
    for name, where in (("spark", spark), ("threads", False)):
        grown = tmp_path / name / "grown"
        cnfmce.grow(model, chats, grown, spark=where, partitions=2)
        cnfmce.tokenize(
            grown, chats, tmp_path / name / "data", chat=True, spark=where, partitions=2
        )
    assert files_below(tmp_path / "spark") == files_below(tmp_path / "threads")
