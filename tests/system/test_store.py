"""A store on S3, under kills, and from cron."""

import json
import os
import shutil
import subprocess
import sys
import time
from itertools import count

import pytest
from nightly import Nightly, live_through_three_versions, meet_another_run
from support import ROOT, killed_at, prose, write_jsonl

from cnfmce import CnfmceError, Tokenizer
from cnfmce._base.files import as_path
from cnfmce._store import lease


@pytest.fixture
def nightly(cli, tmp_path):
    return Nightly(cli, tmp_path, tmp_path / "store")


def test_the_life_of_a_store_on_s3(nightly, bucket, monkeypatch):
    nightly.store = f"{bucket}/store"
    live_through_three_versions(nightly, monkeypatch)


def test_of_two_rebuilds_on_s3_one_says_why_it_does_not_run(nightly, bucket):
    nightly.store = bucket
    meet_another_run(nightly)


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
