"""The whole `train` command on both engines, beside Hugging Face's byte-level BPE trainer."""

import json
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from common import CNFMCE, Run, documents, parser, print_table, run_measured

SIZE = 250_000
PEER = "BpeTrainer, text already in memory"


def time_the_peer(folder: Path) -> None:
    import peers

    texts = documents(folder)
    started = time.perf_counter()
    peers.train_bpe(texts, SIZE)
    print(time.perf_counter() - started)


def train(command: list[Any], folder: Path) -> tuple[Run, dict[str, Any]]:
    with tempfile.TemporaryDirectory() as scratch:
        run = run_measured([*command, folder, "--output", scratch, "--vocab-size", SIZE])
        return run, json.loads(Path(scratch, "manifest.json").read_text())


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--peer", action="store_true", help="run the peer alone")
    arguments.add_argument(
        "--other", type=Path, help="another checkout, built in place, to time too"
    )
    arguments.add_argument("--runs", type=int, default=3, help="the table has their medians")
    given = arguments.parse_args()
    folder = given.corpus / "train/en"
    if given.peer:
        time_the_peer(folder)
        sys.exit()

    commands = {"Spark": [*CNFMCE, "train"], "--no-spark": [*CNFMCE, "train", "--no-spark"]}
    if given.other:
        other = ["env", "--chdir", given.other, f"PYTHONPATH={given.other.resolve()}"]
        commands["the other checkout"] = [*other, *CNFMCE, "train"]
    seconds, peaks, notes = defaultdict(list), defaultdict(list), {PEER: [""] * 4}
    for _ in range(given.runs):
        peer = run_measured([sys.executable, __file__, given.corpus, "--peer"])
        seconds[PEER].append(float(peer.output.split()[-1]))
        peaks[PEER].append(peer.peak_mb["all"])
        for name, command in commands.items():
            run, manifest = train(command, folder.resolve())
            seconds[name].append(run.seconds)
            peaks[name].append(run.peak_mb["all"])
            counting = sum(entry["seconds"] for entry in manifest["rounds"])
            stages = (counting, manifest["usage_seconds"], manifest["filter_seconds"])
            notes[name] = [*(f"{stage:.1f}" for stage in stages), manifest["fingerprint"][:8]]
    median = {name: statistics.median(times) for name, times in seconds.items()}
    print_table(
        ["trainer", "seconds", "ratio", "peak MB", "counting", "usage", "filter", "fingerprint"],
        (
            [name, f"{took:.1f}", f"{took / median[PEER]:.2f}", max(peaks[name]), *notes[name]]
            for name, took in median.items()
        ),
    )
    print({name: [round(took, 1) for took in times] for name, times in seconds.items()})
