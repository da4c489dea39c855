"""Exact answers after the same fine-tuning, with a model's own tokenizer and with a grown one.

These are the runs of `cnfmce trial`, on one core and in CPU seconds. Each is kept in the work
folder, and the models of the first seed are kept there for speed.py.
"""

import argparse
import json
import time
from pathlib import Path

import torch

import cnfmce
from benchmarks.common import print_table
from benchmarks.growing.packing import PackingTrainer
from cnfmce._base.settings import make_settings
from cnfmce._base.settings.writing import GrownTrial
from cnfmce._trial.answering import FineTuning, Outcome, answer
from cnfmce._trial.grown import GROWN, OWN, Chats, rows_of, table_of_answers

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ADDED = 40


def outcome_of(chats: Chats, work: Path, arm: str, examples: int, seed: int) -> Outcome:
    name, tokenizer = ("grown", str(work / "grown")) if arm == GROWN else ("own", MODEL)
    file = work / f"{name}-{examples}-{seed}.json"
    if not file.exists():
        tuning = FineTuning(MODEL, GrownTrial.learning_rate, False, PackingTrainer)
        trainer = tuning.trainer(tokenizer, chats.examples(arm, examples, seed), seed)
        started = time.process_time()
        trainer.train()
        training = time.process_time() - started
        if seed == 0:
            trainer.save_model(str(work / f"{name}-{examples}"))
        started = time.process_time()
        answers = answer(trainer, chats.questions)
        file.write_text(json.dumps([*answers, training, time.process_time() - started]))
    return Outcome(*json.loads(file.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder with replies/calls-train.jsonl.gz")
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks/growing"))
    parser.add_argument("--examples", type=int, default=GrownTrial.examples)
    parser.add_argument("--seeds", type=int, default=GrownTrial.seeds)
    given = parser.parse_args()
    torch.set_num_threads(1)
    train, heldout = (f"{given.corpus}/replies/calls-{p}.jsonl.gz" for p in ("train", "heldout"))
    grown = given.work / "grown"
    if not grown.exists():
        cnfmce.grow(MODEL, train, grown, add=ADDED, spark=False)
    chats = Chats.read(str(grown), train, [heldout], make_settings(), given.examples)
    outcomes: dict[str, list[Outcome]] = {OWN: [], GROWN: []}
    for seed in range(given.seeds):
        for arm, found in outcomes.items():
            found.append(outcome_of(chats, given.work, arm, given.examples, seed))
    rows = rows_of(outcomes)
    headings, *cells = table_of_answers(rows)
    by_seed = (", ".join(f"{100 * share:.1f}" for share in row["by_seed"]) for row in rows)
    print_table([*headings, "by seed"], ([*a, b] for a, b in zip(cells, by_seed, strict=True)))


if __name__ == "__main__":
    main()
