"""inspect and diff."""

import json

import pytest
from reference import BYTES
from support import prose, train_in_process, write_jsonl

import cnfmce
from cnfmce import Tokenizer


def test_inspect_says_what_a_vocabulary_is_made_of(cli, tmp_path):
    suspects = ["ann@example.org", "https://example.org/a", "sk-a1B2c3D4e5F6"]
    tokens = [" word", "好", "ing", " of the", " слово", *suspects]
    Tokenizer.from_tokens([*BYTES, *map(str.encode, tokens), b"\xe5\xa5"]).save(tmp_path)
    found = json.loads(cli("inspect", tmp_path, "--json").out)
    assert found["composition"] == {
        "bytes": 256, "words": 3, "pieces": 2, "phrases": 4,
        "atomic": 0, "special": 0, "unused": 0,
    }  # fmt: skip
    assert found["scripts"] == {"Latin": 6, "Han": 1, "Cyrillic": 1, "no letters": 1}
    assert found["review"]["longest"][0]["id"] == 262
    assert found["suspects"].pop("like people's names") == 0
    for title, text in zip(found["suspects"], suspects, strict=True):
        assert [entry["token"] for entry in found["review"][title]] == [f"[{text}]"]


def test_inspect_lists_what_looks_like_a_name_the_likeliest_first(cli, tmp_path):
    names = ["(c) Zoë de Wit", " Иван Петров", " Ann B. Smith", " Red Hat"]
    others = [" red", " hat", " smith", " the Red Sea", " Bob said", "Yes, Sir", "AnnSmith"]
    Tokenizer.from_tokens([*BYTES, *map(str.encode, others + names[::-1])]).save(tmp_path)
    found = json.loads(cli("inspect", tmp_path, "--json").out)["review"]["like people's names"]
    assert [entry["token"] for entry in found] == [f"[{name}]" for name in names]


def test_inspect_lists_the_letters_that_its_languages_lack(cli, tmp_path):
    western = bytes(range(0x80, 0x100)).decode("cp1252", "ignore")
    Tokenizer.from_tokens([*BYTES, *map(str.encode, [*western, *"ąćęłńśźĄĆĘŃŹ"])]).save(tmp_path)
    (latin,) = json.loads(cli("inspect", tmp_path, "--json").out)["letters_in_bytes"].values()
    assert set("ŁŚŻż") <= set(latin)
    assert not set(latin) & set("ąéỹ")
    assert " ".join(latin[:3]) + " ..." in cli("inspect", tmp_path, "--limit", 3).out


def test_inspect_lists_the_tokens_that_few_documents_used(cli, tmp_path):
    documents = prose(110)
    documents[:2] = [text.replace(" ", " ZYXXY ") for text in documents[:2]]
    train_in_process(documents, vocab_size=700).save(tmp_path)
    review = json.loads(cli("inspect", tmp_path, "--json").out)["review"]
    assert "ZYXXY" in review["in the fewest documents"][0]["token"]
    assert review["in the fewest documents"][0]["documents"] == 2
    uses = [entry["uses"] for entry in review["least used"]]
    assert uses == sorted(uses)


def test_inspect_sets_characters_and_atomic_tokens_apart(cli, tmp_path):
    settings = {"preset": "model", "force": ["<think>"], "include_characters": ["Ω"]}
    train_in_process(prose(110), vocab_size=700, **settings).save(tmp_path)
    found = json.loads(cli("inspect", tmp_path, "--limit", 700, "--json").out)
    assert (found["composition"]["bytes"], found["composition"]["atomic"]) == (256, 1)
    lists = [title for title, rows in found["review"].items() if "[Ω]" in str(rows)]
    assert lists == ["longest", "characters that are never used"]


def test_no_token_is_in_more_documents_than_the_corpus_has(cli, tmp_path):
    train_in_process(prose(110), vocab_size=300).save(tmp_path)
    rows = json.loads(cli("inspect", tmp_path, "--limit", 300, "--json").out)["review"]["longest"]
    assert max(row["documents"] for row in rows) == 110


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


def test_diff_names_the_tokens_and_the_rules_that_changed(cli, tmp_path):
    Tokenizer.from_tokens([*BYTES, b"ab", b"cd"]).save(tmp_path / "a")
    Tokenizer.from_tokens([*BYTES, b"cd", b"ef", b"gh"], "portable").save(tmp_path / "b")
    found = json.loads(cli("diff", tmp_path / "a", tmp_path / "b", "--limit", 1, "--json").out)
    assert (found["identical"], found["rules"]) == (False, {"cost": ["boundary", "portable"]})
    assert found["examples"] == {
        "added": [{"token": "[ef]", "old_id": None, "new_id": 257}],
        "removed": [{"token": "[ab]", "old_id": 256, "new_id": None}],
        "renumbered": [{"token": "[cd]", "old_id": 257, "new_id": 256}],
    }
    assert json.loads(cli("diff", tmp_path / "a", tmp_path / "a", "--json").out)["identical"]


def test_diff_tells_kinds_apart_and_passes_over_gaps_and_repeats():
    old = Tokenizer.from_tokens([*BYTES, b"ab", b"ab", b"<s>"], special_tokens={"</s>": 261})
    new = Tokenizer.from_tokens([*BYTES, b"ab"], special_tokens={"<s>": 258, "</s>": 261})
    found = cnfmce.diff(old, new)
    assert [found[name] for name in ("added", "removed", "renumbered", "unchanged")] == [
        1,
        1,
        0,
        258,
    ]


def test_inspect_of_an_extension_lists_the_usage_of_new_tokens_alone(cli, tmp_path):
    Tokenizer.from_tokens([*BYTES, b"never used"]).save(tmp_path / "old")
    train_in_process(prose(20), vocab_size=300, extend=tmp_path / "old").save(tmp_path / "new")
    review = json.loads(cli("inspect", tmp_path / "new", "--limit", 300, "--json").out)["review"]
    assert min(entry["id"] for entry in review["least used"]) > 256


def test_inspect_counts_real_uses_in_text_and_otherwise_says_that_they_are_not(
    cli, vocab, tmp_path
):
    Tokenizer.from_tokens([*BYTES, b"theorem", b"heorem", b"lemma"]).save(tmp_path / "v")
    text = write_jsonl(tmp_path / "a.jsonl", ["theorem " * 9, "lemma", "lemma"])
    review = json.loads(cli("inspect", tmp_path / "v", text, "--json").out)["review"]
    assert review["never used"] == [{"id": 257, "token": "[heorem]", "uses": 0, "documents": 0}]
    assert review["used under 5 times"] == [
        {"id": 258, "token": "[lemma]", "uses": 2, "documents": 2}
    ]
    assert "are estimates" in cli("inspect", vocab).out
    assert "are real" in cli("inspect", vocab, text).out
