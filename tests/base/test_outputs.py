"""The four rules of _base/outputs, through every command. tests/system has them on S3."""

import json
import shutil
from itertools import count

import pytest
from outputs import NAMES, files_below, overwriting, refuses_each_name
from support import ROOT, contents_of, killed_at, prose, write_jsonl

import cnfmce
from cnfmce import Tokenizer
from cnfmce._base.files import LocalPath
from cnfmce._training import train as pipeline

FIXTURES = ROOT / "tests/fixtures"


def visible(folder):
    return {name: data for name, data in files_below(folder).items() if name[0] != "."}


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
        for name in others - {".unfinished", "chat_template.jinja"}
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
        ("shards-unfinished-1", "tokenize"),
    ],
)
def test_what_a_release_wrote_is_replaced_whole(cli, command_into, fixture, command, tmp_path):
    old = shutil.copytree(FIXTURES / fixture, tmp_path / "old")
    if "unfinished" in fixture:
        cli(*command_into(command, old))
    else:
        assert "use --overwrite" in cli(*command_into(command, old), status=2).err
        cli(*command_into(command, old), "--overwrite")
    cli(*command_into(command, tmp_path / "new"))
    found, expected = contents_of(old), contents_of(tmp_path / "new")
    assert found | {"manifest.json": b""} == expected | {"manifest.json": b""}


@pytest.mark.parametrize(
    ("command", "is_new"),
    [("refilter", False), ("gguf", True), ("gguf", False), ("tokenize", True), ("tokenize", False)],
)
def test_killed_at_each_step_it_runs_again_and_leaves_no_draft(
    cli, command_into, command, is_new, tmp_path
):
    old = {"refilter": "usage-1", "gguf": "gguf-1", "tokenize": "shards-1"}[command]
    cli(*command_into(command, tmp_path / "unbroken"))
    expected = contents_of(tmp_path / "unbroken") | {"manifest.json": b""}
    for step in count():
        out = tmp_path / f"{step}/out"
        if not is_new:
            shutil.copytree(FIXTURES / old, out)
        arguments = [*command_into(command, out), *([] if is_new else ["--overwrite"])]
        if not killed_at(step, arguments):
            break
        is_done = is_new and visible(out).keys() >= expected.keys() - {"manifest.json"}
        is_done &= command == "gguf" or (out / "manifest.json").exists()
        cli(*arguments, *(["--overwrite"] if is_done else []))
        assert contents_of(out) | {"manifest.json": b""} == expected
        assert [path.name for path in out.parent.iterdir()] == ["out"]
    assert step > 5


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
    found, before = contents_of(folder), contents_of(FIXTURES / "usage-1")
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
def test_a_flipped_bit_in_a_checkpoint_costs_its_round(tmp_path, monkeypatch, caplog, at):
    caplog.set_level("INFO", "cnfmce")
    arguments = write_jsonl(tmp_path / "a.jsonl", prose(20)), 300, False
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "measure_usage", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            cnfmce.train(*arguments, output=tmp_path / "v")
    data = bytearray((tmp_path / ".v.rounds/counts.npz").read_bytes())
    data[at] ^= 4
    (tmp_path / ".v.rounds/counts.npz").write_bytes(data)
    resumed = cnfmce.train(*arguments, output=tmp_path / "v")
    assert "resuming" not in caplog.text
    assert resumed.fingerprint == cnfmce.train(*arguments).fingerprint
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.jsonl", "v"]


def test_a_file_in_the_place_of_our_usage_is_not_ours(cli, command_into, tmp_path):
    cli(*command_into("refilter", tmp_path))
    (tmp_path / "usage.parquet").write_text("mine")
    assert (
        "not written by cnfmce"
        in cli(*command_into("train", tmp_path), "--overwrite", status=2).err
    )
