"""How often a tokenizer breaks what other tools assume, and the sample that this is counted on."""

from functools import reduce

import numpy as np
import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st
from reference import BYTES
from support import prose, write_jsonl

import cnfmce
from cnfmce import Tokenizer
from cnfmce._base.strings import Strings
from cnfmce._evaluation.cut_places import Places
from cnfmce._evaluation.excerpts import MAX_EXCERPTS, excerpts_of, merge_excerpts


def figures(tmp_path, tokens, texts):
    ours = Tokenizer.from_tokens([*BYTES, *map(str.encode, tokens)], "portable")
    return cnfmce.evaluate(ours, write_jsonl(tmp_path / "a.jsonl", texts)).iloc[0]


def test_word_ends_and_continuations(tmp_path):
    """`up|_of the|_way|_in a b`: of seven word ends, those of `of`, `in` and `a` are in a token.

    Of the six next words, `the` and `b` change the ids before them and add none. `a` does not,
    since ` in a` is no token.
    """
    row = figures(tmp_path, ["up", " of", " of the", " in a b"], ["up of the way in a b"])
    assert row.word_ends_in_token == pytest.approx(3 / 7)
    assert row.continuations_wrong == pytest.approx(2 / 6)
    assert row.continuations_empty == pytest.approx(2 / 6)


def test_a_continuation_can_be_wrong_without_being_empty(tmp_path):
    row = figures(tmp_path, ["a b"], ["a bc"])
    assert (row.continuations_wrong, row.continuations_empty) == (1, 0)


def test_choices_and_chat_prompts(tmp_path):
    row = figures(tmp_path, [": A", "\nThe"], ["The end\nof it\n  The indented\nThe last\nline"])
    assert (row.choices_unstable, row.chat_prompts_unstable) == (1 / 4, 2 / 4)


def test_numbers(tmp_path):
    """After a space 25 is `_25`. Here it is so once, and once `_+ 2|5 =`. 17 is always `1|7`."""
    row = figures(tmp_path, [" 25", " + 2", "5 ="], ["17 + 25 = 25 or 3"])
    assert row.numbers_irregular == pytest.approx(1 / 3)


def test_operators_alone(tmp_path):
    tok = Tokenizer.from_tokens([*BYTES, b" + b", b" - b", b"-b", b" ==", b"<1"], "portable")
    texts = ["a + b", "a - b", "a + c == a-b / 2", "x<1 -", " y"]  # alone: + = = /
    row = cnfmce.evaluate(tok, write_jsonl(tmp_path / "a.jsonl", texts)).iloc[0]
    assert row.operators_alone == pytest.approx(4 / 7)
    assert cnfmce.evaluate(tok, texts=["a-b"]).operators_alone[0] is None


@given(st.lists(st.text("  aé\u0301好1.\n", min_size=1), min_size=1), st.sets(st.integers(0, 60)))
def test_torn_words_match_their_definition(texts, some_cuts):
    documents = Strings.of([text.encode() for text in texts])
    edges = documents.offsets.tolist()
    cuts = {*edges, *(cut for cut in some_cuts if cut < edges[-1])}
    words = [
        [edge + len(text[:at].encode()) for at in word.span()]
        for edge, text in zip(edges, texts, strict=False)
        for word in regex.finditer(r"(?<=\S) [aé\u0301]+", text)
    ]
    torn = sum(bool(cuts & {*range(a + 1, b)}) and not {a, b} <= cuts for a, b in words)
    places, in_order = Places.of(documents), np.array(sorted(cuts))
    assert np.column_stack([places.word_starts, places.word_stops]).tolist() == words
    assert places.torn_words(in_order[:-1], in_order[1:]) == torn


def test_byte_fallback_and_a_text_without_any_such_place(tmp_path):
    row = figures(tmp_path, ["—"], [" —.€"])
    assert row.byte_fallback_share == 3 / 6
    assert row.word_ends_in_token is row.numbers_irregular is row.chat_prompts_unstable is None


def test_each_place_in_a_long_document_counts_once(tmp_path):
    row = figures(tmp_path, [" naïve 好"], [" naïve 好 day" * 300])
    assert row.word_ends_in_token == pytest.approx(1 / 3, abs=1e-9)


def test_the_sample_does_not_depend_on_batches_or_their_order():
    texts = [text.encode() for text in prose(120)]
    whole = excerpts_of(Strings.of(texts))
    parts = [excerpts_of(Strings.of(texts[first::7])) for first in range(7)]
    assert len(whole) == MAX_EXCERPTS
    assert reduce(merge_excerpts, reversed(parts)) == whole
