"""Keeping the usage, and filtering again from it."""

import json
import shutil

import pyarrow.parquet as pq
import pytest
import reference
from support import ROOT, prose, tokens_of, train_in_process, write_jsonl

import cnfmce
from cnfmce import Tokenizer
from cnfmce._training.run import stored_usage

DOCUMENTS = prose(110, length=60) + ["ß <think> the key is XQ7XQ7"] * 3
RAW_SIZE = 2000


def manifest_of(folder):
    return json.loads((folder / "manifest.json").read_text())


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kept") / "v"
    train_in_process(DOCUMENTS, vocab_size=600, raw_size=RAW_SIZE, keep_usage=True).save(folder)
    return folder


@pytest.fixture
def refilter(cli, tmp_path, no_spark):
    def run(source, *flags, name="new"):
        cli("refilter", source, "-o", tmp_path / name, *flags)
        return Tokenizer.load(tmp_path / name)

    return run


def test_keeping_the_usage_does_not_change_the_vocabulary(kept):
    plain = train_in_process(DOCUMENTS, vocab_size=600, raw_size=RAW_SIZE)
    assert Tokenizer.load(kept).fingerprint == plain.fingerprint


def test_the_stored_occurrences_equal_the_reference(kept):
    table = pq.read_table(kept / "usage.parquet").to_pydict()
    documents = [text.encode() for text in DOCUMENTS]
    assert table["occurrences"] == [reference.occurrences(documents, t) for t in table["token"]]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"preset": "chat", "force": ["<think>", "<h1>"], "cost": "portable", "reserved": 2},
        {"filter": "usage", "ban": "k", "force": "zz", "min_documents": 9, "max_phrase_share": 0.1},
        {"refine": True},
        {"extend": True, "first_new_id": 610, "vocab_size": 700},
    ],
    ids=["default", "chat", "limits", "refined", "extended"],
)
def test_unchanged_settings_give_the_same_files(refilter, kept, tmp_path, settings):
    settings = {"vocab_size": 500, **settings, "extend": kept if "extend" in settings else None}
    train_in_process(DOCUMENTS, keep_usage=True, **settings).save(tmp_path / "old")
    refilter(tmp_path / "old", "--vocab-size", settings["vocab_size"])
    for name in ("vocabulary.cnfmce", "tokens.tsv", "usage.parquet"):
        assert (tmp_path / "new" / name).read_bytes() == (tmp_path / "old" / name).read_bytes()


@pytest.mark.parametrize(
    "change",
    [{"vocab_size": 400}, {"filter": "usage"}, {"min_documents": 20}, {"max_phrase_share": 0.02}],
    ids=str,
)
def test_a_change_gives_what_training_gives_with_that_raw_size(no_digest, refilter, kept, change):
    ((name, value),) = change.items()
    new = refilter(kept, "--" + name.replace("_", "-"), value)
    trained = train_in_process(DOCUMENTS, **{"vocab_size": 600, "raw_size": RAW_SIZE, **change})
    assert new.fingerprint == trained.fingerprint != Tokenizer.load(kept).fingerprint


@pytest.mark.parametrize("chosen", ["savings", "usage"])
def test_half_the_size_with_a_ban_is_as_good_as_training(refilter, kept, chosen):
    new = refilter(kept, "--vocab-size", 428, "--ban", "^ of", "--filter", chosen)
    trained = train_in_process(DOCUMENTS, vocab_size=428, ban="^ of", filter=chosen)
    assert len(new) == 428
    assert not [token for token in tokens_of(new) if token.startswith(b" of")]
    unseen = " ".join(prose(40, seed=9))
    assert 0.99 * len(new.encode(unseen)) <= len(trained.encode(unseen))


def test_changes_add_up_and_the_manifest_names_the_origin(refilter, kept, tmp_path):
    first = refilter(kept, "--ban", "the", "--force", "zzz", name="first")
    second = refilter(tmp_path / "first", "--ban", "of", "--character-coverage", 1)
    tokens = tokens_of(second)
    assert not [token for token in tokens[257:] if b"the" in token or b"of" in token]
    assert {b"zzz", "ß".encode()} <= set(tokens)
    assert len(set(tokens)) == 600
    manifest = manifest_of(tmp_path / "new")
    assert manifest["settings"]["bans"] == 2
    assert manifest["refiltered_from"]["path"] == str(tmp_path / "first")
    assert manifest["refiltered_from"]["fingerprint"] == first.fingerprint


def test_a_token_that_is_forced_later_is_atomic_under_the_preset(refilter, tmp_path):
    train_in_process(DOCUMENTS, vocab_size=600, preset="chat", keep_usage=True).save(tmp_path / "v")
    new = refilter(tmp_path / "v", "--force", "the")
    assert [token for token in tokens_of(new) if b"the" in token] == [b"the"]
    assert new.pieces("of the")[-1] == b"the"


def test_a_change_to_a_refined_vocabulary_says_what_is_lost(cli, tmp_path):
    train_in_process(DOCUMENTS, vocab_size=400, refine=True, keep_usage=True).save(tmp_path / "v")
    assert "not refined" in cli("refilter", tmp_path / "v", "-o", tmp_path / "w", "--ban", "x").err
    assert manifest_of(tmp_path / "w")["settings"]["refine"] is False


def test_a_store_keeps_the_usage_of_a_version(refilter, tmp_path):
    corpus, store = write_jsonl(tmp_path / "a.jsonl", DOCUMENTS), tmp_path / "store"
    unseen = write_jsonl(tmp_path / "b.jsonl", DOCUMENTS[:3])
    summary = cnfmce.rebuild(corpus, store, unseen, spark=False, vocab_size=400, keep_usage=True)
    assert refilter(f"{store}@1").fingerprint == summary["fingerprint"]


def test_what_cannot_be_refiltered_is_refused(cli, kept, vocab, tmp_path, monkeypatch):
    def refusal(source, *flags):
        return cli("refilter", source, "-o", tmp_path / "new", *flags, status=2).err

    assert "--keep-usage" in refusal(vocab)
    assert "too small" in refusal(kept, "--vocab-size", 256)
    assert "2,000 candidates" in refusal(kept, "--vocab-size", 5000)
    assert "more than the corpus has" in refusal(kept, "--min-documents", 500)
    assert "regular expressions" in refusal(kept, "--ban", "(")
    copy = shutil.copytree(kept, tmp_path / "copy")
    (copy / "usage.parquet").write_bytes((kept / "usage.parquet").read_bytes()[:-1])
    assert "is damaged" in refusal(copy)
    monkeypatch.setattr(stored_usage, "FORMAT_VERSION", 0)
    assert "upgrade cnfmce" in refusal(kept)
    assert not (tmp_path / "new").exists()


def test_overwriting_leaves_no_usage_of_the_old_vocabulary(kept, tok, tmp_path):
    copy = shutil.copytree(kept, tmp_path / "copy")
    tok.save(copy, overwrite=True)
    assert not (copy / "usage.parquet").exists()


def test_usage_of_format_1_still_refilters(refilter):
    new = refilter(ROOT / "tests/fixtures/usage-1", "--vocab-size", 270, "--ban", "of")
    assert len(new) == 270
    assert {b" the", "好".encode(), b"<think>"} <= set(tokens_of(new))
    assert not [token for token in tokens_of(new)[257:] if b"of" in token]
