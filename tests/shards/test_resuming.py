"""A stopped `tokenize` keeps its finished shards, and never mixes them with another job's."""

import pytest
from support import contents_of, prose, tokens_of, write_jsonl

import cnfmce
from cnfmce import CnfmceError, InputError, Tokenizer
from cnfmce._base.files import LocalPath
from cnfmce._shards.in_order import _TaskWriter

OPTIONS = {"format": "megatron", "partitions": 8, "spark": False, "master": "local[1]"}


@pytest.fixture
def texts(tmp_path):
    for number in range(8):
        write_jsonl(tmp_path / f"in/{number}.jsonl", prose(5, seed=number))
    return tmp_path / "in"


@pytest.fixture
def tasks(tok, texts, tmp_path, monkeypatch):
    """The tasks that are run after a run into `out` has stopped at its sixth shard."""
    real, started = _TaskWriter.__call__, []

    def stop_at_the_sixth(writer, task):
        if task.number >= 5:
            raise KeyboardInterrupt
        return real(writer, task)

    def note(writer, task):
        started.append((writer, task))
        return real(writer, task)

    monkeypatch.setattr(_TaskWriter, "__call__", stop_at_the_sixth)
    with pytest.raises(KeyboardInterrupt):
        cnfmce.tokenize(tok, texts, tmp_path / "out", **OPTIONS)
    monkeypatch.setattr(_TaskWriter, "__call__", note)
    return started


def finish(tasks, tok, texts, folder, **changes):
    """The numbers of the shards that were written. The result must be that of an unbroken run."""
    cnfmce.tokenize(tok, texts, folder / "out", **OPTIONS | changes)
    numbers = [task.number for _, task in tasks]
    cnfmce.tokenize(tok, texts, folder / "unbroken", **OPTIONS | changes)
    assert contents_of(folder / "out") == contents_of(folder / "unbroken")
    return numbers


@pytest.mark.parametrize("overwrite", [False, True])
def test_the_same_job_writes_only_the_rest(tasks, tok, texts, tmp_path, overwrite):
    assert finish(tasks, tok, texts, tmp_path, overwrite=overwrite) == [5, 6, 7]


def test_a_damaged_shard_is_written_again(tasks, tok, texts, tmp_path):
    (tmp_path / "out/tokens-00001.bin").write_bytes(b"cut")
    (tmp_path / "out/tokens-00002.idx").unlink()
    (tmp_path / "out/.tokens-00003.done").write_text("{")
    (tmp_path / "out/.tokens-00005.bin.0a1b2c3d.draft").write_text("half")
    assert finish(tasks, tok, texts, tmp_path) == [1, 2, 3, 5, 6, 7]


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
        late_writer(late_task)
    assert contents_of(tmp_path / "out") == before


def test_a_changed_input_costs_its_own_shard_alone(tasks, tok, texts, tmp_path):
    write_jsonl(texts / "2.jsonl", prose(5, seed=99))
    assert finish(tasks, tok, texts, tmp_path) == [2, 5, 6, 7]


def test_a_flipped_digit_in_a_receipt_is_noticed(tasks, tok, texts, tmp_path):
    receipt = tmp_path / "out/.tokens-00003.done"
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


@pytest.mark.parametrize("paused_in", ["__call__", "key_of"])
def test_a_paused_run_leaves_a_later_one_alone(tok, texts, tmp_path, monkeypatch, paused_in):
    real, after_second = getattr(_TaskWriter, paused_in), {}

    def pause(writer, *arguments):
        if not (tmp_path / "out/tokens-00003.bin").exists():
            return real(writer, *arguments)
        monkeypatch.undo()
        write_jsonl(texts / "4.jsonl", prose(5, seed=99))
        cnfmce.tokenize(tok, texts, tmp_path / "out", **OPTIONS)
        after_second.update(contents_of(tmp_path / "out"))
        return real(writer, *arguments)

    monkeypatch.setattr(_TaskWriter, paused_in, pause)
    with pytest.raises(CnfmceError, match=r"another run|has changed"):
        cnfmce.tokenize(tok, texts, tmp_path / "out", **OPTIONS)
    assert len(after_second) == 17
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
    assert {n: d for n, d in contents_of(tmp_path / "out").items() if n[0] != "."} == old
    tasks.clear()
    assert finish(tasks, tok, texts, tmp_path, **changes) == []
