"""What does --preset model do to a small language model, beside a BPE of the same size?

It runs `cnfmce trial`'s models. Finished runs are kept in --work, so it can be stopped and started
again, and two processes can take different --kinds.
"""

import argparse
import random
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.common import documents, parser, print_table, trained
from cnfmce._base.files import as_path
from cnfmce._base.strings import Strings
from cnfmce._evaluation.rivals.bpe import train_bpe
from cnfmce._evaluation.rivals.contenders import open_contenders
from cnfmce._trial.arms import Arm, Texts
from cnfmce._trial.results import Result, against_baseline
from cnfmce._trial.runs import Run
from cnfmce._trial.sizes import MODEL_SIZES
from cnfmce._trial.text import sample_of

SIZE = 8192
PRESET = "--preset model"
SETTINGS: dict[str, dict[str, Any]] = {PRESET: {}, "--no-split-indents": {"split_indents": False}}
ARMS = {"en": [PRESET], "code": list(SETTINGS)}
MODEL = MODEL_SIZES["small"]
TOKENS, SEEDS = 1_500_000, 3
MODEL_BYTES = 30_000_000  # the part of the training text which the models draw their windows from
HELDOUT_BYTES = 300_000


class Kind:
    """One kind of text, with its tokenizers."""

    def __init__(self, name: str, given: argparse.Namespace) -> None:
        self.name, self._work, self._folder = name, given.work, given.corpus / "train" / name
        self._text = Strings.of([document.encode() for document in documents(self._folder)])
        unseen = documents(given.corpus / "heldout" / name)
        self._texts = Texts(sample_of(self._text, MODEL_BYTES), {name: excerpts(unseen)})
        self._texts.passages[name] = []  # no cut prompts are scored
        self.arm = cache(self._arm)

    def row(self, name: str, baseline: str) -> list[str]:
        ours, other = self._result(name), self._result(baseline)
        row, theirs = ours.row(other), other.row(other)
        return [
            self.name,
            name,
            baseline,
            f"{1 - row['heldout_tokens'] / theirs['heldout_tokens']:.1%}",
            f"{theirs['bits_per_byte']:.3f}",
            *map(against_baseline, (row, row["equal_bytes"])),
        ]

    def _result(self, name: str) -> Result:
        arm, budget = self.arm(name), self.arm("bpe").budget_of(TOKENS)
        runs = [Run(arm, budget, seed) for seed in range(SEEDS)]
        scores = [run.finish(as_path(self._work / "runs"), name)[0] for run in runs]
        return Result(arm, self.name, budget, scores)

    def _arm(self, name: str) -> Arm:
        vocab, rivals = self._vocabulary(PRESET if name == "bpe" else name), []
        if name == "bpe":
            rivals = [self._work / f"trial-{self.name}-bpe.json"]
            if not rivals[0].exists():
                like = open_contenders(vocab, [], [])[0].vocabulary
                rivals[0].write_bytes(train_bpe(like, [self._text]))
        return Arm.of(open_contenders(vocab, rivals, [])[-1], self._texts, MODEL)

    def _vocabulary(self, name: str) -> Path:
        settings = {"preset": "model", "spark": False, **SETTINGS[name]}
        return trained(self._work, self._folder, SIZE, **settings)


def excerpts(texts: list[str]) -> Strings:
    """As much from each document, starting at a random line, so that long ones do not decide."""
    rng, length, found = random.Random(0), HELDOUT_BYTES // len(texts), []
    for text in texts:
        start = text.rfind("\n", 0, rng.randrange(max(len(text) - length, 1))) + 1
        found.append(text[start : start + length].encode())
    return Strings.of(found)


def table(given: argparse.Namespace) -> Iterator[list[str]]:
    for kind in (Kind(name, given) for name in given.kinds):
        yield from (kind.row(name, "bpe") for name in ARMS[kind.name])
        yield from (kind.row(name, PRESET) for name in ARMS[kind.name] if name != PRESET)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--kinds", nargs="+", choices=ARMS, default=list(ARMS))
    given = arguments.parse_args()
    print(f"{MODEL.parameters:,} weights in the layers, and the compute of {TOKENS:,} BPE tokens")
    headings = ["text", "vocabulary", "against", "tokens saved", "the other's bits per byte"]
    print_table([*headings, "at equal compute", "at equal bytes"], table(given))
