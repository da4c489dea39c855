"""`tokenize` on threads and on a Spark that has started, beside `encode_batch`."""

import tempfile
import time
from collections.abc import Callable
from functools import partial

import cnfmce
from benchmarks.common import documents, parser, print_table, size_of, trained
from cnfmce._base.settings import Resources
from cnfmce._engines.spark.session import spark_context

if __name__ == "__main__":
    given = parser(__doc__).parse_args()
    folder = given.corpus / "train/en"
    tok = cnfmce.Tokenizer.load(trained(given.work, folder, 250_000, preset="paper"))
    texts = documents(folder)
    megabytes = size_of(texts) / 1e6

    def tokenize(format: str, spark: bool) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            cnfmce.tokenize(tok, folder, scratch, format, spark=spark)

    def speed(work: Callable[[], object]) -> str:
        started = time.perf_counter()
        work()
        return f"{megabytes / (time.perf_counter() - started):.0f}"

    def row(format: str) -> list[object]:
        engines = (speed(partial(tokenize, format, spark)) for spark in (True, False))
        return [format, *engines, speed(partial(tok.encode_batch, texts))]

    with spark_context(None, Resources()):
        tokenize("parquet", spark=True)  # Spark has started once its workers have
        headings = ["MB/s", "Spark", "threads", "encode_batch"]
        print_table(headings, map(row, ["megatron", "datatrove", "parquet"]))
