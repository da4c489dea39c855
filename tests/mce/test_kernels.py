"""The kernels against the plain-Python reference."""

import os
import platform
import random
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import reference
import regex
from both_costings import both_tokenizers, encode_both_ways
from hypothesis import given
from hypothesis import strategies as st
from reference import BYTES
from strategies import FRAGMENTS, any_bytes, costs, digit_rules, texts, vocabularies

from cnfmce import Tokenizer, _kernels
from cnfmce._base.strings import Strings
from cnfmce._kernels import BLOCK_BYTES
from cnfmce._mce.encoder import build_tables
from cnfmce._mce.units import units_for
from cnfmce._vocabulary.vocabulary import CURRENT_UNICODE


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


@pytest.mark.parametrize(
    "invalid",
    [b"\xc1\x81", b"\xe0\x81\x81", b"\xf0\x80\x81\x81", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"],
)
def test_each_byte_of_an_overlong_or_unassignable_character_is_a_unit(invalid):
    assert kernel_units(invalid) == [bytes([byte]) for byte in invalid]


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


def assert_matches_reference(tokens, text, cost="boundary", max_digits=3):
    expected = reference.encode(text, reference.ids_of(tokens), cost, max_digits)
    assert encode_both_ways(tokens, text, cost, max_digits) == expected


@given(st.data(), any_bytes | texts(300), costs, digit_rules)
def test_ids_match_the_reference(data, text, cost, max_digits):
    assert_matches_reference(data.draw(vocabularies(text)), text, cost, max_digits)


@pytest.mark.parametrize("cost", ["boundary", "portable"])
@pytest.mark.parametrize("fragments", [FRAGMENTS, [b"a", b"a", b"a", b"b", b" "]])
def test_ids_match_the_reference_across_blocks(cost, fragments):
    rng = random.Random(1)
    text = b"".join(rng.choices(fragments, k=3 * BLOCK_BYTES))[: 2 * BLOCK_BYTES + 1000]
    starts = rng.choices(range(len(text) - 64), k=6000)
    sizes = [2, 3, 4, 5, 6, 8, 12, 20, 40, 64]
    assert_matches_reference(
        BYTES + [text[at : at + rng.choice(sizes)] for at in starts], text, cost
    )


def test_ids_match_the_reference_where_most_bytes_end_no_longer_token():
    rng = random.Random(2)
    text = bytes(rng.choices(b"abcdefghijklmnopqrstuvwxyz ", k=5000))
    starts = rng.choices(range(len(text) - 10), k=100)
    spans = [(at + rng.randrange(4), rng.randrange(2, 5)) for at in starts for _ in range(3)]
    assert_matches_reference(BYTES + [text[at : at + size] for at, size in spans], text)


@pytest.mark.parametrize("seed", range(3))
def test_a_block_may_end_anywhere(seed):
    """Filler that joins no token moves the end of the first block through each byte of a text."""
    rng = random.Random(seed)
    text = b"".join(rng.choices([*FRAGMENTS, b"  a", "  é".encode()], k=120))
    starts = rng.choices(range(len(text) - 8), k=250)
    tokens = BYTES + [text[at : at + rng.randrange(2, 9)] for at in starts]
    ids = reference.ids_of(tokens)
    expected = reference.encode(b"\1" + text, ids)[1:]
    by_unit = [t for unit in reference.units(b"\1" + text) for t in reference.encode(unit, ids)][1:]
    for tok in both_tokenizers(tokens):
        for inside in range(len(text)):
            filler = b"\1" * (BLOCK_BYTES - inside)
            assert tok.encode_to_numpy(filler + text)[len(filler) :].tolist() == expected
            assert tok.encode_to_numpy(filler + text, dropout=1)[len(filler) :].tolist() == by_unit


def test_a_prompt_may_end_at_the_end_of_a_block():
    """If the cut character turns out to be a letter, the phrase before it ends inside a word."""
    tok = Tokenizer.from_tokens([*BYTES, b"-.ab"])
    text = b"\1" * (BLOCK_BYTES - 5) + "-.abक".encode()
    settled, _ = tok.encode_prompt(text[:-1])
    assert tok.encode(text)[: len(settled)] == settled


@pytest.mark.parametrize("longest", [7, 8, 9, 15, 16, 17, 63, 64, 65])
@pytest.mark.parametrize("run", [b"a", b"-"])
def test_ids_match_the_reference_where_many_tokens_end_together(run, longest):
    """Each run is a token, so lists of edges fill several rows, and matches outrun their lanes."""
    rng = random.Random(longest)
    tokens = [run * size for size in range(2, longest + 1)]
    rng.shuffle(tokens)
    text = b" ".join(run * rng.randrange(150) for _ in range(12))
    assert_matches_reference(BYTES + tokens, text)


@pytest.mark.parametrize("cost", ["boundary", "portable"])
def test_a_long_token_among_single_bytes_keeps_costs_in_range(cost):
    """The widest spread of costs that 32 bits must hold, at each alignment to a vector."""
    long = b"a" + bytes(range(33, 96))
    text = b"".join(b"x" * gap + long for gap in range(18))  # mid-word, the token is forbidden
    assert_matches_reference(
        [*BYTES, long, long[1:], long[-2:] + b"x", long[-3:] + b"x"], text, cost
    )


@pytest.mark.parametrize("size", [8, 15, 16, 17, 64])
def test_a_forbidden_token_loses_however_much_it_saves(size):
    """Up to 16 bytes, the vector costing gives it a large weight and not an infinite one."""
    phrase = b"a" + bytes(range(1, size))
    assert_matches_reference([*BYTES, phrase], b"".join(b"x" * n + phrase for n in range(18)))


def test_the_last_of_64_edges_can_win():
    """Each suffix of a token is a token too, but the cheapest path ends with a single byte."""
    text = bytes(range(64, 128))
    tokens = [*BYTES, b"~" + text[:-1], *(text[start:] for start in reversed(range(63)))]
    assert encode_both_ways(tokens, b"~" + text, "portable") == [256, 127]


@pytest.mark.parametrize("run", [b"a", "好".encode()])
def test_ids_match_the_reference_where_paths_never_merge(run):
    text = b"x of the " + run * (600_001 // len(run)) + b" of the end"
    assert_matches_reference([*BYTES, run * 2, run * 3, b" of the"], text)


def test_id_0_may_be_a_special_token():
    """A little past the text, the costing prefetches the row of id 0, which is then empty."""
    tok = Tokenizer.from_tokens([b"<s>", *BYTES], special_tokens={"<s>": 0})
    for size in range(200):
        text = (b"a.b, cd" * 30)[:size]
        assert tok.encode(text) == [byte + 1 for byte in text]


def test_the_longest_tokens_span_blocks():
    tokens = BYTES + [b" " * size for size in (2, 7, 128, 2048)]
    assert encode_both_ways(tokens, b" " * (2048 * 200 + 128 + 7)) == [257, 258] + [259] * 200


def test_vectors_are_used_where_the_processor_and_the_tokens_allow():
    flags = Path("/proc/cpuinfo")
    if not flags.exists():
        pytest.skip("the processor's features are not listed here")
    # Under qemu, the file lists the host's features.
    has_avx2 = platform.machine() == "x86_64" and "avx2" in flags.read_text()
    for size, expected in ((64, has_avx2), (65, False)):
        assert Tokenizer.from_tokens([*BYTES, b"a" * size])._encoder.kernel.uses_vectors == expected


def test_a_phrase_pays_for_ending_inside_a_word():
    tok = Tokenizer.from_tokens([*BYTES, b" of the", b" of", b" them", b" day", b"a of the"])
    assert tok.encode(" of the day") == [256, 259]
    assert tok.encode(" of them") == [257, 258]
    assert tok.encode("aa of the") == [97, 97, 256]  # `a of the` would touch three units
    portable = Tokenizer.from_tokens([*BYTES, b"a of the"], cost="portable")
    assert portable.encode("aa of the") == [97, 256]


def test_lists_share_low_ids_and_hold_high_ones_too():
    pairs = [bytes([first, second, 0]) for first in range(256) for second in range(256)]
    tokens = BYTES + [pair + bytes([last]) for last in range(5) for pair in pairs]
    tok, ids = Tokenizer.from_tokens(tokens, "portable"), [*range(2**18 - 40, 2**18 + 40), 300, 300]
    found = tok.encode(tok.decode_bytes(ids))
    assert found == ids
    assert found[-1] is found[-2]


def test_the_units_of_an_earlier_dropout_do_not_change_portable_ids():
    for tok in both_tokenizers([*BYTES, b"a b c", b"b c d e f g h i j k l"], "portable"):
        assert len(tok.encode("xa b c d e f g h i j k l", dropout=1)) == 24
        assert tok.encode("xa b c") == [120, 256]
        assert tok.encode("xb c d e f g h i j k l") == [120, 257]


def test_a_tie_goes_to_the_longest_last_token():
    assert Tokenizer.from_tokens([*BYTES, b"aa"]).encode("aaaaa") == [97, 256, 256]


def test_an_occurrence_is_found_across_blocks_but_not_across_documents():
    tables = build_tables(Strings.of([*BYTES, b"abc"]), np.arange(257))
    documents = Strings.of([b"." * (BLOCK_BYTES - 2) + b"abc", b"ab", b"c"])
    counter = _kernels.OccurrenceCounter(_kernels.Automaton(*tables))
    counter.add(documents.data, documents.offsets[:-1], documents.offsets[1:], np.arange(4))
    assert counter.totals()[[ord("c"), 256]].tolist() == [2, 1]


def test_counters_add_up_past_32_bits_or_saturate():
    for dtype, expected in ((np.uint64, 2**32), (np.uint32, 2**32 - 1)):
        totals = np.zeros(2, dtype)
        for _ in range(2):
            _kernels.add_counters(_kernels.pack_counters(np.array([2**31, 1], dtype)), totals)
        assert totals.tolist() == [expected, 2]


@pytest.mark.skipif(os.environ.get("CNFMCE_CHECKED") != "1", reason="for the checked build")
def test_the_checked_build_checks_bounds(monkeypatch):
    """A kernel that cannot raise reports to this hook, which fails any other test."""
    reported = []
    monkeypatch.setattr("sys.unraisablehook", lambda fault: reported.append(fault.exc_type))
    nodes, edges, shorter = build_tables(Strings.of([*BYTES, b"abc", b"cd"]), np.arange(258))
    _kernels.Automaton(nodes, edges[:8], shorter)
    assert set(reported) == {IndexError}


def integers(*values):
    return np.array(values, np.int64)


TOKENS = Strings.of([*BYTES, b"ab"])
ORDER = np.arange(257, dtype=np.uint32)
TOO_LONG = Strings.of([*BYTES, b"a" * 2049])
ONE = integers(1)


def encoder():
    return Tokenizer.from_tokens(TOKENS)._encoder.kernel


def speller(tokens=TOKENS):
    return _kernels.Speller(encoder(), tokens.data, tokens.offsets)


def automaton(tokens, order):
    return _kernels.build_automaton(tokens.data, tokens.offsets, order)


def add_usage(ids, offsets, columns=4):
    factors = np.ones((len(offsets) - 1, 4), np.uint64)
    _kernels.add_usage(
        np.array(ids, np.uint32), offsets, factors, 1, True, np.zeros((9, columns), np.uint64)
    )


REFUSALS = [
    ("offsets lie outside", lambda: _kernels.Decoder(b"ab", integers(0, 3))),
    ("offsets lie outside", lambda: _kernels.Decoder(b"ab", integers(-1, 2))),
    ("offsets lie outside", lambda: _kernels.Decoder(b"ab", integers())),
    ("not in order", lambda: _kernels.Decoder(b"ab", integers(0, 9, 2))),
    ("offsets lie outside", lambda: _kernels.build_automaton(b"ab", TOKENS.offsets, ORDER)),
    ("token 257 is missing", lambda: automaton(TOKENS, ORDER + 1)),
    ("token 256 is missing, empty", lambda: automaton(Strings.of([*BYTES, b""]), ORDER)),
    ("too long", lambda: automaton(TOO_LONG, ORDER)),
    ("each of the 256 bytes", lambda: automaton(TOKENS, ORDER[1:])),
    ("needs a start", lambda: encoder().encode_parts(b"ab", ONE, integers(), ONE)),
    ("needs a start", lambda: encoder().encode_parts(b"ab", ONE, ONE, integers())),
    ("outside the data", lambda: encoder().encode_parts(b"ab", ONE, integers(3), ONE)),
    ("outside the data", lambda: encoder().encode_parts(b"ab", -ONE, ONE, ONE)),
    ("outside the data", lambda: encoder().encode_parts(b"ab", ONE, integers(0), ONE)),
    ("last four bytes", lambda: encoder().encode_prompt(b"abcde", 0)),
    ("last four bytes", lambda: encoder().encode_prompt(b"abcde", 6)),
    ("outside the ids", lambda: encoder().encode(b"a").to_list(0, 2)),
    ("from 0 to 1", lambda: _kernels.Dropout(1.5, 0, True)),
    ("not the encoder's tokens", lambda: speller(Strings.of(BYTES))),
    ("not the encoder's tokens", lambda: speller(TOO_LONG)),
    ("no token 257", lambda: speller().spell(integers(257))),
    ("no token -1", lambda: speller().merge_inside(-ONE, ONE)),
    ("too short", lambda: speller().drop(ONE)),
    ("needs an amount", lambda: speller().redistribute(integers(256), integers())),
    ("a row for each id", lambda: add_usage([9], integers(0, 1))),
    ("four columns", lambda: add_usage([1], integers(0, 1), columns=3)),
    ("offsets lie outside", lambda: add_usage([1], integers(0, 2))),
    ("cut short", lambda: _kernels.add_counters(b"\x80", np.zeros(1, np.uint32))),
    ("more counters", lambda: _kernels.add_counters(b"\1\1", np.zeros(1, np.uint32))),
]


@pytest.mark.parametrize(("message", "call"), REFUSALS)
def test_kernels_refuse_buffers_that_do_not_fit(message, call):
    with pytest.raises(ValueError, match=message):
        call()
