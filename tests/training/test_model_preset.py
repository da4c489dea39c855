"""What `--preset model` adds: phrases as a BPE sees them, few words, a second pass, markers."""

from collections import Counter

import pytest
import reference
import regex
from hypothesis import given
from hypothesis import strategies as st
from reference import BYTES
from support import prose, tokens_of, train_in_process

import cnfmce
from cnfmce import Tokenizer
from cnfmce._base.settings import make_settings
from cnfmce._base.strings import Strings
from cnfmce._evaluation.rivals.patterns import O200K
from cnfmce._kernels import count_words
from cnfmce._mce.units import is_phrase, is_word_tail, units_for
from cnfmce._training import train as pipeline

SCRAPS = [*(c.encode() for c in "ab1٣ \t\n\r.(好カーน้\u0301😀"), b"\xff", b"\xe5\xa5"]
SCRAPS += [text.encode() for text in ("'", "’", "S", "ll", "re", "д")]
START, END = "<|im_start|>", "<|im_end|>"
CHATS = [f"{START}user\n{text}{END}\n{START}assistant\nYes.{END}\n" for text in prose(30, length=9)]


@given(st.lists(st.lists(st.sampled_from(SCRAPS), min_size=1, max_size=7).map(b"".join)))
def test_the_kernels_equal_the_reference(tokens):
    flat = Strings.of(tokens)
    for digits in (1, 3):
        found = is_phrase(flat, "18.0.0", digits).tolist()
        assert found == [reference.is_phrase(token, digits) for token in tokens]
    assert is_word_tail(flat, "18.0.0").tolist() == list(map(reference.is_word_tail, tokens))
    found = count_words(units_for("18.0.0", 3), flat.data, flat.offsets).tolist()
    assert found == list(map(reference.words, tokens))


@pytest.mark.parametrize(
    "token",
    [
        "中华人民",
        "，我们",
        "):",
        " });\n",
        ".append",
        "\n    ",
        " patients.",
        ", besides",
        " 12",
        "a1",
        " don't",
        " We'll",
        " l'eau",
    ],
)
def test_a_phrase_is_what_o200ks_pattern_cuts(token):
    is_cut = len(regex.findall(O200K, token)) > 1 and not token.isspace()
    assert is_phrase(Strings.of([token.encode()]), "18.0.0", 3).tolist() == [is_cut]


@pytest.mark.parametrize(
    ("line", "longest"),
    [("a b c d e f g", " b c"), ("一二三四五六七", "一二三四"), ("กขคงจฉชซญฎ", "กขคงจฉ")],
)
def test_max_words_bounds_every_script(line, longest):
    tokens = tokens_of(train_in_process([line] * 3, vocab_size=500, max_words=2))[257:]
    assert max(len(token.decode().strip()) for token in tokens) == len(longest.strip())


def test_the_second_pass_equals_the_reference(no_digest):
    documents = [text.encode() for text in prose(12, length=60)]
    raw = BYTES + [key for key, _ in reference.top(documents, 600)]
    settings = {"raw_size": 600, "max_phrase_share": 0.02, "second_pass": True}
    tok = train_in_process(documents, vocab_size=257 + 100, **settings)
    first = reference.savings(documents, raw, 110, most_phrases=7, credits=True)
    assert tokens_of(tok)[257:] == reference.second_pass(documents, raw, first, 100, 7)
    assert tokens_of(tok)[257:] != reference.savings(documents, raw, 100, most_phrases=7)


def test_after_a_second_pass_the_listing_holds_nearly_the_real_uses(tmp_path):
    train_in_process(prose(110), vocab_size=2000, preset="model").save(tmp_path)
    ids = [id for ids in Tokenizer.load(tmp_path).encode_batch(prose(110)) for id in ids]
    rows = [line.split("\t") for line in (tmp_path / "tokens.tsv").read_text().splitlines()[1:]]
    real = Counter(ids)
    assert sum(abs(int(row[4]) - real[id]) for id, row in enumerate(rows)) < 0.01 * len(ids)


def test_the_preset_resumes_and_is_the_same_for_any_partitioning(
    corpus, tmp_path, monkeypatch, caplog
):
    caplog.set_level("INFO", "cnfmce")
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "make_final_vocabulary", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            cnfmce.train(corpus, 900, False, output=tmp_path / "v", preset="model", partitions=1)
    resumed = cnfmce.train(corpus, 900, False, output=tmp_path / "v", preset="model")
    assert "resuming after the second pass" in caplog.text
    assert (
        resumed.fingerprint
        == cnfmce.train(corpus, 900, False, preset="model", partitions=3).fingerprint
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"special_tokens": [START, END]},
        {"force": [START, END], "force_atomic": True, "special_tokens": []},
        {"special_tokens": [START, END], "refine": True, "min_documents": 2, "second_pass": True},
    ],
    ids=["special", "atomic", "every pass"],
)
def test_nothing_is_learned_from_a_marker(settings):
    tok = train_in_process(CHATS, vocab_size=320, **settings)
    assert not [token for token in tokens_of(tok)[258:] if set(token) & set(b"<|_>")]
    assert tok.pieces(CHATS[0], "all")[-4:] == [
        START.encode(),
        b"assistant\nYes.",
        END.encode(),
        b"\n",
    ]


def test_a_marker_counts_for_no_tokens_documents():
    documents = [*CHATS, "\n".join(f"{line} im_start" for line in prose(20, length=9))]
    settings = {"vocab_size": 2000, "special_tokens": [START, END]}
    assert b"im_start" in b"".join(tokens_of(train_in_process(documents, **settings))[258:])
    tokens = tokens_of(train_in_process(documents, min_documents=2, **settings))
    assert b"start" not in b"".join(tokens[258:])


def test_presets_combine(cli, corpus, tmp_path):
    flags = ["--preset", "chat", "--preset", "balanced", "--vocab-size", 600, "--no-spark"]
    both = cnfmce.train(corpus, 600, False, preset="chat", max_phrase_share=0.05)
    assert both.fingerprint in cli("train", corpus, "-o", tmp_path, *flags).out
    recipe = make_settings(preset="model", cost="boundary").recipe
    found = recipe.cost, recipe.max_words, recipe.second_pass, recipe.max_phrase_share
    assert (*found, recipe.split_digits) == ("boundary", 4, True, 0.05, True)


def test_refilter_takes_the_new_settings(cli, tmp_path):
    settings = {"preset": "model", "force": "<think>", "keep_usage": True, "max_words": 3}
    train_in_process(prose(110), vocab_size=3000, **settings).save(tmp_path / "v")
    refilter = ("refilter", tmp_path / "v", "--overwrite", "-o", tmp_path / "w")
    assert "needs a new training" in cli(*refilter, "--max-words", 4, status=2).err
    said = cli(*refilter, "--max-words", 1, "--force", " the", "--no-force-atomic").err
    assert ("second pass needs the corpus" in said, "atomic" in said) == (True, False)
    new = Tokenizer.load(tmp_path / "w")
    assert max(map(reference.words, tokens_of(new)[257:])) == 1
    assert (new.atomic_tokens, {b" the", b"<think>"} <= set(tokens_of(new))) == ({}, True)
    assert cnfmce.inspect(tmp_path / "w")["uses_from"] == "estimate"
