"""Text for the tests, and ways to train on it."""

import json
import os
import random
import signal
import socket
import sys
import time
from contextlib import contextmanager
from itertools import accumulate, count
from pathlib import Path
from typing import NamedTuple

from cnfmce import Tokenizer
from cnfmce._base.settings import Resources, Source, make_settings
from cnfmce._base.strings import Strings
from cnfmce._base.text import to_bytes
from cnfmce._cli import main
from cnfmce._corpus.datatypes import Batch
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._engines.threads import thread_engine
from cnfmce._training.run.checkpoints import Checkpoints
from cnfmce._training.spec import make_spec
from cnfmce._training.train import train_vocabulary

ROOT = Path(__file__).parent.parent
CNFMCE = [sys.executable, "-m", "cnfmce"]
SAMPLED = {"digest_bytes": 200_000}  # so little that 180 documents of `prose` are sampled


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


def killed_at(step, arguments):
    """Run a command in a child that is killed just before its nth change to a disk."""
    if child := os.fork():
        return os.WIFSIGNALED(os.waitpid(child, 0)[1])
    changes = count()

    def watch(event, details):
        is_write = event == "open" and set(str(details[1])) & set("wa")
        is_change = is_write or event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir")
        if is_change and next(changes) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        sys.addaudithook(watch)
        main(list(map(str, arguments)))
    finally:
        os._exit(0)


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


@contextmanager
def corpus_of(documents, weights=None, tasks=1):
    """A corpus on the thread engine with a batch for each document."""
    pairs = zip(map(to_bytes, documents), weights or [1] * len(documents), strict=True)
    batches = [Batch(Strings.of([text]), weight) for text, weight in pairs]
    stats = ReadStatistics(parts=len(documents), bytes=sum(map(len, documents)))
    with thread_engine(Resources(partitions=tasks)) as engine:
        yield engine.read_batches(batches, Source(), stats)


def train_in_process(documents, weights=None, preset="paper", **settings):
    """Under the paper's settings, unless others are named, so that each rule is tested alone."""
    chosen = make_settings(preset=preset, **settings)
    with corpus_of(documents, weights) as corpus:
        spec = make_spec(chosen.recipe)
        return Tokenizer(*train_vocabulary(corpus, spec, chosen.resources, Checkpoints()))


def tokens_of(tok):
    return list(tok._vocabulary.tokens)


def contents_of(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
