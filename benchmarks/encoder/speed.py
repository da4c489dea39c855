"""The encoder beside tiktoken and gigatoken, which run o200k_base.

The text is cut into slices, and all the encoders take a slice before any takes the next. So a busy
moment on the machine slows them all. Each sees each text once. Times are CPU time.
With --against, the rival is another checkout of this project instead, over several rounds.
"""

import os
import pickle
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import gigatoken
import tiktoken
from tiktoken.load import load_tiktoken_bpe

import cnfmce
from benchmarks.common import KINDS, documents, parser, print_table, run_measured, size_of, trained
from cnfmce import Tokenizer
from cnfmce._evaluation.rivals.patterns import O200K

SLICES = 6
ROUNDS = 10  # among our own encoders, which remember no text and differ by little

_MEMORY = """
import resource, sys, cnfmce
tok = cnfmce.Tokenizer.load(sys.argv[1])
text = open(sys.argv[2], "rb").read()
open("/proc/self/clear_refs", "w").write("5")
def kilobytes(name):
    return int(next(line for line in open("/proc/self/status") if name in line).split()[1])
before = kilobytes("VmRSS")
ids = tok.encode_to_numpy(text)
print((kilobytes("VmHWM") - before) / 1024 - ids.nbytes / 2**20)
"""

# Uses only the public interface, so that it runs on any checkout.
_WORKER = """
import pickle, sys, time, cnfmce
def reply(value):
    pickle.dump(value, sys.stdout.buffer)
    sys.stdout.buffer.flush()
started = time.process_time()
tok = cnfmce.Tokenizer.load(sys.argv[1])
reply((cnfmce.__file__, time.process_time() - started))
while texts := pickle.load(sys.stdin.buffer):
    started = time.process_time()
    for text in texts:
        tok.encode(text)
    spent = time.process_time() - started
    reply((spent, [hash(tuple(tok.encode(text))) for text in texts]))
"""


class Checkout:
    """A process that encodes with the package in one folder."""

    def __init__(self, folder: Path) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _WORKER, vocab],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": str(folder)},
        )
        file, self.loading_seconds = self.reply()
        if Path(file).resolve().parents[1] != folder.resolve():
            self.close()
            sys.exit(f"{folder} holds no cnfmce package: give a checkout after `make build`")

    def reply(self) -> Any:
        assert self.process.stdout
        return pickle.load(self.process.stdout)

    def encode(self, texts: list[str]) -> Any:
        """The seconds that it took, and a hash of each text's ids."""
        assert self.process.stdin
        pickle.dump(texts, self.process.stdin)
        self.process.stdin.flush()
        return self.reply()

    def close(self) -> None:
        self.process.communicate(pickle.dumps([]))


def seconds(
    call: Callable[..., Any], items: Sequence[Any], clock: Callable[[], float] = time.process_time
) -> float:
    started = clock()
    for item in items:
        call(item)
    return clock() - started


def in_turns(
    *runs: tuple[Callable[..., Any], Sequence[Any]], clock: Callable[[], float] = time.process_time
) -> list[float]:
    times = [
        [seconds(call, items[n::SLICES], clock) for call, items in runs] for n in range(SLICES)
    ]
    return [sum(column) for column in zip(*times, strict=True)]


def short_strings(texts: Sequence[str]) -> list[str]:
    ends = [end for text in map(str.encode, texts) for end in (text[:60], text[-60:])]
    return [end.decode(errors="ignore") for end in ends]


def comparison_row(name: str, texts: list[str], ours: Checkout, other: Checkout) -> list[object]:
    our_time = other_time = 0.0
    for part in filter(None, [texts[n::SLICES] for n in range(SLICES)] * ROUNDS):
        (our_seconds, our_ids), (other_seconds, other_ids) = ours.encode(part), other.encode(part)
        if our_ids != other_ids:
            sys.exit(f"the two checkouts give different ids on {name}")
        our_time, other_time = our_time + our_seconds, other_time + other_seconds
    megabytes = ROUNDS * size_of(texts) / 1e6
    rates = (f"{megabytes / spent:.1f}" for spent in (our_time, other_time))
    return [name, *rates, f"{other_time / our_time:.2f}x"]


def comparison_rows(folder: Path) -> Iterator[list[object]]:
    other, ours = Checkout(folder), Checkout(Path(cnfmce.__file__).parents[1])
    for kind in KINDS:
        yield comparison_row(kind, documents(given.corpus / "heldout" / kind), ours, other)
    short = short_strings(documents(given.corpus / "train/en", 0.2))
    yield comparison_row("60-byte strings", short, ours, other)
    times = ours.loading_seconds, other.loading_seconds
    yield ["loading, s", *(f"{spent:.2f}" for spent in times), f"{times[1] / times[0]:.2f}x"]
    ours.close()
    other.close()


def load_tiktoken(file: Path) -> tiktoken.Encoding:
    ranks = load_tiktoken_bpe(str(file))
    return tiktoken.Encoding("o200k", pat_str=O200K, mergeable_ranks=ranks, special_tokens={})


def throughput_row(folder: str) -> list[object]:
    texts = documents(given.corpus / folder)
    calls = (tok.encode, rival.encode_ordinary, tok.encode_to_numpy, giga.encode)
    times = in_turns(*((call, texts) for call in calls))
    return [folder, *(f"{size_of(texts) / 1e6 / spent:.0f}" for spent in times)]


def other_rows() -> list[tuple[str, ...]]:
    texts = documents(given.corpus / "train/en", 0.2)
    short = short_strings(texts)
    calls = in_turns((tok.encode, short), (rival.encode_ordinary, short))
    decoding = in_turns(
        (tok.decode, tok.encode_batch(texts)), (rival.decode, rival.encode_ordinary_batch(texts))
    )
    loading = in_turns((Tokenizer.load, [vocab] * SLICES), (load_tiktoken, [o200k] * SLICES))
    one, two = in_turns(
        *((lambda batch, n=n: tok.encode_batch(batch, n), [texts] * SLICES) for n in (1, 2)),
        clock=time.perf_counter,
    )
    megabytes, rng = size_of(texts) / 1e6, random.Random(0)
    prompts = [text[: rng.randrange(min(len(text), 2000))] for text in texts]
    held = statistics.median(len(tok.encode_prompt(prompt)[1]) for prompt in prompts)
    return [
        ("60-byte string, µs", *(f"{spent / len(short) * 1e6:.1f}" for spent in calls)),
        ("decoding, MB/s", *(f"{megabytes / spent:.0f}" for spent in decoding)),
        ("loading, s", *(f"{spent / SLICES:.2f}" for spent in loading)),
        ("`encode_batch`, two threads over one", f"{one / two:.2f}x", ""),
        ("`encode_prompt`, median bytes held back", f"{held:g}", ""),
    ]


def run_row(character: str) -> list[object]:
    times = (seconds(tok.encode_to_numpy, [character * count]) for count in (10**6, 10**7))
    return [f"`{character!r}`", *(f"{spent * 1000:.0f}" for spent in times)]


def memory_row(name: str, text: bytes) -> list[object]:
    file = given.work / "long.txt"
    file.write_bytes((text * (200_000_000 // len(text) + 1))[:200_000_000])
    extra = float(run_measured([sys.executable, "-c", _MEMORY, vocab, file]).output)
    file.unlink()
    return [name, f"{extra:.1f}"]


if __name__ == "__main__":
    os.environ["TIKTOKEN_CACHE_DIR"] = ""  # or it would copy the file to a cache
    arguments = parser(__doc__, vocabs=True)
    arguments.add_argument("--vocab", type=Path, help="default: 250,000 tokens from train/en")
    arguments.add_argument("--against", type=Path, help="a checkout whose kernels are built")
    given = arguments.parse_args()
    vocab = given.vocab or trained(given.work, given.corpus / "train/en", 250_000)
    tok = Tokenizer.load(vocab)
    if given.against:
        print_table(["MB/s", "ours", "theirs", "ours over theirs"], comparison_rows(given.against))
        sys.exit()
    o200k = given.vocabs / "o200k_base.tiktoken"
    rival = load_tiktoken(o200k)
    giga = gigatoken.Tokenizer.from_tiktoken(o200k)
    headings = ["MB/s", "our list", "tiktoken", "our array", "gigatoken"]
    print_table(headings, map(throughput_row, [*(f"heldout/{kind}" for kind in KINDS), "train/en"]))
    print_table(["", "ours", "tiktoken"], other_rows())
    print_table(["run of", "a million, ms", "ten million, ms"], map(run_row, "a~ 7-\n好"))
    english = "".join(documents(given.corpus / "heldout/en")).encode()
    rows = (memory_row(*case) for case in (("English", english), ("one character", b"-")))
    print_table(["200 MB of", "MB beyond input and output"], rows)
