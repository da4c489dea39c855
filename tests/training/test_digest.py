"""Training in one reading: what the digest holds, its bound, and that no order changes it."""

import json
import random
from collections import Counter
from math import isqrt

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from strategies import texts
from support import SAMPLED, corpus_of, prose, tokens_of, train_in_process, write_jsonl

import cnfmce
from cnfmce._base.settings import make_settings
from cnfmce._base.strings import Strings
from cnfmce._engines import tasks
from cnfmce._kernels import find_fragments, pack_stretches, unpack_stretches
from cnfmce._mce.encoder import EncodingRules, MinCostEncoder, build_tables
from cnfmce._training import train as pipeline
from cnfmce._training.digest.digest import make_digest
from cnfmce._training.run.checkpoints import Checkpoints
from cnfmce._training.spec import make_spec

DOCUMENTS = prose(600)
UNSEEN = " ".join(prose(60, seed=9))


def digest_of(documents, tasks=1, **settings):
    chosen = make_settings(vocab_size=1000, **settings)
    with corpus_of(documents, tasks=tasks) as corpus:
        return make_digest(corpus, make_spec(chosen.recipe), chosen.resources, Checkpoints())


def rows_of(digest, kind):
    ((keys, factors),) = (entries for key, entries in digest.entries.items() if key[1] == kind)
    return dict(zip(keys, factors.tolist(), strict=True))


@given(st.lists(st.tuples(texts(30).filter(len), st.integers(1, 9)), min_size=1, max_size=4))
def test_the_bag_equals_the_reference(runs):
    documents, expected = [text * times for text, times in runs], {}
    for document in documents:
        for word, uses in Counter(reference.bag_words(document)).items():
            expected[word] = expected.get(word, 0) + np.array([uses, isqrt(uses << 16), 1])
    found = rows_of(digest_of(documents, keep_secrets=True), "words")
    assert {w: row[:3] for w, row in found.items()} == {w: n.tolist() for w, n in expected.items()}


def test_a_long_word_is_cut_between_characters():
    words = rows_of(digest_of(["好" * 1000 + " a"]), "words")
    assert {word.decode(): row[0] for word, row in words.items()} == {
        "好" * 341: 2, "好" * 318: 1, " a": 1,
    }  # fmt: skip


@given(st.lists(st.tuples(st.integers(0, 255), st.integers(1, 600)), min_size=1, max_size=5))
def test_a_stretch_keeps_its_text_and_contexts(runs):
    contexts = np.repeat(*np.array(runs).T).astype(np.uint8)
    data, ends = contexts[::-1].copy(), np.array([0, len(contexts)])
    keys, cuts = pack_stretches(data, contexts, ends[:1], ends[1:], np.zeros((1, 12), np.uint8))
    found = unpack_stretches(keys, cuts[:1], cuts[1:])
    assert [a.tolist() for a in found] == [a.tolist() for a in (data, ends, contexts)]


@given(st.lists(texts(8).filter(len), min_size=1, max_size=8), st.sampled_from([1, 3000]))
def test_strings_side_by_side_get_the_ids_that_each_gets_alone(strings, times):
    tokens = Strings.of(list(dict.fromkeys([*reference.BYTES, *strings, b"".join(strings)[1:9]])))
    tokens = tokens.take(tokens.lengths > 0)
    tables = build_tables(tokens, np.arange(len(tokens)))
    encoder = MinCostEncoder(tables, EncodingRules("portable", 1, "18.0.0")).kernel
    strings = [string[1:] + string for string in strings]
    flat, alone = Strings.of(strings * times), [encoder.encode(s).to_list() for s in strings]
    found = encoder.encode_adjacent(flat.data, flat.offsets).to_list()
    assert found == [id for ids in alone for id in ids] * times


def test_a_fragment_has_the_count_of_a_longer_candidate():
    counts = {"好ab": 5, "ab": 5, "好a": 6, "xy好": 2, "xy": 2, "pq(": 3, "pq": 3}
    keys = Strings.of([key.encode() for key in counts])
    may_stand_in = np.array([key != "pq(" for key in counts], np.uint8)
    found = find_fragments(keys.data, keys.offsets, np.array([*counts.values()]), may_stand_in)
    assert [key for key, is_one in zip(counts, found, strict=True) if is_one] == ["ab", "xy"]


def test_the_digest_is_bounded_and_stands_for_the_whole_corpus():
    whole = rows_of(digest_of(DOCUMENTS), "words")
    for documents in (DOCUMENTS, DOCUMENTS + prose(2400, seed=1)):
        digest = digest_of(documents, **SAMPLED)
        assert min(digest.steps.values()) > 1
        assert sum(len(keys.data) for keys, _ in digest.entries.values()) < SAMPLED["digest_bytes"]
        expected = whole[b" the"][0] * len(documents) / len(DOCUMENTS)
        assert rows_of(digest, "words")[b" the"][0] == pytest.approx(expected, rel=0.35)


def test_the_corpus_of_the_engines_tests_is_really_sampled():
    documents = [text for number in range(3) for text in prose(60, seed=number)]
    assert min(digest_of(documents, **SAMPLED).steps.values()) > 1


def test_copies_take_no_room_in_the_digest():
    assert set(digest_of(DOCUMENTS[:20] * 200, **SAMPLED).steps.values()) == {1}


def test_a_task_over_its_budget_sends_its_bags_and_changes_nothing():
    documents = prose(300, length=1500)
    roomy, tight = (
        digest_of(documents, 2, digest_bytes=2 << 20, task_memory_mb=mb) for mb in (99, 1)
    )
    assert max(roomy.steps.values()) > 1
    for kind in ("words", "sample"):
        assert rows_of(roomy, kind) == rows_of(tight, kind)


@pytest.mark.parametrize("settings", [{}, {"cost": "boundary", "min_documents": 3, "refine": True}])
def test_any_order_format_and_partitioning_give_one_fingerprint(tmp_path, settings):
    settings = settings | SAMPLED | {"vocab_size": 900}
    shuffled = random.Random(0).sample(DOCUMENTS, len(DOCUMENTS))
    for number in range(60):
        write_jsonl(tmp_path / f"{number}.jsonl", shuffled[number::60])
    expected = cnfmce.train_from_iterator(DOCUMENTS, **settings).fingerprint
    for partitions, cores in ((1, 1), (50, 3)):
        engine = {"partitions": partitions, "master": f"local[{cores}]", "spark": False}
        assert cnfmce.train(tmp_path, **settings, **engine).fingerprint == expected
    settings.pop("digest_bytes")
    assert cnfmce.train_from_iterator(DOCUMENTS, **settings).fingerprint != expected


def test_it_compresses_about_as_well_as_the_corpus_itself(monkeypatch):
    def tokens(**settings):
        tok = train_in_process(DOCUMENTS, preset="model", vocab_size=1500, **settings)
        return len(tok.encode(UNSEEN))

    whole, sampled = tokens(), tokens(**SAMPLED)
    monkeypatch.setattr("cnfmce._training.spec._MOST_PHRASES_FOR_A_DIGEST", 0)
    exact = tokens()
    assert whole < 1.01 * exact
    assert sampled < 1.08 * exact


def test_a_small_source_is_kept_whole(tmp_path):
    few = [f"{text} ωμέγα" for text in prose(101, letters="xyz", length=3)]
    sources = [
        {"name": name, "paths": write_jsonl(tmp_path / f"{name}.jsonl", its)}
        for name, its in (("much", DOCUMENTS), ("few", few))
    ]
    tok = cnfmce.train(None, 1500, False, sources=sources, **SAMPLED)
    assert tok._provenance.figures[tokens_of(tok).index(" ωμέγα".encode()), 0] == 101


def test_the_corpus_is_read_once_even_by_a_job_that_is_stopped(corpus, tmp_path, monkeypatch):
    real, names = tasks.read_sections, []

    def read_sections(sections, *arguments):
        names.extend(section.file.path.name for section in sections)
        return real(sections, *arguments)

    monkeypatch.setattr(tasks, "read_sections", read_sections)
    settings = {"output": tmp_path / "v", "keep_usage": True, "refine": True, "min_documents": 2}
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "count_candidates", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            cnfmce.train(corpus, 700, False, **settings)
    resumed = cnfmce.train(corpus, 700, False, **settings)
    assert sorted(names) == ["0.jsonl", "1.jsonl", "2.jsonl"]
    assert (
        resumed.fingerprint
        == cnfmce.train(corpus, 700, False, **settings | {"output": None}).fingerprint
    )
    assert json.loads((tmp_path / "v/manifest.json").read_text())["sources"][0]["documents"] == 180


@pytest.mark.parametrize("settings", [{}, SAMPLED], ids=["whole", "sampled"])
def test_min_documents_is_never_overstated(settings):
    settings = settings | {"min_documents": 30, "everyday_tokens": False, "character_coverage": 0}
    learned = tokens_of(train_in_process(DOCUMENTS, preset="model", vocab_size=9000, **settings))[
        258:
    ]
    documents = [text.encode() for text in DOCUMENTS]
    assert len(learned) > 100
    assert min(reference.occurrences(documents, token) for token in learned) >= 30


def test_markers_are_counted_and_not_learned():
    documents = [f"<think>{text}</think>" for text in DOCUMENTS[:120]]
    tok = train_in_process(documents, preset="model", vocab_size=900, force=["<think>", "</think>"])
    assert tok._provenance.figures[258:260, 1].tolist() == [120, 120]
    assert not [token for token in tokens_of(tok)[260:] if b"think" in token]


def test_a_corpus_of_secrets_alone_gives_the_bytes():
    settings = {"preset": "model", "everyday_tokens": False, "vocab_size": 300}
    assert len(train_in_process(["zeb@wyvex.com"], **settings)) == 258
