"""Text for the tests, and an engine that lets Hypothesis run training hundreds of times."""

import json
import random
import sys
import time
from collections import defaultdict
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from cnfmce import Tokenizer
from cnfmce._base.settings import make_settings
from cnfmce._base.strings import Strings
from cnfmce._base.text import to_bytes
from cnfmce._corpus.model import Batch
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._training.checkpoints import Checkpoints
from cnfmce._training.spec import make_spec
from cnfmce._training.stages import build_vocabulary

ROOT = Path(__file__).parent.parent
CNFMCE = [sys.executable, "-m", "cnfmce"]


class Printed(NamedTuple):
    data: bytes
    out: str
    err: str


def prose(count, seed=0, letters="bdfgklmnprst", length=150):
    """Documents in an invented language whose words follow Zipf's law."""
    rng = random.Random(letters)
    syllables = [first + vowel for first in letters for vowel in "aeiou"]
    words = ["of", "the", "of the", "in", "好", "naïve", "1600", "42,", "end.\n"]
    words += ["".join(rng.choices(syllables, k=rng.randint(1, 4))) for _ in range(3000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    rng.seed(seed)
    return [" ".join(rng.choices(words, cum_weights=weights, k=length)) for _ in range(count)]


def write_jsonl(file, texts):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return file


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return found


def die_once(marker):
    """Wraps an iterator in a Spark task, and kills the first worker that has taken an item."""

    def wrap(items):
        import os

        for item in items:
            yield item
            if not os.path.exists(marker):
                open(marker, "w").close()
                os.kill(os.getpid(), 9)

    return wrap


class InProcessEngine:
    def __init__(self, documents, weights=None, tasks=1, cores=1, text_bytes=None):
        pairs = zip(map(to_bytes, documents), weights or [1] * len(documents), strict=True)
        self.batches = [Batch(Strings.of([text]), weight) for text, weight in pairs]
        self.tasks, self.cores, self.shuffled_bytes = tasks, cores, 0
        self.text_bytes = sum(map(len, documents)) if text_bytes is None else text_bytes
        self.source_stats, self.titles = [ReadStatistics(parts=len(documents))], []

    def share(self, value):
        return lambda: value

    share_tables = share

    def run(self, title, mapper, reducer, shards):
        self.titles.append(title)
        blobs = defaultdict(list)
        for task in range(self.tasks):
            for shard, blob in mapper(iter(self.batches[task :: self.tasks])):
                blobs[shard].append(blob)
                self.shuffled_bytes += len(blob)
        return [reducer(shard, iter(blobs[shard])) for shard in range(shards)]


def train_in_process(documents, weights=None, **settings):
    engine, chosen = InProcessEngine(documents, weights), make_settings(**settings)
    spec = make_spec(chosen.recipe)
    return Tokenizer(*build_vocabulary(engine, spec, chosen.resources, Checkpoints(engine)))


def tokens_of(tok):
    return list(tok._vocabulary.tokens)
