"""A scheduled rebuild, and the stories that its store must live through on a disk and on S3."""

import json
import os

import pytest
from support import prose, write_jsonl

from cnfmce import InputError, Tokenizer
from cnfmce._base.files import as_path
from cnfmce._store import lease


class Nightly:
    def __init__(self, cli, folder, store):
        self.cli, self.folder, self.store = cli, folder, store
        self.corpus = write_jsonl(folder / "corpus.jsonl", prose(60))
        (folder / "quick.toml").write_text(
            "buckets = [64]\nvocab_size = 600\ntolerance = 0.05\nspark = false"
        )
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


def live_through_three_versions(nightly, monkeypatch):
    cli = nightly.cli
    first = nightly()
    assert (first["status"], first["version"]) == ("published", 1)
    with monkeypatch.context() as patch:
        patch.setattr("cnfmce._store.rebuild.train_on_files", None)
        assert nightly()["status"] == "unchanged"

    nightly.grow(1)
    second = nightly()
    assert (
        Tokenizer.load(nightly.store).fingerprint == second["fingerprint"] != first["fingerprint"]
    )
    assert Tokenizer.load(nightly.store, version=1).fingerprint == first["fingerprint"]
    changes = json.loads(cli("diff", f"{nightly.store}@1", nightly.store, "--json").out)
    assert changes["added"] == changes["removed"] > 0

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


def meet_another_run(nightly):
    with lease.hold_lease(as_path(nightly.store), 60):
        summary = nightly(status=1)
    assert summary["status"] == "busy"
    assert f"process {os.getpid()}" in summary["reasons"][0]
    assert nightly()["status"] == "published"
