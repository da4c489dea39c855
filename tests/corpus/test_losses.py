"""Text that could be left out, or taken in, without anyone noticing."""

import gzip
import io
import json
import shlex
import zipfile

import pyarrow as pa
import pytest
from saving import (
    CASES,
    forms_of,
    in_each_format,
    json_lines,
    orc_bytes,
    parquet_bytes,
)
from support import prose

import cnfmce
from cnfmce import InputError
from cnfmce._corpus.discovery import finding

NOTES = prose(2000, length=3)
STORY = "The ferry leaves at dawn, and carries wool and apples to the northern islands."
SHORT = {"text": "Dusk.", "story": ""}


@pytest.fixture
def scan_each(tmp_path):
    """What `scan` says of each file alone: its documents, or its refusal."""

    def scan(files, **options):
        for name, data in files.items():
            (tmp_path / name).write_bytes(data)
            try:
                yield cnfmce.scan(tmp_path / name, **options)["sources"][0]["documents"]
            except InputError as error:
                yield str(error)

    return lambda files, **options: list(scan(files, **options))


def test_a_stray_byte_does_not_drop_a_book_among_short_notes(scan_each):
    book = "STRAY" + "word " * 40_000
    records = [{"text": text} for text in [*NOTES, book]]
    files = {name: data for name, data in forms_of(records).items() if name != "a.parquet"}
    files["a.parquet"] = parquet_bytes(pa.Table.from_pylist(records), compression="none")
    files["a.txt"] = "\n".join(text.replace("\n", "") for text in [*NOTES, book]).encode()
    files["chat.jsonl"] = json_lines(
        {"messages": [{"role": "u", "content": r["text"]}]} for r in records
    )
    files = {name: data.replace(b"STRAY", b"STRA\xff") for name, data in files.items()}
    for message in scan_each(files, documents="line"):
        assert "1 of 2,001 records are bad, with 200," in message
        assert "--encoding" in message
    assert scan_each(files, documents="line", max_bad_records=1) == [2000] * len(files)


def test_a_long_line_that_is_cut_short_counts_whole(refusal):
    data = json_lines({"text": text} for text in NOTES) + b'{"text": "%s", "u' % (b"a" * 9_000_000)
    assert "with 9,000,015 of" in refusal({"a.jsonl": data})


def test_a_bad_record_is_weighed_against_whole_records(scan_each):
    data = json_lines({"text": text, "hash": "0" * 500} for text in NOTES)
    assert scan_each({"a.jsonl": data[:-9]}) == [1999]


@pytest.mark.parametrize(
    ("records", "field"),
    [
        ([{"text": None, "body": "Dawn."}] * 9 + [{"text": "Dusk.", "body": None}], "body"),
        ([{"text": "a", "story": None}] * 1500 + [{"text": None, "story": STORY}] * 500, "story"),
        (
            [{"text": "Chapter 1", "正文": "渡船黎明出发，把羊毛和苹果运往北方的岛屿。"}] * 50,
            "正文",
        ),
        *(  # one long record among many short ones
            ([*[SHORT] * 901, {"text": text, "story": STORY * 99}, *[SHORT] * 99], "story")
            for text in ("", "a")
        ),
        ([{"text": "Ferries", "posts": [{"said": STORY}]}] * 50, "posts.said"),
        ([{"messages": [{"role": "bot", "content": "Yes", "why": STORY}]}] * 50, "messages.why"),
    ],
)
def test_more_prose_in_another_field_is_a_stop_that_names_it(scan_each, records, field):
    files = forms_of(records)
    for message in scan_each(files):
        assert f"not read: '{field}'" in message
        assert "--text-column" in message
    for documents in scan_each(files, text_column=next(iter(records[0]))):
        assert documents == sum(bool(next(iter(record.values()))) for record in records)


def test_what_only_describes_a_text_stops_nothing(scan_each):
    about = {"url": "https://a.example/" + "é" * 99, "Title": STORY, "copy": "Hi", "sha": "0" * 64}
    about |= {"seen": "Wed Oct 10 20:19:24 2018", "stats": json.dumps({"note": STORY})}
    files = forms_of([{"text": "Hi", **about}] * 50)
    assert scan_each(files) == [50] * len(files)


def test_replies_beside_a_chat_are_a_stop_until_they_are_named(cli):
    file = CASES / "replies-beside-chat-unread/pairs.jsonl"
    assert "'chosen', 'rejected'" in cli("scan", file, status=2).err
    first = json.loads(file.read_text().splitlines()[0])
    columns = [f"--text-column={name}" for name in first]
    document = json.loads(cli("scan", file, "--dump", *columns).out.splitlines()[0])["text"]
    assert document.split("\n\n") == [
        first["conversations"][0]["value"],
        first["chosen"],
        first["rejected"],
    ]


@pytest.mark.parametrize("files_probed", [1000, 1])
def test_an_archive_is_a_stop_if_it_outweighs_the_rest(dump, refusal, monkeypatch, files_probed):
    monkeypatch.setattr(finding, "_MOST_FILES_PROBED", files_probed)
    monkeypatch.setattr(finding, "_FILES_SAMPLED", 1)
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("a.txt", " ".join(NOTES[:200]))
    files = {"a.txt": b"note", "books.zip": archive.getvalue()}
    assert "books.zip is a zip archive: unpack it" in refusal(files)
    assert dump({"a.txt": b"note " * 4000, "photo.png": b"\x89PNG" * 9999}) == ["note " * 4000]


def test_tool_calls_and_definitions_are_text(dump):
    record = json.loads((CASES / "tool-calls-dropped/chats.jsonl").read_text())
    texts = [json.dumps(record["tools"][0]), "When is the next train?"]
    texts += ["find_train", '{"station": "North"}', "10:42", "At 10:42."]
    files = in_each_format([record] * 2) | {"a.orc": orc_bytes(pa.Table.from_pylist([record] * 2))}
    assert (
        dump(files) == dump({}, "--text-column=messages") == ["\n\n".join(texts)] * 2 * len(files)
    )


@pytest.mark.parametrize(
    "turn",
    [
        {"role": "bot", "content": None, "function_call": {"name": "f", "arguments": '{"é": 3}'}},
        {"role": "bot", "tool_calls": [{"function": {"arguments": {"é": 3}, "name": "f"}}]},
        {
            "role": "bot",
            "content": [{"type": "tool_use", "id": "1", "name": "f", "input": {"é": 3}}],
        },
        {"role": "bot", "parts": [{"functionCall": {"name": "f", "args": {"é": 3}}}]},
        {"role": "bot", "name": "Al", "tool_calls": [{"name": "f", "arguments": {"é": 3}}]},
        {"type": "function_call", "call_id": "1", "name": "f", "arguments": '{"é": 3}'},
    ],
)
def test_each_makers_tool_calls(dump, turn):
    record = {"functions": '[{"name": "f"}]', "messages": [turn, {"role": "tool", "text": "4"}]}
    table = pa.Table.from_pylist([record])
    files = {"a.jsonl": json_lines([record]), "a.parquet": parquet_bytes(table)}
    assert dump(files) == ['[{"name": "f"}]\n\nf\n\n{"é": 3}\n\n4'] * 2


def test_a_test_split_is_not_written_to_train(cli, tmp_path):
    case = CASES / "test-split-taken-for-training"
    command = ["tokenize", case / "vocab", "-o", tmp_path / "out", "--no-spark"]
    message = cli(*command, case / "data", status=2).err
    assert not (tmp_path / "out").exists()
    (training,) = [word.rstrip(",") for word in shlex.split(message) if "*" in word]
    rows = pa.parquet.read_table(next((case / "data").glob("train-*"))).num_rows
    assert f": {rows} documents" in cli(*command, training).out


@pytest.mark.parametrize(
    "names",
    [
        ["train.jsonl.gz", "dev.jsonl.gz"],
        ["en/Train/0.jsonl", "en/Validation/0.jsonl"],
        ["wiki.train.raw", "wiki.valid.raw"],
        ["train_data/c4-train.00000.json", "train_data/c4-validation.00000.json"],
    ],
)
def test_splits_by_any_usual_name_are_read_together_only_on_request(
    cli, dump, refusal, tok, tmp_path, names
):
    data = b'{"text": "a"}\n'
    files = {name: gzip.compress(data) if name.endswith(".gz") else data for name in names}
    assert f"{names[1]} is of a test or validation split" in refusal(files)
    assert len(dump(files, "--all-splits")) == 2
    assert cnfmce.evaluate(tok, tmp_path).documents.tolist() == [2]


@pytest.mark.parametrize(
    "names",
    [["train.py", "test.py"], ["test/a.txt", "test/b.txt"], ["training.txt", "latest.txt"]],
)
def test_other_names_are_no_splits(dump, names):
    assert dump(dict.fromkeys(names, b"a")) == ["a", "a"]


def test_a_csv_without_a_header_loses_no_row(cli):
    file = CASES / "csv-without-header/news.csv"
    texts = [line.split('"')[5] for line in file.read_text().splitlines()]
    for options in ([], ["--text-column", texts[0]]):
        message = cli("scan", file, *options, status=2).err
        assert "the header seems to be missing" in message
        assert "--no-header, and the text's column by its number, as in --text-column 3" in message
    printed = cli("scan", file, "--dump", "--no-header", "--text-column", 3).out
    assert [json.loads(line)["text"] for line in printed.splitlines()] == texts
    assert len(texts) == 12


@pytest.mark.parametrize("texts", [["apple", "a pear"], ["今天天气很好", "明天"], ["It is.", "No"]])
@pytest.mark.parametrize(("name", "row"), [("a.csv", "{}\n"), ("a.tsv", "1\t{}\r\n")])
def test_a_first_row_that_may_be_a_document_is_never_taken_for_names(
    dump, refusal, texts, name, row
):
    files = {name: "".join(map(row.format, texts)).encode()}
    assert "the header seems to be missing" in refusal(files)
    assert dump(files, "--no-header") == texts
    assert dump(files, "--header") == texts[1:]


def test_a_header_in_another_encoding_names_the_option(dump, refusal):
    files = {"a.csv": "编号,正文\n1,你好\n".encode("gb18030")}
    assert "--encoding" in refusal(files)
    assert dump(files, "--encoding", "gb18030") == ["你好"]
