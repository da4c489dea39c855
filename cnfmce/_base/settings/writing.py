"""The options of single commands: flags and keywords, but not in the TOML file."""

from dataclasses import dataclass
from typing import Literal

from cnfmce._base.settings.declaring import setting, share

_TEMPLATE = "A Jinja template in place of the tokenizer's own."
_BY_COMPUTE = "Default: as many as the model size's compute allows."
_GROWN = "For a grown tokenizer:"
_FIM = "For filling in the middle: the special token that starts the text"


@dataclass(frozen=True)
class _ForAModel:
    eos_token: str | None = setting(None, "The special token that ends a document.")
    bos_token: str | None = setting(
        None, "The special token that starts a document. Default: as the model's tokenizer has it."
    )
    recut: bool = setting(False, "Take another tool's vocabulary, though its ids will differ.")


@dataclass(frozen=True)
class Sharding(_ForAModel):
    format: Literal["parquet", "megatron", "datatrove", "nanogpt", "llmc"] = setting(
        "parquet", "parquet (default), megatron, datatrove, nanogpt or llmc."
    )
    allow_special: bool = setting(False, "Give text that spells a special token its id.")
    dropout: float = setting(0.0, "The share of word ends that force a cut.", parse=share)
    # It is never random, since a task that is run again must write the same bytes.
    seed: int = setting(0, "The seed of --shuffle, --mix and --dropout. Default: 0.")
    shuffle: bool = setting(False, "One seeded order over all documents.")
    mix: bool = setting(False, "Write each source as often as its weight says.")
    validation: float = setting(0.0, "The share of the documents for validation/.", parse=share)
    by_source: bool = setting(False, "A folder for each source.")
    tokenizer_name: str = setting("", "For datatrove: the folder or hub name that nanotron loads.")
    chat: bool = setting(False, "Read chats, and write input_ids and labels for fine-tuning.")
    chat_template: str | None = setting(None, f"With --chat. {_TEMPLATE}", metavar="FILE")


@dataclass(frozen=True)
class Growing:
    add: int = setting(64, "The most tokens to add. Default: 64.", within=(1, 100_000))
    chat_template: str | None = setting(None, _TEMPLATE, metavar="FILE")


@dataclass(frozen=True)
class Exporting(_ForAModel):
    """An option whose name ends in `_token` gives a special token that role."""

    format: Literal["huggingface", "gguf"] = setting(
        "huggingface", "huggingface (default), or gguf for llama.cpp."
    )
    pad_token: str | None = setting(None, "The special token that pads a batch.")
    end_of_turn_token: str | None = setting(
        None, "The special token that ends a reply. Default: by the chat template."
    )
    fim_prefix_token: str | None = setting(None, f"{_FIM} before the gap.")
    fim_suffix_token: str | None = setting(None, f"{_FIM} after the gap.")
    fim_middle_token: str | None = setting(None, f"{_FIM} that fills the gap.")
    chat_template: str | None = setting(None, "A Jinja template to include.", metavar="FILE")
    model: str | None = setting(None, "With gguf: a model to put it into.", metavar="FILE")


@dataclass(frozen=True)
class _Seeds:
    seeds: int = setting(3, "Models for each tokenizer. Default: 3.", within=(1, 100))


@dataclass(frozen=True)
class GrownTrial(_Seeds):
    model: str | None = setting(
        None, f"{_GROWN} the model. Default: the one that was grown.", metavar="MODEL"
    )
    examples: int = setting(
        1200, f"{_GROWN} the most chats to train on. Default: 1200.", within=(1, 1_000_000)
    )
    learning_rate: float = setting(
        3e-4, f"{_GROWN} the layers' or adapters' rate. Default: 0.0003.", parse=share
    )
    lora: bool = setting(False, f"{_GROWN} train adapters in place of the layers.")


@dataclass(frozen=True)
class Trial(_Seeds):
    model_size: Literal["tiny", "small", "medium", "large"] = setting(
        "small", "tiny, small (default), medium or large."
    )
    tokens: int | None = setting(  # the text and its ids are held in memory
        None, f"Tokens that the baseline trains on. {_BY_COMPUTE}", within=(1, 500_000_000)
    )
    dropout: float = setting(0.0, "Train VOCAB's model with this phrase dropout.", parse=share)
    heldout_bytes: int | None = setting(
        None, f"Bytes scored of each held-out text. {_BY_COMPUTE}", within=(1000, 1 << 40)
    )
    runs: str | None = setting(
        None, "Where finished runs are kept. Default: ~/.cache/cnfmce/trial.", metavar="DIR"
    )
    html: str | None = setting(None, "Also write a report.", metavar="FILE")
