"""Which settings save the most tokens at bits per byte no worse than BPE's?

It runs `cnfmce trial`'s models for several settings at once. Finished runs are kept in --work, so
it can be stopped and started again, and --tables prints what has finished so far.
"""

import argparse
import random
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from common import documents, parser, print_table, sample_for

import cnfmce
from cnfmce._base.files import as_path
from cnfmce._base.strings import Strings
from cnfmce._evaluation.rivals.bpe import train_bpe
from cnfmce._evaluation.rivals.contenders import Contender, open_contenders
from cnfmce._trial.arms import Arm, Texts
from cnfmce._trial.results import Result
from cnfmce._trial.runs import Run
from cnfmce._trial.sizes import MODEL_SIZES
from cnfmce._trial.text import sample_of

SETTINGS: dict[str, dict[str, Any]] = {
    "default": {},
    "--max-phrase-share 0.1": {"max_phrase_share": 0.1},
    "--max-phrase-share 0.05": {"max_phrase_share": 0.05},
    "--preset chat": {"preset": "chat"},
    "--preset chat --max-phrase-share 0.05": {"preset": "chat", "max_phrase_share": 0.05},
    "default, dropout 0.05": {"dropout": 0.05},
    "--filter usage": {"filter": "usage"},
    "--max-phrase-share 0": {"max_phrase_share": 0.0},
}
MODELS = ("tiny", "small")
TOKENS = 500_000
HALVES = ("choose", "report")
VOCABULARY_MEGABYTES = 20
MODEL_BYTES = 8_000_000  # the part of that text which the models draw their windows from
HALF_BYTES = 150_000


class Kind:
    """One kind of text, with its tokenizers."""

    def __init__(self, name: str, given: argparse.Namespace) -> None:
        folder = given.corpus / "train" / name
        self.name, self._work, self._size = name, given.work, given.size
        self._documents = documents(folder, sample_for(folder, VOCABULARY_MEGABYTES))
        self._text = Strings.of([document.encode() for document in self._documents])
        unseen = documents(given.corpus / "heldout" / name)
        halves = {half: excerpts(unseen[number::2]) for number, half in enumerate(HALVES)}
        self._texts = Texts(sample_of(self._text, MODEL_BYTES), halves)
        self._arm = cache(self._new_arm)

    def arm(self, name: str, model_size: str) -> Arm:
        """Both models have one context, so they share the windows."""
        return replace(self._arm(name), size=MODEL_SIZES[model_size])

    def _new_arm(self, name: str) -> Arm:
        settings = dict(SETTINGS.get(name, {}))
        dropout, vocab = settings.pop("dropout", 0.0), self._vocabulary(settings)
        if name == "bpe":
            baseline = open_contenders(
                vocab, ["bpe"], [], partial(train_bpe, batches=[self._text])
            )[1]
        else:
            baseline = Contender.of(name, cnfmce.Tokenizer.load(vocab))
        arm = Arm.of(baseline, self._texts, MODEL_SIZES[MODELS[0]], dropout)
        arm.heldout["choose"].prompts.clear()  # they are slow to score, and play no part there
        return arm

    def _vocabulary(self, settings: dict[str, Any]) -> Path:
        words = [f"{name}={value}" for name, value in settings.items()]
        folder: Path = self._work / "-".join(["trial", self.name, str(self._size), *words])
        if not folder.exists():
            cnfmce.train_from_iterator(self._documents, self._size, False, **settings).save(folder)
        return folder


def excerpts(texts: list[str]) -> Strings:
    """As much from each document, starting at a random line, so that long ones do not decide."""
    rng, length, found = random.Random(0), HALF_BYTES // len(texts), []
    for text in texts:
        start = text.rfind("\n", 0, rng.randrange(max(len(text) - length, 1))) + 1
        found.append(text[start : start + length].encode())
    return Strings.of(found)


class Case(NamedTuple):
    kind: Kind
    model_size: str

    def runs(self, name: str, seeds: int) -> list[Run]:
        budget = self.kind.arm("bpe", self.model_size).budget_of(TOKENS)
        return [Run(self.kind.arm(name, self.model_size), budget, seed) for seed in range(seeds)]


def finished_rows(case: Case, names: list[str], given: argparse.Namespace) -> Iterator[list[str]]:
    baselines: list[Result] = []
    for name in names:
        runs = case.runs(name, given.seeds)
        kept = [scores for run in runs if (scores := run.kept(as_path(given.work / "runs")))]
        if len(kept) < len(runs):
            if not baselines:
                return
            continue
        results = [
            Result(runs[0].arm, half, [scores[number] for scores in kept])
            for number, half in enumerate(HALVES)
        ]
        baselines = baselines or results
        choose, report = (
            result.row(baseline, runs[0].budget)
            for result, baseline in zip(results, baselines, strict=True)
        )
        tokens = report["heldout_tokens"] / len(baselines[1].arm.heldout["report"].windows.ids)
        yield [
            name,
            f"{tokens - 1:+.1%}",
            f"{report['bits_per_byte']:.3f} ± {report['spread'] or 0:.3f}",
            *map(against_bpe, (report, report["equal_bytes"], choose)),
            f"{report['cut_prompt_bits']:z.2f}",
            f"{report['healed_prompt_bits']:z.2f}",
        ]


def against_bpe(figures: dict[str, Any]) -> str:
    is_bpe = figures["verdict"] == "baseline"
    return "" if is_bpe else f"{figures['change']:+.1%} {figures['verdict']}"


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--kinds", nargs="+", default=["en", "code"])
    arguments.add_argument("--size", type=int, default=4096)
    arguments.add_argument("--seeds", type=int, default=3)
    arguments.add_argument("--tables", action="store_true", help="train no model")
    given = arguments.parse_args()
    names = ["bpe", *SETTINGS]
    kinds = [Kind(name, given) for name in given.kinds]
    cases = [Case(kind, model_size) for model_size, kind in product(MODELS, kinds)]

    for model_size, name, kind in () if given.tables else product(MODELS, names, kinds):
        for run in Case(kind, model_size).runs(name, given.seeds):
            run.finish(as_path(given.work / "runs"), name)
        where = f"{model_size}, {name}, {kind.name}"
        print(f"{where}: finished after {time.process_time():.0f} CPU-seconds", file=sys.stderr)

    headings = [
        *("tokenizer", "tokens", "bits per byte", "at equal compute", "at equal bytes"),
        *("on the choosing half", "cut prompt", "healed"),
    ]
    for case in cases:
        print(f"\n{case.kind.name}, {case.model_size} model, {TOKENS:,} tokens")
        print_table(headings, finished_rows(case, names, given))
