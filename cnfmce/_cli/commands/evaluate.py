"""The evaluate command."""

import sys
from typing import Annotated, Any

from typer import Option

from cnfmce._base.settings import make_settings
from cnfmce._cli.console import print_json, print_table
from cnfmce._cli.options import READING, SPARK, AsJson, Inputs, Vocab, with_settings

Patterns = Annotated[
    list[str] | None,
    Option(help="The split pattern, or its file, of each .tiktoken rival that is not OpenAI's."),
]


@with_settings(SPARK | READING)
def evaluate(
    vocab: Vocab,
    inputs: Inputs = None,
    against: Annotated[
        list[str] | None,
        Option(metavar="VOCAB|bpe", help="A rival. Repeatable. bpe is trained on the spot."),
    ] = None,
    pattern: Patterns = None,
    bpe_text: Annotated[
        list[str] | None,
        Option(
            metavar="INPUT",
            help="Text or a settings file for --against bpe. Default: the vocabulary's own.",
        ),
    ] = None,
    keep_bpe: Annotated[
        str | None, Option(metavar="FILE", help="Keep the BPE here, and use it the next time.")
    ] = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Give rows for each value of this column.")
    ] = None,
    parity: Annotated[
        str | None,
        Option(metavar="FILE", help="Parallel text, to give what each of its languages costs."),
    ] = None,
    as_json: AsJson = False,
    html: Annotated[str | None, Option(metavar="FILE", help="Also write a report.")] = None,
    **settings: Any,
) -> None:
    """Measure a vocabulary and its rivals on each input. Spark is used only if it is named."""
    from cnfmce._evaluation.evaluate import Rivals, draw_report, run_evaluation
    from cnfmce._evaluation.report.page import report_file

    report = report_file(html)
    rivals = Rivals.of(against, pattern, bpe_text, keep_bpe)
    evaluation = run_evaluation(vocab, inputs or [], rivals, by, parity, make_settings(**settings))
    if as_json:
        print_json(evaluation.rows)
    else:
        print("".join(f"{verdict.line}\n" for verdict in evaluation.verdicts))
        if evaluation.parity:
            print(evaluation.parity.title)
            print_table(evaluation.parity.table.cells)
            print()
        for text in evaluation.texts:
            print(text.title)
            for table in evaluation.tables_of(text):
                print_table(table.cells, left=table.name_columns)
                print()
    if report:
        sys.stdout.flush()
        draw_report(evaluation, report)
