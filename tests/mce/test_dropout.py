"""Phrase dropout against the plain-Python reference."""

import random
from itertools import accumulate, pairwise

import numpy as np
import pytest
import reference
from both_costings import encode_both_ways
from hypothesis import given
from hypothesis import strategies as st
from reference import BYTES
from strategies import FRAGMENTS, any_bytes, costs, digit_rules, vocabularies

from cnfmce import InputError, Tokenizer
from cnfmce._kernels import BLOCK_BYTES

PHRASE = Tokenizer.from_tokens(
    [*BYTES, b" of", b" the", b" of the"], special_tokens=["<|endoftext|>"]
)
TEXT = " of the" * 200


def splitmix(value):
    value %= 2**64
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
    return value ^ value >> 31


def expected_ids(text, tokens, rate, seed, cost="boundary", max_digits=3):
    """Cut the text at the chosen unit ends, and encode each stretch alone."""
    key = splitmix(splitmix(seed) + len(text))
    for at in range(0, len(text), 8):
        key = splitmix(key ^ int.from_bytes(text[at : at + 8], "little"))
    ends = accumulate(map(len, reference.units(text, max_digits)))
    cuts = [at for at in ends if splitmix(key + at * 0x9E3779B97F4A7C15) >> 32 < int(rate * 2**32)]
    ids = reference.ids_of(tokens)
    stretches = (text[start:stop] for start, stop in pairwise([0, *cuts, len(text)]))
    return [token for part in stretches for token in reference.encode(part, ids, cost, max_digits)]


@given(st.data(), any_bytes, st.sampled_from([0, 0.3, 1]), st.integers(), costs, digit_rules)
def test_ids_match_the_reference(data, text, rate, seed, cost, max_digits):
    tokens = data.draw(vocabularies(text))
    ids = encode_both_ways(tokens, text, cost, max_digits, dropout=rate, seed=seed)
    assert ids == expected_ids(text, tokens, rate, seed, cost, max_digits)


@pytest.mark.parametrize("rate", [0.02, 0.5])
@pytest.mark.parametrize("fragments", [FRAGMENTS, [b"a", b" ", b"."]])
def test_ids_match_the_reference_across_blocks(rate, fragments):
    rng = random.Random(1)
    text = b"".join(rng.choices(fragments, k=3 * BLOCK_BYTES))[: 2 * BLOCK_BYTES + 1000]
    starts = rng.choices(range(len(text) - 40), k=1000)
    tokens = BYTES + [text[at : at + rng.choice([2, 3, 4, 6, 8, 12, 40])] for at in starts]
    ids = encode_both_ways(tokens, text, "portable", dropout=rate, seed=5)
    assert ids == expected_ids(text, tokens, rate, 5, "portable")


def test_ids_match_the_reference_where_paths_never_merge():
    tokens = [*BYTES, b"aa", b" a", b" a a"]
    text = b"a" * 300_001 + b" a" * 3000
    ids = encode_both_ways(tokens, text, dropout=0.2, seed=1)
    assert ids == expected_ids(text, tokens, 0.2, 1)


@pytest.mark.parametrize("rate", [0, 0.05, 0.5, 1])
def test_the_rate_is_the_share_of_word_ends(rate):
    ids = PHRASE.encode(" of the" * 20_000, dropout=rate, seed=0)
    assert ids.count(256) / 20_000 == pytest.approx(rate, rel=0.1)


def test_a_seed_gives_the_same_ids_by_every_route():
    texts = [f"{number}{TEXT}" for number in range(300)]
    options = {"dropout": 0.3, "seed": np.int64(7)}
    expected = [PHRASE.encode(text, **options) for text in texts]
    assert PHRASE.encode_batch(texts, 2, **options) == expected
    assert PHRASE.encode_batch(texts[::-1], 1, allowed_special="all", **options) == expected[::-1]
    assert PHRASE.encode_to_numpy(texts[0], **options).tolist() == expected[0]
    joined = PHRASE.encode("<|endoftext|>".join(texts[:2]), "all", **options)
    assert joined == [*expected[0], 259, *expected[1]]
    assert PHRASE.encode(texts[0], dropout=0.3, seed=8) != expected[0]


def test_without_a_seed_no_two_encodings_are_alike():
    encodings = [PHRASE.encode(TEXT, dropout=0.5) for _ in range(3)]
    encodings += PHRASE.encode_batch([TEXT] * 3, dropout=0.5)
    assert len(set(map(tuple, encodings))) == 6


@pytest.mark.parametrize("rate", [-0.1, 1.5, 5, float("nan"), "0.1", None])
def test_a_rate_outside_0_to_1_is_refused(rate):
    with pytest.raises(InputError, match="dropout must be a number from 0 to 1"):
        PHRASE.encode("text", dropout=rate)
    with pytest.raises(InputError, match="dropout must be a number from 0 to 1"):
        PHRASE.encode_batch([], dropout=rate)


def test_a_seed_that_is_no_whole_number_is_refused():
    with pytest.raises(InputError, match="seed must be a whole number"):
        PHRASE.encode("text", dropout=0.1, seed=0.5)
