"""train, encode and decode as commands, and the settings behind them."""

import json
import os
import re
import resource
import subprocess
import zipfile

import pytest
from support import CNFMCE

import cnfmce
from cnfmce import Tokenizer


def test_train_writes_a_folder_and_a_plain_log(cli, corpus, tmp_path):
    done = cli("train", corpus, "--output", tmp_path / "v", "--vocab-size", 1000, "--no-spark")
    tok = cnfmce.train(corpus, 1000, spark=False, preset="model")
    assert tok.fingerprint in done.out
    assert Tokenizer.load(tmp_path / "v").fingerprint == tok.fingerprint
    assert [path.name for path in tmp_path.iterdir()] == ["v"]
    assert all(
        re.match(r"\d{4}-\d\d-\d\dT[\d:]{8}Z [ -~]+$", line) for line in done.err.splitlines()
    )
    manifest = json.loads((tmp_path / "v/manifest.json").read_text())
    assert manifest["settings"]["filter"] == "savings"
    assert manifest["versions"]["cnfmce"] == cnfmce.__version__
    assert (manifest["sources"][0]["documents"], len(manifest["sources"][0]["files"])) == (180, 3)
    assert {"threshold", "candidates", "seconds"} <= set(manifest["rounds"][0])
    listing = (tmp_path / "v/tokens.tsv").read_text().splitlines()
    assert listing[0].split() == ["id", "token", "kind", "count", "uses", "documents", "weight"]
    assert len(listing) == 1001


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["no/such/path", "--vocab-size", 300], "no/such/path does not exist"),
        (["no/such/*.txt", "--vocab-size", 300], "matches no file"),
        (["EMPTY", "--vocab-size", 300], "is empty"),
        (["--vocab-size", 300], "no input"),
        (["CORPUS"], "--vocab-size"),
        (["CORPUS", "--vocab-size", 256], "too small"),
        (["CORPUS", "--vocab-size", 300, "--reserved", 44], "too small"),
        (["CORPUS", "--vocab-size", 4_194_305], "4,194,304"),
        (["CORPUS", "--vocab-size", 300, "--filter", "best"], "savings or usage"),
        (["CORPUS", "--vocab-size", 300, "--max-digits", 2], "3 or 1"),
        (["CORPUS", "--vocab-size", 300, "--partitions", 0], "partitions"),
        (["CORPUS", "--vocab-size", 300, "--ban", "("], "regular expression"),
        (["CORPUS", "--vocab-size", 300, "--encoding", "hex"], "text encoding"),
        (["CORPUS", "--vocab-size", 300, "--extend", "./nothing"], "no vocabulary"),
        (["CORPUS", "--config", "TYPO"], "did you mean vocab_size"),
        (["CORPUS", "--config", "nothing.toml"], "does not exist"),
    ],
)
def test_bad_input_stops_before_spark(no_spark, cli, corpus, tmp_path, arguments, message):
    (tmp_path / "empty.jsonl").write_text('{"text": ""}\n')
    (tmp_path / "typo.toml").write_text("vocab_sise = 300")
    names = {"CORPUS": corpus, "EMPTY": tmp_path / "empty.jsonl", "TYPO": tmp_path / "typo.toml"}
    given = [names.get(argument, argument) for argument in arguments]
    error = cli("train", *given, "--output", tmp_path / "v", status=2).err
    assert message in error
    assert error.count("\n") <= 2
    assert len(list(tmp_path.iterdir())) == 2


def test_an_output_that_cannot_be_used_stops_before_spark(no_spark, cli, corpus, vocab):
    train = ["train", corpus, "--vocab-size", 300, "--output"]
    assert "--overwrite" in cli(*train, vocab, status=2).err
    assert "is a file" in cli(*train, vocab / "tokens.tsv/v", status=2).err


def test_encode_and_decode_through_pipes(vocab, tok):
    data = b"of the \xff\r\n<|endoftext|>" * 9000
    ids = subprocess.check_output([*CNFMCE, "encode", vocab], input=data)
    assert list(map(int, ids.split())) == tok.encode(data)
    assert subprocess.check_output([*CNFMCE, "decode", vocab], input=ids) == data


def test_pieces(cli, vocab, tmp_path):
    (tmp_path / "text").write_bytes(b" of the|\x1b\n")
    assert cli("encode", vocab, tmp_path / "text", "--pieces").out == " of the|\\x7c|\\x1b|\\n\n"


@pytest.mark.parametrize(
    ("ids", "message"),
    [("1 1000", "id 1000 is out"), ("-1", "id -1 is out"), ("1,2", "not a"), ("9" * 30, "9" * 30)],
)
def test_decode_refuses_bad_ids(cli, vocab, tmp_path, ids, message):
    (tmp_path / "ids").write_text(ids)
    done = cli("decode", vocab, tmp_path / "ids", status=2)
    assert message in done.err
    assert done.data == b""


@pytest.mark.parametrize(("ids", "text"), [(" \n", ""), ("\ufeff\t97\r\n098\v\f99 ", "abc")])
def test_decode_takes_any_white_space(cli, vocab, tmp_path, ids, text):
    (tmp_path / "ids").write_text(ids)
    assert cli("decode", vocab, tmp_path / "ids").out == text


def test_the_demo(cli, tmp_path):
    done = cli("demo", "--output", tmp_path / "demo", "--no-spark")
    assert float(re.search(r"([\d.]+) bytes per token", done.out)[1]) > 4
    assert Tokenizer.load(tmp_path / "demo").vocab_size == 16_384


@pytest.mark.parametrize("unbuffered", ["1", ""])
@pytest.mark.parametrize("command", ["decode", "encode", "scan"])
def test_output_that_is_cut_short_is_an_error(vocab, tmp_path, command, unbuffered):
    (tmp_path / "in.txt").write_text("97 " * 3000)
    arguments = ["scan", "--dump"] if command == "scan" else [command, vocab]
    with (tmp_path / "out").open("wb") as output:
        done = subprocess.run(
            [*CNFMCE, *arguments, tmp_path / "in.txt"],
            stdout=output,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered, "PYTHONDONTWRITEBYTECODE": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        )
    assert done.returncode == 1
    assert done.stderr.decode().endswith("Z error: File too large\n")


def test_a_bundle_takes_a_library_with_all_that_it_needs(cli, tmp_path):
    bundle = ["bundle", "--no-libraries", "--output", tmp_path / "b.zip", "--with"]
    assert "pip install absent" in cli(*bundle, "absent", status=2).err
    cli(*bundle, "jinja2")
    with zipfile.ZipFile(tmp_path / "b.zip") as archive:
        packages = {name.partition("/")[0] for name in archive.namelist()}
    assert {name for name in packages if "-" not in name} == {"cnfmce", "jinja2", "markupsafe"}


def test_a_bundle_never_replaces_another_archive(cli, tmp_path):
    with zipfile.ZipFile(tmp_path / "corpus.zip", "w") as archive:
        archive.writestr("a.txt", "text")
    bundle = ["bundle", "--no-libraries", "--overwrite", "--output"]
    assert "not written by cnfmce" in cli(*bundle, tmp_path / "corpus.zip", status=2).err
    assert zipfile.ZipFile(tmp_path / "corpus.zip").namelist() == ["a.txt"]
    cli(*bundle, tmp_path / "ours.zip")
    cli(*bundle, tmp_path / "ours.zip")
