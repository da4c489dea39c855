"""What a review asks of `--preset model`: whole words, plain indents and a full alphabet."""

import random

import pytest
import reference
from support import prose, tokens_of, train_in_process, write_jsonl

import cnfmce
from cnfmce._training.alphabet.standards import alphabets

HANZI = bytes(b for row in range(0xB0, 0xD7) for cell in range(0xA1, 0xFF) for b in (row, cell))
HANZI = HANZI.decode("gb2312")


def mixture(count=120):
    """Prose in three scripts, and indented code."""
    rng = random.Random(0)
    texts = prose(count, length=40)
    latin = "bdfgklmnprstaeiou"
    for other in ("бдфгклмнпрстаеиоу", "बदफगकलमनपरसतािीुे"):
        texts += [text.translate(str.maketrans(latin, other)) for text in prose(count, length=40)]
    indents = ["    ", "        ", "\t", "\t\t"]
    lines = [f"{rng.choice(indents)}{line}(x).\n" for line in prose(count * 8, length=2)]
    return texts + ["".join(lines[at::count]) for at in range(count)]


@pytest.fixture(scope="module")
def model():
    return train_in_process(mixture(), vocab_size=4000, preset="model")


def test_no_token_starts_inside_a_word_or_joins_an_indent(model):
    without = train_in_process(mixture(), vocab_size=4000, preset="chat", cost="portable")
    for breaks_rule in (reference.is_word_tail, reference.joins_an_indent):
        assert not any(map(breaks_rule, tokens_of(model)[258:]))
        assert any(map(breaks_rule, tokens_of(without)[257:]))


def test_only_a_single_word_takes_the_space_before_a_number():
    lines = enumerate(prose(300, length=6))
    texts = [f"{text} {at} of the {at} in {at} {text}." for at, text in lines]
    for whole_words, phrase in ((False, [b" of the "]), (True, [b" of the", b" "])):
        tok = train_in_process(texts, vocab_size=1500, preset="model", whole_words=whole_words)
        assert tok.pieces("7 of the 7 in 7") == [b"7", *phrase, b"7", b" in ", b"7"]


def test_phrases_take_the_last_ids(model):
    are_phrases = [reference.is_phrase(token, 1) for token in tokens_of(model)[258:]]
    assert are_phrases == sorted(are_phrases)
    assert 100 < sum(are_phrases) <= 200


def test_json_and_crlf_have_tokens_and_a_prompt_stays_stable(model):
    assert model.pieces('x": "y": 1\r\n\r\n') == [b"x", b'": "', b"y", b'": ', b"1", b"\r\n\r\n"]
    ids = model.encode("Answer:")
    for rest in (" A", ' "A"', " 1", ' {"'):
        assert model.encode("Answer:" + rest)[: len(ids)] == ids


def test_the_standards_have_their_known_sizes():
    sizes = {len(alphabet.characters) for alphabet in alphabets("18.0.0")}
    assert {3755 + 2 * 94, 5401 + 2 * 94, 2965 + 169 + 94, 2350} <= sizes


@pytest.mark.parametrize(
    ("size", "fewest", "most"), [(40_000, len(HANZI), len(HANZI)), (8192, 500, 1024)]
)
def test_a_script_gets_its_everyday_characters_as_the_size_allows(size, fewest, most):
    documents = [*prose(30), "这是我们的话。" * 90, "한"]
    tok = train_in_process(documents, vocab_size=size, preset="model")
    assert fewest <= sum(len(tok.encode(character)) == 1 for character in HANZI) <= most
    assert [len(tok.encode(character)) for character in "😂é국の"] == [1, 1, 3, 3]


def lacking(tok, characters):
    return "".join(character for character in characters if len(tok.encode(character)) > 1)


@pytest.mark.parametrize(
    ("text", "own", "foreign"),
    [
        ("był mały", "ĄĆĘŁŃŚŹŻąćęłńśźż", "ỹř"),
        ("yağmur ılık", "ĞİŞğış", "ỹł"),
        ("să vă văd", "ĂȘȚășț", "ỹł"),
        ("tiếng Việt", "".join(map(chr, range(0x1EA0, 0x1EFA))) + "ĂĐĨŨƠƯăđĩũơư", "łř"),
        ("її ім'я", "ҐґЄєЇї", "ỹł"),
    ],
)
def test_a_small_vocabulary_has_the_whole_alphabet_of_its_language(text, own, foreign):
    tok = train_in_process([*prose(9), f"{text} " * 90], vocab_size=3000, preset="model")
    assert lacking(tok, own + foreign) == foreign


def test_a_large_vocabulary_has_the_letters_of_europe_and_common_signs_whatever_its_corpus():
    codes = [f"iso8859-{part}" for part in (2, 3, 5, 7, 9, 13, 15, 16)]
    upper_halves = "".join(bytes(range(0xC0, 0x100)).decode(code, "ignore") for code in codes)
    letters = set(filter(str.isalpha, upper_halves)) - set("ĈĉĜĝŜŝŬŭŌō")  # no official language's
    tok = train_in_process(prose(9), vocab_size=131_072, preset="model", ban=["₿"])
    assert lacking(tok, [*letters, *"ẀẁŊŋƏəỸỹ∀∃∂∇⊂₹₩₫₽₿"]) == "₿"


def test_a_letter_has_a_token_in_both_cases_unless_one_is_banned():
    documents = [*prose(9), "ʃa ɛa ɤa " * 90]
    options = {"include_characters": "ƕ", "ban": ["Ɛ"]}
    tok = train_in_process(documents, vocab_size=600, preset="model", **options)
    assert lacking(tok, "ʃƩɛƐƕǶɤ\ua7cb") == "Ɛ\ua7cb"  # the last is newer than Python 3.11


@pytest.mark.parametrize("setting", ["include", "include_characters", "force"])
def test_a_named_letter_is_a_token_and_cuts_no_word(setting):
    named = "ïǅ" if setting == "include_characters" else ["ï", "ǅ"]
    tok = train_in_process(prose(110), vocab_size=600, preset="model", **{setting: named})
    assert tok.pieces("ǅ naïve") == ["ǅ".encode(), " naïve".encode()]
    assert tok.atomic_tokens == {}


def test_the_preset_has_one_padding_token(model, vocab):
    assert model.special_tokens == {"<|endoftext|>": 256, "<|pad|>": 257}
    settings = {"vocab_size": 1100, "preset": "model"}
    own = train_in_process(prose(9), special_tokens=["</s>", "[PAD]"], **settings)
    assert list(own.special_tokens) == ["</s>", "[PAD]"]
    grown = train_in_process(prose(9), extend=vocab, **settings, max_phrase_share=1)
    assert list(grown.special_tokens) == ["<|endoftext|>"]


def test_evaluate_counts_torn_words_and_the_tokens_that_start_an_indent(tmp_path):
    tokens = [" ca", "t.", " a ", "dog", " кош", "ка", " is", "        x", "       ", " y"]
    tok = cnfmce.Tokenizer.from_tokens(
        [*reference.BYTES, *map(str.encode, tokens)], cost="portable"
    )
    texts = ["the cat.", "is a dog", "a кошка is a", "b\n        x\n        y\n         z", " cat."]
    row = cnfmce.evaluate(tok, write_jsonl(tmp_path / "a.jsonl", texts)).iloc[0]
    # Torn: ` ca|t.` and ` a |dog`. Whole, or cut only inside itself: the others of the six.
    assert (row.torn_words, row.indent_tokens) == (pytest.approx(1000 * 2 / 6), 2)


def test_evaluate_marks_what_the_vocabulary_was_trained_on(cli, tmp_path):
    seen, unseen = (write_jsonl(tmp_path / f"{n}/a.jsonl", prose(9, seed=n)) for n in (1, 2))
    cnfmce.train(seen.parent, 300, False, output=tmp_path / "v")
    (tmp_path / "link.jsonl").symlink_to(seen)
    table = cnfmce.evaluate(tmp_path / "v", [seen, unseen, tmp_path / "link.jsonl"])
    assert table.trained_on.tolist() == [True, False, True]
    printed = cli("evaluate", tmp_path / "v", seen, unseen, "--html", tmp_path / "a.html").out
    for shown in (printed, (tmp_path / "a.html").read_text()):
        assert (f"{seen} (trained on)" in shown, f"{unseen} (trained" in shown) == (True, False)
