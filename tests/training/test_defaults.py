"""With no preset named, `model` applies, and gives way to what is there already."""

import shutil

import pytest
import reference
from rivals import write_tiktoken
from support import ROOT, prose, tokens_of, write_jsonl

import cnfmce
from cnfmce import Tokenizer

FIXTURES = ROOT / "tests/fixtures"
CODE = [
    f"{a} = {b} + x * {c}; if ({a}<=y && !{b}) {{ {c} -= {a} - z / {b}; }} // co-{a} /usr/{b}\n"
    for a, b, c in (text.split()[-3:] for text in prose(1500, length=3))
]


def test_the_default_is_model_and_paper_is_the_papers(corpus, tok):
    def fingerprint(**settings):
        return cnfmce.train(corpus, 1000, False, **settings).fingerprint

    assert fingerprint() == fingerprint(preset="model") != fingerprint(preset="paper")
    recipe = tok._provenance.manifest["settings"]
    assert (recipe["cost"], recipe["max_phrase_share"], recipe["second_pass"]) == (
        "boundary",
        1,
        False,
    )


def test_no_token_joins_an_operator_to_a_letter():
    def learned(**settings):
        return tokens_of(cnfmce.train_from_iterator(CODE, 4000, **settings))[258:]

    tokens = learned()
    assert not list(filter(reference.joins_an_operator, tokens))
    assert b" /usr/" in tokens
    assert any(b"co-" in token for token in tokens)
    assert any(map(reference.joins_an_operator, learned(split_operators=False)))


@pytest.mark.parametrize("settings", [{}, {"preset": "paper"}, {"force_atomic": False}])
def test_a_marker_is_no_phrase(corpus, settings, caplog):
    markers = ["<think>", "[INST]"]
    tok = cnfmce.train(corpus, 600, False, force=markers, max_phrase_share=0, **settings)
    assert [len(tok.encode(marker)) for marker in markers] == [1, 1]
    assert "warning" not in caplog.text.lower()


def test_an_old_vocabulary_keeps_its_cost_and_its_phrases(tok, vocab, corpus):
    assert sum(map(reference.is_phrase, tokens_of(tok)[257:])) > 0.05 * 1400
    grown = cnfmce.train(corpus, 1400, False, extend=vocab)
    assert (tokens_of(grown)[:1000], grown._vocabulary.cost) == (tokens_of(tok), "boundary")
    assert 0 < sum(map(reference.is_phrase, tokens_of(grown)[1000:])) <= 0.05 * 400
    with pytest.raises(cnfmce.InputError, match="raise it"):
        cnfmce.train(corpus, 1400, False, extend=vocab, max_phrase_share=0.05)


def test_another_tools_vocabulary_gets_the_portable_cost(corpus, tmp_path):
    file = write_tiktoken(tmp_path / "old.tiktoken", reference.BYTES)
    assert cnfmce.train(corpus, 400, False, extend=file)._vocabulary.cost == "portable"


@pytest.mark.parametrize("name", ["vocabulary-1", "vocabulary-2", "store-1", "store-2", "usage-3"])
def test_what_a_release_stored_is_extended_with_no_flag(corpus, name):
    old = tokens_of(Tokenizer.load(FIXTURES / name))
    grown = tokens_of(cnfmce.train(corpus, len(old) + 200, False, extend=FIXTURES / name))
    assert (grown[: len(old)], len(grown)) == (old, len(old) + 200)


@pytest.mark.parametrize("name", ["usage-1", "usage-2", "usage-3", "usage-4"])
def test_what_a_release_stored_is_refiltered_with_no_flag(name):
    old = tokens_of(Tokenizer.load(FIXTURES / name))
    new = tokens_of(cnfmce.refilter(FIXTURES / name, vocab_size=len(old) - 3))
    assert len(new) == len(old) - 3
    assert len(set(new[257:]) & set(old)) > len(new[257:]) / 2


def test_the_gate_names_the_settings_that_changed(cli, corpus, tmp_path):
    store = shutil.copytree(FIXTURES / "store-1", tmp_path / "store")
    size, unseen = len(Tokenizer.load(store)), write_jsonl(tmp_path / "a.jsonl", prose(20, seed=9))
    rebuild = ["rebuild", corpus, "--store", store, "--heldout", unseen, "--no-spark"]
    rebuild += ["--vocab-size", size, "--max-shrink", 1]
    said = cli(*rebuild, status=3).err
    assert 'cost from "boundary" to "portable"' in said
    assert "To keep the old ones, add --preset paper." in said
    cli(*rebuild, "--preset", "paper")
