"""Scheduled rebuilds and their store."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from itertools import count

import pytest
from support import ROOT, prose, tokens_of, write_jsonl

from cnfmce import CnfmceError, InputError, Tokenizer
from cnfmce._base.files import as_path
from cnfmce._cli import main
from cnfmce._store import gate, lease


class Nightly:
    def __init__(self, cli, folder, store):
        self.cli, self.folder, self.store = cli, folder, store
        self.corpus = write_jsonl(folder / "corpus.jsonl", prose(60))
        (folder / "quick.toml").write_text("buckets = [64]\nvocab_size = 600\ntolerance = 0.05")
        self.heldout = write_jsonl(folder / "heldout.jsonl", prose(20, seed=99))

    def arguments(self, *options):
        paths = ["--store", self.store, "--heldout", self.heldout]
        return ["rebuild", self.corpus, *paths, "--config", self.folder / "quick.toml", *options]

    def __call__(self, *options, status=0):
        return json.loads(self.cli(*self.arguments(*options), status=status).out)

    def grow(self, seed):
        write_jsonl(self.corpus, prose(60) + prose(20, seed=seed))

    def versions(self):
        rows = json.loads(self.cli("versions", "--store", self.store, "--json").out)
        return [(row["version"], row["current"]) for row in rows]


@pytest.fixture
def nightly(spark, cli, tmp_path):
    return Nightly(cli, tmp_path, tmp_path / "store")


@pytest.mark.parametrize("where", ["disk", "s3"])
def test_the_life_of_a_store(nightly, cli, request, monkeypatch, where):
    if where == "s3":
        nightly.store = request.getfixturevalue("bucket") + "/store"
    first = nightly()
    assert (first["status"], first["version"]) == ("published", 1)
    with monkeypatch.context() as patch:
        patch.setattr("cnfmce._training.train.train_on_files", None)
        assert nightly()["status"] == "unchanged"

    nightly.grow(1)
    second = nightly()
    assert (
        Tokenizer.load(nightly.store).fingerprint == second["fingerprint"] != first["fingerprint"]
    )
    assert Tokenizer.load(nightly.store, version=1).fingerprint == first["fingerprint"]
    assert "renumbered" in cli("diff", f"{nightly.store}@1", nightly.store).out

    cli("rollback", "--store", nightly.store)
    assert nightly()["status"] == "unchanged"
    nightly.grow(1)  # written again, with the same text
    assert nightly()["status"] == "unchanged"
    assert nightly.versions() == [(1, True), (2, False)]
    assert "no version before 1" in cli("rollback", "--store", nightly.store, status=2).err

    nightly.grow(2)
    last = nightly("--keep", 1)
    assert nightly.versions() == [(3, True)]
    assert len((as_path(nightly.store) / "versions").children()) == 1
    assert (as_path(nightly.store) / "last-run.json").read_json() == last
    with pytest.raises(InputError, match="no version 1"):
        Tokenizer.load(nightly.store, version=1)


@pytest.mark.parametrize(
    ("documents", "options", "reason"),
    [
        (prose(70, letters="xyz"), [], "compression on"),
        (prose(40), ["--tolerance", "50%"], "has shrunk"),
        (prose(60), ["--vocab-size", 200_000], "size asked for"),
    ],
    ids=["worse", "shrunk", "short"],
)
def test_the_gate_refuses_and_keeps_the_candidate(nightly, monkeypatch, documents, options, reason):
    first = nightly()
    write_jsonl(nightly.corpus, documents)
    refused = nightly(*options, status=3)
    assert refused["status"] == "refused"
    assert reason in refused["reasons"][0]
    assert Tokenizer.load(nightly.store).fingerprint == first["fingerprint"]
    candidate = Tokenizer.load(refused["candidate"])
    monkeypatch.setattr("cnfmce._training.train.train_on_files", None)
    assert nightly(*options, status=3)["reasons"] == refused["reasons"]
    assert nightly(*options, "--accept")["fingerprint"] == candidate.fingerprint


def test_the_gate_looks_at_each_source_alone(nightly, tmp_path):
    rare = write_jsonl(tmp_path / "rare.jsonl", prose(1, seed=5, letters="xyz"))
    write_jsonl(nightly.corpus, prose(60) + prose(10, letters="xyz"))
    nightly("--heldout", rare)
    nightly.grow(1)
    (reason,) = nightly("--heldout", rare, status=3)["reasons"]
    assert "rare.jsonl" in reason


def test_the_gate_catches_text_that_does_not_come_back(nightly, monkeypatch):
    real = Tokenizer.decode_bytes
    monkeypatch.setattr(gate.Tokenizer, "decode_bytes", lambda *a: real(*a).replace(b"o", b"0"))
    assert "do not round-trip" in nightly(status=3)["reasons"][0]


def test_keep_ids(nightly):
    nightly("--keep-ids")
    old = tokens_of(Tokenizer.load(nightly.store))
    assert nightly("--keep-ids")["status"] == "unchanged"
    nightly.grow(1)
    assert "no room" in nightly("--keep-ids", status=2)["reasons"][0]
    nightly("--keep-ids", "--vocab-size", 700)
    new = tokens_of(Tokenizer.load(nightly.store))
    assert (new[:600], len(new)) == (old, 700)
    assert nightly("--keep-ids", "--vocab-size", 700)["status"] == "unchanged"


@pytest.mark.parametrize("where", ["disk", "s3"])
def test_of_two_rebuilds_one_says_why_it_does_not_run(nightly, request, where):
    if where == "s3":
        nightly.store = request.getfixturevalue("bucket")
    with lease.hold_lease(as_path(nightly.store), 60):
        summary = nightly(status=1)
    assert summary["status"] == "busy"
    assert f"process {os.getpid()}" in summary["reasons"][0]
    assert nightly()["status"] == "published"


def test_a_lease_is_renewed_while_held_and_expires_after_a_crash(bucket):
    store = as_path(bucket)
    with lease.hold_lease(store, 3):
        time.sleep(4)
        with pytest.raises(lease.BusyError), lease.hold_lease(store, 3):
            pass
    crashed = lease._S3Lease(store, 3)
    crashed._take()
    with pytest.raises(lease.BusyError), lease.hold_lease(store, 3):
        pass
    time.sleep(4)
    with lease.hold_lease(store, 3), pytest.raises(CnfmceError, match="passed to another"):
        crashed._renew()


def killed_at(step, arguments):
    """Run a command in a child that is killed just before its nth change to a disk."""
    if child := os.fork():
        return os.WIFSIGNALED(os.waitpid(child, 0)[1])
    changes = count()

    def watch(event, details):
        is_write = event == "open" and set(str(details[1])) & set("wa")
        is_change = is_write or event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir")
        if is_change and next(changes) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        sys.addaudithook(watch)
        main(list(map(str, arguments)))
    finally:
        os._exit(0)


def test_killed_at_each_step_the_current_version_always_loads(nightly, tmp_path):
    old = nightly()["fingerprint"]
    write_jsonl(nightly.corpus, prose(30))
    new = Tokenizer.load(nightly(status=3)["candidate"]).fingerprint  # so no step needs Spark
    pristine = shutil.copytree(nightly.store, tmp_path / "pristine")
    seen = []
    for step in count():
        shutil.rmtree(nightly.store)
        shutil.copytree(pristine, nightly.store)
        was_killed = killed_at(step, nightly.arguments("--accept", "--keep", 1))
        seen.append(Tokenizer.load(nightly.store).fingerprint)
        assert nightly("--accept", "--keep", 1)["fingerprint"] == new
        if not was_killed:
            break
    assert seen == [old] * seen.count(old) + [new] * seen.count(new)
    assert min(seen.count(old), seen.count(new)) > 5


def test_a_folder_that_is_not_a_store_is_left_alone(nightly, cli, vocab):
    nightly.store = vocab
    assert "neither a version store nor empty" in nightly(status=2)["reasons"][0]
    assert "not a version store" in cli("versions", "--store", vocab, status=2).err
    assert len(list(vocab.iterdir())) == 3


def test_the_cron_line_runs(tmp_path):
    write_jsonl(tmp_path / "corpus/a.jsonl", prose(60))
    write_jsonl(tmp_path / "heldout/a.jsonl", prose(5, seed=9))
    (tmp_path / "settings.toml").write_text("buckets = [64]\nvocab_size = 400")
    line = (ROOT / "conf/rebuild.crontab").read_text().splitlines()[-1]
    environment = {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    command = line.split(maxsplit=5)[5]
    subprocess.run(command, shell=True, check=True, env=environment | {"BASE": str(tmp_path)})
    assert Tokenizer.load(tmp_path / "store").vocab_size == 400
    assert json.loads((tmp_path / "runs.jsonl").read_text())["status"] == "published"
