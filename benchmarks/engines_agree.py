"""Fingerprints from Spark, from threads and from an iterator, and shards from both engines."""

import filecmp
import os
import tempfile
from pathlib import Path

from common import KINDS, documents, parser, print_table

import cnfmce
from cnfmce._base.settings import Resources
from cnfmce._engines.spark.session import spark_context


def row(corpus: Path, kind: str) -> list[object]:
    folder, size = corpus / "train" / kind, 250_000 if kind == "en" else 32_768
    trained = [
        cnfmce.train(folder, size),
        cnfmce.train(folder, size, spark=False),
        cnfmce.train_from_iterator(documents(folder), size),
    ]
    with tempfile.TemporaryDirectory() as scratch:
        first, second = Path(scratch, "spark"), Path(scratch, "threads")
        cnfmce.tokenize(trained[0], folder, first)
        cnfmce.tokenize(trained[0], folder, second, spark=False)
        names = sorted({*os.listdir(first), *os.listdir(second)})
        equal, _, _ = filecmp.cmpfiles(first, second, names, shallow=False)
    return [kind, size, *(tok.fingerprint[:12] for tok in trained), f"{len(equal)} of {len(names)}"]


if __name__ == "__main__":
    corpus = parser(__doc__).parse_args().corpus
    with spark_context(None, Resources()):
        headings = ["text", "size", "Spark", "threads", "iterator", "equal shard files"]
        print_table(headings, (row(corpus, kind) for kind in KINDS))
