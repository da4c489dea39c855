"""The evaluate command."""

from typing import Annotated

from typer import Option

from cnfmce._base.settings import Settings
from cnfmce._cli.console import print_json, print_table
from cnfmce._cli.options import READING, SPARK, AsJson, Inputs, Vocab, with_settings

Patterns = Annotated[
    list[str] | None,
    Option(help="The split pattern, or its file, of each .tiktoken rival that is not OpenAI's."),
]
Html = Annotated[str | None, Option(metavar="FILE", help="Also write a report.")]


@with_settings(SPARK | READING)
def evaluate(
    settings: Settings,
    vocab: Vocab,
    inputs: Inputs = None,
    against: Annotated[
        list[str] | None, Option(metavar="VOCAB", help="A rival. Repeatable.")
    ] = None,
    pattern: Patterns = None,
    as_json: AsJson = False,
    html: Html = None,
) -> None:
    """Measure a vocabulary and its rivals on each input. Spark is used only with --master."""
    from cnfmce._evaluation.evaluate import run_evaluation
    from cnfmce._evaluation.page import report_file

    configured = [path for source in settings.sources for path in source.paths]
    report = report_file(html, [vocab, *(inputs or ()), *(against or ()), *configured])
    evaluation = run_evaluation(vocab, inputs, against, pattern, settings)
    if report:
        from cnfmce._evaluation.report import html_report

        report.write(html_report(evaluation).encode())
    if as_json:
        print_json(evaluation.rows())
    else:
        for text in evaluation.texts:
            print(text.title)
            print_table(evaluation.table_of(text), left=2)
            print()
