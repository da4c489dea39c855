"""The export command."""

import logging
from typing import Annotated

from typer import Option

from cnfmce._base.files import as_path
from cnfmce._base.outputs.names import CONFIG_FILE, TEMPLATE_FILE
from cnfmce._cli.options import (
    AddedSpecials,
    EosToken,
    Output,
    Overwrite,
    Vocab,
    parse_special_tokens,
)
from cnfmce._tokenizer import Tokenizer
from cnfmce._vocabulary.foreign.model_folder import read_config

log = logging.getLogger(__name__)

_FORMAT = Option(help="huggingface, or gguf for llama.cpp.")
_BOS_TOKEN = Option(help="The special token that starts a document.")
_PAD_TOKEN = Option(help="The special token that pads a batch.")
_CHAT_TEMPLATE = Option(metavar="FILE", help="A Jinja chat template to include and check.")
_MODEL = Option(metavar="FILE", help="With gguf: a converted model to put the vocabulary into.")


def export(
    vocab: Vocab,
    output: Output,
    format: Annotated[str, _FORMAT] = "huggingface",
    eos_token: EosToken = None,
    bos_token: Annotated[str | None, _BOS_TOKEN] = None,
    pad_token: Annotated[str | None, _PAD_TOKEN] = None,
    chat_template: Annotated[str | None, _CHAT_TEMPLATE] = None,
    model: Annotated[str | None, _MODEL] = None,
    special_token: AddedSpecials = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the vocabulary for transformers and the servers built on it, or for llama.cpp."""
    tokenizer = Tokenizer.load(vocab, special_tokens=parse_special_tokens(special_token))
    left_behind = _flags_not_given(vocab, bos_token=bos_token, chat_template=chat_template)
    tokenizer.export(
        output,
        format,
        eos_token=eos_token,
        bos_token=bos_token,
        pad_token=pad_token,
        chat_template=chat_template,
        model=model,
        overwrite=overwrite,
    )
    if left_behind:
        log.warning(f"{vocab} has settings that were not copied: give {' and '.join(left_behind)}")


def _flags_not_given(vocab: str, **given: str | None) -> list[str]:
    """Those for which a model's folder, or an earlier export, has a value."""
    folder = as_path(vocab)
    if not (folder / CONFIG_FILE).exists():
        return []
    config = read_config(folder)
    if (folder / TEMPLATE_FILE).exists():
        config["chat_template"] = True
    names = [name for name, value in given.items() if value is None and config.get(name)]
    return [f"--{name.replace('_', '-')}" for name in names]
