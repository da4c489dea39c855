"""The encoder beside tiktoken, Hugging Face tokenizers and gigatoken, which run o200k_base.

The text is cut into slices, and all the encoders take a slice before any takes the next. So each
sees each text once, and a busy moment on the machine slows them all.
"""

import os
import random
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gigatoken
import peers
import tiktoken
from common import KINDS, documents, parser, print_table, run_measured, size_of, trained
from tiktoken.load import load_tiktoken_bpe

from cnfmce import Tokenizer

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


def seconds(call: Callable[..., Any], items: Sequence[Any]) -> float:
    started = time.perf_counter()
    for item in items:
        call(item)
    return time.perf_counter() - started


def in_turns(*runs: tuple[Callable[..., Any], Sequence[Any]], slices: int = 4) -> list[float]:
    times = [[seconds(call, items[n::slices]) for call, items in runs] for n in range(slices)]
    return [sum(column) for column in zip(*times, strict=True)]


def load_tiktoken(file: Path) -> tiktoken.Encoding:
    ranks = load_tiktoken_bpe(str(file))
    return tiktoken.Encoding("o200k", pat_str=PATTERN, mergeable_ranks=ranks, special_tokens={})


def throughput_row(kind: str) -> list[object]:
    texts = documents(given.corpus / "heldout" / kind)
    calls = (tok.encode, rival.encode_ordinary, hugging.encode, giga.encode)
    times = in_turns(*((call, texts) for call in calls))
    rates = (f"{size_of(texts) / 1e6 / spent:.1f}" for spent in times)
    return [kind, *rates, f"{times[1] / times[0]:.2f}x"]


def other_rows() -> list[tuple[str, ...]]:
    texts = documents(given.corpus / "train/en", 0.2)
    short = [text.encode()[:60].decode(errors="ignore") for text in texts]
    short += [text.encode()[-60:].decode(errors="ignore") for text in texts]
    calls = in_turns((tok.encode, short), (rival.encode_ordinary, short))
    decoding = in_turns(
        (tok.decode, tok.encode_batch(texts)), (rival.decode, rival.encode_ordinary_batch(texts))
    )
    loading = in_turns((Tokenizer.load, [vocab] * 4), (load_tiktoken, [o200k] * 4))
    one, two = in_turns(
        *((lambda batch, n=n: tok.encode_batch(batch, n), [texts] * 4) for n in (1, 2))
    )
    megabytes, rng = size_of(texts) / 1e6, random.Random(0)
    prompts = [text[: rng.randrange(min(len(text), 2000))] for text in texts]
    held = statistics.median(len(tok.encode_prompt(prompt)[1]) for prompt in prompts)
    return [
        ("60-byte string, µs", *(f"{spent / len(short) * 1e6:.1f}" for spent in calls)),
        ("decoding, MB/s", *(f"{megabytes / spent:.0f}" for spent in decoding)),
        ("loading, s", *(f"{spent / 4:.2f}" for spent in loading)),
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
    given = arguments.parse_args()
    vocab = given.vocab or trained(given.work, given.corpus / "train/en", 250_000)
    o200k, PATTERN = given.vocabs / "o200k_base.tiktoken", peers.o200k_pattern()
    tok, rival = Tokenizer.load(vocab), load_tiktoken(o200k)
    hugging = peers.tiktoken_as_huggingface(o200k, PATTERN)
    giga = gigatoken.Tokenizer.from_tiktoken(o200k)
    headings = ["MB/s", "ours", "tiktoken", "tokenizers", "gigatoken", "ours over tiktoken"]
    print_table(headings, map(throughput_row, KINDS))
    print_table(["", "ours", "tiktoken"], other_rows())
    print_table(["run of", "a million, ms", "ten million, ms"], map(run_row, "a~ 7-\n好"))
    english = "".join(documents(given.corpus / "heldout/en")).encode()
    rows = (memory_row(*case) for case in (("English", english), ("one character", b"-")))
    print_table(["200 MB of", "MB beyond input and output"], rows)
