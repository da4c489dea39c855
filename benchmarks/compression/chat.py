"""What the preset and each of its rules cost, against a BPE with single digits."""

from typing import Any

import numpy as np

import cnfmce
from benchmarks import peers
from benchmarks.common import documents, parser, print_table, sample_for, size_of, trained
from cnfmce._evaluation.rivals.patterns import O200K

SIZE = 32_768
KINDS = ("en", "code", "multi")
SETTINGS: dict[str, dict[str, Any]] = {
    "`--preset paper`": {},
    "the default": {"preset": "model"},
    "`--preset chat`": {"preset": "chat"},
    "`--no-cross-sentences`": {"cross_sentences": False},
    "`--split-digits`": {"split_digits": True},
    "`--split-operators`": {"split_operators": True},
    "`--character-coverage 0.9995`": {"character_coverage": 0.9995},
    "`--min-documents 10`": {"min_documents": 10},
    "`--max-phrase-share 0.05`": {"max_phrase_share": 0.05},
    "`--max-words 4`": {"max_words": 4},
    "`--second-pass`": {"second_pass": True},
}
PATTERNS = {
    "GPT-2's pattern": r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
    "o200k's pattern": O200K.replace(r"\p{N}{1,3}", r"\p{N}"),
}

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--megabytes", type=float, default=20, help="of each kind, at most")
    given = arguments.parse_args()
    folders = {kind: given.corpus / "train" / kind for kind in KINDS}
    samples = {kind: sample_for(folders[kind], given.megabytes) for kind in KINDS}
    unseen = {kind: documents(given.corpus / "heldout" / kind) for kind in KINDS}

    def ours(name: str) -> list[object]:
        ids = {}
        for kind in KINDS:
            settings = {"spark": False, "preset": "paper", **SETTINGS[name]}
            vocab = trained(given.work, folders[kind], SIZE, samples[kind], **settings)
            ids[kind] = np.concatenate(cnfmce.Tokenizer.load(vocab).encode_batch(unseen[kind]))
        high_bytes = np.mean((ids["multi"] > 127) & (ids["multi"] < 256))
        ratios = (size_of(unseen[kind]) / len(ids[kind]) for kind in KINDS)
        return [name, *ratios, f"{high_bytes:.2%}"]

    def bpe(kind: str, pattern: str) -> float:
        tokenizer = peers.train_bpe(documents(folders[kind], samples[kind]), SIZE, pattern)
        return size_of(unseen[kind]) / sum(map(len, peers.encoder_of(tokenizer)(unseen[kind])))

    print_table(["settings", *KINDS, "high bytes in multi"], map(ours, SETTINGS))
    print_table(
        ["BPE with single digits", *KINDS],
        ([name, *(bpe(kind, pattern) for kind in KINDS)] for name, pattern in PATTERNS.items()),
    )
