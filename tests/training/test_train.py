"""Filtering, ids, and extending a vocabulary."""

from collections import Counter

import pytest
import reference
from reference import BYTES
from rivals import write_tiktoken
from support import prose, tokens_of, train_in_process

from cnfmce import InputError, Tokenizer


def raw_vocabulary(documents, size):
    return BYTES + [key for key, _ in reference.top(documents, size)]


@pytest.mark.parametrize(("count", "length"), [(12, 120), (110, 14)])
def test_savings_matches_the_reference(count, length):
    documents = [text.encode() for text in prose(count, length=length)]
    tok = train_in_process(documents, vocab_size=257 + 60)
    assert tokens_of(tok)[257:] == reference.savings(documents, raw_vocabulary(documents, 480), 60)


def test_usage_keeps_the_most_used():
    documents = [text.encode() for text in prose(50)]
    raw = raw_vocabulary(documents, 150)
    uses = Counter(id for text in documents for id in reference.encode(text, reference.ids_of(raw)))
    expected = sorted(range(256, len(raw)), key=lambda id: (-uses[id], id))[:60]
    tok = train_in_process(documents, vocab_size=257 + 60, filter="usage", raw_size=150)
    assert tokens_of(tok)[257:] == [raw[id] for id in expected]


def test_bytes_then_special_then_reserved_then_learned():
    documents = [f"{text}<s><|reserved_1|>" for text in prose(40)]
    tok = train_in_process(documents, vocab_size=600, special_tokens=["<s>", "</s>"], reserved=2)
    assert tokens_of(tok)[:256] == BYTES
    assert tok.special_tokens == {
        "<s>": 256, "</s>": 257, "<|reserved_0|>": 258, "<|reserved_1|>": 259,
    }  # fmt: skip
    assert tok.vocab_size == 600
    assert not [t for t in tokens_of(tok)[260:] if b"<s>" in t or b"<|reserved_1|>" in t]
    weights = tok._provenance.figures[260:, 3].tolist()
    assert weights == sorted(weights, reverse=True)


@pytest.mark.parametrize("vocab_size", [500, 50_000])
def test_one_spam_page_earns_no_token(vocab_size):
    documents = [*prose(100), "BUY CHEAP ZYXX NOW! " * 5000]

    def spam(**settings):
        tok = train_in_process(documents, vocab_size=vocab_size, **settings)
        return [token for token in tokens_of(tok)[257:] if token != token.lower()]

    assert spam() == spam(filter="usage") == []


def test_a_small_corpus_gives_a_smaller_vocabulary_and_says_so(caplog):
    tok = train_in_process(["abc abc"], vocab_size=1000)
    assert sorted(tokens_of(tok)[257:]) == [b"ab", b"abc", b"bc"]
    assert "smaller than 1,000" in caplog.text


def test_the_smallest_vocabulary_learns_nothing():
    assert tokens_of(train_in_process(prose(5), vocab_size=257)) == [*BYTES, b"<|endoftext|>"]


def test_weights_shift_the_vocabulary_towards_a_source():
    first, second = prose(40), prose(40, letters="cjqvwxyz")
    sizes = [
        sum(
            map(len, train_in_process(first + second, weights, vocab_size=600).encode_batch(second))
        )
        for weights in ([1] * 80, [1] * 40 + [20] * 40)
    ]
    assert sizes[1] < 0.95 * sizes[0]


def test_ban_and_force():
    documents = prose(40)
    assert b" of the" in tokens_of(train_in_process(documents, vocab_size=600))
    tok = train_in_process(documents, vocab_size=600, ban=[r"of\s"], force=["<think>", " the", "a"])
    assert not [token for token in tokens_of(tok) if b"of " in token]
    assert len(tok.encode("<think>")) == 1
    assert len(set(tokens_of(tok))) == tok.vocab_size == 600


def test_growing_1000_to_1200_moves_no_id(tok, vocab):
    unlike = prose(60, letters="cjqvwxyz")
    grown = train_in_process(unlike, vocab_size=1200, extend=vocab)
    assert tokens_of(grown)[:1000] == tokens_of(tok)
    assert grown.special_tokens == tok.special_tokens
    assert len(set(tokens_of(grown))) == 1200
    assert len(grown.encode(unlike[0])) < 0.8 * len(tok.encode(unlike[0]))


def test_extending_an_import_can_skip_ids(tmp_path):
    tokens = [*(byte for byte in reversed(BYTES) if byte != b"\xff"), b" of"]
    file = write_tiktoken(tmp_path / "old.tiktoken", tokens)
    grown = train_in_process(
        prose(40), vocab_size=400, extend=file, first_new_id=300, special_tokens={"<e>": 260}
    )
    assert tokens_of(grown)[:300] == tokens + [b""] * 4 + [b"<e>"] + [b""] * 39
    assert all(tokens_of(grown)[300:])
    grown.save(tmp_path / "new")
    text = prose(1)[0]
    assert Tokenizer.load(tmp_path / "new").decode(grown.encode(text)) == text


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"vocab_size": 1000}, "no room"), ({"vocab_size": 1200, "first_new_id": 999}, "at least")],
)
def test_extending_needs_room(vocab, settings, message):
    with pytest.raises(InputError, match=message):
        train_in_process(["text"], extend=vocab, **settings)
