"""Compute, budgets and verdicts, and what a trial refuses. None of this needs torch."""

import sys
from collections import Counter

import numpy as np
import pytest
from reference import BYTES
from support import write_jsonl

from cnfmce import Tokenizer
from cnfmce._base.settings import Source
from cnfmce._base.settings.writing import Trial
from cnfmce._base.strings import Strings
from cnfmce._corpus.plan import prepare_corpus
from cnfmce._evaluation.rivals.contenders import Contender
from cnfmce._trial.arms import Arm, Texts
from cnfmce._trial.results import Change
from cnfmce._trial.sizes import MODEL_SIZES, ModelSize
from cnfmce._trial.text import Mixture
from cnfmce._trial.trial import _bytes_to_read


def verdicts(seeds, gap, trials):
    """A seed moves both arms alike, and each has noise of its own too."""
    random = np.random.default_rng(seeds)
    shared = random.normal(2, 0.01, (trials, 1, seeds))
    runs = shared + random.normal(0, 0.003, (trials, 2, seeds))
    return Counter(Change.of(list(ours + gap), list(theirs)).verdict for ours, theirs in runs)


def test_the_interval_is_students():
    """The differences are 0.1, 0.2 and 0.3, and t is 4.303 for two degrees of freedom."""
    change, half = Change.of([2.0, 2.2, 2.4], [1.9, 2.0, 2.1]), 4.3027 * 0.1 / 3**0.5
    assert change.share == pytest.approx(0.1)
    assert change.interval == pytest.approx([(0.2 - half) / 2, (0.2 + half) / 2], abs=1e-4)
    assert change.verdict == "tie"
    assert Change.of([2.1, 2.21, 2.3], [1.9, 2.0, 2.1]).verdict == "worse"
    assert Change.of([1.9, 2.0, 2.1], [2.1, 2.21, 2.3]).verdict == "better"


def test_equal_arms_seldom_get_a_verdict():
    ties = sum(verdicts(seeds, 0, 500)["tie"] for seeds in range(2, 11))
    assert 0.94 <= ties / (9 * 500) <= 0.96


def test_more_seeds_resolve_a_smaller_gap():
    assert verdicts(3, 0.006, 200)["worse"] < 80
    assert verdicts(10, 0.006, 200)["worse"] > 180


def test_one_seed_gives_no_verdict():
    assert Change.of([1.0], [2.0]) == (-0.5, None)
    assert Change.of([1.0], [2.0]).verdict == "unknown"


@pytest.mark.parametrize("max_bytes", [10**9, 200_000])
def test_a_mixture_follows_its_weights(tmp_path, max_bytes):
    sources = [
        Source(name, (str(write_jsonl(tmp_path / f"{name}.jsonl", texts)),), weight=weight)
        for name, weight in (("a", 1.5), ("b", 0.5))
        if (texts := [f"{number:03}{name * 997}" for number in range(300)])
    ]
    mixture = Mixture.read(prepare_corpus(sources, in_parts=True), max_bytes)
    few = mixture.for_models(100_000)
    assert Counter(document[-1:] for document in few) == {b"a": 75, b"b": 25}
    assert len(set(few)) == 100
    if max_bytes == 10**9:
        for_bpe = [document for batch in mixture.for_bpe(max_bytes) for document in batch]
        assert Counter(document[-1:] for document in for_bpe) == {b"a": 900, b"b": 300}


def test_a_large_model_reads_all_the_text_that_its_compute_needs():
    options, size = Trial(model_size="large"), MODEL_SIZES["large"]
    tokens = size.default_flops / size.training_flops(131_072, 5)
    assert _bytes_to_read(options, 131_072) > 5 * tokens > 256e6


def test_equal_compute_counts_the_output_layer_and_equal_bytes_does_not():
    size = ModelSize(32, 1, context_bytes=8, windows_per_step=2, default_flops=0)
    texts = Texts(Strings.of([b"ab" * 400]), {})
    padding = [b"#%d" % number for number in range(743)]
    letters, pairs = (
        Arm.of(Contender.of("", Tokenizer.from_tokens(tokens)), texts, size)
        for tokens in (BYTES, [*BYTES, b"ab", *padding])
    )
    layer = 13 * 32 * 32
    assert letters.flops_per_window == 8 * 6 * (layer + 32 * 8 + 32 * 256)
    assert pairs.flops_per_window == 4 * 6 * (layer + 32 * 4 + 32 * 1000)
    budget = letters.budget_of(tokens=1600)
    assert (letters.windows_per_step(budget), letters.stops(budget)) == (2, (100, 100))
    assert pairs.windows_per_step(budget) == pytest.approx(2 * 43_520 / 45_440)
    assert pairs.stops(budget) == (100, 104)
    assert pairs.passes(budget) == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "[trial] extra"),
        (["--dropout", "1.5"], "from 0 to 1"),
        (["--dropout", "-0.1"], "from 0 to 1"),
        (["--dropout", "nan"], "from 0 to 1"),
        (["--model-size", "huge"], "tiny or small"),
        (["--seeds", "0"], "seeds must be"),
    ],
)
def test_mistakes_are_named_without_torch(cli, vocab, corpus, monkeypatch, options, message):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert message in cli("trial", vocab, corpus, "--heldout", corpus, *options, status=2).err
