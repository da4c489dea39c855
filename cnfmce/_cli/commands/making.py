"""The commands that make a vocabulary."""

from typing import Annotated, Any

from typer import Argument

import cnfmce
from cnfmce._base.files import as_path
from cnfmce._base.settings import Recipe, make_settings
from cnfmce._base.settings.training import CHANGEABLE
from cnfmce._base.settings.writing import Growing
from cnfmce._base.text import printable
from cnfmce._cli.console import print_json, print_table
from cnfmce._cli.options import (
    ENGINE,
    READING,
    TRAINING,
    AsJson,
    Inputs,
    Output,
    Overwrite,
    flags_of,
    with_settings,
)

_VOCAB = "A folder, or a version of a store, that was trained with --keep-usage."


@with_settings(TRAINING | READING)
def train(
    output: Output, inputs: Inputs = None, overwrite: Overwrite = False, **settings: Any
) -> None:
    """Train a vocabulary. If it is stopped, the same command resumes."""
    from cnfmce._training.run.job import open_training

    with open_training(make_settings(**settings), None, as_path(output), overwrite) as training:
        vocabulary, provenance = training.on_files(inputs)
    if len(mixture := provenance.manifest["mixture"]) > 1:
        for portion in mixture:
            print(f"{printable(portion['name'])}: {portion['share']:.1%} of the weighted text")
    for kind, count in provenance.manifest.get("secrets_cut", {}).items():
        if count:
            print(f"{kind} cut out of the training text: {count:,}")
    print(f"{printable(output)}: {len(vocabulary):,} tokens, fingerprint {vocabulary.fingerprint}")


@with_settings(flags_of(Recipe, *CHANGEABLE))
def refilter(
    vocab: Annotated[str, Argument(metavar="VOCAB", help=_VOCAB)],
    output: Output,
    overwrite: Overwrite = False,
    **settings: Any,
) -> None:
    """Choose the tokens again, without the corpus.

    A setting that is not given stays as it was. --ban and --force add to the earlier ones.
    """
    from cnfmce._training.run.refilter import refilter_into

    vocabulary, _ = refilter_into(vocab, settings, as_path(output), overwrite=overwrite)
    print(f"{printable(output)}: {len(vocabulary):,} tokens, fingerprint {vocabulary.fingerprint}")


@with_settings(flags_of(Growing) | ENGINE | READING)
def grow(
    model: Annotated[
        str, Argument(metavar="MODEL", help="A model's folder, or its name on the Hub.")
    ],
    output: Output,
    inputs: Inputs = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    **settings: Any,
) -> None:
    """Add tokens to a pretrained model's tokenizer, so that replies like these take fewer."""
    from cnfmce._growing.grow import listing_of

    summary = cnfmce.grow(model, inputs, output, overwrite=overwrite, **settings)
    if as_json:
        print_json(summary)
        return
    print_table(listing_of(summary))
    print(
        f"\n{printable(output)}: {len(summary['new_tokens']):,} new tokens, "
        f"from {summary['replies']:,} replies\n"
        f"tokens in a reply: {summary['tokens_before']:.1f} before, {summary['tokens_after']:.1f} "
        f"after, {summary['saved']:.0%} saved on {summary['held_back']:,} held-back replies"
    )
