"""Fine-tune with TRL's SFTTrainer, with a loss on all of each completion and nothing before it.

python examples/fine_tune_with_trl.py MODEL DATA.jsonl OUTPUT

MODEL holds a model and its export. Each line of DATA has a `prompt` and a `completion`.
"""

import sys

from datasets import Dataset
from transformers import AutoTokenizer
from trl import SFTConfig, SFTTrainer

import cnfmce


def make_trainer(model: str, data: str, output: str) -> SFTTrainer:
    ours = cnfmce.Tokenizer.load(model)
    theirs = AutoTokenizer.from_pretrained(model, trust_remote_code=True)

    def encode(row: dict[str, str]) -> dict[str, list[int]]:
        completion = row["completion"] + theirs.eos_token
        prompt, (rest,) = ours.encode_choices(row["prompt"], [completion], "all")
        return {"input_ids": prompt + rest, "completion_mask": [0] * len(prompt) + [1] * len(rest)}

    rows = Dataset.from_json(data).map(encode, remove_columns=["prompt", "completion"])
    config = SFTConfig(output, completion_only_loss=True, bf16=False, report_to="none")
    return SFTTrainer(model, config, train_dataset=rows, processing_class=theirs)


if __name__ == "__main__":
    trainer = make_trainer(*sys.argv[1:])
    trainer.train()
    trainer.save_model()
