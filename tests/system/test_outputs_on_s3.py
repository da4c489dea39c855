"""The rules of _base/outputs on an object store, which has no rename."""

import os
import signal
import time
import uuid
from itertools import count

import pytest
from loopback_s3 import loopback_s3
from nightly import Nightly
from outputs import NAMES, files_below, refuses_each_name
from reference import BYTES

from cnfmce import Tokenizer
from cnfmce._base.files import RemotePath, as_path
from cnfmce._cli import main


@pytest.fixture(scope="module")
def server():
    with loopback_s3() as running:
        yield running


@pytest.fixture
def root(server):
    name = uuid.uuid4().hex
    server.client.create_bucket(Bucket=name)
    yield f"s3://{name}"
    server.write_fault = lambda path: None


@pytest.mark.parametrize("command", NAMES)
def test_a_users_file_under_any_of_our_names_stops_the_run(cli, command_into, command, root):
    refuses_each_name(cli, command_into, command, root)


def test_an_interrupted_upload_publishes_no_part(server, root):
    def interrupt(path):
        server.write_fault = lambda path: None
        os.kill(os.getpid(), signal.SIGUSR1)

    file, data = as_path(root) / "a", bytes(30 << 20)
    file.write(b"old")
    server.write_fault = interrupt
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        file.write(data)
    signal.signal(signal.SIGUSR1, before)
    assert len(file.read()) in (len(b"old"), len(data))


def test_an_object_too_large_for_one_copy(root, monkeypatch):
    monkeypatch.setattr("cnfmce._base.files.remote._LARGEST_S3_COPY", 2)
    (as_path(root) / "a").write(b"large")
    (as_path(root) / "a").move_to(as_path(root) / "b")
    assert files_below(root) == {"b": b"large"}


def test_a_copy_may_be_silent_for_longer_than_other_requests(server, root):
    (as_path(root) / "a").write(b"large")
    server.write_fault = lambda path: time.sleep(5 * path.endswith("/b"))
    (as_path(root) / "a").copy_to(as_path(root) / "b")
    assert files_below(root) == {"a": b"large", "b": b"large"}


@pytest.mark.parametrize("command", ["refilter", "tokenize"])
def test_a_first_write_uploads_each_file_once_under_its_own_name(
    cli, command_into, server, root, command
):
    written = []
    server.write_fault = lambda path: written.append(path.rpartition("/")[2])
    cli(*command_into(command, root))
    uploads = [name for name in written if name != ".unfinished" and not name.endswith(".receipt")]
    assert sorted(uploads) == sorted(files_below(root))


@pytest.mark.parametrize("stays_down", [False, True])
def test_refilter_in_place_runs_again_after_its_last_upload_failed(
    cli, command_into, server, root, stays_down
):
    cli(*command_into("refilter", root))
    old, denied = files_below(root), []

    def fault(path):
        if path.endswith("/vocabulary.cnfmce") or (denied and stays_down):
            denied.append(path)
            return "deny"
        return None

    server.write_fault = fault
    in_place = ("refilter", root, "-o", root, "--overwrite", "--vocab-size", 280)
    cli(*in_place, status=1)
    assert Tokenizer.load(root).vocab_size == 300
    assert stays_down or files_below(root).items() >= old.items()
    server.write_fault = lambda path: None
    cli(*in_place)
    assert Tokenizer.load(root).vocab_size == 280
    assert files_below(root).keys() == old.keys()


@pytest.mark.parametrize("lost", range(3))
def test_a_lost_reply_does_not_cost_the_lease(cli, server, root, tmp_path, lost):
    faults = [None] * lost + ["lose"]
    server.write_fault = lambda path: faults.pop(0) if faults and "lease" in path else None
    assert Nightly(cli, tmp_path, root)()["status"] == "published"
    assert faults == []


@pytest.mark.parametrize("stalled_at", [0, 3, 6, 7])  # four files leave, and then four come
def test_a_run_that_stalls_before_a_request_spares_the_next_ones_output(
    cli, command_into, root, monkeypatch, stalled_at
):
    command = [*command_into("refilter", root), "--overwrite"]
    cli(*command, "--vocab-size", 310)  # a file that stays the same would not be copied
    real, steps, finished = RemotePath.copy_to, count(), {}

    def stall(file, target):
        if next(steps) == stalled_at:
            monkeypatch.undo()
            cli(*command, "--vocab-size", 280)
            finished.update(files_below(root))
        real(file, target)

    monkeypatch.setattr(RemotePath, "copy_to", stall)
    with pytest.raises(SystemExit):
        main(list(map(str, command)))
    assert len(finished) == 5
    assert files_below(root) == finished


def test_a_gguf_export_to_a_bucket(root, tmp_path):
    portable = Tokenizer.from_tokens(BYTES, "portable", special_tokens=["<|endoftext|>"])
    for folder in (f"{root}/out", tmp_path):
        portable.export(folder, "gguf")
    uploaded = as_path(f"{root}/out/vocabulary.gguf").read()
    assert uploaded == (tmp_path / "vocabulary.gguf").read_bytes()
