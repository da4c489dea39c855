"""Compute, budgets and verdicts, and what a trial refuses. None of this needs torch."""

import sys

import pytest
from reference import BYTES

from cnfmce import Tokenizer
from cnfmce._base.strings import Strings
from cnfmce._evaluation.rivals.contenders import Contender
from cnfmce._trial.arms import Arm, Texts
from cnfmce._trial.results import Mean
from cnfmce._trial.sizes import ModelSize


@pytest.mark.parametrize(
    ("ours", "verdict"),
    [
        ([1.8, 1.81, 1.82], "better"),
        ([1.88, 1.89, 1.9], "tie"),
        ([1.0, 2.5, 4.0], "tie"),
        ([2.3, 2.31, 2.32], "worse"),
    ],
)
def test_a_difference_within_the_spread_is_a_tie(ours, verdict):
    assert Mean.of(ours).verdict(Mean.of([1.89, 1.99, 2.09])) == verdict


def test_one_seed_gives_no_verdict():
    assert Mean.of([1.0]).verdict(Mean.of([2.0])) == "unknown"


def test_equal_compute_counts_the_output_layer_and_equal_bytes_does_not():
    size = ModelSize(32, 1, context_bytes=8, windows_per_step=2, default_flops=0)
    texts = Texts(Strings.of([b"ab" * 400]), {})
    padding = [b"#%d" % number for number in range(743)]
    letters, pairs = (
        Arm.of(Contender.of("", Tokenizer.from_tokens(tokens)), texts, size)
        for tokens in (BYTES, [*BYTES, b"ab", *padding])
    )
    layer = 13 * 32 * 32
    assert letters.flops_per_step == 16 * 6 * (layer + 32 * 8 + 32 * 256)
    assert pairs.flops_per_step == 8 * 6 * (layer + 32 * 4 + 32 * 1000)
    budget = letters.budget_of(tokens=1600)
    assert letters.stops(budget) == (100, 100)
    assert pairs.stops(budget) == (96, 100)
    assert pairs.passes(budget) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "[trial] extra"),
        (["--dropout", "1.5"], "from 0 to 1"),
        (["--dropout", "-0.1"], "from 0 to 1"),
        (["--dropout", "nan"], "from 0 to 1"),
        (["--model-size", "huge"], "tiny or small"),
        (["--seeds", "0"], "--seeds"),
    ],
)
def test_mistakes_are_named_without_torch(cli, vocab, corpus, monkeypatch, options, message):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert message in cli("trial", vocab, corpus, "--heldout", corpus, *options, status=2).err
