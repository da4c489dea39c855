"""The trial command."""

from typing import Annotated, Any

from typer import Option

import cnfmce
from cnfmce._base.text import printable
from cnfmce._cli.commands.evaluate import Html, Patterns
from cnfmce._cli.console import print_json, print_table
from cnfmce._cli.options import READING, AsJson, Inputs, Vocab, with_settings
from cnfmce._trial.sizes import MODEL_SIZES

_BY_COMPUTE = "Default: as many as the model size's compute allows."


@with_settings(READING)
def trial(
    vocab: Vocab,
    inputs: Inputs = None,
    heldout: Annotated[
        list[str] | None,
        Option(metavar="INPUT", help="Text to score, beside the sources' own. Repeatable."),
    ] = None,
    against: Annotated[
        list[str] | None,
        Option(
            metavar="VOCAB|bpe",
            help="A rival. Repeatable; the first is the baseline. Default: bpe, trained on INPUT.",
        ),
    ] = None,
    pattern: Patterns = None,
    tokens: Annotated[
        int | None,
        Option(help=f"Tokens that the baseline trains on. {_BY_COMPUTE}"),
    ] = None,
    seeds: Annotated[int, Option(help="Models for each tokenizer.")] = 3,
    model_size: Annotated[str, Option(metavar="|".join(MODEL_SIZES))] = "small",
    dropout: Annotated[
        float, Option(metavar="P", help="Train VOCAB's model with this phrase dropout.")
    ] = 0.0,
    heldout_bytes: Annotated[
        int | None,
        Option(help=f"Bytes scored of each held-out text. {_BY_COMPUTE}"),
    ] = None,
    runs: Annotated[
        str | None,
        Option(metavar="DIR", help="Where finished runs are kept. Default: ~/.cache/cnfmce/trial."),
    ] = None,
    as_json: AsJson = False,
    html: Html = None,
    **settings: Any,
) -> None:
    """Train the same small language model with each tokenizer, and compare bits per byte."""
    from cnfmce._trial.results import by_heldout, table_of

    rows = cnfmce.trial(
        vocab,
        inputs,
        heldout or (),
        against or (),
        pattern=pattern or (),
        tokens=tokens,
        seeds=seeds,
        model_size=model_size,
        dropout=dropout,
        heldout_bytes=heldout_bytes,
        runs=runs,
        html=html,
        **settings,
    )
    if as_json:
        print_json(rows)
    else:
        for title, group in by_heldout(rows).items():
            print(printable(title))
            print_table(table_of(group))
            print()
