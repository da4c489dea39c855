"""The commands that write files for other tools."""

import logging
import sys
from typing import Annotated, Any

from typer import Option

import cnfmce
from cnfmce._base.files import as_path, without_secrets
from cnfmce._base.settings.writing import Exporting, Sharding
from cnfmce._base.text import printable
from cnfmce._cli.console import print_table
from cnfmce._cli.options import (
    ADDED_SPECIALS,
    ENGINE,
    READING,
    Inputs,
    Output,
    Overwrite,
    Vocab,
    flags_of,
    with_settings,
)
from cnfmce._evaluation.report.tables import table_cell
from cnfmce._tokenizer import Tokenizer

log = logging.getLogger(__name__)

_HEADINGS = {
    "documents": "documents",
    "tokens": "tokens",
    "documents_with_special_tokens": "with special tokens",
}
_HEADINGS_FOR_CHATS = {"examples": "examples", "reply_tokens": "reply tokens"}


@with_settings(flags_of(Exporting) | ADDED_SPECIALS)
def export(vocab: Vocab, output: Output, overwrite: Overwrite = False, **settings: Any) -> None:
    """Write the vocabulary for transformers and the servers built on it, or for llama.cpp."""
    tokenizer = Tokenizer.load(vocab, special_tokens=settings.pop("special_tokens"))
    tokenizer.export(output, overwrite=overwrite, **settings)


@with_settings(flags_of(Sharding) | ADDED_SPECIALS | ENGINE | READING)
def tokenize(
    vocab: Vocab,
    output: Output,
    inputs: Inputs = None,
    overwrite: Overwrite = False,
    **settings: Any,
) -> None:
    """Encode a corpus into shards for training. If it is stopped, the same command resumes."""
    done = cnfmce.tokenize(vocab, inputs, output, overwrite=overwrite, **settings)
    counts = f"{done['documents']:,} documents, {done['tokens']:,} tokens"
    print(f"{printable(output)}: {counts} as {done['dtype']}, shards: {len(done['shards']):,}")
    headings = _HEADINGS | (_HEADINGS_FOR_CHATS if done["chat"] else {})
    rows = [["source", "split", *headings.values()]]
    for source in done["sources"]:
        for split, figures in source["splits"].items():
            counted = (f"{figures.get(name, 0):,}" for name in headings)
            rows.append([table_cell(source["name"]), split, *counted])
    print_table(rows, left=2)
    if done["by_source"] and done["format"] == "megatron":
        from cnfmce._shards.megatron import megatron_lines

        print("\nFor Megatron:", *map(printable, megatron_lines(done, as_path(output))), sep="\n  ")


def bundle(
    output: Annotated[str, Option("--output", "-o", metavar="FILE")] = "cnfmce-bundle.zip",
    libraries: Annotated[bool, Option(help="Include NumPy and PyArrow.")] = True,
    overwrite: Overwrite = False,
    library: Annotated[
        list[str] | None,
        Option("--with", metavar="NAME", help="Include this installed library too. Repeatable."),
    ] = None,
) -> None:
    """Build the archive to ship to executors that do not have cnfmce installed."""
    from cnfmce._engines.spark.bundle import NEEDED_BY_TASKS, write_bundle

    names = [*(NEEDED_BY_TASKS if libraries else ()), *(library or ())]
    write_bundle(as_path(output), names, overwrite=overwrite)
    log.info("executors need this platform and Python %d.%d", *sys.version_info[:2])
    print(f"--archives {without_secrets(output)}#deps --conf spark.executorEnv.PYTHONPATH=deps")
