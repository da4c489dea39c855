"""Fine-tune a model with a grown tokenizer as `cnfmce trial` does, and save it for a server.

docs/guides/growing.md shows how to make TOKENIZER. A plain tokenizer works too.
"""

import argparse

import torch
from peft import LoraConfig
from transformers import AutoModelForCausalLM
from trl import SFTConfig

from cnfmce.integrations.trl import GrownTrainer

DECAY_SHARE = 0.3  # of the steps
LORA = LoraConfig(task_type="CAUSAL_LM", r=16, lora_alpha=32, target_modules="all-linear")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="a folder, or a name on the Hub")
parser.add_argument("tokenizer", help="the folder that `cnfmce grow` wrote")
parser.add_argument("data", help="chats, or the folder that `cnfmce tokenize --chat` wrote")
parser.add_argument("output")
parser.add_argument("--lora", action="store_true", help="train adapters and the new rows")
parser.add_argument("--rate", type=float, default=3e-4, help="lower it for a large model")
parser.add_argument("--batch-size", type=int, default=8)
parser.add_argument("--epochs", type=float, default=1)
given = parser.parse_args()

model = AutoModelForCausalLM.from_pretrained(given.model, dtype=torch.float32)
for table in (model.get_input_embeddings(), model.get_output_embeddings()):
    table.requires_grad_(False)  # the new rows learn all the same
config = SFTConfig(
    given.output,
    num_train_epochs=given.epochs,
    per_device_train_batch_size=given.batch_size,
    learning_rate=given.rate,
    lr_scheduler_type="warmup_stable_decay",
    bf16=torch.cuda.is_available() and torch.cuda.is_bf16_supported(),
    gradient_checkpointing=False,
    save_strategy="no",
)
trainer = GrownTrainer(
    model,
    config,
    tokenizer=given.tokenizer,
    train_dataset=given.data,
    peft_config=LORA if given.lora else None,
)
steps = round(given.epochs * len(trainer.train_dataset) / given.batch_size)
config.warmup_steps = min(10, steps // 2)
config.lr_scheduler_kwargs = {"num_decay_steps": round(DECAY_SHARE * steps), "decay_type": "linear"}
trainer.train()
trainer.save_model()
