"""The rules of _base/outputs, through every command. tests/system has them on S3."""

import hashlib
import json
import shutil
from itertools import count

import pytest
from outputs import NAMES, files_below, overwriting, refuses_each_name
from support import ROOT, killed_at, prose, write_jsonl

import cnfmce
from cnfmce import Tokenizer
from cnfmce._base.files import LocalPath
from cnfmce._base.outputs.claims import Claim
from cnfmce._training import train as pipeline

FIXTURES = ROOT / "tests/fixtures"


def visible(folder):
    return {name: data for name, data in files_below(folder).items() if name[0] != "."}


def timeless(folder):
    """Its files, without the contents of those that tell when they were written."""
    return {
        name: name not in ("manifest.json", ".cnfmce-receipt") and data
        for name, data in files_below(folder).items()
    }


@pytest.mark.parametrize("command", NAMES)
def test_a_users_file_under_any_of_our_names_stops_the_run(cli, command_into, command, tmp_path):
    refuses_each_name(cli, command_into, command, tmp_path)


@pytest.mark.parametrize("command", [name for name in NAMES if name != "demo"])
def test_a_users_files_beside_an_output_outlive_its_replacement(
    cli, command_into, command, tmp_path
):
    cli(*command_into(command, tmp_path))
    ours = files_below(tmp_path)
    others = {name for names in NAMES.values() for name in names} - set(NAMES[command])
    mine = {
        name: b"mine"
        for name in others - {".unfinished", ".cnfmce-receipt", "chat_template.jinja"}
        if name not in ours
    }
    mine = {
        name: data for name, data in mine.items() if "tokens-" not in name or command != "tokenize"
    }
    for name, data in mine.items():
        LocalPath(str(tmp_path / name)).write(data)
    cli(*command_into(command, tmp_path), *overwriting(command))
    assert files_below(tmp_path).items() >= mine.items()


@pytest.mark.parametrize(
    ("fixture", "command"),
    [
        *((f"huggingface-{cost}-{n}", "export") for cost in ("boundary", "portable") for n in "12"),
        *((name, "train") for name in ("vocabulary-1", "vocabulary-2", "usage-1")),
        ("gguf-1", "gguf"),
        ("shards-1", "tokenize"),
        ("shards-2", "tokenize"),
        ("usage-2", "train"),
        *((f"huggingface-{cost}-3", "export") for cost in ("boundary", "portable")),
    ],
)
def test_what_a_release_wrote_is_replaced_whole(cli, command_into, fixture, command, tmp_path):
    old = shutil.copytree(FIXTURES / fixture, tmp_path / "old")
    assert "use --overwrite" in cli(*command_into(command, old), status=2).err
    cli(*command_into(command, old), "--overwrite")
    cli(*command_into(command, tmp_path / "new"))
    assert timeless(old) == timeless(tmp_path / "new")


def test_an_earlier_releases_unfinished_shards_are_left_alone(cli, command_into, tmp_path):
    old = shutil.copytree(FIXTURES / "shards-unfinished-1", tmp_path / "old")
    assert "move it away" in cli(*command_into("tokenize", old), "--overwrite", status=2).err
    assert files_below(old) == files_below(FIXTURES / "shards-unfinished-1")


def test_a_first_receipt_takes_in_what_an_earlier_release_wrote_beside_it(
    cli, command_into, tmp_path
):
    old = shutil.copytree(FIXTURES / "usage-1", tmp_path / "old")
    cli(*command_into("gguf", old), "--overwrite")
    cli(*command_into("refilter", old), "--overwrite")
    listed = json.loads((old / ".cnfmce-receipt").read_text())["files"]
    assert {name: proof["sha256"] for name, proof in listed.items()} == {
        name: hashlib.sha256(data).hexdigest() for name, data in visible(old).items()
    }
    assert "vocabulary.gguf" in listed


@pytest.mark.parametrize("command", ["refilter", "export", "gguf", "tokenize"])
def test_an_edited_file_is_the_users(cli, command_into, command, tmp_path):
    cli(*command_into(command, tmp_path))
    for name, data in visible(tmp_path).items():
        (tmp_path / name).write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
        before = files_below(tmp_path)
        error = cli(*command_into(command, tmp_path), "--overwrite", status=2).err
        assert f"{name} has been changed" in error
        assert files_below(tmp_path) == before
        (tmp_path / name).write_bytes(data)


def test_a_key_added_to_an_earlier_releases_export_is_the_users(cli, command_into, tmp_path):
    old = shutil.copytree(FIXTURES / "huggingface-portable-3", tmp_path / "old")
    config = json.loads((old / "tokenizer_config.json").read_text()) | {"padding_side": "left"}
    (old / "tokenizer_config.json").write_text(json.dumps(config, indent=2) + "\n")
    assert "tokenizer_config.json" in cli(*command_into("export", old), "--overwrite", status=2).err


@pytest.mark.parametrize("command", [name for name in NAMES if name != "demo"])
def test_a_dangling_link_is_refused(cli, command_into, command, tmp_path):
    (tmp_path / "out").symlink_to(tmp_path / "unmounted")
    assert "which does not exist" in cli(*command_into(command, tmp_path / "out"), status=2).err
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.parametrize(
    ("command", "old"),
    [
        ("gguf", None),
        ("refilter", "usage-1"),
        ("tokenize", None),
        ("tokenize", "shards-1"),
    ],
)
def test_killed_at_each_step_the_same_command_finishes_and_leaves_no_draft(
    cli, command_into, command, old, tmp_path
):
    cli(*command_into(command, tmp_path / "unbroken"))
    for step in count():
        out = tmp_path / f"{step}/out"
        if old:
            shutil.copytree(FIXTURES / old, out)
        arguments = [*command_into(command, out), *(["--overwrite"] if old else [])]
        if not killed_at(step, arguments):
            break
        cli(*arguments)
        assert timeless(out) == timeless(tmp_path / "unbroken")
        assert [path.name for path in out.parent.iterdir()] == ["out"]
    assert step > 5


def test_a_training_killed_after_it_published_finishes(cli, command_into, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Claim, "release", lambda _: None)
        cli(*command_into("train", tmp_path / "v"))
    assert "resuming" in cli(*command_into("train", tmp_path / "v")).err
    assert [name for name in files_below(tmp_path) if "/." in name] == ["v/.cnfmce-receipt"]


@pytest.mark.parametrize(
    ("command", "change"), [("refilter", ["--vocab-size", 290]), ("tokenize", ["--dropout", 0.5])]
)
def test_only_the_same_command_may_finish_what_was_published(
    cli, command_into, command, change, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(Claim, "release", lambda _: None)
        cli(*command_into(command, tmp_path))
    before = visible(tmp_path)
    assert "use --overwrite" in cli(*command_into(command, tmp_path), *change, status=2).err
    assert visible(tmp_path) == before


@pytest.mark.parametrize(
    ("fixture", "command"), [("usage-1", "refilter"), ("shards-1", "tokenize")]
)
def test_a_failure_at_any_rename_leaves_the_old_output(
    cli, command_into, fixture, command, tmp_path, monkeypatch
):
    real, outcomes = LocalPath.move_to, []
    for step in count():
        out, moves = shutil.copytree(FIXTURES / fixture, tmp_path / str(step)), count()

        def move(path, target, step=step, moves=moves):
            if next(moves) == step:
                raise OSError("the disk is tired")
            real(path, target)

        monkeypatch.setattr(LocalPath, "move_to", move)
        with pytest.raises(SystemExit) as ending:
            cnfmce._cli.main([*map(str, command_into(command, out)), "--overwrite"])
        if ending.value.code == 0:
            break
        outcomes.append(visible(out) == visible(FIXTURES / fixture))
    assert outcomes == [True] * len(outcomes)
    assert len(outcomes) > 10


def test_saving_a_loaded_vocabulary_over_itself_keeps_its_usage_and_manifest(tmp_path):
    folder = shutil.copytree(FIXTURES / "usage-1", tmp_path / "v")
    Tokenizer.load(folder).save(folder, overwrite=True)
    found, before = visible(folder), visible(FIXTURES / "usage-1")
    manifest, old = (json.loads(files.pop("manifest.json")) for files in (found, before))
    assert found == before
    assert manifest | {"saved_by": ""} == old | {"saved_by": ""}


@pytest.mark.parametrize("is_old", [True, False])
@pytest.mark.parametrize("first", [0, 256, 275, 10**9, None, "257"])
def test_an_edited_manifest_is_damaged(cli, command_into, tmp_path, is_old, first):
    if is_old:
        shutil.copytree(FIXTURES / "usage-1", tmp_path / "v")
    else:
        cli(*command_into("refilter", tmp_path / "v"))
    manifest = json.loads((tmp_path / "v/manifest.json").read_text())
    manifest["settings"]["first_learned_id"] = first
    (tmp_path / "v/manifest.json").write_text(json.dumps(manifest))
    assert "damaged" in cli("refilter", tmp_path / "v", "-o", tmp_path / "new", status=2).err
    assert [path.name for path in tmp_path.iterdir()] == ["v"]


@pytest.mark.parametrize("at", [0, 25, 105, 130, 170, 200, -30])
def test_a_flipped_bit_in_a_checkpoint_costs_its_stage(tmp_path, monkeypatch, caplog, at):
    caplog.set_level("INFO", "cnfmce")
    arguments = write_jsonl(tmp_path / "a.jsonl", prose(20)), 300, False
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "count_candidates", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            cnfmce.train(*arguments, output=tmp_path / "v")
    (file,) = tmp_path.glob(".v.rounds/.digest.*")
    assert file.stat().st_mode & 0o777 == 0o600  # it holds pieces of the documents
    data = bytearray(file.read_bytes())
    data[at] ^= 4
    file.write_bytes(data)
    resumed = cnfmce.train(*arguments, output=tmp_path / "v")
    assert "resuming" not in caplog.text
    assert resumed.fingerprint == cnfmce.train(*arguments).fingerprint
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.jsonl", "v"]


def test_the_usage_outlives_a_sorted_manifest_and_a_copy(cli, command_into, tmp_path):
    cli(*command_into("refilter", tmp_path / "a"))
    manifest = tmp_path / "a/manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()), sort_keys=True))
    Tokenizer.load(tmp_path / "a").save(tmp_path / "b")
    smaller = [cnfmce.refilter(tmp_path / name, vocab_size=280) for name in "ab"]
    assert [len(tok) for tok in smaller] == [280, 280]
    assert smaller[0].fingerprint == smaller[1].fingerprint
