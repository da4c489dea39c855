"""Sources by a column, evening them out, and what is said of one that gives little."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import prose, tokens_of, write_jsonl

import cnfmce
from cnfmce import InputError

LETTERS = {"big": "bdfgklm", "small": "ждзклмн"}
TEXTS = {"big": prose(400, letters=LETTERS["big"]), "small": prose(100, 0, LETTERS["small"], 30)}


def write_table(file, texts):
    rows = [{"text": text, "language": name} for name, its in texts.items() for text in its]
    pq.write_table(pa.Table.from_pylist(rows), file)
    return file


@pytest.fixture
def table(tmp_path):
    return write_table(tmp_path / "table.parquet", TEXTS)


@pytest.fixture
def parallel(tmp_path):
    """`small` takes three times the bytes to say the same."""
    return write_table(tmp_path / "parallel.parquet", {"big": ["a" * 50], "small": ["a" * 150]})


def train(corpus, **settings):
    return cnfmce.train(corpus, 1200, False, **settings)


def mixture(tok, field):
    return {portion["name"]: portion[field] for portion in tok._provenance.manifest["mixture"]}


@pytest.mark.parametrize("preset", ["model", "paper"])
def test_each_value_is_a_source_as_if_it_had_its_own_file(table, tmp_path, preset):
    sources = [{"name": n, "paths": write_jsonl(tmp_path / f"{n}.jsonl", TEXTS[n])} for n in TEXTS]
    settings = {"preset": preset, "balance": 0.5}
    by_column = train(table, by="language", **settings)
    assert by_column.fingerprint == train(None, sources=sources, **settings).fingerprint
    assert by_column.fingerprint != train(table, **settings).fingerprint


def test_a_dataset_has_sources_too(table):
    import datasets

    dataset = datasets.Dataset(pq.read_table(table))
    settings = {"by": "language", "balance": 1}
    assert train(dataset, **settings).fingerprint == train(table, **settings).fingerprint


def test_each_value_has_its_own_alphabet(tmp_path):
    file = write_table(tmp_path / "a.parquet", {"big": TEXTS["big"], "bn": ["আমি গাই"]})
    assert "আ".encode() in tokens_of(train(file, by="language"))
    assert "আ".encode() not in tokens_of(train(file))


def test_balance_goes_from_as_they_are_to_alike(table):
    plain, none, half, alike = (train(table, by="language", balance=p) for p in (None, 0, 0.5, 1))
    assert plain.fingerprint == none.fingerprint
    big, small = mixture(plain, "bytes").values()
    assert mixture(half, "share")["small"] == pytest.approx(small**0.5 / (small**0.5 + big**0.5))
    assert mixture(alike, "share") == pytest.approx({"big": 0.5, "small": 0.5})
    unseen = " ".join(prose(20, 9, LETTERS["small"]))
    assert len(alike.encode(unseen)) < len(half.encode(unseen)) < len(plain.encode(unseen))


def test_parity_evens_out_the_languages_by_content_and_leaves_the_rest(table, parallel, tmp_path):
    (tmp_path / "code.txt").write_text("\n".join(prose(100, letters="xyz")))
    code = [{"name": "code", "paths": tmp_path / "code.txt", "weight": 2}]
    before, usual, alike = (
        train(table, sources=code, by="language", **more)
        for more in ({}, {"parity": parallel}, {"parity": parallel, "balance": 1})
    )
    shares = mixture(alike, "share")
    assert shares["input/small"] == pytest.approx(3 * shares["input/big"])
    assert shares["code"] == pytest.approx(mixture(before, "share")["code"])
    same = train(table, sources=code, by="language", parity=parallel, balance=0.75)
    assert usual.fingerprint == same.fingerprint != alike.fingerprint


def test_the_summary_shows_the_shares(cli, table, tmp_path):
    flags = ["--vocab-size", 600, "--no-spark", "--by", "language", "--balance", 1]
    assert "small: 50.0% of the" in cli("train", table, "-o", tmp_path / "v", *flags).out


def test_a_rebuild_sees_a_change_in_the_parallel_text(table, parallel, tmp_path):
    def status():
        settings = {"by": "language", "parity": parallel, "vocab_size": 900, "accept": True}
        unseen = tmp_path / "unseen.jsonl"
        return cnfmce.rebuild(table, tmp_path / "store", unseen, spark=False, **settings)["status"]

    write_jsonl(tmp_path / "unseen.jsonl", prose(5))
    assert (status(), status()) == ("published", "unchanged")
    write_table(parallel, {"big": ["a" * 500], "small": ["a" * 50]})
    assert status() == "published"


def test_tokenize_mixes_by_the_weights_that_were_written(table, parallel, tok, tmp_path):
    def rows(name, lines):
        source = f'[[sources]]\nname = "all"\npaths = [{json.dumps(str(table))}]\nweight = 2'
        (config := tmp_path / "a.toml").write_text(f"{lines}\n{source}")
        cnfmce.tokenize(tok, None, tmp_path / name, config=config, mix=True, spark=False)
        return pq.read_table(tmp_path / name).to_pylist()

    assert rows("a", 'by = "language"\nbalance = 1\nparity = "parallel.parquet"') == rows("b", "")


def test_what_cannot_be_evened_out_is_refused(table, parallel):
    with pytest.raises(InputError, match=r"--by lang: no document has a value"):
        train(table, by="lang")
    with pytest.raises(InputError, match=r"no source is named for: 'big', 'small'.* are 'input'"):
        train(table, parity=parallel)
    with pytest.raises(InputError, match="is no parallel text"):
        train(table, by="language", parity=table)


def test_too_many_values_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("cnfmce._training.digest.tasks.MOST_SOURCES", 5)
    with pytest.raises(InputError, match="more than 5 sources"):
        train(write_table(tmp_path / "a.parquet", {c: [c] for c in "abcdef"}), by="language")


@pytest.mark.parametrize("preset", ["model", "paper"])
def test_a_source_that_gives_little_is_named_with_the_cause(tmp_path, caplog, preset):
    keys = [random.Random(number).randbytes(20).hex() for number in range(200)]
    copies = prose(2, letters="cjqvwxz", length=40) * 100
    file = write_table(tmp_path / "a.parquet", TEXTS | {"hashes": keys, "spam": copies})
    train(file, by="language", preset=preset, raw_size=50_000)
    warnings = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert len(warnings) == 2
    assert warnings[0].startswith("hashes: 100% of the text is cut out as secrets")
    assert warnings[1].startswith("spam: the guard against copies leaves little")
