"""The export command."""

import logging
from typing import Annotated

from typer import Option

from cnfmce._base.files import as_path
from cnfmce._cli.options import (
    AddedSpecials,
    EosToken,
    Output,
    Overwrite,
    Vocab,
    parse_special_tokens,
)
from cnfmce._vocabulary.loading import load_vocabulary

log = logging.getLogger(__name__)


def export(
    vocab: Vocab,
    output: Output,
    format: Annotated[str, Option(help="The only one is huggingface.")] = "huggingface",
    eos_token: EosToken = None,
    special_token: AddedSpecials = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a folder that AutoTokenizer.from_pretrained loads with exactly our ids."""
    from cnfmce._export.export import export_vocabulary

    vocabulary = load_vocabulary(vocab, parse_special_tokens(special_token))
    export_vocabulary(vocabulary, as_path(output), format, eos_token, overwrite)
    needs = (
        "nothing but transformers" if vocabulary.cost == "portable" else "trust_remote_code=True"
    )
    log.info("exported to %s, which loads with %s", output, needs)
