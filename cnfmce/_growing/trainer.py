"""TRL's trainer, for examples that may hold grown tokens."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc
from accelerate.utils import is_peft_model
from transformers import TrainerCallback
from trl import SFTConfig, SFTTrainer
from trl.trainer.utils import create_model_from_path

from cnfmce._base.errors import InputError
from cnfmce._base.files import PathLike
from cnfmce._base.hashing import key_of
from cnfmce._chats.loading import load_in_transformers, read_model_files
from cnfmce._chats.runs import RUNS_KEY, read_runs
from cnfmce._growing.rows import LearningRows, start_rows, twin_rows
from cnfmce._growing.saving import (
    check_no_adapters,
    own_precision,
    save_adapters,
    save_tokenizer,
    save_whole,
)

# Times the spread of the old rows, which differs widely between models. In SmolLM2 one step can
# then move a token's logit by about 1. Much more is noise, which costs exact answers.
ROW_RATE = 0.015
_ROWS_SAMPLED = 4096  # for that spread
_EXAMPLES_AT_A_TIME = 10_000
_NOT_TAKEN = {
    "processing_class": "`tokenizer` takes its place",
    "optimizers": "give `optimizer_cls_and_kwargs`, since the model's parameters change first",
}


class RowTrainer(SFTTrainer):  # type: ignore[misc]
    """It takes a Dataset of `input_ids` and `labels`, and trusts that they are the tokenizer's."""

    def __init__(
        self,
        model: Any,
        args: Any,
        *,
        tokenizer: PathLike,
        train_dataset: Any,
        row_rate: float = ROW_RATE,
        **options: Any,
    ) -> None:
        for name in _NOT_TAKEN.keys() & options.keys():
            raise InputError(f"leave `{name}` out: {_NOT_TAKEN[name]}")
        self._files, self._row_rate = read_model_files(tokenizer), row_rate
        loaded = load_in_transformers(self._files, tokenizer)
        runs, added = read_runs(loaded.init_kwargs), set(loaded.added_tokens_decoder)
        labelled, last, longest = _survey(train_dataset)
        if runs and labelled.isdisjoint(runs):
            raise InputError(
                f"the replies hold none of the new tokens of {tokenizer}: grow it from these chats"
            )
        _fit_config(args, longest)
        if isinstance(model, str):
            model = _load(model, args, options.pop("quantization_config", None))
        self._precision = own_precision(model)
        self._is_quantized = getattr(model, "is_quantized", False)
        if not self._is_quantized:
            check_no_adapters(args.output_dir)
        if runs and not _has_rows(model, key_of(runs), tokenizer):
            start_rows(model, runs, added)
            setattr(model.config, RUNS_KEY, key_of(runs))
        # A base model may never have seen such a token, and could then never learn to write it.
        untrained = labelled & (added | twin_rows(model))
        ends = model.generation_config.eos_token_id
        ends = [] if ends is None else np.atleast_1d(ends).tolist()
        model.generation_config.eos_token_id = list(dict.fromkeys([*ends, *sorted(last & added)]))

        super().__init__(
            model, args, train_dataset=train_dataset, processing_class=loaded, **options
        )
        if self.is_fsdp_enabled or self.is_deepspeed_enabled:
            raise InputError("new rows cannot learn under FSDP or DeepSpeed: use one GPU, or DDP")
        self._rows = self.model.cnfmce_rows = LearningRows(self.model, sorted({*runs, *untrained}))
        self.add_callback(_KeepingTables(self._rows))
        if is_peft_model(self.model):
            save = partial(type(self.model).save_pretrained, self.model)
            self.model.save_pretrained = partial(save_adapters, save, self.model)

    def create_optimizer(self, *arguments: Any, **options: Any) -> Any:
        if self.optimizer is None:
            self._rows.requires_grad_(False)  # which keeps them out of the usual groups
            optimizer = super().create_optimizer(*arguments, **options)
            self._rows.requires_grad_(True)
            for table, rows in zip(self._rows.tables, self._rows.rows, strict=True):
                spread = table.data[:: len(table) // _ROWS_SAMPLED + 1].float().std().item()
                rate = self._row_rate * spread
                optimizer.add_param_group({"params": [rows], "lr": rate, "weight_decay": 0.0})
        return self.optimizer

    def compute_loss(self, *arguments: Any, **options: Any) -> Any:
        with self._rows.in_tables():
            return super().compute_loss(*arguments, **options)

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """A checkpoint stays as it trains. So do adapters, if the model is quantized."""
        folder = output_dir or self.args.output_dir
        if (_internal_call and output_dir) or self._is_quantized:
            super().save_model(folder, _internal_call=True)
        elif self.args.should_save:
            save_whole(self.model, self._precision, folder)
        if self.args.should_save:
            save_tokenizer(self._files, folder)
        if self.args.push_to_hub and not _internal_call:
            self.push_to_hub(commit_message="Model save", revision=self.args.hub_revision)


class _KeepingTables(TrainerCallback):  # type: ignore[misc]
    def __init__(self, rows: LearningRows) -> None:
        self._rows = rows

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self._rows.read_tables()  # which a checkpoint may have filled

    on_train_end = on_train_begin  # or the best one has

    def on_optimizer_step(self, *_: Any, **__: Any) -> None:
        self._rows.write_tables()


def _survey(examples: Any) -> tuple[set[int], set[int], int]:
    """Give the ids that are labels, those that end an example, and the longest one's length."""
    labelled: set[int] = set()
    last: set[int] = set()
    longest = 0
    for table in examples.with_format("arrow").iter(_EXAMPLES_AT_A_TIME):
        labels = pc.list_flatten(table["labels"]).to_numpy()
        lengths = pc.list_value_length(table["labels"]).to_numpy()
        labelled.update(np.unique(labels).tolist())
        last.update(labels[lengths.cumsum() - 1].tolist())
        longest = max(longest, int(lengths.max()))
    return labelled, last, longest


def _fit_config(args: Any, longest: int) -> None:
    if not isinstance(args, SFTConfig):
        raise InputError(f"`args` must be TRL's SFTConfig, not {type(args).__name__}")
    args.assistant_only_loss = False  # the labels say so already, and TRL would look for text
    if args.max_length == SFTConfig.max_length and not args.packing:
        args.max_length = None
    if args.max_length and longest > args.max_length:
        raise InputError(
            f"an example has {longest:,} ids, and `max_length` would cut its reply off at "
            f"{args.max_length:,}: raise that, or leave the longest chats out"
        )


def _load(name: str, args: Any, quantization: Any) -> Any:
    """Load the model as TRL would."""
    options = {"trust_remote_code": args.trust_remote_code} | (args.model_init_kwargs or {})
    options |= {"quantization_config": quantization} if quantization else {}
    options |= {"device_map": None} if args.world_size > 1 else {}
    args.model_init_kwargs = None
    return create_model_from_path(name, **options)


def _has_rows(model: Any, key: str, tokenizer: PathLike) -> bool:
    """Tell whether the model has been given these tokens before, so that it keeps their rows."""
    found = getattr(model.config, RUNS_KEY, None)
    if found not in (None, key):
        raise InputError(
            f"the model was tuned with other new tokens than those of {tokenizer}: start from "
            "the model that was grown"
        )
    return found == key
