"""Each command and its Python function, on 1 MB or 190 MB of text, beside a baseline.

Commands and baselines take turns, in new processes. Functions run in this one.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import cnfmce
from benchmarks.common import CNFMCE, documents, parser, print_table, trained
from benchmarks.growing.savings import MODEL

ROUNDS = 2  # of which the quickest counts
UNREAD_BYTES_FOR_A_BYTE = 5
TEXT, CHATS = "text.parquet", "chats.jsonl.gz"

GIGATOKEN = "import gigatoken; peer = gigatoken.Tokenizer.from_tiktoken('o200k_base.tiktoken')\n"
BATCH = GIGATOKEN + f"ids = peer.encode_files(gigatoken.ParquetFileSource([{TEXT!r}]))\n"
STOCK = "import tokenizers; peer = tokenizers.Tokenizer.from_file('exported/tokenizer.json')\n"
PRINT_IDS = "print(' '.join(map(str, peer.encode(open('text.txt').read()).tolist())))"
READ_IDS = "import numpy; ids = numpy.fromstring(open('peer.ids').read(), 'u4', sep=' ')\n"
MODELS_OWN = f"import gzip, tokenizers; peer = tokenizers.Tokenizer.from_pretrained({MODEL!r})\n"
BASELINES = {
    "NumPy's import": "import numpy",
    "gigatoken prints ids": GIGATOKEN + PRINT_IDS,
    "gigatoken decodes": GIGATOKEN + READ_IDS + "open(1, 'wb').write(peer.decode(ids))",
    "gigatoken encodes": BATCH,
    "gigatoken writes ids": BATCH + "import awkward; awkward.flatten(ids).to_numpy().tofile('bin')",
    "PyArrow reads": f"import pyarrow.parquet as pq; pq.ParquetFile({TEXT!r}).read()",
    "tokenizers saves": STOCK + "peer.save('peer.json')",
    "tokenizers encodes": MODELS_OWN + f"peer.encode_batch_fast([*gzip.open({CHATS!r}, 'rt')])",
}
REBUILD = f"rebuild {TEXT} --store store --heldout heldout --config store.toml"


def doors() -> list[tuple[str, Callable[[], object] | None, str]]:
    """A command, its function, and one of BASELINES or another command."""
    tok, text = cnfmce.Tokenizer.load("vocab"), Path("text.txt").read_text()
    ids = tok.encode_to_numpy(text)
    return [
        ("encode --help", None, "NumPy's import"),
        ("encode vocab text.txt", lambda: tok.encode_to_numpy(text), "gigatoken prints ids"),
        ("decode vocab ids", lambda: tok.decode(ids), "gigatoken decodes"),
        (
            f"tokenize vocab {TEXT} -o out --format megatron --no-spark",
            lambda: cnfmce.tokenize("vocab", TEXT, "out", "megatron", spark=False),
            "gigatoken writes ids",
        ),
        (f"evaluate vocab {TEXT}", lambda: cnfmce.evaluate("vocab", TEXT), "gigatoken encodes"),
        (f"inspect vocab {TEXT}", lambda: cnfmce.inspect("vocab", TEXT), "gigatoken encodes"),
        (f"diff vocab old {TEXT}", lambda: cnfmce.diff("vocab", "old", TEXT), "gigatoken encodes"),
        (f"scan {TEXT}", lambda: cnfmce.scan(TEXT), "PyArrow reads"),
        ("scan wide.parquet", lambda: cnfmce.scan("wide.parquet"), f"scan {TEXT}"),
        (
            REBUILD,
            lambda: cnfmce.rebuild(TEXT, "store", "heldout", config="store.toml"),
            "PyArrow reads",
        ),
        (
            "refilter store --vocab-size 4000 -o out",
            lambda: cnfmce.refilter("store", "out", 4000),
            f"train {TEXT} --vocab-size 4000 -o out --no-spark",
        ),
        (
            f"grow {MODEL} {CHATS} --add 40 -o out --no-spark",
            lambda: cnfmce.grow(MODEL, CHATS, "out", add=40, spark=False),
            "tokenizers encodes",
        ),
        ("export vocab -o out", lambda: tok.export("out"), "tokenizers saves"),
    ]


def run(command: str) -> bytes:
    script = BASELINES.get(command)
    words = [sys.executable, "-c", script] if script else [*CNFMCE, *command.split()]
    return subprocess.run(words, check=True, capture_output=True).stdout


def seconds(work: Callable[[], object]) -> float:
    shutil.rmtree("out", ignore_errors=True)
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def row(command: str, function: Callable[[], object] | None, baseline: str) -> list[object]:
    works = filter(None, [partial(run, command), partial(run, baseline), function])
    times = np.reshape([seconds(work) for work in [*works] * ROUNDS], (ROUNDS, -1)).min(axis=0)
    inside = f"{times[2]:.2f}" if function else ""
    return [command, baseline, f"{times[0]:.2f}", inside, f"{times[1] / times[0]:.2f}x"]


def prepare(source: Path, links: dict[str, Path]) -> None:
    """Fill the current folder with the files that the doors name."""
    for name, target in links.items():
        Path(name).symlink_to(target)
    table, texts = pq.read_table(source, columns=["text"]), documents(source)
    noise = [os.urandom(UNREAD_BYTES_FOR_A_BYTE * len(text)) for text in texts]
    pq.write_table(table, TEXT, row_group_size=500)
    pq.write_table(table.append_column("image", [noise]), "wide.parquet", row_group_size=500)
    Path("text.txt").write_text("\n".join(texts))
    Path("ids").write_bytes(run("encode vocab text.txt"))
    Path("peer.ids").write_bytes(run("gigatoken prints ids"))
    Path("store.toml").write_text("vocab_size = 8000\nspark = false\nkeep_usage = true\n")
    run("export vocab -o exported")
    run(REBUILD)


if __name__ == "__main__":
    arguments = parser(__doc__, vocabs=True)
    arguments.add_argument("--large", action="store_true", help="190 MB in place of 1 MB")
    arguments.add_argument("--only", nargs="+", metavar="COMMAND", help="default: all")
    given = arguments.parse_args()
    corpus, work = given.corpus.resolve(), given.work.resolve()
    links = {
        "vocab": trained(work, corpus / "train/en", 250_000),
        "old": trained(work, corpus / "train/en", 250_000, sample=0.5),
        "heldout": corpus / "heldout/academic",
        CHATS: corpus / f"replies/calls-{'train' if given.large else 'heldout'}.jsonl.gz",
        "o200k_base.tiktoken": given.vocabs.resolve() / "o200k_base.tiktoken",
    }
    os.environ["PYTHONPATH"] = str(Path(cnfmce.__file__).parents[1])
    folder = work / ("commands-large" if given.large else "commands-small")
    folder.mkdir(exist_ok=True)
    with chdir(folder):
        if not Path("store").exists():
            prepare(corpus / ("train/en" if given.large else "unlike/web.parquet"), links)
        chosen = [door for door in doors() if not given.only or door[0].split()[0] in given.only]
        headings = ["command", "baseline", "s", "function, s", "speed"]
        print_table(headings, (row(*door) for door in chosen))
