"""The kernels against the plain-Python reference."""

import os
import random
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pytest
import reference
import regex
from hypothesis import given
from hypothesis import strategies as st
from reference import BYTES
from strategies import FRAGMENTS, any_bytes, costs, digit_rules, texts, vocabularies

from cnfmce import Tokenizer, _kernels
from cnfmce._base.strings import Strings
from cnfmce._mce.encoder import build_tables
from cnfmce._mce.units import units_for
from cnfmce._vocabulary.model import CURRENT_UNICODE


def kernel_units(data, max_digits=3):
    starts = units_for(CURRENT_UNICODE, max_digits).starts(data)
    return [data[start:stop] for start, stop in pairwise([*starts, len(data)])]


@pytest.mark.parametrize(
    "cut",
    [
        "160|0| B|.|C|.| was| co|-|advisor",
        "\r\n\r\n|   | return| (",
        "किताबें| |好|好|น้|ำ",
        "a| |\n| \t| 123|45|  ",
    ],
)
def test_units_by_example(cut):
    assert kernel_units(cut.replace("|", "").encode()) == cut.encode().split(b"|")


@given(any_bytes, digit_rules)
def test_units_match_the_reference(data, max_digits):
    assert kernel_units(data, max_digits) == reference.units(data, max_digits)


@pytest.mark.parametrize(
    ("kind", "rule"),
    [("D", r"\p{Nd}"), ("M", r"\p{M}"), ("U", r"(?=\p{Lo})\p{sc=Han}"), ("L", r"\p{Lu}")],
)
def test_class_table_agrees_with_unicode(kind, rule):
    found = regex.findall(rule, "".join(map(chr, [*range(0x800), *range(0x4E00, 0x9FA6)])))
    assert {reference.class_of(character) for character in found} == {kind}


@given(st.data(), any_bytes | texts(300), costs, digit_rules)
def test_ids_match_the_reference(data, text, cost, max_digits):
    tokens = data.draw(vocabularies(text))
    tok = Tokenizer.from_tokens(tokens, cost, max_digits)
    ids = tok.encode(text)
    assert ids == reference.encode(text, reference.ids_of(tokens), cost, max_digits)
    assert tok.decode_bytes(ids) == text


@pytest.mark.parametrize("cost", ["boundary", "portable"])
@pytest.mark.parametrize("fragments", [FRAGMENTS, [b"a", b"a", b"a", b"b", b" "]])
def test_ids_match_the_reference_across_blocks(cost, fragments):
    rng = random.Random(1)
    text = b"".join(rng.choices(fragments, k=25_000))
    starts = rng.choices(range(len(text) - 40), k=6000)
    tokens = BYTES + [text[at : at + rng.choice([2, 3, 4, 5, 6, 8, 12, 40])] for at in starts]
    expected = reference.encode(text, reference.ids_of(tokens), cost)
    assert Tokenizer.from_tokens(tokens, cost).encode(text) == expected


@pytest.mark.parametrize("run", [b"a", "好".encode()])
def test_ids_match_the_reference_where_paths_never_merge(run):
    tokens = [*BYTES, run * 2, run * 3, b" of the"]
    text = b"x of the " + run * (700_001 // len(run)) + b" of the end"
    assert Tokenizer.from_tokens(tokens).encode(text) == reference.encode(
        text, reference.ids_of(tokens)
    )


def test_the_longest_tokens_span_blocks():
    tokens = BYTES + [b" " * size for size in (2, 7, 128, 2048)]
    ids = Tokenizer.from_tokens(tokens).encode(b" " * (2048 * 200 + 128 + 7))
    assert ids == [257, 258] + [259] * 200


def test_a_phrase_pays_for_ending_inside_a_word():
    tok = Tokenizer.from_tokens([*BYTES, b" of the", b" of", b" them", b" day", b"a of the"])
    assert tok.encode(" of the day") == [256, 259]
    assert tok.encode(" of them") == [257, 258]
    assert tok.encode("aa of the") == [97, 97, 256]  # `a of the` would touch three units
    portable = Tokenizer.from_tokens([*BYTES, b"a of the"], cost="portable")
    assert portable.encode("aa of the") == [97, 256]


def test_a_tie_goes_to_the_longest_last_token():
    assert Tokenizer.from_tokens([*BYTES, b"aa"]).encode("aaaaa") == [97, 256, 256]


def test_counters_add_up_past_32_bits_or_saturate():
    for dtype, expected in ((np.uint64, 2**32), (np.uint32, 2**32 - 1)):
        totals = np.zeros(2, dtype)
        for _ in range(2):
            _kernels.add_counters(_kernels.pack_counters(np.array([2**31, 1], dtype)), totals)
        assert totals.tolist() == [expected, 2]


@pytest.mark.skipif(os.environ.get("CNFMCE_CHECKED") != "1", reason="for the checked build")
def test_the_checked_build_checks_bounds():
    nodes, edges, shorter = build_tables(Strings.of([*BYTES, b"abc", b"cd"]), np.arange(258))
    automaton = _kernels.Automaton(nodes, edges, shorter[:1])
    with pytest.raises(IndexError):
        _kernels.Encoder(automaton, units_for(CURRENT_UNICODE, 3), True).encode(
            b"abcd"
        )  # ends with d, not cd


numbers = st.lists(st.integers(-3, 70) | st.integers(-(2**63), 2**63 - 1), max_size=6)
arrays = numbers.map(lambda values: np.array(values, np.int64))


@given(st.binary(max_size=64), arrays, arrays, st.integers(-2, 70))
def test_kernels_refuse_buffers_that_do_not_fit(data, first, second, number):
    tok = Tokenizer.from_tokens([*BYTES, b"ab"])
    encoder, tokens = tok._encoder.kernel, tok._vocabulary.tokens
    speller = _kernels.Speller(encoder, tokens.data, tokens.offsets)
    sink = _kernels.Sketch(np.zeros(8, np.uint32))
    known = np.zeros(1, np.uint64)
    finder = _kernels.SpanFinder(units_for(CURRENT_UNICODE, 3), sink, known, 2, 9, True, 0)
    for call in (
        lambda: _kernels.hash_strings(data, first),
        lambda: _kernels.build_automaton(data, first, np.resize(second, 256).astype(np.uint32)),
        lambda: _kernels.Decoder(data, first).decode(second),
        lambda: _kernels.KeyTable().merge(data),
        lambda: _kernels.add_counters(data, np.zeros(len(first), np.uint32)),
        lambda: _kernels.add_usage(first.astype(np.uint32), second, 1, np.zeros((9, 4), "u8")),
        lambda: encoder.encode_parts(data, first, second, second),
        lambda: encoder.encode_prompt(data, number),
        lambda: finder.add(data, first, 1),
        lambda: speller.spell(first + 250),
        lambda: speller.redistribute(first + 250, second),
    ):
        with suppress(ValueError, KeyError):
            call()
    assert tok.encode(data) == reference.encode(data, reference.ids_of([*BYTES, b"ab"]))
