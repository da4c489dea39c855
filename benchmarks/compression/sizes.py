"""Compression, and the share of the vocabulary that is used, from 32K to 1M against BPE."""

from itertools import chain
from pathlib import Path

import matplotlib.pyplot as plt

from benchmarks import peers
from benchmarks.common import documents, figures, parser, print_table, size_of, trained
from cnfmce._evaluation.rivals.patterns import O200K

SIZES = (32_768, 65_536, 250_000, 1_000_000)


def plot(rows: list[tuple[int, float, float, float, float]], file: Path) -> None:
    sizes, *columns = zip(*rows, strict=True)
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
    titles = ("Bytes per token", "Share of the vocabulary used on held-out text")
    for axis, title, (ours, theirs) in zip(axes, titles, (columns[:2], columns[2:]), strict=True):
        axis.semilogx(sizes, ours, "o-", label="cnfmce")
        axis.semilogx(sizes, theirs, "s-", label="BPE")
        axis.set(title=title, xlabel="vocabulary size", ylim=(0, None))
        axis.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axis.legend()
    file.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(file, dpi=90)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--plot", type=Path, default=Path("docs/images/sizes.png"))
    given = arguments.parse_args()
    folder, heldout = given.corpus / "train/en", given.corpus / "heldout/en"
    unseen = documents(heldout)
    largest = peers.train_bpe(documents(folder), max(SIZES), O200K)
    rows = []
    for size in SIZES:
        ours = figures(trained(given.work, folder, size, preset="paper"), heldout)
        tokenizer = peers.first_merges(largest, size)
        ids = list(chain.from_iterable(peers.encoder_of(tokenizer)(unseen)))
        ratio, used = size_of(unseen) / len(ids), len(set(ids)) / tokenizer.get_vocab_size()
        rows.append((size, ours["bytes_per_token"], ratio, ours["vocab_used"], used))
    print(f"BPE reached {largest.get_vocab_size():,} tokens; held out: {size_of(unseen):,} bytes")
    print_table(
        ["size", "ours", "BPE", "gain", "ours used", "BPE used"],
        ((n, a, b, f"{a / b - 1:+.1%}", f"{c:.1%}", f"{d:.1%}") for n, a, b, c, d in rows),
    )
    plot(rows, given.plot)
