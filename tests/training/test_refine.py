"""Exchanging tokens by their exact worth: on the corpus, and for small alphabets without it."""

import logging
import random
from math import isqrt

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import BYTES
from support import prose, tokens_of, train_in_process, write_jsonl

import cnfmce
from cnfmce._base.strings import Strings
from cnfmce._kernels import BLOCK_BYTES
from cnfmce._mce.encoder import EncodingRules, build_tables
from cnfmce._training.filter import refinement
from cnfmce._training.filter.exchange import make_scorer
from cnfmce._training.text import each_once

DOCUMENTS = prose(120, length=80)
QUICK = {"vocab_size": 700, "refine": True}


def texts(shortest, longest):
    parts = st.sampled_from([b"a", b"a", b"b", b" ", b"."])
    return st.lists(parts, min_size=shortest, max_size=longest).map(b"".join)


def scored(documents, members, others, cost, weight=1):
    tokens, text = Strings.of([*BYTES, *members, *others]), Strings.of(documents)
    tables = build_tables(tokens, np.arange(len(tokens)))
    scorer = make_scorer(tables, tokens.offsets, EncodingRules(cost, 3, "18.0.0"))
    scorer.set_members(np.arange(len(tokens)) < 256 + len(members))
    groups = np.arange(len(text) + 1)
    needed = scorer.count_tokens(text.data, text.offsets)
    scorer.add(
        text.data, text.offsets[:-1], text.offsets[1:], groups, each_once(len(text)), weight, True
    )
    return needed, *(figures[256:].tolist() for figures in scorer.take_worths())


@settings(max_examples=80)
@given(
    st.lists(texts(0, 25), min_size=1, max_size=2),
    st.lists(texts(2, 4), unique=True, min_size=8, max_size=30),
    st.sampled_from(["boundary", "portable"]),
)
def test_worths_equal_the_reference(documents, tokens, cost):
    members, others = tokens[::2], tokens[1::2]
    saved = [reference.worths(text, {*BYTES, *members}, set(others), cost) for text in documents]
    _, worths, counts = scored(documents, members, others, cost, weight=3)
    assert worths == [sum(3 * isqrt(s[token] << 16) for s in saved) for token in members + others]
    assert counts == [sum(s[token] > 0 for s in saved) for token in members + others]


def test_a_document_of_many_blocks():
    needed, worths, _ = scored([b"abc" * BLOCK_BYTES], [b"ab"], [b"abc"], "boundary")
    assert (needed, worths) == (2 * BLOCK_BYTES, [isqrt(BLOCK_BYTES << 16)] * 2)


@pytest.fixture(scope="module")
def refined():
    return train_in_process(DOCUMENTS, **QUICK)


def test_refining_needs_fewer_tokens_and_orders_ids_by_weight(refined):
    plain = train_in_process(DOCUMENTS, vocab_size=700)
    ours, theirs = (sum(map(len, tok.encode_batch(DOCUMENTS))) for tok in (refined, plain))
    assert len(set(tokens_of(refined))) == 700
    assert ours < 0.998 * theirs
    weights = refined._provenance.figures[257:, 3].tolist()
    assert weights == sorted(weights, reverse=True)


def test_refining_resumes_with_other_partitions(refined, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "cnfmce")
    for number in range(3):
        write_jsonl(tmp_path / f"text/{number}.jsonl", DOCUMENTS[number::3])
    job = {
        "corpus": tmp_path / "text",
        "spark": False,
        "output": tmp_path / "v",
        "preset": "paper",
        **QUICK,
    }
    exchange = refinement.exchange
    with monkeypatch.context() as patch:
        patch.setattr(refinement, "exchange", lambda *a: exchange(*a) if a[-1] < 2 else 1 / 0)
        with pytest.raises(ZeroDivisionError):
            cnfmce.train(partitions=2, **job)
    assert cnfmce.train(partitions=3, **job).fingerprint == refined.fingerprint
    assert "resuming after round 2 of refining" in caplog.text
    assert not (tmp_path / ".v.rounds").exists()


def test_refining_keeps_every_rule():
    documents = [*DOCUMENTS, "BUY CHEAP ZYXX NOW! " * 500, *["KEY=XQ KEY=XQ " * 50] * 3]
    limits = {"max_phrase_share": 0.02, "min_documents": 4, "ban": "ka", "force": ["of", "zz"]}
    tokens = tokens_of(train_in_process(documents, preset="chat", **limits, **QUICK))[257:]
    assert sum(map(reference.is_phrase, tokens)) == 14
    assert [t for t in tokens if b"of" in t or b"ka" in t or t != t.lower()] == [b"of"]
    assert b"zz" in tokens


def test_one_spam_page_earns_no_token_by_refining():
    tok = train_in_process([*DOCUMENTS, "BUY CHEAP ZYXX NOW! " * 5000], **QUICK)
    assert not [token for token in tokens_of(tok)[257:] if token != token.lower()]


@pytest.mark.parametrize(
    ("alphabet", "size"), [("ACGT", 512), ("LAGVESIKRDTPNQFYMHCW", 1024), ("0123456789", 512)]
)
def test_a_small_alphabet_is_not_below_bpe(alphabet, size):
    from tokenizers import ByteLevelBPETokenizer

    rng = random.Random(0)
    unseen, *documents = ("".join(rng.choices(alphabet, k=n)) for n in [20_000] + [1000] * 120)
    bpe = ByteLevelBPETokenizer()
    bpe.train_from_iterator(documents, size, show_progress=False)
    ours = train_in_process(documents, vocab_size=size)
    assert len(ours) == size
    assert len(ours.encode(unseen)) < len(bpe.encode(unseen).ids)
