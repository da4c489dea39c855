"""One vocabulary of 250,000 on six kinds of text, against o200k_base and Qwen."""

import cnfmce
from benchmarks.common import KINDS, parser, print_table, qwen, trained

if __name__ == "__main__":
    given = parser(__doc__, vocabs=True).parse_args()
    file, pattern = qwen(given.vocabs)
    table = cnfmce.evaluate(
        trained(given.work, given.corpus / "train", 250_000, preset="paper"),
        [given.corpus / "heldout" / kind for kind in KINDS],
        [given.vocabs / "o200k_base.tiktoken", file],
        pattern=pattern,
    )
    rows = []
    for kind, (_, group) in zip(KINDS, table.groupby("input", sort=False), strict=True):
        rivals = group[group.encoder == "tiktoken"]
        ratios = [group.bytes_per_token.iloc[0], *rivals.bytes_per_token]
        rows.append([kind, *ratios, *(f"{gain:+.1%}" for gain in rivals.gain)])
    print_table(["text", "ours", "o200k_base", "Qwen", "over o200k_base", "over Qwen"], rows)
