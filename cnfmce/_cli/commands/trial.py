"""The trial command."""

from typing import Annotated

from typer import Option

from cnfmce._base.settings import Settings, Source, locations_of
from cnfmce._base.text import printable
from cnfmce._cli.commands.evaluate import Html, Patterns
from cnfmce._cli.console import print_json, print_table
from cnfmce._cli.options import READING, AsJson, Inputs, Vocab, choose, with_settings
from cnfmce._trial.sizes import MODEL_SIZES

_MAX_TOKENS = 500_000_000  # the text and its ids are held in memory
_MIN_HELDOUT_BYTES = 1_000
_BY_COMPUTE = "Default: as many as the model size's compute allows."


@with_settings(READING)
def trial(
    settings: Settings,
    vocab: Vocab,
    heldout: Annotated[
        list[str], Option(metavar="INPUT", help="Text to score, not trained on. Repeatable.")
    ],
    inputs: Inputs = None,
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
        Option(min=1, max=_MAX_TOKENS, help=f"Tokens that the baseline trains on. {_BY_COMPUTE}"),
    ] = None,
    seeds: Annotated[int, Option(min=1, max=100, help="Models for each tokenizer.")] = 3,
    model_size: Annotated[str, Option(metavar="|".join(MODEL_SIZES))] = "small",
    dropout: Annotated[
        float, Option(metavar="P", help="Train VOCAB's model with this phrase dropout.")
    ] = 0.0,
    heldout_bytes: Annotated[
        int | None,
        Option(min=_MIN_HELDOUT_BYTES, help=f"Bytes scored of each held-out text. {_BY_COMPUTE}"),
    ] = None,
    runs: Annotated[
        str | None,
        Option(metavar="DIR", help="Where finished runs are kept. Default: ~/.cache/cnfmce/trial."),
    ] = None,
    as_json: AsJson = False,
    html: Html = None,
) -> None:
    """Train the same small language model with each tokenizer, and compare bits per byte."""
    from cnfmce._corpus.plan import prepare_corpus
    from cnfmce._evaluation.report.page import report_file, write_report
    from cnfmce._trial.report import html_report
    from cnfmce._trial.results import by_heldout, table_of
    from cnfmce._trial.trial import Options, run_trial

    size = choose("--model-size", model_size, list(MODEL_SIZES))
    options = Options(size, tokens, seeds, dropout, heldout_bytes, runs)
    sources = settings.sources_with(inputs)
    report = report_file(html)
    unseen = [
        prepare_corpus([Source(name, locations_of(name), settings.reading)], cut=True)
        for name in dict.fromkeys(heldout)
    ]
    training = prepare_corpus(sources, cut=True)
    rows = run_trial(vocab, against or [], pattern or [], training, unseen, options)
    if as_json:
        print_json(rows)
    else:
        for title, group in by_heldout(rows).items():
            print(printable(title))
            print_table(table_of(group))
            print()
    if report:
        write_report(report, html_report(rows, size))
