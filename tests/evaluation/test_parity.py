"""evaluate --parity."""

import json

import pytest
from pages import read_page
from reference import BYTES
from support import write_jsonl

import cnfmce
from cnfmce import Tokenizer


def write_parallel(file, texts):
    rows = ({"text": text, "language": name} for name in texts for text in texts[name])
    file.write_text("\n".join(map(json.dumps, rows)))
    return file


@pytest.fixture
def case(tmp_path):
    """Ours takes 6, 2 and 4 tokens, and theirs 3, 4 and 4."""
    Tokenizer.from_tokens([*BYTES, b"aa"]).save(tmp_path / "ours")
    Tokenizer.from_tokens([*BYTES, b"bb"]).save(tmp_path / "theirs")
    texts = {"=ta<b>": ["bbbb", "bb"], "eng_Latn": ["aa", "aa"], "de": ["ccc", "c"]}
    return tmp_path / "ours", tmp_path / "theirs", write_parallel(tmp_path / "p.jsonl", texts)


def test_every_figure_on_a_case_worked_out_on_paper(case):
    ours, theirs, parallel = case
    table = cnfmce.evaluate(ours, against=theirs, parity=parallel)
    assert table.language.tolist()[::2] == ["eng_Latn", "de", "=ta<b>"]
    assert table.tokenizer.tolist() == ["ours", "theirs"] * 3
    assert table.tokens.tolist() == [2, 4, 4, 4, 6, 3]
    assert table.relative_cost.tolist() == [1, 1, 2, 1, 3, 0.75]
    assert table.gini.tolist() == pytest.approx([16 / (6 * 12), 4 / (6 * 11)] * 3)
    assert table.worst_language.tolist()[:2] == ["=ta<b>", "eng_Latn"]


def test_without_english_the_first_language_costs_1(case, tmp_path):
    parallel = write_parallel(tmp_path / "q.jsonl", {"fr": ["cccc"], "enm": ["c"], "de": ["cc"]})
    table = cnfmce.evaluate(case[0], texts=["aa"], parity=parallel)
    assert table.tokens.tolist() == [1, 1, 2, 4]  # the input's row comes first
    assert table.relative_cost.tolist()[1:] == [0.25, 0.5, 1]


@pytest.mark.parametrize("is_input_too", [False, True])
def test_the_terminal_and_the_report_open_with_it(cli, case, tmp_path, is_input_too):
    ours, theirs, parallel = case
    options = ["--parity", parallel, "--against", theirs, "--html", tmp_path / "r.html"]
    done = cli("evaluate", ours, *[parallel] * is_input_too, *options)
    first, second, *others = done.out.splitlines()
    assert first == f"{parallel}: a Gini of 0.222; =ta<b> costs most, 3.00 times eng_Latn"
    assert second.endswith(
        "9.1% more tokens than theirs (Gini 0.061); "
        "more in 1 of 3 languages, by up to 100.0% in =ta<b>"
    )
    assert f"warning: {second}" in done.err
    rows = [line.split() for line in others]
    assert ["[=ta<b>]", "6", "3.00", "3", "0.75"] in rows
    assert ["all", "12", "11"] in rows

    page = read_page(tmp_path / "r.html")
    assert page.tags.index("svg") < page.tags.index("ul") < page.tags.index("table")
    assert page.tags.count("svg") == (4 if is_input_too else 1)
    assert {"=ta<b>", "tokens, over those of eng_Latn", "0.222"} <= set(page.words)


def test_a_file_that_is_not_parallel_is_refused_before_a_rival_is_trained(cli, case, tmp_path):
    text = write_jsonl(tmp_path / "a.jsonl", ["some text"])
    options = ["--against", "bpe", "--bpe-text", text]
    done = cli("evaluate", case[0], "--parity", text, *options, status=2)
    assert "is no parallel text" in done.err
    assert "BPE" not in done.err
    assert "no input" in cli("evaluate", case[0], status=2).err
