"""The export command."""

from typing import Annotated

from typer import Option

from cnfmce._cli.options import (
    AddedSpecials,
    EosToken,
    Output,
    Overwrite,
    Vocab,
    parse_special_tokens,
)
from cnfmce._tokenizer import Tokenizer

_FORMAT = Option(help="huggingface, or gguf for llama.cpp.")
_BOS_TOKEN = Option(help="The special token that starts a document.")
_PAD_TOKEN = Option(help="The special token that pads a batch.")
_END_OF_TURN = Option(help="The special token that ends a reply. Default: by the chat template.")
_FIM = "For filling in the middle: the special token that starts the text"
_CHAT_TEMPLATE = Option(metavar="FILE", help="A Jinja chat template to include and check.")
_MODEL = Option(metavar="FILE", help="With gguf: a converted model to put the vocabulary into.")


def export(
    vocab: Vocab,
    output: Output,
    format: Annotated[str, _FORMAT] = "huggingface",
    eos_token: EosToken = None,
    bos_token: Annotated[str | None, _BOS_TOKEN] = None,
    pad_token: Annotated[str | None, _PAD_TOKEN] = None,
    end_of_turn_token: Annotated[str | None, _END_OF_TURN] = None,
    fim_prefix_token: Annotated[str | None, Option(help=f"{_FIM} before the gap.")] = None,
    fim_suffix_token: Annotated[str | None, Option(help=f"{_FIM} after the gap.")] = None,
    fim_middle_token: Annotated[str | None, Option(help=f"{_FIM} that fills the gap.")] = None,
    chat_template: Annotated[str | None, _CHAT_TEMPLATE] = None,
    model: Annotated[str | None, _MODEL] = None,
    special_token: AddedSpecials = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the vocabulary for transformers and the servers built on it, or for llama.cpp."""
    tokenizer = Tokenizer.load(vocab, special_tokens=parse_special_tokens(special_token))
    tokenizer.export(
        output,
        format,
        eos_token=eos_token,
        bos_token=bos_token,
        pad_token=pad_token,
        end_of_turn_token=end_of_turn_token,
        fim_prefix_token=fim_prefix_token,
        fim_suffix_token=fim_suffix_token,
        fim_middle_token=fim_middle_token,
        chat_template=chat_template,
        model=model,
        overwrite=overwrite,
    )
