"""The default beside a BPE of the same size from the same mixture of six kinds of text."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

import cnfmce
from benchmarks.common import KINDS, documents, parser, print_table


def by_language(folder: Path, file: Path) -> Path:
    """The multilingual text, with the language that ends each document's `source`."""
    table = pq.read_table(folder)
    languages = [source.rpartition("/")[2] for source in table["source"].to_pylist()]
    pq.write_table(table.append_column("language", pa.array(languages)), file)
    return file


def pairs(vocab: Path, inputs: list[Path], **options: Any) -> dict[str, list[Any]]:
    """Our row of `evaluate` and the BPE's, for each input or group."""
    table = cnfmce.evaluate(vocab, inputs, "bpe", keep_bpe=f"{vocab}.bpe.json", **options)
    table = table[(table.tokenizer != "bpe") | (table.encoder != "mce")]
    groups = table.groupby("group" if "by" in options else "input", sort=False)
    return {Path(name).name.split(".")[0]: list(rows.itertuples()) for name, rows in groups}


def saved(ours: Any, bpe: Any) -> str:
    return f"{1 - bpe.bytes_per_token / ours.bytes_per_token:.1%}"


def cost_of_crlf(vocab: Path, texts: list[str]) -> float:
    encode = cnfmce.Tokenizer.load(vocab).encode
    with_crlf = sum(len(encode(text.replace("\n", "\r\n"))) for text in texts)
    return with_crlf / sum(len(encode(text)) for text in texts) - 1


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--size", type=int, default=131_072)
    given = arguments.parse_args()
    corpus, vocab = given.corpus, given.work / f"model-{given.size}"
    sources = [{"name": kind, "paths": min((corpus / "train" / kind).iterdir())} for kind in KINDS]
    if not vocab.exists():
        cnfmce.train(None, given.size, False, output=vocab, sources=sources)
    unlike = sorted((corpus / "unlike").iterdir())
    heldout = [corpus / "heldout" / kind for kind in KINDS]
    found = pairs(vocab, heldout) | pairs(vocab, unlike)
    print_table(
        ["text", "BPE", "ours", "tokens saved", "torn words in 1,000"],
        (
            [
                name,
                bpe.bytes_per_token,
                ours.bytes_per_token,
                saved(ours, bpe),
                f"{ours.torn_words:.1f}",
            ]
            for name, (ours, bpe) in found.items()
        ),
    )
    languages = pairs(
        vocab,
        [by_language(corpus / "heldout/multi", given.work / "languages.parquet")],
        by="language",
    )
    print("\n" + ", ".join(f"{name} {saved(*pair)}" for name, pair in languages.items()))
    ours, bpe = found["python"]
    python = documents(next(file for file in unlike if file.name.startswith("python")))
    print(f"tokens that start an indent of 8: {ours.indent_tokens:g}, BPE {bpe.indent_tokens:g}")
    print(f"Python with CRLF: {cost_of_crlf(vocab, python):+.1%} tokens")
