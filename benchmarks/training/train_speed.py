"""The whole `train` command on both engines, beside trainers of byte-level BPE."""

import json
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from benchmarks.common import CNFMCE, copies_of, documents, parser, print_table, run_measured

SIZE = 250_000
PEERS = ("gigabpe", "rustbpe", "BpeTrainer")
OURS = {"threads": ["--no-spark"], "Spark": [], "paper": ["--no-spark", "--preset", "paper"]}


def time_a_peer(name: str, folder: Path) -> None:
    """The text is already in memory, or for gigabpe in a plain file."""
    import gigabpe
    import rustbpe

    from benchmarks import peers

    with tempfile.NamedTemporaryFile("w") as file:
        texts = [] if name == "gigabpe" else documents(folder)
        for part in sorted(folder.iterdir()) if name == "gigabpe" else ():
            file.writelines(f"{text}\n" for text in documents(part))
        file.flush()
        started = time.perf_counter()
        if name == "gigabpe":
            gigabpe.train_bpe([file.name], vocab_size=SIZE, pretokenizer="bytelevel")
        elif name == "rustbpe":
            rustbpe.Tokenizer().train_from_iterator(iter(texts), SIZE)
        else:
            peers.train_bpe(texts, SIZE)
        print(time.perf_counter() - started)


def measure(name: str, folder: Path) -> tuple[float, int, list[str]]:
    """The seconds, the peak memory, and what our manifest says."""
    if name in PEERS:
        run = run_measured([sys.executable, "-m", __spec__.name, folder, "--alone", name])
        return float(run.output.split()[-1]), run.peak_mb["all"], [""] * 5
    with tempfile.TemporaryDirectory() as output:
        command = [*CNFMCE, "train", folder, "--output", output, "--vocab-size", SIZE]
        run = run_measured([*command, *OURS[name]])
        manifest = json.loads(Path(output, "manifest.json").read_text())
    counting = sum(entry["seconds"] for entry in manifest["rounds"])
    stages = (
        manifest["reading_seconds"],
        counting,
        manifest["usage_seconds"],
        manifest["filter_seconds"],
    )
    notes = [*(f"{stage:.1f}" for stage in stages), manifest["fingerprint"][:8]]
    return run.seconds, run.peak_mb["all"], notes


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--kind", default="en")
    arguments.add_argument("--copies", type=int, default=1, help="each with other letters swapped")
    arguments.add_argument(
        "--trainers", nargs="+", choices=[*PEERS, *OURS], default=[*PEERS, *OURS]
    )
    arguments.add_argument("--runs", type=int, default=3, help="the table has their medians")
    arguments.add_argument("--alone", choices=PEERS, help="run one peer on the folder itself")
    given = arguments.parse_args()
    if given.alone:
        time_a_peer(given.alone, given.corpus)
        sys.exit()
    folder = copies_of(given.corpus / "train" / given.kind, given.copies, given.work)
    runs = defaultdict(list)
    for _ in range(given.runs):
        for name in given.trainers:
            runs[name].append(measure(name, folder))
    median = {name: statistics.median(run[0] for run in its) for name, its in runs.items()}
    first = median[given.trainers[0]]
    print_table(
        [
            "trainer",
            "seconds",
            "ratio",
            "peak MB",
            "reading",
            "counting",
            "usage",
            "filter",
            "fingerprint",
        ],
        (
            [name, f"{took:.1f}", f"{took / first:.2f}", runs[name][-1][1], *runs[name][-1][2]]
            for name, took in median.items()
        ),
    )
    print({name: [round(run[0], 1) for run in its] for name, its in runs.items()})
