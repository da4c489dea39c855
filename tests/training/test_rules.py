"""The rules for candidates, the limits of the filter, and the chat preset."""

import random
from fractions import Fraction

import pytest
import reference
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from reference import BYTES
from support import corpus_of, prose, tokens_of, train_in_process, write_jsonl

import cnfmce
from cnfmce import InputError, Tokenizer
from cnfmce._base.settings import make_settings
from cnfmce._training.count.rounds import count_candidates
from cnfmce._training.run.checkpoints import Checkpoints
from cnfmce._training.spec import make_spec
from cnfmce._training.text import Material, TextReader

PARTS = ["assistant\n", "Answer: A", "Answer: B", "So. It", "no? ", "好。", "好\uff1a", "17", " 4"]
PARTS += ["-1", "٣", "٣٤", "<think>", " the", " so", "(", ")", "\n", "a.", " ", "\t", "\u3000"]


def chats(count):
    rng = random.Random(count)
    return ["".join(rng.choices(PARTS, k=40)) for _ in range(count)]


@pytest.fixture(scope="module", params=["boundary", "portable"])
def chat(request):
    settings = {"preset": "chat", "force": "<think>", "cost": request.param}
    return train_in_process(chats(120), vocab_size=900, **settings)


following = st.lists(st.sampled_from(PARTS) | st.text(max_size=3), max_size=6).map("".join)


@hypothesis_settings(max_examples=50)
@given(following, following)
def test_a_prompt_ends_between_tokens(chat, before, rest):
    for end, start in [
        ("assistant\n", "So"),
        ("Answer:", " "),
        ("So.", " "),
        ("好。", "好"),
        ("好\uff1a", ""),
    ]:
        ids = chat.encode(before + end)
        assert chat.encode(before + end + start + rest)[: len(ids)] == ids


@hypothesis_settings(max_examples=50)
@given(following)
def test_each_digit_is_a_token(chat, text):
    pieces = chat.pieces(text)
    for digit in "0123456789٣٤":
        assert pieces.count(digit.encode()) == text.count(digit)


@pytest.mark.parametrize("text", ["I <think> so", "(<think>)", "a.<think>1"])
def test_a_forced_token_is_atomic(chat, text):
    assert chat.encode(text).count(257) == 1
    assert [token for token in tokens_of(chat) if b"<think>" in token] == [b"<think>"]


def test_the_papers_setting_breaks_all_of_that():
    tokens = tokens_of(train_in_process(chats(120), vocab_size=900, force="<think>"))
    assert any(map(reference.crosses_a_sentence, tokens))
    assert any(map(reference.joins_a_digit, tokens))
    assert len([token for token in tokens if b"<think>" in token]) > 1


@pytest.mark.parametrize(
    "rules",
    [
        {"cross_sentences": False},
        {"max_words": 2},
        {"split_indents": True},
        {"split_operators": True},
        {"split_digits": True, "max_digits": 1},
    ],
)
def test_counting_equals_the_reference(rules):
    documents = [text.encode() for text in chats(12)] + [b"\xff1\xff1 . \xe3\x80\x82\xff"] * 9
    documents += ["if a-b - c / 2 >= x/y: ж+=好 * (n!)".encode()] * 9
    settings = make_settings(
        preset="paper", vocab_size=300, force=" so", force_atomic=True, **rules
    )
    spec = make_spec(settings.recipe)
    with corpus_of(documents) as corpus:
        found, _ = count_candidates(
            Material(TextReader(spec.markers), corpus), spec, settings.resources, Checkpoints()
        )
    expected = reference.top(documents, spec.top_size, special=[b" so"], **rules)
    assert list(zip(found.keys, found.counts, strict=True)) == expected


def test_usage_is_counted_between_the_atomic_tokens_of_an_old_vocabulary(tmp_path):
    Tokenizer.from_tokens(BYTES, atomic_tokens=["cd"]).save(tmp_path / "old")
    grown = train_in_process(["abcdef"] * 5, vocab_size=259, extend=tmp_path / "old")
    assert tokens_of(grown)[256:] == [b"cd", b"ab", b"ef"]  # not abc and def
    assert grown._provenance.figures[256:, 1].tolist() == [5, 5, 5]


@pytest.mark.parametrize(
    ("settings", "limits"),
    [
        ({"min_documents": 6}, {"min_documents": 6}),
        ({"max_phrase_share": 0.01}, {"most_phrases": 3}),
    ],
)
def test_the_limits_equal_the_reference(no_digest, settings, limits):
    documents = [text.encode() for text in prose(12, length=60)] + [b"key=XQ7 key=XQ7 " * 9] * 5
    raw = BYTES + [key for key, _ in reference.top(documents, 400)]
    tok = train_in_process(documents, vocab_size=257 + 50, raw_size=400, **settings)
    assert tokens_of(tok)[257:] == reference.savings(documents, raw, 50, **limits)
    assert tokens_of(tok)[257:] != reference.savings(documents, raw, 50)


@pytest.mark.parametrize("chosen", ["savings", "usage"])
@pytest.mark.parametrize("vocab_size", [600, 50_000])
def test_the_limits_hold_even_where_the_vocabulary_comes_out_smaller(chosen, vocab_size):
    documents = [text.encode() for text in prose(40)]
    limits = {"min_documents": 4, "max_phrase_share": 0.02, "force": "of the end"}
    tokens = tokens_of(train_in_process(documents, vocab_size=vocab_size, filter=chosen, **limits))
    learned = set(tokens[257:]) - {b"of the end"}
    assert min(reference.occurrences(documents, token) for token in learned) >= 4
    assert 1 < sum(map(reference.is_phrase, tokens[257:])) <= 0.02 * len(tokens)
    assert (len(tokens) == vocab_size) == (vocab_size == 600)


def test_a_small_source_is_not_outvoted(tmp_path):
    large, small = prose(100), ["আমি বাংলায় গান গাই, আমি গাই"]
    files = write_jsonl(tmp_path / "a.jsonl", large), write_jsonl(tmp_path / "b.jsonl", small)
    sources = [{"name": file.stem, "paths": file} for file in files]
    settings = {"vocab_size": 300, "spark": False, "character_coverage": 0.9, "partitions": 1}
    apart = cnfmce.train(sources=sources, **settings)
    expected = reference.covered_characters([[small[0].encode()]], Fraction(9, 10))
    assert {t for t in tokens_of(apart) if b"\xe0\xa6" in t or b"\xe0\xa7" in t} == expected - {
        *BYTES
    }
    assert "আ".encode() not in tokens_of(cnfmce.train(files, **settings))


def test_coverage_gives_way_to_bans_and_special_tokens():
    settings = {"character_coverage": 1, "ban": "é", "special_tokens": ["§"]}
    tok = train_in_process(["é§ß", b"\xc3", b"\xa0"], vocab_size=300, **settings)
    assert tokens_of(tok)[256:] == ["§".encode(), "ß".encode()]


def test_only_the_presets_coverage_gives_way_to_a_small_size(caplog):
    documents = ["".join(map(chr, range(0x4E00, 0x4F00))) + " a b" * 9]
    assert len(train_in_process(documents, vocab_size=277, preset="chat")) == 277
    assert "half of the room, 10" in caplog.text
    with pytest.raises(InputError, match="needs 256 tokens, and there is room for 20"):
        train_in_process(documents, vocab_size=277, character_coverage=1)


def test_flags_override_the_file_which_overrides_the_preset(cli, tmp_path):
    file = tmp_path / "a.toml"
    file.write_text("cross_lines = true\ncharacter_coverage = 0.5")
    recipe = make_settings(file, preset="chat", character_coverage=0).recipe
    assert (recipe.cross_lines, recipe.character_coverage, recipe.split_digits) == (True, 0, True)
    assert not make_settings(preset="chat", max_digits=3).recipe.split_digits

    flags = ["--cross-lines", "--cross-sentences", "--no-split-digits", "--no-force-atomic"]
    flags += ["--character-coverage", 0, "--force", "<think>", "--vocab-size", 400, "--no-spark"]
    corpus = write_jsonl(tmp_path / "a.jsonl", chats(20))
    printed = cli("train", corpus, "-o", tmp_path / "v", "--preset", "chat", *flags)
    assert train_in_process(chats(20), vocab_size=400, force="<think>").fingerprint in printed.out


def test_a_forced_token_overrides_the_preset_with_a_warning(caplog):
    tok = train_in_process(chats(9), vocab_size=300, preset="chat", force=["#h1", "<h2>"])
    assert tok.pieces("1#h1") == [b"1", b"#h1"]
    assert "break it: 1, such as [#h1]" in caplog.text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"split_digits": True, "max_digits": 3}, "contradicts --max-digits 3"),
        ({"split_digits": True, "force": "x٣"}, "contradicts --split-digits"),
        ({"cross_sentences": False, "force": ": A"}, "contradicts --no-cross-sentences"),
        ({"max_phrase_share": 0, "include": "of the"}, "allows 0 phrases"),
        ({"preset": "chat", "force": ["ab", "cd"], "vocab_size": 258}, "take 259 ids"),
        ({"preset": "chat", "force": "<|endoftext|>"}, "holds a special token"),
        ({"preset": "code"}, "preset must be model or chat"),
        ({"character_coverage": 99.95}, "a share from 0 to 1"),
    ],
)
def test_contradictions_are_refused_before_the_corpus_is_opened(settings, message):
    with pytest.raises(InputError, match=message):
        cnfmce.train_from_iterator(map(pytest.fail, ["read"]), **{"vocab_size": 300, **settings})


def test_too_few_documents_are_refused():
    with pytest.raises(InputError, match=r"more than the corpus has \(3\)"):
        train_in_process(prose(3), vocab_size=300, min_documents=4)


def test_a_rebuild_takes_the_preset_and_keeps_its_atomic_tokens(tmp_path):
    corpus, store = write_jsonl(tmp_path / "a.jsonl", chats(30)), tmp_path / "store"
    settings = {"spark": False, "preset": "chat", "force": "<think>", "keep_ids": True}
    unseen = write_jsonl(tmp_path / "b.jsonl", chats(9))
    for size in (330, 360):
        cnfmce.rebuild(corpus, store, unseen, vocab_size=size, **settings)
    old, new = (tokens_of(Tokenizer.load(store, version=number)) for number in (1, 2))
    assert new[:330] == old
    assert [token for token in new if b"<think>" in token] == [b"<think>"]
    assert not any(map(reference.joins_a_digit, new))


@pytest.mark.parametrize(
    ("warning", "surprising", "harmless"),
    [
        ("[ the] atomic", ["--force", " the"], ["--force", "<think>"]),
        ("need --eos-token", ["--special-token", "<|im_end|>"], ["--special-token", "</s>"]),
    ],
)
def test_a_setting_that_will_surprise_later(cli, corpus, tmp_path, warning, surprising, harmless):
    train = ("train", corpus, "--vocab-size", 400, "--no-spark", "--preset", "chat", "-o")
    assert warning in cli(*train, tmp_path / "a", *surprising).err
    assert warning not in cli(*train, tmp_path / "b", *harmless).err


def test_the_balanced_preset_limits_the_phrases(corpus):
    def fingerprint(preset="paper", **settings):
        return cnfmce.train(corpus, 1500, False, preset=preset, **settings).fingerprint

    assert fingerprint(preset="balanced") == fingerprint(max_phrase_share=0.05) != fingerprint()
    assert fingerprint(preset="balanced", max_phrase_share=1) == fingerprint()
