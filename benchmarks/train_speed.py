"""The whole `train` command beside Hugging Face's byte-level BPE trainer, on the same text."""

import json
import sys
import tempfile
import time
from pathlib import Path

from common import CNFMCE, documents, parser, print_table, run_measured

SIZE = 250_000

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--peer", action="store_true", help="run the peer alone")
    given = arguments.parse_args()
    folder = given.corpus / "train/en"
    if given.peer:
        import peers

        texts = documents(folder)
        started = time.perf_counter()
        peers.train_bpe(texts, SIZE)
        print(time.perf_counter() - started)
        sys.exit()

    peer = run_measured([sys.executable, __file__, given.corpus, "--peer"])
    with tempfile.TemporaryDirectory() as scratch:
        ours = run_measured([*CNFMCE, "train", folder, "--output", scratch, "--vocab-size", SIZE])
        manifest = json.loads(Path(scratch, "manifest.json").read_text())
    theirs = float(peer.output.split()[-1])
    print_table(
        ["trainer", "seconds", "ratio", "peak MB, all processes"],
        [
            ("BpeTrainer, text already in memory", f"{theirs:.1f}", "", peer.peak_mb["all"]),
            ("cnfmce", f"{ours.seconds:.1f}", f"{ours.seconds / theirs:.2f}x", ours.peak_mb["all"]),
        ],
    )
    print(f"\nrounds {[entry['seconds'] for entry in manifest['rounds']]}", end=", ")
    print(f"usage {manifest['usage_seconds']}, filter {manifest['filter_seconds']} seconds")
    print(f"peaks {dict(ours.peak_mb)}")
    print(f"shuffled {manifest['shuffled_bytes'] / manifest['sources'][0]['bytes']:.2f} per byte")
