"""The commands that look at a corpus, or measure a vocabulary on one."""

import json
import sys
from typing import Annotated, Any

from typer import Option

import cnfmce
from cnfmce._base.settings import make_settings
from cnfmce._base.settings.writing import GrownTrial, Trial
from cnfmce._base.text import printable
from cnfmce._cli.console import print_json, print_table
from cnfmce._cli.options import (
    READING,
    SPARK,
    AsJson,
    Inputs,
    Vocab,
    flags_of,
    with_settings,
)

Patterns = Annotated[
    list[str] | None,
    Option(help="The split pattern, or its file, of each .tiktoken rival that is not OpenAI's."),
]


@with_settings(READING)
def scan(
    inputs: Inputs = None,
    dump: Annotated[bool, Option("--dump", help='Print each document as {"text": ...}.')] = False,
    as_json: AsJson = False,
    **settings: Any,
) -> None:
    """Show what training would read, and what it would skip. Spark is not started."""
    from cnfmce._corpus.plan import prepare_corpus
    from cnfmce._corpus.scanning import scan_sources

    sources = make_settings(**settings).sources_with(inputs)
    if dump:
        for documents, *_ in prepare_corpus(sources, in_parts=False).batches():
            sys.stdout.writelines(json.dumps({"text": text.decode()}) + "\n" for text in documents)
    elif as_json:
        print_json(scan_sources(sources).to_json())
    else:
        print("\n".join(map(printable, scan_sources(sources).lines())))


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
