"""The thread engine: its cache, a full disk, and stopping."""

import errno
import os
import threading
from itertools import count

import pytest
from support import prose, write_jsonl

import cnfmce
from cnfmce._base.settings import Resources
from cnfmce._engines import scratch, tasks
from cnfmce._engines.stopping import until_stopped
from cnfmce._engines.threads import thread_engine


@pytest.fixture
def reads(monkeypatch):
    """The names of the files that tasks have read."""
    real, names = tasks.read_sections, []

    def read_sections(sections, *arguments):
        names.extend(section.file.path.name for section in sections)
        return real(sections, *arguments)

    monkeypatch.setattr(tasks, "read_sections", read_sections)
    return names


def test_each_file_is_read_once_and_nothing_is_left(corpus, tok, reads, tmp_path, monkeypatch):
    monkeypatch.setenv("SPARK_LOCAL_DIRS", str(tmp_path))
    open_files = len(os.listdir("/dev/fd"))
    assert (
        cnfmce.train(corpus, 1000, False, preset="paper", partitions=2).fingerprint
        == tok.fingerprint
    )
    assert sorted(reads) == ["0.jsonl", "1.jsonl", "2.jsonl"]
    assert not list(tmp_path.iterdir())
    assert len(os.listdir("/dev/fd")) == open_files


def test_without_the_cache_each_pass_reads_again(corpus, tok, reads):
    assert (
        cnfmce.train(corpus, 1000, False, preset="paper", disk_cache=False).fingerprint
        == tok.fingerprint
    )
    assert reads.count("0.jsonl") > 2


def test_a_disk_that_is_too_small_is_not_used(corpus, tok, reads, monkeypatch, caplog):
    monkeypatch.setattr(tasks, "_SCRATCH_PER_TEXT_BYTE", 1e15)
    assert cnfmce.train(corpus, 1000, False, preset="paper").fingerprint == tok.fingerprint
    assert reads.count("0.jsonl") > 2
    assert "each pass will read it again" in caplog.text


@pytest.mark.parametrize("failures", [1, 2])
def test_a_disk_that_fills_gives_up_the_cache_first(corpus, tok, monkeypatch, caplog, failures):
    real, writes = os.pwrite, count()

    def pwrite(*arguments):
        if 2 <= next(writes) < 2 + failures:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*arguments)

    monkeypatch.setattr(scratch.os, "pwrite", pwrite)
    if failures == 1:
        assert cnfmce.train(corpus, 1000, False, preset="paper").fingerprint == tok.fingerprint
    else:
        with pytest.raises(cnfmce.CnfmceError, match="disk is full"):
            cnfmce.train(corpus, 1000, False, preset="paper")
    assert "each pass will read the corpus again" in caplog.text


def test_small_files_of_different_weights_stay_apart_in_the_cache(tmp_path):
    sources = [
        {"name": name, "paths": write_jsonl(tmp_path / name, prose(9, letters=name)), "weight": w}
        for name, w in [("bdf", 1), ("xyz", 9)]
    ]
    cached, plain = (
        cnfmce.train(
            None,
            400,
            False,
            preset="paper",
            sources=sources,
            disk_cache=cache,
            input_format="jsonl",
        )
        for cache in (True, False)
    )
    assert cached.fingerprint == plain.fingerprint


def test_an_error_stops_the_other_tasks():
    has_started = threading.Event()

    def work(task):
        if task == "fails":
            has_started.wait()
            raise ZeroDivisionError
        for _ in until_stopped(count()):
            has_started.set()

    with thread_engine(Resources(master="local[2]")) as engine, pytest.raises(ZeroDivisionError):
        engine.map("working", work, ["endless", "fails"])


def test_threads_cannot_use_a_cluster(corpus):
    with pytest.raises(cnfmce.InputError, match="cannot use yarn"):
        cnfmce.train(corpus, 300, False, master="yarn")
