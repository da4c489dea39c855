"""The counting rounds against a brute-force count."""

import logging
from dataclasses import replace

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import digit_rules, texts
from support import corpus_of, prose

from cnfmce._base.strings import Strings
from cnfmce._corpus.datatypes import Batch
from cnfmce._kernels import Sketch, known_parts
from cnfmce._training.count import rounds as counting
from cnfmce._training.count.candidates import Candidates
from cnfmce._training.count.tasks import Bucket, CountSettings
from cnfmce._training.markers import Markers
from cnfmce._training.run.checkpoints import Checkpoints
from cnfmce._training.text import Role, TextReader
from cnfmce._vocabulary.vocabulary import CURRENT_UNICODE


def rules(size, max_digits=3, cross_lines=True, special=(), budget=1 << 24):
    return CountSettings(
        size,
        max_digits,
        CURRENT_UNICODE,
        cross_lines,
        (),
        budget,
        reader=TextReader(Markers(atomic=dict.fromkeys(special, 0))),
    )


def count(documents, rules, ends=(8, 16, 32, 64), text_bytes=None, **corpus_options):
    with corpus_of(documents, **corpus_options) as corpus:
        rules = replace(rules, text_bytes=corpus.text_bytes if text_bytes is None else text_bytes)
        top, reports = counting.count_rounds(corpus, rules, ends, Checkpoints())
    top = top.ranked()
    return list(zip(top.keys, top.counts.tolist(), strict=True)), reports


@pytest.mark.parametrize("cores", [1, 2, 7])
def test_many_candidates_are_ranked_alike_on_any_number_of_cores(cores, monkeypatch):
    monkeypatch.setattr("cnfmce._training.count.candidates.usable_cores", lambda: cores)
    rng = np.random.default_rng(0)
    counted = {rng.bytes(rng.integers(2, 5)): int(rng.geometric(0.8)) for _ in range(30_000)}
    ranked = Candidates(Strings.of(list(counted)), np.array(list(counted.values()))).ranked()
    expected = sorted(counted.items(), key=lambda item: (-item[1], len(item[0]), item[0]))
    assert list(zip(ranked.keys, ranked.counts.tolist(), strict=True)) == expected


def shuffled_bytes(reports):
    return sum(report["shuffled_bytes"] for report in reports)


@st.composite
def corpora(draw):
    """Documents that repeat stretches of each other, so that long candidates rank high."""
    stretches = st.sampled_from(draw(st.lists(texts(12), min_size=1, max_size=5)))
    return draw(st.lists(st.lists(stretches, max_size=8).map(b"".join), min_size=1, max_size=6))


@given(
    st.data(),
    corpora(),
    st.integers(1, 400),
    st.sets(st.integers(2, 40), min_size=1, max_size=6).map(sorted),
    digit_rules,
    st.booleans(),
    st.sampled_from([(), (b"a ",), ("好".encode(), b"\xff\n")]),
    st.sampled_from([0, 1 << 40]),
    st.sampled_from([1 << 10, 1 << 24]),
)
def test_the_top_is_that_of_a_brute_force_count(
    data, documents, size, ends, max_digits, cross_lines, special, text_bytes, budget
):
    weights = [data.draw(st.sampled_from([1, 1, 3])) for _ in documents]
    chosen = rules(size, max_digits, cross_lines, special, budget)
    tasks = data.draw(st.integers(1, 3))
    found, _ = count(documents, chosen, ends, weights=weights, tasks=tasks, text_bytes=text_bytes)
    assert found == reference.top(
        documents, size, weights, special,
        longest=ends[-1], max_digits=max_digits, cross_lines=cross_lines,
    )  # fmt: skip


@given(
    st.lists(st.tuples(texts(2), st.integers(1, 200)), max_size=4),
    st.integers(1, 200),
    st.sampled_from([[5], [3, 12], [8, 16, 32]]),
    digit_rules,
)
def test_long_runs_are_counted_exactly(runs, size, ends, max_digits):
    documents = [b"".join(text * times for text, times in runs)]
    found, _ = count(documents, rules(size, max_digits), ends, weights=[3])
    assert found == reference.top(documents, size, [3], longest=ends[-1], max_digits=max_digits)


@settings(max_examples=40)
@given(
    st.lists(st.tuples(texts(6), st.integers(1, 150)), min_size=1, max_size=4),
    st.integers(1, 300),
    st.sampled_from([[12], [4, 8, 24]]),
    st.integers(1, 2),
)
def test_the_phrases_that_cross_words_are_counted_exactly(runs, size, ends, tasks):
    documents = [b"".join(text * times for text, times in some) for some in (runs, runs[1:])]
    found, _ = count(documents, replace(rules(size), role=Role.COUNTED_TEXT), ends, tasks=tasks)
    assert found == reference.top(documents, size, longest=ends[-1], only_crossing=True)


def test_legal_candidates_by_example():
    found, _ = count(["a significant year was a\nb in April 2015"] * 2, rules(9999))
    keys = dict(found)
    assert {b"cant", b" sig", b" was a", b" a\nb", b" in April", b" 201"} <= set(keys)
    assert not {b"ficant year", b" in April 201", b" 2015"} & set(keys)


@pytest.fixture(scope="module")
def documents():
    return [text.encode() for text in prose(80)]


def test_a_task_over_its_budget_spills_and_stays_exact(documents):
    roomy, tight = (count(documents, rules(5000, budget=b), text_bytes=0) for b in (2**30, 2**18))
    assert roomy[0] == tight[0] == reference.top(documents, 5000)
    assert shuffled_bytes(tight[1]) > 1.2 * shuffled_bytes(roomy[1])


def test_a_guess_that_is_too_high_is_counted_again(documents, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "cnfmce")
    monkeypatch.setattr(counting, "guess_threshold", lambda *_: 200)
    assert count(documents, rules(2000), text_bytes=1 << 40)[0] == reference.top(documents, 2000)
    assert caplog.messages.count("counting candidates of 2-8 bytes") > 1


def test_the_sketch_cuts_the_shuffle(documents):
    plain, sketched = (count(documents, rules(500), text_bytes=size) for size in (0, 1 << 40))
    assert plain[0] == sketched[0]
    assert shuffled_bytes(sketched[1]) < shuffled_bytes(plain[1]) / 2


def test_early_stopping_skips_rounds(documents):
    found, reports = count(documents, rules(50))
    assert found == reference.top(documents, 50)
    assert [report["longest"] for report in reports] == [8, 16]


def test_early_stopping_skips_spans(documents):
    keys = Strings.of([key for key, _ in count(documents, rules(300), [8])[0]])
    batches = [Batch(Strings.of(documents))]

    def spans(known):
        sink = Sketch(np.zeros(8, np.uint32))
        return list(Bucket(rules(300), 9, 16, lambda: known).find(sink, iter(batches)))[-1]

    pruned = spans(known_parts(keys.data, keys.offsets, 8))
    assert 0 < pruned < spans(np.array([2**64 - 1], np.uint64)) / 4


def test_two_partial_counts_of_2_to_the_31_rank_first():
    for text_bytes in (0, 1 << 40):
        options = {"weights": [2**31, 2**31, 1], "tasks": 2, "text_bytes": text_bytes}
        assert count(["zz", "zz", "aa aa"], rules(2), **options)[0] == [(b"zz", 2**32), (b"aa", 2)]


def test_the_minimum_count_is_unweighted():
    assert count(["xy", "ab", "ab"], rules(9), weights=[50, 1, 1])[0] == [(b"ab", 2)]


@pytest.mark.parametrize("character", "~ a")
def test_a_million_repeats(character):
    found, _ = count([character * 10**6], rules(100))
    assert found == [(character.encode() * size, 10**6 - size + 1) for size in range(2, 65)]


def test_a_million_digits():
    found, _ = count(["7" * 10**6], rules(100))
    assert found == [(b"77", 666_666), (b"777", 333_333)]
