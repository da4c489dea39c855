"""Time, memory and scratch disk as the corpus grows, and with very uneven documents."""

import json
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.common import (
    CNFMCE,
    Run,
    copies_of,
    documents,
    figures,
    parser,
    print_table,
    run_measured,
    trained,
)
from cnfmce._training.digest.digest import _BYTES_FOR_AN_ID


def train(corpus: Path, size: int) -> tuple[Run, dict[str, Any]]:
    with tempfile.TemporaryDirectory() as output:
        command = [*CNFMCE, "train", corpus, "--vocab-size", size, "--output", output]
        run = run_measured([*command, "--no-spark"])
        return run, json.loads(Path(output, "manifest.json").read_text())


def row(name: object, corpus: Path, size: int) -> list[object]:
    run, manifest = train(corpus, size)
    seconds = f"{run.seconds:.1f}", f"{manifest['reading_seconds']:.1f}"
    megabytes = round(manifest["sources"][0]["bytes"] / 1e6)
    return [name, megabytes, *seconds, run.peak_mb["all"], run.peak_mb["scratch"]]


def sampling_row(corpus: Path, work: Path, kind: str) -> list[object]:
    """A sixth of the ids and of the digest stand in for 250,000 ids from six times the text."""
    folder, size = corpus / "train" / kind, 250_000 // 6
    bounds = {"digest_bytes": _BYTES_FOR_AN_ID * size}, {}
    vocabs = (trained(work, folder, size, **bound) for bound in bounds)
    return [kind, *(figures(v, corpus / "heldout" / kind)["bytes_per_token"] for v in vocabs)]


def skew_row(name: str, work: Path, texts: list[str]) -> list[object]:
    work.mkdir(parents=True, exist_ok=True)
    corpus = work / "skew.jsonl"
    corpus.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return row(name, corpus, 32_768)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("table", choices=["growth", "sampling", "skew"])
    arguments.add_argument("--copies", type=int, nargs="+", default=[1, 11, 106])
    given = arguments.parse_args()
    english = given.corpus / "train/en"
    headings = ["text MB", "seconds", "reading", "peak MB", "scratch MB"]
    if given.table == "growth":
        rows = (row(n, copies_of(english, n, given.work), 250_000) for n in given.copies)
        print_table(["copies", *headings], rows)
    elif given.table == "sampling":
        rows = (sampling_row(given.corpus, given.work, kind) for kind in ("en", "zh"))
        print_table(["text", "a digest of a sixth", "the usual digest"], rows)
    else:
        texts = documents(english, 0.21)
        short, rest = texts[: len(texts) // 2], texts[len(texts) // 2 :]
        cases = {
            "ordinary documents": texts,
            "half of it as one line": [" ".join(rest).replace("\n", " "), *short],
            "plus a million each of `~`, space, `7`, `a`": [*(c * 10**6 for c in "~ 7a"), *texts],
        }
        print_table(["corpus", *headings], (skew_row(n, given.work, t) for n, t in cases.items()))
