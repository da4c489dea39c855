"""The scan command."""

import json
import sys
from collections import Counter
from typing import Annotated

from typer import Option

from cnfmce._base.settings import Settings
from cnfmce._base.text import printable
from cnfmce._cli.console import print_json
from cnfmce._cli.options import (
    READING,
    AsJson,
    Inputs,
    with_settings,
)


@with_settings(READING)
def scan(
    settings: Settings,
    inputs: Inputs = None,
    dump: Annotated[bool, Option("--dump", help='Print each document as {"text": ...}.')] = False,
    as_json: AsJson = False,
) -> None:
    """Show what training would read, and what it would skip. Spark is not started."""
    from cnfmce._corpus.plan import plan_corpus, prepare_corpus

    sources = settings.sources_with(inputs)
    if dump:
        for documents, *_ in prepare_corpus(sources, cut=False).batches():
            sys.stdout.writelines(json.dumps({"text": text.decode()}) + "\n" for text in documents)
        return
    plan = plan_corpus(sources, cut=True)
    source_stats = plan.new_statistics()
    for _ in plan.read(source_stats):
        pass
    lines, found = [], []
    for source, files, stats in zip(sources, plan.files, source_stats, strict=True):
        formats = Counter(".".join(filter(None, [file.format, file.compression])) for file in files)
        found.append({"name": source.name, "formats": formats, **stats.to_json()})
        notes = [f"files: {', '.join(f'{count:,} {name}' for name, count in formats.items())}"]
        notes += [f"weight: {source.weight}"] * (source.weight > 1)
        notes += [f"outside the sample: {stats.not_sampled:,}"] * (source.sample < 1)
        notes += [f"with large ones cut: {stats.parts:,}"] * (stats.parts != stats.documents)
        lines.append(f"{source.name}: {stats.documents:,} documents, {stats.bytes:,} bytes")
        lines += [f"  {note}" for note in notes + stats.skipped()]
    if as_json:
        print_json({"sources": found, "skipped_files": plan.skipped})
    else:
        print("\n".join(map(printable, lines + plan.skipped_files())))
