"""What the benchmarks share: arguments, corpus folders, cached vocabularies and measuring."""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

import cnfmce
from cnfmce._base.settings import Source
from cnfmce._corpus.plan import plan_corpus

KINDS = ("en", "zh", "code", "math", "multi", "academic")
CNFMCE = (sys.executable, "-m", "cnfmce")


def parser(description: str | None, *, vocabs: bool = False) -> argparse.ArgumentParser:
    found = argparse.ArgumentParser(description=description)
    found.add_argument("corpus", type=Path, help="a folder with train/KIND and heldout/KIND")
    if vocabs:
        found.add_argument("vocabs", type=Path, help="a folder with the rivals' .tiktoken files")
    found.add_argument(
        "--work",
        type=Path,
        default=Path("build/benchmarks"),
        help="where vocabularies are kept between runs; empty it when code or corpus change",
    )
    return found


def qwen(vocabs: Path) -> tuple[Path, str]:
    return vocabs / "qwen3_5_248k.tiktoken", str(vocabs / "qwen3_5_248k.pattern.txt")


def documents(folder: Path, sample: float = 1.0) -> list[str]:
    plan = plan_corpus([Source("text", (str(folder),), sample=sample)], in_parts=False)
    return [text.decode() for batch in plan.batches() for text in batch.documents]


def size_of(texts: Iterable[str]) -> int:
    return sum(len(text.encode()) for text in texts)


def sample_for(folder: Path, megabytes: float) -> float:
    """The share of a corpus that holds about this much text."""
    plan = plan_corpus([Source("text", (str(folder),))], in_parts=False)
    return min(1.0, round(megabytes * 1e6 / plan.text_bytes, 3))


def copies_of(folder: Path, copies: int, work: Path) -> Path:
    """A larger corpus. Each further copy swaps some common letters, so that its words differ."""
    if copies == 1:
        return folder
    made, rng, texts = work / f"{folder.name}-{copies}-copies", random.Random(0), documents(folder)
    made.mkdir(parents=True, exist_ok=True)
    common = [letter for letter, _ in Counter("".join(texts[:200])).most_common(60)]
    han = [letter for letter in common if letter.isalpha() and not letter.isascii()]
    for copy in range(copies):
        small = rng.sample(han or "bcdfghklmnprstvwy", 16 if han else 4)
        capitals = rng.sample("BCDFGHLMPRSTW", 4)
        table = np.arange(sys.maxunicode + 1, dtype="<u4")
        for letters in (small, capitals):
            table[list(map(ord, letters))] = np.roll(list(map(ord, letters)), -1)
        if not (file := made / f"{copy}.parquet").exists():
            codes = (np.frombuffer(text.encode("utf-32-le"), "<u4") for text in texts)
            changed = [table[some].tobytes().decode("utf-32-le") for some in codes]
            column = pa.array(changed if copy else texts, pa.large_string())
            pq.write_table(pa.table({"text": column}), file, row_group_size=100, compression="zstd")
    return made


def trained(
    work: Path, folder: Path, vocab_size: int, sample: float = 1.0, **settings: Any
) -> Path:
    """Our vocabulary for a corpus, which is trained unless it is in `work` already."""
    words = (f"{name}={Path(str(value)).name}" for name, value in sorted(settings.items()))
    output = work / "-".join([folder.name, str(vocab_size), f"{sample:g}", *words])
    if not output.exists():
        source = {"name": folder.name, "paths": [folder], "sample": sample}
        cnfmce.train(
            None, vocab_size, output=output, sources=[source], **{"spark": False} | settings
        )
    return output


def figures(vocab: Path, heldout: Path) -> dict[str, Any]:
    return cnfmce.evaluate(vocab, heldout, spark=False).iloc[0].to_dict()


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, a row as soon as it is known. Floats get three decimals."""
    print(f"\n| {' | '.join(headings)} |\n|---{'|--:' * (len(headings) - 1)}|", flush=True)
    for row in rows:
        cells = (
            f"{cell:.3f}" if isinstance(cell, float) else f"{cell:,}" if type(cell) is int else cell
            for cell in row
        )
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


class Run(NamedTuple):
    seconds: float
    peak_mb: dict[str, int]  # resident: of all processes together, and the largest of each kind
    output: str


def unnamed_bytes(process: psutil.Process) -> int:
    """Of its open files that have no name, as our scratch files are. This needs Linux."""
    total = 0
    for file in Path(f"/proc/{process.pid}/fd").glob("*"):
        with suppress(OSError):
            total += (found := os.stat(file)).st_size * (found.st_nlink == 0)
    return total


def run_measured(command: Sequence[object]) -> Run:
    """Run a command to its end, sampling the memory of every process under it."""
    peaks: dict[str, int] = defaultdict(int)
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with suppress(psutil.Error, OSError):
                family = [process, *process.children(recursive=True)]
                sizes = {member: member.memory_info().rss >> 20 for member in family}
                peaks["all"] = max(peaks["all"], sum(sizes.values()))
                peaks["scratch"] = max(peaks["scratch"], unnamed_bytes(process) >> 20)
                for member, size in sizes.items():
                    kind = "JVM" if member.name() == "java" else "worker"
                    kind = "driver" if member == process else kind
                    peaks[kind] = max(peaks[kind], size)
            with suppress(psutil.TimeoutExpired):
                process.wait(0.1)
        seconds = time.perf_counter() - started
        output.seek(0)
        text = output.read()
    if process.returncode:
        sys.exit(f"{command} failed:\n{text}")
    return Run(seconds, peaks, text)
