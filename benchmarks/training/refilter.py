"""Refiltering to half the size with a ban, against training again with those settings."""

import resource
import subprocess
import time
from pathlib import Path

from benchmarks.common import CNFMCE, documents, parser, print_table, size_of
from cnfmce import Tokenizer

BAN = ("--ban", "[Cc]ookie|https?:")


def run(*arguments: object) -> tuple[float, float]:
    """The seconds that a command takes, by the clock and of CPU."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run([*CNFMCE, *map(str, arguments), "--overwrite"], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return time.perf_counter() - started, cpu


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--kind", default="en")
    arguments.add_argument("--size", type=int, default=250_000)
    given = arguments.parse_args()
    train = ("train", given.corpus / "train" / given.kind, "--no-spark", "--preset", "paper")
    unseen = documents(given.corpus / "heldout" / given.kind)
    kept = given.work / f"{given.kind}-kept"
    half = ("--vocab-size", given.size // 2, *BAN)

    def row(name: str, output: Path, *command: object) -> list[object]:
        seconds, cpu = run(*command, "--output", output)
        tok = Tokenizer.load(output)
        ratio = size_of(unseen) / sum(map(len, tok.encode_batch(unseen)))
        return [name, len(tok), ratio, f"{seconds:.1f}", f"{cpu:.1f}", tok.fingerprint[:8]]

    other = given.work / f"{given.kind}-refiltered"
    runs = [
        ("`train --keep-usage`", kept, *train, "--vocab-size", given.size, "--keep-usage"),
        ("`refilter`, unchanged", other, "refilter", kept),
        ("`refilter`, half with a ban", other, "refilter", kept, *half),
        ("`train`, half with a ban", other, *train, *half),
    ]
    headings = ["command", "size", "bytes per token", "seconds", "CPU s", "fingerprint"]
    print_table(headings, (row(*one) for one in runs))
