"""evaluate --by."""

import csv
import gzip
import json

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest
from pages import read_page
from reference import BYTES

import cnfmce
from cnfmce import Tokenizer

OURS = Tokenizer.from_tokens([*BYTES, b"ab"])
RECORDS = [
    {"lang": "fr", "text": "abc"},
    {"lang": "en", "text": ""},
    {"lang": "en", "text": "abab"},
    {"lang": "de", "text": None},
    {"lang": None, "text": "x"},
    {"lang": "fr", "text": "de"},
]


def write(file, records):
    lines = "".join(json.dumps(record) + "\n" for record in records)
    if file.suffix == ".csv":
        with file.open("w", newline="") as opened:
            writer = csv.DictWriter(opened, list(records[0]))
            writer.writeheader()
            writer.writerows(records)
    elif file.suffix == ".parquet":
        pyarrow.parquet.write_table(pa.Table.from_pylist(records), file, row_group_size=4)
    elif file.suffix == ".arrow":
        pyarrow.feather.write_feather(pa.Table.from_pylist(records), file)
    elif file.suffix == ".gz":
        file.write_bytes(gzip.compress(lines.encode()))
    else:
        file.write_text(json.dumps(records) if file.suffix == ".json" else lines)
    return file


def counts(file, by):
    table = cnfmce.evaluate(OURS, file, by=by)
    return table[["group", "documents", "bytes", "tokens"]].values.tolist()


@pytest.mark.parametrize("format", ["jsonl", "jsonl.gz", "json", "csv", "parquet", "arrow"])
def test_a_row_for_each_value(tmp_path, format):
    file = write(tmp_path / f"a.{format}", RECORDS)
    assert counts(file, "Lang") == [["en", 1, 4, 2], ["fr", 2, 5, 4], [None, 1, 1, 1]]


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
def test_a_nested_column_of_numbers(tmp_path, format):
    records = [{"text": "ab", "meta": meta} for meta in ({"year": 1999}, None, {"year": 0})]
    file = write(tmp_path / f"a.{format}", records)
    assert [row[0] for row in counts(file, "meta.year")] == ["0", "1999", None]


def test_a_group_has_the_figures_of_its_documents_alone(vocab, corpus, tmp_path):
    files = sorted(corpus.iterdir())[:2]
    by_file = [
        [json.loads(line) | {"from": file.name} for line in file.read_text().splitlines()]
        for file in files
    ]
    mixed = write(tmp_path / "a.parquet", [r for pair in zip(*by_file, strict=True) for r in pair])
    grouped = cnfmce.evaluate(vocab, mixed, by="from").drop(columns=["input", "group"])
    assert grouped.equals(cnfmce.evaluate(vocab, files).drop(columns="input"))


def test_the_table_and_the_report(cli, vocab, tmp_path):
    file = write(tmp_path / "a.jsonl", [*RECORDS, {"lang": "=<b>\x1b", "text": "y"}])
    printed = cli("evaluate", vocab, file, "--by", "lang", "--html", tmp_path / "r.html").out
    names = ["[=<b>\\x1b]", "en", "fr", "(none)"]
    assert [line.split()[0] for line in printed.splitlines() if " mce " in line] == names * 2
    assert {*names, "a.jsonl: fr"} <= set(read_page(tmp_path / "r.html").words)


@pytest.mark.parametrize(
    ("name", "records", "message"),
    [
        ("a.parquet", [{"text": "a", "source": "b"}], "no field 'lang'; its fields are 'text', 's"),
        ("a.csv", [{"text": "a", "source": "b"}], "no field 'lang'; its fields are 'text', 's"),
        ("a.jsonl", [{"text": "a", "source": "b"}], "no document has a value in 'lang'"),
        ("a.txt", [{"text": "a"}], "has no columns"),
        ("a.jsonl", [{"text": "a", "lang": ["en", "fr"]}], "several values"),
        ("a.jsonl", [{"text": "a", "lang": number} for number in range(501)], "more than 500"),
    ],
)
def test_a_column_that_cannot_group_is_refused(cli, vocab, tmp_path, name, records, message):
    file = write(tmp_path / name, records)
    assert message in cli("evaluate", vocab, file, "--by", "lang", status=2).err
