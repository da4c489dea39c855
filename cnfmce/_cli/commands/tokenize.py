"""The tokenize command."""

from typing import Any

import cnfmce
from cnfmce._base.files import as_path
from cnfmce._base.settings.writing import Sharding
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

_HEADINGS = {
    "documents": "documents",
    "tokens": "tokens",
    "documents_with_special_tokens": "with special tokens",
}
_HEADINGS_FOR_CHATS = {"examples": "examples", "reply_tokens": "reply tokens"}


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
