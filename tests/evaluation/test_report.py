"""The HTML report, and the file that it is written to."""

import os

import pytest
from pages import read_page
from reference import BYTES
from support import write_jsonl

from cnfmce import Tokenizer

RELEASED_REPORT = """<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>vocab: evaluation</title>
"""


def test_text_stays_text_in_the_report_and_the_terminal(cli, vocab, tmp_path):
    attack = '<script>alert(1)</script>\x1b[31m"><img src=x>[bold]{{ 7 * 7 }}'
    Tokenizer.from_tokens([*BYTES, attack.encode()], "portable").save(tmp_path / "=1+1<b>")
    text = write_jsonl(tmp_path / "<i>$\\x_$好\x1b[2J.jsonl", [attack])
    options = ["--against", vocab, "--html", tmp_path / "r.html"]
    done = cli("evaluate", tmp_path / "=1+1<b>", text, *options)
    assert "[=1+1<b>]" in done.out
    assert "warning" not in done.err
    inspected = cli("inspect", tmp_path / "=1+1<b>").out
    assert "[bold]" in inspected
    assert "\x1b" not in done.out + done.err + inspected

    page = read_page(tmp_path / "r.html")
    assert "b" not in page.tags
    assert page.tags.count("i") == 2  # the legend's colours
    assert attack.replace("\x1b", "\\x1b") in page.words
    assert "<i>$\\x_$好\\x1b[2J.jsonl" in page.words  # the label in the chart
    assert "\x1b" not in "".join(page.words)


def test_the_report_shows_the_figures(cli, tmp_path):
    Tokenizer.from_tokens([*BYTES, b"ab cd"]).save(tmp_path / "vocab")
    text = write_jsonl(tmp_path / "a.jsonl", ["ab cd\nef"])
    printed = cli("evaluate", tmp_path / "vocab", text, "--html", tmp_path / "r.html").out
    page = read_page(tmp_path / "r.html")
    assert page.tags.count("svg") == 3
    assert "2.00" in map(str.strip, page.words)  # at the end of its bar
    assert {"2.000", "word ends in a token", "33.3%", "vocab: 4 tokens", "ab cd"} <= set(page.words)
    assert "2.000" in printed
    assert "33.3%" in printed


def test_the_tables_are_printed_before_the_page_is_drawn(cli, vocab, tmp_path, monkeypatch):
    monkeypatch.setattr("cnfmce._evaluation.report.html.html_report", lambda _: print("page") or "")
    text = write_jsonl(tmp_path / "a.jsonl", ["some text"])
    assert cli("evaluate", vocab, text, "--html", tmp_path / "r.html").out.endswith("\n\npage\n")


@pytest.mark.parametrize("command", ["evaluate", "trial"])
@pytest.mark.parametrize(
    "victim", ["a.jsonl", "b.jsonl", "link.html", "page.html", "folder", "pipe.html", "b.jsonl/r"]
)
def test_a_report_replaces_no_input_and_no_other_file(cli, tmp_path, command, victim):
    """No vocabulary exists, so the refusal comes before any work."""
    write_jsonl(tmp_path / "a.jsonl", ["first"])
    text = write_jsonl(tmp_path / "b.jsonl", ["second"])
    (tmp_path / "link.html").symlink_to(text)
    (tmp_path / "page.html").write_text("<!doctype html>\n<title>mine</title>")
    (tmp_path / "folder").mkdir()
    os.mkfifo(tmp_path / "pipe.html")
    before = {file: file.lstat().st_ctime_ns for file in tmp_path.iterdir()}
    heldout = ["--heldout", text] if command == "trial" else []
    done = cli(command, tmp_path / "none", "--html", tmp_path / victim, text, *heldout, status=2)
    assert victim.removesuffix("/r") in done.err
    assert {file: file.lstat().st_ctime_ns for file in tmp_path.iterdir()} == before


def test_an_earlier_report_is_replaced_unless_it_is_the_input(cli, vocab, tmp_path):
    text, report = write_jsonl(tmp_path / "a.jsonl", ["some text"]), tmp_path / "r.html"
    report.write_text(RELEASED_REPORT)
    for _ in range(2):
        cli("evaluate", vocab, text, "--html", report)
    assert "Token lengths" in read_page(report).words
    assert "written by cnfmce" in cli("evaluate", vocab, report, "--html", report, status=2).err
