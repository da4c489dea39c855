"""Qwen plus 8,192 tokens that are learned from mathematics, with no id moved."""

import cnfmce
from benchmarks.common import parser, print_table, qwen, trained

if __name__ == "__main__":
    given = parser(__doc__, vocabs=True).parse_args()
    file, pattern = qwen(given.vocabs)
    old = cnfmce.Tokenizer.load(file)
    folder = trained(
        given.work, given.corpus / "train/math", old.vocab_size + 8192, extend=file, preset="paper"
    )
    new = cnfmce.Tokenizer.load(folder)
    moved = sum(old.token_bytes(id) != new.token_bytes(id) for id in range(old.vocab_size))
    print(f"{new.vocab_size - old.vocab_size:,} tokens added, {moved} ids moved")
    rows = []
    for kind in ("math", "en"):
        table = cnfmce.evaluate(new, given.corpus / "heldout" / kind, [file], pattern=pattern)
        ours, own, mce = table.bytes_per_token
        rows.append((kind, own, mce, ours))
    print_table(["text", "Qwen, BPE", "Qwen, MCE", "extended"], rows)
