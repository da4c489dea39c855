"""The trial command."""

from typing import Annotated, Any

from typer import Option

import cnfmce
from cnfmce._base.settings.writing import GrownTrial, Trial
from cnfmce._base.text import printable
from cnfmce._cli.commands.evaluate import Patterns
from cnfmce._cli.console import print_json, print_table
from cnfmce._cli.options import READING, AsJson, Inputs, Vocab, flags_of, with_settings


@with_settings(flags_of(Trial) | flags_of(GrownTrial) | READING)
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
    as_json: AsJson = False,
    **settings: Any,
) -> None:
    """Train the same small language model with each tokenizer, and compare bits per byte.

    With a grown tokenizer and its chats: fine-tune its model with and without the new tokens, and
    compare the exact answers.
    """
    from cnfmce._trial.grown import table_of_answers
    from cnfmce._trial.results import by_heldout, table_of

    rows = cnfmce.trial(
        vocab, inputs, heldout or (), against or (), pattern=pattern or (), **settings
    )
    if as_json:
        print_json(rows)
    elif "exact" in rows[0]:
        print_table(table_of_answers(rows))
    else:
        for title, group in by_heldout(rows).items():
            print(printable(title))
            print_table(table_of(group))
            print()
