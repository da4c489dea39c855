"""`tokenize` on a Spark that has started, beside `encode_batch` on the same cores."""

import tempfile
import time
from pathlib import Path

from common import documents, parser, print_table, size_of, trained

from cnfmce import Tokenizer
from cnfmce._base.files import as_path
from cnfmce._base.settings import make_settings
from cnfmce._engines.spark.session import spark_context
from cnfmce._shards.tokenize import tokenize_corpus

if __name__ == "__main__":
    given = parser(__doc__).parse_args()
    folder, settings = given.corpus / "train/en", make_settings()
    tok = Tokenizer.load(trained(given.work, folder, 250_000))
    texts = documents(folder)
    megabytes = size_of(texts) / 1e6

    def row(format: str, scratch: str) -> list[object]:
        started = time.perf_counter()
        tok.encode_batch(texts)
        middle = time.perf_counter()
        tokenize_corpus(tok._vocabulary, folder, settings, as_path(Path(scratch, format)), format)
        batch, spark = megabytes / (middle - started), megabytes / (time.perf_counter() - middle)
        return [format, f"{spark:.1f}", f"{batch:.1f}", f"{spark / batch:.0%}"]

    with spark_context(None, settings.resources), tempfile.TemporaryDirectory() as scratch:
        small = given.corpus / "heldout/en"  # Spark has started once its workers have
        first = make_settings(partitions=2)
        tokenize_corpus(tok._vocabulary, small, first, as_path(Path(scratch, "first")), "parquet")
        rows = (row(format, scratch) for format in ("megatron", "datatrove", "parquet"))
        print_table(["format", "tokenize MB/s", "encode_batch MB/s", "share"], rows)
