"""train, scan, tokenize and bundle."""

import json
import logging
import sys
from collections import Counter
from typing import Annotated

from typer import Option

from cnfmce._base.files import as_path
from cnfmce._base.settings import Settings
from cnfmce._base.text import printable
from cnfmce._cli.console import print_json
from cnfmce._cli.options import (
    READING,
    SPARK,
    TRAINING,
    AddedSpecials,
    AsJson,
    EosToken,
    Inputs,
    Output,
    Overwrite,
    Vocab,
    choose,
    parse_special_tokens,
    with_settings,
)
from cnfmce._vocabulary.loading import load_vocabulary

log = logging.getLogger(__name__)


@with_settings(TRAINING | READING)
def train(
    settings: Settings, output: Output, inputs: Inputs = None, overwrite: Overwrite = False
) -> None:
    """Train a vocabulary on Spark. If it is stopped, the same command resumes."""
    from cnfmce._training import train as training

    vocabulary, _ = training.train(inputs, settings, as_path(output), overwrite, None)
    print(f"{printable(output)}: {len(vocabulary):,} tokens, fingerprint {vocabulary.fingerprint}")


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
        for documents, _ in prepare_corpus(sources, cut=False).batches():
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


@with_settings(SPARK | READING)
def tokenize(
    settings: Settings,
    vocab: Vocab,
    output: Output,
    inputs: Inputs = None,
    format: Annotated[str, Option(help="parquet, megatron, datatrove or nanogpt.")] = "parquet",
    eos_token: EosToken = None,
    special_token: AddedSpecials = None,
    overwrite: Overwrite = False,
) -> None:
    """Encode a corpus on Spark into shards for training."""
    from cnfmce._shards.formats import EXTENSIONS
    from cnfmce._shards.tokenize import tokenize_corpus

    choose("--format", format, list(EXTENSIONS))
    vocabulary = load_vocabulary(vocab, parse_special_tokens(special_token))
    done = tokenize_corpus(
        vocabulary, inputs, settings, as_path(output), format, eos=eos_token, overwrite=overwrite
    )
    counts = f"{done['documents']:,} documents, {done['tokens']:,} tokens"
    print(f"{printable(output)}: {counts} as {done['dtype']}, shards: {len(done['shards']):,}")


def bundle(
    output: Annotated[str, Option("--output", "-o", metavar="FILE")] = "cnfmce-bundle.zip",
    libraries: Annotated[bool, Option(help="Include NumPy and PyArrow.")] = True,
    overwrite: Overwrite = False,
) -> None:
    """Build the archive to ship to executors that do not have cnfmce installed."""
    from cnfmce._engines.spark.bundle import write_bundle

    write_bundle(as_path(output), with_libraries=libraries, overwrite=overwrite)
    log.info("executors need this platform and Python %d.%d", *sys.version_info[:2])
    print(f"--archives {output}#deps --conf spark.executorEnv.PYTHONPATH=deps")
