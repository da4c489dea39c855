"""What the same text costs in each language, as the sources are evened out, beside a BPE."""

import sys
from collections.abc import Iterator
from pathlib import Path

import cnfmce
from benchmarks.common import KINDS, parser, print_table
from benchmarks.compression.model_preset import by_language

SIZE = 131_072
SHOWN = ("en", "zh", "ko", "vi", "hi", "ta", "bn")


def rows(corpus: Path, work: Path, balance: float, with_bpe: bool) -> Iterator[list[object]]:
    vocab, files = (
        work / f"fair-{balance:g}",
        {k: min((corpus / "train" / k).iterdir()) for k in KINDS},
    )
    if not vocab.exists():
        files["multi"] = by_language(files["multi"], work / "train-languages.parquet")
        sources = [{"name": kind, "paths": file} for kind, file in files.items()]
        settings = {"by": "language", "parity": corpus / "parallel/tuning.parquet"}
        cnfmce.train(None, SIZE, False, output=vocab, sources=sources, balance=balance, **settings)
    rival = {"against": "bpe", "keep_bpe": f"{vocab}.bpe.json"} if with_bpe else {}
    table = cnfmce.evaluate(vocab, parity=corpus / "parallel/heldout.parquet", **rival)
    for name, its in table.groupby("tokenizer", sort=False):
        tokens = dict(zip(its.language, map(int, its.tokens), strict=True))
        figures = [its.gini.iloc[0], sum(tokens.values()), *map(tokens.get, SHOWN)]
        yield ["BPE" if name == "bpe" else "ours", f"{balance:g}", *figures]
    if with_bpe:
        ours, bpe = (
            its.set_index("language").tokens for _, its in table.groupby("tokenizer", sort=False)
        )
        print(
            ", ".join(f"{name} {more:+.1%}" for name, more in (ours / bpe - 1).items()),
            file=sys.stderr,
        )


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--balances", type=float, nargs="+", default=[0, 0.5, 0.75, 1])
    arguments.add_argument("--bpe", type=float, nargs="*", default=[0, 0.75], help="its balances")
    given = arguments.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    print_table(
        ["vocabulary", "P", "Gini", "all", *SHOWN],
        (row for p in given.balances for row in rows(given.corpus, given.work, p, p in given.bpe)),
    )
