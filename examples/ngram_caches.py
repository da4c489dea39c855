"""Count the n-grams of replies, for llama-server's `--spec-type ngram-cache`.

Usage: python ngram_caches.py DATA PREFIX, where DATA is what `cnfmce tokenize --chat` wrote.
It writes PREFIX.static and PREFIX.dynamic.
"""

import sys
from array import array
from collections import Counter, defaultdict
from itertools import chain
from pathlib import Path

import pyarrow.parquet as pq

LONGEST = 4  # a shorter n-gram is padded with -1
SIZES = {"static": [2], "dynamic": [1, 2, 3, 4]}


def write_caches(data: str, prefix: str) -> None:
    examples = pq.read_table(data).to_pylist()
    for kind, sizes in SIZES.items():
        following = defaultdict(Counter)
        for example in examples:
            for at, label in enumerate(example["labels"]):
                for size in (size for size in sizes if size <= at and label >= 0):
                    following[tuple(example["input_ids"][at - size : at])][label] += 1
        numbers = array("i")
        for ngram, counts in following.items():
            padding = [-1] * (LONGEST - len(ngram))
            numbers.extend([*ngram, *padding, len(counts), *chain(*counts.items())])
        Path(f"{prefix}.{kind}").write_bytes(numbers)


if __name__ == "__main__":
    write_caches(*sys.argv[1:])
