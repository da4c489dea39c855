"""evaluate's figures of compression, and its rivals."""

import json
import math
import sys

import pytest
import rivals
import tokenizers
from reference import BYTES
from support import prose, write_jsonl

import cnfmce
from cnfmce import Tokenizer
from cnfmce._evaluation.rivals.contenders import Contender


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return rivals.write_all(tmp_path_factory.mktemp("rivals"))


def test_every_metric_on_a_case_worked_out_on_paper(tmp_path):
    """`abcd abcdé` is 11 bytes and 10 characters.

    Ours:       abcd abcd|é                (2 tokens)
    Their BPE:  a|bc|d| |a|bc|d|C3|A9      (9: `bc` merges first, and blocks `ab` and `cd`)
    Their MCE:  ab|cd| |ab|cd|C3|A9        (7; the space and the last two bytes agree)
    """
    ours = Tokenizer.from_tokens([*BYTES, b"abcd abcd", "é".encode()], "portable")
    rival = rivals.write_tiktoken(tmp_path / "r.tiktoken", [*BYTES, b"bc", b"ab", b"cd"])
    text = write_jsonl(tmp_path / "a.jsonl", ["abcd abcdé"])
    table = cnfmce.evaluate(ours, text, rival, pattern=rivals.PATTERN)

    def renyi(shares, size):
        return math.log(sum(share**2.5 for share in shares)) / -1.5 / math.log(size)

    assert table.encoder.tolist() == ["mce", "tiktoken", "mce"]
    for name, expected in {
        "tokens": [2, 9, 7],
        "bytes_per_token": [11 / 2, 11 / 9, 11 / 7],
        "chars_per_token": [5, 10 / 9, 10 / 7],
        "tokens_per_1000_chars": [200, 900, 700],
        "gain": [0, 3.5, 2.5],
        "vocab_used": [2 / 258, 6 / 259, 5 / 259],
        "single_byte_share": [0, 7 / 9, 3 / 7],
        "multi_word_share": [0.5, 0, 0],
        "renyi_efficiency": [
            math.log(2) / math.log(258),
            renyi([2 / 9] * 3 + [1 / 9] * 3, 259),
            renyi([2 / 7] * 2 + [1 / 7] * 3, 259),
        ],
        "byte_agreement": [math.nan, 3 / 11, 3 / 11],
        "round_trips": [True] * 3,
    }.items():
        assert table[name].tolist() == pytest.approx(expected, nan_ok=True), name


def test_rivals_run_under_their_own_encoders(cli, vocab, files, tmp_path):
    texts = [*prose(5), "Ａ  wide letter"]
    names = ["bpe", "sentencepiece", "normalising", "no_fallback"]
    against = [word for name in names for word in ("--against", files[name])]
    done = cli("evaluate", vocab, write_jsonl(tmp_path / "a.jsonl", texts), *against, "--json")
    rows = [row for row in json.loads(done.out) if row["encoder"] != "mce"]
    for name, row in zip(names, rows, strict=True):
        assert row["tokens"] == sum(map(rivals.native(files[name]).count, texts))
    assert [row["round_trips"] for row in rows] == [True, True, False, False]
    assert all(0.5 < row["byte_agreement"] < 1 for row in rows[:2])
    assert "own encoder only" in done.err


def test_a_missing_pattern_or_library_is_named(cli, vocab, files, corpus, monkeypatch):
    command = ["evaluate", vocab, corpus, "--against"]
    assert "--pattern" in cli(*command, files["tiktoken"], status=2).err
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    assert "pip install tokenizers" in cli(*command, files["bpe"], status=2).err


def test_openai_files_get_their_own_pattern(tmp_path):
    """o200k cuts digits in threes, so `34` cannot form; r50k takes them all together."""
    ours, text = Tokenizer.from_tokens(BYTES), write_jsonl(tmp_path / "a.jsonl", ["1234 ab"])
    names = ["o200k_base.tiktoken", "r50k_base.tiktoken"]
    against = [rivals.write_tiktoken(tmp_path / name, [*BYTES, b"34", b"ab"]) for name in names]
    table = cnfmce.evaluate(ours, text, against)
    assert table[table.encoder == "tiktoken"].tokens.tolist() == [6, 5]


def test_a_rival_neither_truncates_nor_finds_special_tokens(files, tmp_path):
    rival = tokenizers.Tokenizer.from_file(str(files["bpe"]))
    rival.enable_truncation(2)
    rival.save(str(tmp_path / "rival.json"))
    text = write_jsonl(tmp_path / "a.jsonl", ["<s>XYZ"])
    row = cnfmce.evaluate(Tokenizer.from_tokens(BYTES), text, tmp_path / "rival.json").iloc[1]
    assert (row.encoder, row.tokens, row.round_trips) == ("tokenizers", 6, True)


def test_figures_add_up_over_files(vocab, files, tmp_path):
    """The first file is the one that a normalising rival loses, and it agrees on none of it."""
    texts = ["ＡＡ bo ki", "bo ki ka"]
    for number, text in enumerate([*texts, texts[1]]):
        write_jsonl(tmp_path / "all" / f"{number}.jsonl", [text])
    inputs = [tmp_path / "all" / "0.jsonl", tmp_path / "all" / "1.jsonl", tmp_path / "all"]
    table = cnfmce.evaluate(vocab, inputs, files["normalising"])
    table = table[table.encoder == "sentencepiece"]
    assert table.round_trips.tolist() == [False, True, False]
    lost, kept, together = (table.byte_agreement * table.bytes).tolist()
    assert lost == 0
    assert together == pytest.approx(2 * kept)
    assert kept > 0


def test_a_fault_of_our_own_would_show_in_the_round_trip(tmp_path, monkeypatch):
    ours = Tokenizer.from_tokens([*BYTES, b"ab"])
    monkeypatch.setattr(Contender, "decoder", Tokenizer.from_tokens([*BYTES, b"ba"])._decoder)
    inputs = [write_jsonl(tmp_path / f"{text}.jsonl", [text]) for text in ("ab", "cd")]
    assert cnfmce.evaluate(ours, inputs).round_trips.tolist() == [False, True]


def test_rivals_of_one_name_keep_their_own_rows(tmp_path):
    for folder, tokens in (("a", []), ("b", [b"ab"])):
        Tokenizer.from_tokens([*BYTES, *tokens]).save(tmp_path / folder / "vocab")
    text = write_jsonl(tmp_path / "t.jsonl", ["ab"])
    table = cnfmce.evaluate(tmp_path / "a" / "vocab", text, tmp_path / "b" / "vocab")
    assert table[["tokenizer", "tokens"]].values.tolist() == [["vocab (1)", 2], ["vocab (2)", 1]]
