"""Four trainers on the same text at the same size."""

from benchmarks import peers
from benchmarks.common import (
    KINDS,
    documents,
    figures,
    parser,
    print_table,
    sample_for,
    size_of,
    trained,
)

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--megabytes", type=float, default=20, help="of each kind, at most")
    arguments.add_argument("--size", type=int, default=32_768)
    given = arguments.parse_args()

    def row(kind: str) -> list[object]:
        folder, heldout = given.corpus / "train" / kind, given.corpus / "heldout" / kind
        sample = sample_for(folder, given.megabytes)
        texts, unseen = documents(folder, sample), documents(heldout)
        theirs = [
            size_of(unseen) / sum(map(len, train(texts, given.size)(unseen)))
            for train in (peers.bpe, peers.unigram, peers.super_bpe)
        ]
        ours = figures(trained(given.work, folder, given.size, sample, preset="paper"), heldout)[
            "bytes_per_token"
        ]
        return [kind, round(size_of(texts) / 1e6), *theirs, ours, f"{ours / max(theirs) - 1:+.1%}"]

    headings = ["text", "MB", "BPE", "Unigram", "SuperBPE", "ours", "over the best"]
    print_table(headings, map(row, KINDS))
