"""`tokenize --shuffle` beside plain `tokenize` and datatrove, and at ten times the text."""

import json
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.common import CNFMCE, Run, documents, parser, print_table, run_measured, trained
from benchmarks.peers import train_bpe
from cnfmce._evaluation.rivals.patterns import O200K

SIZE, ROUNDS = 65_536, 3
SLOW_SECONDS = 20  # a job that takes longer runs once
DATATROVE = """
import os, sys
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.readers import ParquetReader
from datatrove.pipeline.tokens import DocumentTokenizer
folder, bpe, output = sys.argv[1:]
writer = DocumentTokenizer(f"{output}/ids", bpe, eos_token="<|endoftext|>", shuffle_documents=True)
LocalPipelineExecutor([ParquetReader(folder), writer], logging_dir=f"{output}/log").run()
"""

if __name__ == "__main__":
    given = parser(__doc__).parse_args()
    folder, bpe = given.corpus / "train/en", given.work / f"en-{SIZE}.bpe.json"
    vocab = trained(given.work, folder, SIZE, spark=False)
    if not bpe.exists():
        rival = train_bpe(documents(folder), SIZE - 1, O200K)
        rival.add_special_tokens(["<|endoftext|>"])
        rival.save(str(bpe))
    tenfold = given.work / "tenfold.toml"
    paths = json.dumps(str(folder.resolve()))
    tenfold.write_text("".join(f'[[sources]]\nname = "{n}"\npaths = {paths}\n' for n in range(10)))

    ours = (*CNFMCE, "tokenize", vocab, "--format", "datatrove")
    commands = {
        "`tokenize --no-spark`": (*ours, folder, "--no-spark", "--output"),
        "with `--shuffle`": (*ours, folder, "--no-spark", "--shuffle", "--output"),
        "with `--shuffle`, ten times the text": (
            *ours,
            "--config",
            tenfold,
            "--no-spark",
            "--shuffle",
            "--output",
        ),
        "`tokenize` on Spark": (*ours, folder, "--output"),
        "with `--shuffle`, on Spark": (*ours, folder, "--shuffle", "--output"),
        "datatrove's `DocumentTokenizer`": (sys.executable, "-c", DATATROVE, folder, bpe),
    }
    runs: dict[str, list[Run]] = {name: [] for name in commands}
    for number in range(ROUNDS):
        for name, command in commands.items():
            if number == 0 or runs[name][0].seconds < SLOW_SECONDS:
                with tempfile.TemporaryDirectory() as scratch:
                    runs[name].append(run_measured([*command, Path(scratch)]))
    print_table(
        ["job", "seconds", "peak MB"],
        (
            [
                name,
                f"{statistics.median(r.seconds for r in some):.1f}",
                max(r.peak_mb["all"] for r in some),
            ]
            for name, some in runs.items()
        ),
    )
