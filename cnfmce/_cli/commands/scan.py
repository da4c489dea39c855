"""The scan command."""

import json
import sys
from collections import Counter
from typing import Annotated

from typer import Option

from cnfmce._base.settings import Settings, Source
from cnfmce._base.text import printable
from cnfmce._cli.console import print_json
from cnfmce._cli.options import READING, AsJson, Inputs, with_settings
from cnfmce._corpus.statistics import ReadStatistics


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
    plan = plan_corpus(sources, cut=True, probe_all=True)
    source_stats = plan.new_statistics()
    for _ in plan.read(source_stats):
        pass
    lines, found = [], []
    for number, (source, stats) in enumerate(zip(sources, source_stats, strict=True)):
        formats = Counter(file.format_name for file in plan.files[number])
        fields = plan.text_fields(number)
        found.append(
            {"name": source.name, "formats": formats, "text_fields": fields} | stats.to_json()
        )
        lines.append(f"{source.name}: {stats.documents:,} documents, {stats.bytes:,} bytes")
        notes = _notes(source, formats, fields, stats) + plan.unread_fields(number)
        lines += [f"  {note}" for note in notes]
    if as_json:
        print_json({"sources": found, "skipped_files": plan.skipped})
    else:
        print("\n".join(map(printable, lines + plan.skipped_files())))


def _notes(
    source: Source, formats: Counter[str], fields: Counter[str], stats: ReadStatistics
) -> list[str]:
    notes = [f"files: {', '.join(f'{count:,} {name}' for name, count in formats.items())}"]
    for names, count in fields.items():
        share = f" (in {count:,} of the files)" if count < formats.total() else ""
        notes.append(f"text field: {names}{share}")
    if source.weight > 1:
        notes.append(f"weight: {source.weight}")
    if source.sample < 1:
        notes.append(f"outside the sample: {stats.not_sampled:,}")
    if stats.parts != stats.documents:
        notes.append(f"with large ones cut: {stats.parts:,}")
    return notes + stats.skipped()
