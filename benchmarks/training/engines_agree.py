"""Fingerprints from Spark, from threads and from an iterator, and shards from both engines."""

import filecmp
import os
import tempfile
from pathlib import Path

import cnfmce
from benchmarks.common import KINDS, documents, parser, print_table
from benchmarks.training.spark_connect import classic_session, connect_session


def row(corpus: Path, kind: str, session: object, preset: str) -> list[object]:
    folder, size = corpus / "train" / kind, 250_000 if kind == "en" else 32_768
    trained = [
        cnfmce.train(folder, size, session, preset=preset),
        cnfmce.train(folder, size, spark=False, preset=preset),
        cnfmce.train_from_iterator(documents(folder), size, preset=preset),
    ]
    with tempfile.TemporaryDirectory() as scratch:
        first, second = Path(scratch, "spark"), Path(scratch, "threads")
        cnfmce.tokenize(trained[0], folder, first, spark=session)
        cnfmce.tokenize(trained[0], folder, second, spark=False)
        names = sorted({*os.listdir(first), *os.listdir(second)})
        equal, _, _ = filecmp.cmpfiles(first, second, names, shallow=False)
    return [kind, size, *(tok.fingerprint[:12] for tok in trained), f"{len(equal)} of {len(names)}"]


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--connect", action="store_true", help="reach Spark through Connect")
    arguments.add_argument("--preset", default="model")
    given = arguments.parse_args()
    with (connect_session if given.connect else classic_session)() as spark:
        headings = ["text", "size", "Spark", "threads", "iterator", "equal shard files"]
        print_table(
            headings, (row(given.corpus.resolve(), kind, spark, given.preset) for kind in KINDS)
        )
