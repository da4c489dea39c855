"""A stopped `tokenize` keeps its finished shards, and never mixes them with another job's."""

import os
import shutil

import pytest
from outputs import files_below
from shard_readers import read_nanogpt
from support import ROOT, contents_of, prose, tokens_of, write_jsonl

import cnfmce
from cnfmce import CnfmceError, InputError, Tokenizer
from cnfmce._base.files import LocalPath
from cnfmce._shards import in_order, resuming

OPTIONS = {"format": "megatron", "partitions": 8, "spark": False, "master": "local[1]"}


@pytest.fixture
def texts(tmp_path):
    for number in range(8):
        write_jsonl(tmp_path / f"in/{number}.jsonl", prose(5, seed=number))
    return tmp_path / "in"


@pytest.fixture
def tasks(tok, texts, tmp_path, monkeypatch):
    """The tasks that are run after a run into `out` has stopped at its sixth shard."""
    real, started = in_order._write_task, []

    def stop_at_the_sixth(writer, task):
        if task.shard >= 5:
            raise KeyboardInterrupt
        return real(writer, task)

    def note(writer, task):
        started.append((writer, task))
        return real(writer, task)

    monkeypatch.setattr(in_order, "_write_task", stop_at_the_sixth)
    with pytest.raises(KeyboardInterrupt):
        cnfmce.tokenize(tok, texts, tmp_path / "out", **OPTIONS)
    monkeypatch.setattr(in_order, "_write_task", note)
    return started


def finish(tasks, tok, texts, folder, **changes):
    """The numbers of the shards that were written. The result must be that of an unbroken run."""
    cnfmce.tokenize(tok, texts, folder / "out", **OPTIONS | changes)
    numbers = [task.shard for _, task in tasks]
    cnfmce.tokenize(tok, texts, folder / "unbroken", **OPTIONS | changes)
    assert contents_of(folder / "out") == contents_of(folder / "unbroken")
    return numbers


@pytest.mark.parametrize("overwrite", [False, True])
def test_the_same_job_writes_only_the_rest(tasks, tok, texts, tmp_path, overwrite):
    assert finish(tasks, tok, texts, tmp_path, overwrite=overwrite) == [5, 6, 7]


def test_a_damaged_shard_is_written_again(tasks, tok, texts, tmp_path):
    out = tmp_path / "out"
    os.truncate(out / "tokens-00001.bin", 100)
    (out / "tokens-00002.idx").unlink()
    data = bytearray((out / "tokens-00003.bin").read_bytes())
    data[500] ^= 1
    (out / "tokens-00003.bin").write_bytes(data)
    assert finish(tasks, tok, texts, tmp_path) == [1, 2, 3, 5, 6, 7]


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("name", ["tokens-00001.bin", "tokens-00007.bin", "manifest.json"])
def test_what_a_stopped_job_did_not_write_is_not_removed(
    tasks, tok, texts, tmp_path, name, overwrite
):
    shutil.copy(ROOT / "tests/fixtures/shards-1/tokens-00002.bin", tmp_path / "out" / name)
    before = contents_of(tmp_path / "out")
    with pytest.raises(InputError, match=f"{name} was not written by cnfmce"):
        cnfmce.tokenize(tok, texts, tmp_path / "out", overwrite=overwrite, **OPTIONS)
    assert contents_of(tmp_path / "out") == before


@pytest.mark.parametrize(
    "layout", [{}, {"by_source": True, "mix": True}, {"by_source": True, "shuffle": True}], ids=str
)
def test_a_source_that_grows_costs_the_others_nothing(tok, texts, tmp_path, monkeypatch, layout):
    def run(out):
        sources = [{"name": "a", "paths": tmp_path / "a"}, {"name": "b", "paths": texts}]
        options = OPTIONS | layout | {"format": "nanogpt"}
        return cnfmce.tokenize(tok, None, tmp_path / out, sources=sources, **options)

    def documents(out):
        folders = [tmp_path / out / name for name in ("ab" if layout else [""])]
        return [ids for folder in folders for ids in read_nanogpt(folder, 256)]

    write_jsonl(tmp_path / "a/0.jsonl", prose(5, seed=10))
    with monkeypatch.context() as patch:
        patch.setattr(resuming.ShardFolder, "finish", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run("out")
    of_b = sorted(tmp_path.glob("out/b/*.bin" if layout else "out/*.bin"))[-6:]
    for file in of_b:
        os.utime(file, (1, 1))
    for number in range(1, 9):
        write_jsonl(tmp_path / f"a/{number}.jsonl", prose(5, seed=10 + number))
    manifest = run("out")
    assert sum(file.stat().st_mtime == 1 for file in tmp_path.glob("out/**/*.bin")) == 6
    assert manifest["sources"] == run("unbroken")["sources"]
    assert documents("out") == documents("unbroken")
    listed = {name for shard in manifest["shards"] for name in shard["files"]}
    assert set(files_below(tmp_path / "out")) == {*listed, "manifest.json", ".cnfmce-receipt"}


def test_an_output_inside_the_corpus_is_not_read_on_resuming(tok, texts, monkeypatch):
    options = OPTIONS | {"format": "parquet"}
    with monkeypatch.context() as patch:
        patch.setattr(resuming.ShardFolder, "finish", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            cnfmce.tokenize(tok, texts, texts / "out", **options)
    assert cnfmce.tokenize(tok, texts, texts / "out", **options)["documents"] == 40
    assert cnfmce.tokenize(tok, texts, texts / "out", overwrite=True, **options)["documents"] == 40


@pytest.mark.parametrize("change", ["vocabulary", "format", "dropout", "partitions"])
def test_another_job_starts_afresh(tasks, tok, texts, tmp_path, change):
    if change == "vocabulary":
        tok = Tokenizer.from_tokens(tokens_of(tok)[:900], special_tokens=["<|endoftext|>"])
    options = {"format": "nanogpt", "dropout": 0.5, "partitions": 2}
    changes = {name: value for name, value in options.items() if name == change}
    assert finish(tasks, tok, texts, tmp_path, **changes)[:2] == [0, 1]


def test_a_duplicate_task_that_ends_late_changes_nothing(tasks, tok, texts, tmp_path):
    cnfmce.tokenize(tok, texts, tmp_path / "out", **OPTIONS)
    late_writer, late_task = tasks[0]
    cnfmce.tokenize(tok, texts, tmp_path / "out", overwrite=True, **OPTIONS | {"dropout": 0.5})
    before = contents_of(tmp_path / "out")
    with pytest.raises(CnfmceError, match="another run"):
        in_order._write_task(late_writer, late_task)
    assert contents_of(tmp_path / "out") == before


def test_a_changed_input_costs_its_own_shard_alone(tasks, tok, texts, tmp_path):
    write_jsonl(texts / "2.jsonl", prose(5, seed=99))
    assert finish(tasks, tok, texts, tmp_path) == [2, 5, 6, 7]


def test_a_flipped_digit_in_a_receipt_is_noticed(tasks, tok, texts, tmp_path):
    (receipt,) = (f for f in tmp_path.glob("out/.*.receipt") if "00003.bin" in f.read_text())
    receipt.write_text(receipt.read_text().replace('"documents": 5', '"documents": 7'))
    assert finish(tasks, tok, texts, tmp_path) == [3, 5, 6, 7]


def test_a_denied_input_keeps_the_finished_shards(tasks, tok, texts, tmp_path, monkeypatch):
    real = LocalPath.open

    def deny_the_last(path, *arguments):
        if path.name == "7.jsonl" and tasks:
            raise PermissionError(13, "Permission denied")
        return real(path, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(LocalPath, "open", deny_the_last)
        with pytest.raises(InputError, match=r"7\.jsonl cannot be read"):
            cnfmce.tokenize(tok, texts, tmp_path / "out", **OPTIONS)
    tasks.clear()
    (texts / "7.jsonl").chmod(0o600)  # the cure, which changes the file's times
    assert finish(tasks, tok, texts, tmp_path) == [7]


@pytest.mark.parametrize(
    "paused_in", [(in_order, "_write_task"), (resuming, "_record"), (resuming.TaskFiles, "commit")]
)
def test_a_paused_run_leaves_a_later_one_alone(tok, texts, tmp_path, monkeypatch, paused_in):
    real, after_second = getattr(*paused_in), {}

    def pause(writer, *arguments):
        if not (tmp_path / "out/tokens-00003.bin").exists():
            return real(writer, *arguments)
        monkeypatch.undo()
        write_jsonl(texts / "4.jsonl", prose(5, seed=99))
        cnfmce.tokenize(tok, texts, tmp_path / "out", **OPTIONS)
        after_second.update(contents_of(tmp_path / "out"))
        return real(writer, *arguments)

    monkeypatch.setattr(*paused_in, pause)
    with pytest.raises(CnfmceError, match=r"another run|has changed"):
        cnfmce.tokenize(tok, texts, tmp_path / "out", **OPTIONS)
    assert len(after_second) == 18
    assert contents_of(tmp_path / "out") == after_second


def test_a_finished_output_stays_until_its_replacement_is_whole(
    tasks, tok, texts, tmp_path, monkeypatch
):
    cnfmce.tokenize(tok, texts, tmp_path / "out", **OPTIONS)
    old, changes = contents_of(tmp_path / "out"), {"dropout": 0.5, "overwrite": True}
    with monkeypatch.context() as patch:
        patch.setattr("cnfmce._shards.in_order.report_statistics", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            cnfmce.tokenize(tok, texts, tmp_path / "out", **OPTIONS | changes)
    assert contents_of(tmp_path / "out").items() > old.items()
    tasks.clear()
    assert finish(tasks, tok, texts, tmp_path, **changes) == []
