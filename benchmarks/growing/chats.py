"""Chats that `tokenize --chat` prepares in a second of CPU time, beside TRL's SFTTrainer.

Both use the model's tokenizer and give labels to the replies alone. Imports are not timed.
"""

import argparse
import gzip
import json
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from datasets import Dataset, disable_progress_bars
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM
from trl import SFTConfig, SFTTrainer

import cnfmce
from benchmarks.common import print_table

RUNS = 3  # the fastest counts
TURNS = (2, 40, 1000, 10_000)  # in a chat


def ours(model: str, file: Path, work: str) -> None:
    cnfmce.tokenize(model, file, f"{work}/out", chat=True, spark=False)


def trl(model: str, file: Path, work: str) -> None:
    tokenizer = AutoTokenizer.from_pretrained(model)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    SFTTrainer(
        LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), num_attention_heads=1, **sizes)),
        SFTConfig(work, assistant_only_loss=True, max_length=None, use_cpu=True, report_to="none"),
        train_dataset=Dataset.from_json(str(file), cache_dir=work),
        processing_class=tokenizer,
    )


def seconds(prepare: Callable[[str], None]) -> float:
    with tempfile.TemporaryDirectory() as work:
        started = time.process_time()
        prepare(work)
        return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder with replies/calls-train.jsonl.gz")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    given = parser.parse_args()
    disable_progress_bars()
    with gzip.open(given.corpus / "replies/calls-train.jsonl.gz") as lines:
        turns = [turn for line in lines for turn in json.loads(line)["messages"]]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "chats.jsonl")
        for length in TURNS:
            chats = [{"messages": turns[at : at + length]} for at in range(0, len(turns), length)]
            file.write_text("".join(json.dumps(chat) + "\n" for chat in chats))
            tools = [ours, trl] if length < TURNS[-1] else [ours]
            times = [[seconds(partial(t, given.model, file)) for t in tools] for _ in range(RUNS)]
            best = [f"{min(some):.1f}" for some in zip(*times, strict=True)]
            rows.append([length, len(chats), *best])
    print_table(["turns in a chat", "chats", "cnfmce, s", "TRL, s"], rows)


if __name__ == "__main__":
    main()
