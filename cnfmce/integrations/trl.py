"""Fine-tuning a model with a grown tokenizer in TRL."""

import json
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from datasets import load_dataset
from trl import SFTConfig

from cnfmce._api.making import tokenize
from cnfmce._base.errors import InputError
from cnfmce._base.files import PathLike
from cnfmce._base.outputs.names import CONFIG_FILE, PARQUET_MANIFEST_FILE
from cnfmce._chats.loading import read_model_files
from cnfmce._chats.runs import read_runs
from cnfmce._growing.trainer import ROW_RATE, RowTrainer

__all__ = ["GrownTrainer"]

log = logging.getLogger(__name__)
_PATH = (str, os.PathLike)


class GrownTrainer(RowTrainer):
    """This is TRL's SFTTrainer for a grown `tokenizer`, with or without PEFT.

    A dataset is chats, as files or a Dataset, or the folder that `tokenize --chat` wrote. The new
    rows learn at `row_rate` times the spread of the old ones. `save_model` writes a whole model
    with its tokenizer. The other arguments and methods are those of TRL, which documents them.

    >>> config = SFTConfig("tuned", max_steps=2, use_cpu=True)
    >>> trainer = GrownTrainer("model", config, tokenizer="grown", train_dataset="chats.jsonl")
    >>> result = trainer.train()  # doctest: +ELLIPSIS
    {'train_runtime': ...}
    >>> trainer.save_model()
    """

    def __init__(
        self,
        model: Any,
        args: SFTConfig,
        *,
        tokenizer: PathLike,
        train_dataset: Any,
        eval_dataset: Any = None,
        row_rate: float = ROW_RATE,
        **options: Any,
    ) -> None:
        if not isinstance(tokenizer, _PATH):
            raise InputError("`tokenizer` must name the folder that `cnfmce grow` wrote")
        self._folder = tokenizer
        self._runs = read_runs(json.loads(read_model_files(tokenizer).get(CONFIG_FILE, "{}")))
        if not self._runs:
            log.warning(f"{tokenizer} has no new tokens: name the folder that `cnfmce grow` wrote")
        super().__init__(
            model,
            args,
            tokenizer=tokenizer,
            train_dataset=self._examples(train_dataset, "train"),
            eval_dataset=self._examples(eval_dataset, "validation"),
            row_rate=row_rate,
            **options,
        )

    def evaluate(self, eval_dataset: Any = None, *arguments: Any, **options: Any) -> Any:
        """Transformers names a part of the trainer's own `eval_dataset` by its key."""
        own = self.eval_dataset
        if not (isinstance(eval_dataset, str) and isinstance(own, dict) and eval_dataset in own):
            eval_dataset = self._examples(eval_dataset, "validation")
        return super().evaluate(eval_dataset, *arguments, **options)

    def _examples(self, data: Any, split: str) -> Any:
        if data is None:
            return None
        if isinstance(data, Mapping) and split != "train":
            return {name: self._examples(part, split) for name, part in data.items()}
        if isinstance(data, _PATH) and (manifest := Path(data, PARQUET_MANIFEST_FILE)).exists():
            self._check_tokens(json.loads(manifest.read_bytes()), data)
            splits = load_dataset(str(data))
            return splits.get(split, splits["train"])
        if "input_ids" in (getattr(data, "column_names", None) or ()):
            raise InputError(
                "a Dataset of ids does not say which new tokens they stand for: give the chats "
                "themselves, or the name of the folder that `cnfmce tokenize --chat` wrote"
            )
        with TemporaryDirectory() as scratch:
            tokenize(self._folder, data, f"{scratch}/ids", chat=True, spark=False)
            options = {"cache_dir": f"{scratch}/cache", "keep_in_memory": True}
            return load_dataset(f"{scratch}/ids", split="train", **options)

    def _check_tokens(self, manifest: dict[str, Any], data: PathLike) -> None:
        found = read_runs(manifest)
        if not manifest.get("chat") or found != self._runs:
            fault = "other new tokens than" if found else "none of the labels or new tokens of"
            raise InputError(
                f"{data} has {fault} {self._folder}: give both this trainer and "
                "`cnfmce tokenize --chat` the folder that `cnfmce grow` wrote"
            )
