"""Saving a fine-tuned model so that it has its new rows and its tokenizer."""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig

from cnfmce._base.errors import InputError
from cnfmce._chats.loading import Files, is_among
from cnfmce._growing.entries import TOKENIZER_FILES
from cnfmce._growing.rows import tables_of

_ADAPTER_FILE = "adapter_model.safetensors"


def own_precision(model: Any) -> Any:
    """Give the precision that the model was published in, whichever it was loaded in."""
    try:
        config = AutoConfig.from_pretrained(model.name_or_path, trust_remote_code=False)
    except (OSError, ValueError):  # it was made in memory, or has code of its own
        return model.dtype
    return config.dtype or model.dtype


def check_no_adapters(folder: str) -> None:
    if Path(folder, _ADAPTER_FILE).exists():
        raise InputError(
            f"{folder} holds adapters, which transformers would load on top of a model that is "
            "saved there: name another folder"
        )


def save_whole(model: Any, precision: Any, folder: str) -> None:
    """Save a copy with any adapters merged. It is made on the CPU, since a GPU may be full."""
    check_no_adapters(folder)
    on_cpu = {
        id(weight): torch.nn.Parameter(weight.data.to("cpu", copy=True), requires_grad=False)
        for weight in model.parameters()
    }
    whole = copy.deepcopy(model, on_cpu)
    if hasattr(whole, "merge_and_unload"):
        whole = whole.merge_and_unload()
    whole.config.use_cache = True  # training turns it off
    whole.to(precision).save_pretrained(folder)


def save_adapters(
    save: Callable[..., None], model: Any, save_directory: str, **options: Any
) -> None:
    """PEFT would leave the frozen tables out, and the new rows with them. It loads them, though."""
    save(save_directory, **options | {"save_embedding_layers": False})
    if options.get("is_main_process", True):
        file, frozen = Path(save_directory, _ADAPTER_FILE), set(tables_of(model))
        tables = {
            name: weight.data.cpu()
            for name, weight in model.named_parameters()
            if weight in frozen and not weight.requires_grad
        }
        save_file(load_file(file) | tables, file, {"format": "pt"})


def save_tokenizer(files: Files, folder: str) -> None:
    """transformers would rename the class and drop tokenizer.model, which converters go by."""
    for name, data in files.items():
        if is_among(name, TOKENIZER_FILES):
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(data)
