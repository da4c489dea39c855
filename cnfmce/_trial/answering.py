"""One run in the trial of a grown tokenizer: a fine-tuning, and then answers to held-out chats."""

import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from datasets import Dataset
from peft import LoraConfig
from transformers import AutoModelForCausalLM, GenerationConfig, PrinterCallback
from trl import SFTConfig

from cnfmce._base.batching import batched
from cnfmce._base.errors import InputError
from cnfmce._chats.examples import Example
from cnfmce._growing.rows import tables_of
from cnfmce._growing.trainer import RowTrainer
from cnfmce._trial.language_model import best_device, fastest_type

BATCH = 8
_TOKENS_ASKED_AT_A_TIME = 8192
_WARMUP_STEPS = 10
_DECAY_SHARE = 0.3  # of the steps
_LORA = {"task_type": "CAUSAL_LM", "r": 16, "lora_alpha": 32, "target_modules": "all-linear"}


class Question(NamedTuple):
    prompt: list[int]
    reply: list[int]  # in the model's own tokens


class Outcome(NamedTuple):
    is_exact: list[bool]
    tokens: float  # that the model wrote in an answer
    training_seconds: float
    answering_seconds: float


@dataclass(frozen=True)
class FineTuning:
    """One pass over the examples, in which the layers or adapters learn, and the new rows."""

    model: str
    learning_rate: float
    lora: bool
    trainer_class: type[RowTrainer] = RowTrainer

    def run(
        self, tokenizer: str, examples: Sequence[Example], questions: Sequence[Question], seed: int
    ) -> Outcome:
        trainer = self.trainer(tokenizer, examples, seed)
        started = time.perf_counter()
        trainer.train()
        trained = time.perf_counter()
        is_exact, tokens = answer(trainer, questions)
        return Outcome(is_exact, tokens, trained - started, time.perf_counter() - trained)

    def trainer(self, tokenizer: str, examples: Sequence[Example], seed: int) -> RowTrainer:
        fastest = fastest_type(best_device())
        dtype = fastest if self.lora else torch.float32
        try:
            model = AutoModelForCausalLM.from_pretrained(
                self.model, dtype=dtype, trust_remote_code=False
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"the weights of {self.model} cannot be loaded: name the model with --model "
                f"({error})"
            ) from None
        for table in tables_of(model):
            table.requires_grad_(False)
        steps = -(-len(examples) // BATCH)
        decay = {"num_decay_steps": round(_DECAY_SHARE * steps), "decay_type": "linear"}
        config = SFTConfig(
            tempfile.gettempdir(),  # nothing is saved
            num_train_epochs=1,
            per_device_train_batch_size=BATCH,
            learning_rate=self.learning_rate,
            lr_scheduler_type="warmup_stable_decay",
            lr_scheduler_kwargs=decay,
            warmup_steps=min(_WARMUP_STEPS, steps // 2),
            seed=seed,
            bf16=fastest == torch.bfloat16,
            use_cpu=not torch.accelerator.is_available(),
            gradient_checkpointing=torch.cuda.is_available(),
            save_strategy="no",
            disable_tqdm=True,
            report_to="none",
        )
        rows = [{"input_ids": example.input_ids, "labels": example.labels} for example in examples]
        trainer = self.trainer_class(
            model,
            config,
            tokenizer=tokenizer,
            train_dataset=Dataset.from_list(rows),
            peft_config=LoraConfig(**_LORA) if self.lora else None,
        )
        trainer.remove_callback(PrinterCallback)
        return trainer


def batches_of(questions: Sequence[Question]) -> list[list[int]]:
    """Group the questions' numbers, from the shortest reply to the longest."""
    order = sorted(range(len(questions)), key=lambda number: len(questions[number].reply))
    sizes = [len(prompt) + len(reply) for prompt, reply in questions]
    return list(batched(order, sizes.__getitem__, _TOKENS_ASKED_AT_A_TIME))


def answer(trainer: Any, questions: Sequence[Question]) -> tuple[list[bool], float]:
    """Say which greedy answers are their reply's very text, and how many tokens an answer took."""
    tokenizer = trainer.processing_class
    model = trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False).eval()
    model = model.merge_and_unload() if hasattr(model, "merge_and_unload") else model
    model = model.to(fastest_type(model.device))
    ends = model.generation_config.eos_token_id
    model.generation_config = GenerationConfig(eos_token_id=ends, pad_token_id=ends[0])
    is_exact, tokens = [False] * len(questions), 0
    for numbers in batches_of(questions):
        prompts = {"input_ids": [questions[number].prompt for number in numbers]}
        batch = tokenizer.pad(prompts, padding_side="left", return_tensors="pt", verbose=False)
        longest = len(questions[numbers[-1]].reply)  # so an answer that never ends is cut off
        output = model.generate(**batch.to(model.device), max_new_tokens=longest, use_cache=True)
        written = output[:, batch["input_ids"].shape[1] :].tolist()
        for number, ids in zip(numbers, written, strict=True):
            size = next((at for at, token in enumerate(ids, 1) if token in ends), len(ids))
            texts = tokenizer.batch_decode([ids[:size], questions[number].reply])
            is_exact[number], tokens = texts[0] == texts[1], tokens + size
    return is_exact, tokens / len(questions)
