"""evaluate, inspect and diff."""

import json
import math
import sys

import pytest
import rivals
from reference import BYTES
from support import prose, train_in_process, write_jsonl

import cnfmce
from cnfmce import Tokenizer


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


def test_a_missing_pattern_or_library_is_named(cli, vocab, files, corpus, monkeypatch, tmp_path):
    command = ["evaluate", vocab, corpus, "--against"]
    assert "--pattern" in cli(*command, files["tiktoken"], status=2).err
    (tmp_path / "o200k_base.tiktoken").write_bytes(files["tiktoken"].read_bytes())
    assert "tiktoken" in cli(*command, tmp_path / "o200k_base.tiktoken").out
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    assert "pip install tokenizers" in cli(*command, files["bpe"], status=2).err


def test_inspect_says_what_a_vocabulary_is_made_of(cli, tmp_path):
    suspects = ["ann@example.org", "https://example.org/a", "sk-a1B2c3D4e5F6"]
    tokens = [" word", "好", "ing", " of the", " слово", *suspects]
    Tokenizer.from_tokens([*BYTES, *map(str.encode, tokens), b"\xe5\xa5"]).save(tmp_path)
    found = json.loads(cli("inspect", tmp_path, "--json").out)
    assert found["composition"] == {
        "bytes": 256, "words": 3, "pieces": 2, "phrases": 4, "special": 0, "unused": 0,
    }  # fmt: skip
    assert found["scripts"] == {"Latin": 6, "Han": 1, "Cyrillic": 1, "no letters": 1}
    assert found["review"]["longest"][0]["id"] == 262
    for title, text in zip(found["suspects"], suspects, strict=True):
        assert [entry["token"] for entry in found["review"][title]] == [f"[{text}]"]


def test_inspect_lists_the_tokens_that_few_documents_used(cli, tmp_path):
    documents = prose(110)
    documents[:2] = [text + " ZYXXY" * 90 for text in documents[:2]]
    train_in_process(documents, vocab_size=700).save(tmp_path)
    review = json.loads(cli("inspect", tmp_path, "--json").out)["review"]
    assert "ZYXXY" in review["in the fewest documents"][0]["token"]
    assert review["in the fewest documents"][0]["documents"] == 2
    uses = [entry["uses"] for entry in review["least used"]]
    assert uses == sorted(uses)


def test_diff(cli, tmp_path):
    Tokenizer.from_tokens([*BYTES, b"ab", b"cd", b"ef"]).save(tmp_path / "a")
    Tokenizer.from_tokens([*BYTES, b"ab", b"ef", b"cdx", b"zz"]).save(tmp_path / "b")
    command = [
        "diff",
        tmp_path / "a",
        tmp_path / "b",
        write_jsonl(tmp_path / "t.jsonl", ["abcdxef"]),
    ]
    assert "2 added, 1 removed, 1 renumbered, 257 unchanged" in cli(*command).out
    (row,) = json.loads(cli(*command, "--json").out)["inputs"]
    assert (row["change"], row["cut_differently"]) == pytest.approx((1 / 3, 3 / 7))
