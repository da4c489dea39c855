"""The tokenize command."""

from typing import Annotated

from typer import Option

from cnfmce._base.files import as_path
from cnfmce._base.settings import Settings
from cnfmce._base.text import printable
from cnfmce._cli.options import (
    READING,
    SPARK,
    AddedSpecials,
    EosToken,
    Inputs,
    Output,
    Overwrite,
    Vocab,
    choose,
    parse_special_tokens,
    with_settings,
)
from cnfmce._vocabulary.loading import load_vocabulary


@with_settings(SPARK | READING)
def tokenize(
    settings: Settings,
    vocab: Vocab,
    output: Output,
    inputs: Inputs = None,
    format: Annotated[str, Option(help="parquet, megatron, datatrove or nanogpt.")] = "parquet",
    eos_token: EosToken = None,
    special_token: AddedSpecials = None,
    overwrite: Overwrite = False,
) -> None:
    """Encode a corpus on Spark into shards for training."""
    from cnfmce._shards.formats import EXTENSIONS
    from cnfmce._shards.tokenize import tokenize_corpus

    choose("--format", format, list(EXTENSIONS))
    vocabulary = load_vocabulary(vocab, parse_special_tokens(special_token))
    done = tokenize_corpus(
        vocabulary, inputs, settings, as_path(output), format, eos=eos_token, overwrite=overwrite
    )
    counts = f"{done['documents']:,} documents, {done['tokens']:,} tokens"
    print(f"{printable(output)}: {counts} as {done['dtype']}, shards: {len(done['shards']):,}")
