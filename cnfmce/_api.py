"""The public functions. Each imports Spark or pandas only when it is called."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from cnfmce._base.files import PathLike, as_path
from cnfmce._tokenizer import Tokenizer

if TYPE_CHECKING:
    import pandas
    from pyspark.sql import Column, DataFrame, SparkSession

_DEFAULT_VOCAB_SIZE = 250_000


def train(
    corpus: PathLike | Sequence[PathLike] | DataFrame | None = None,
    vocab_size: int | None = None,
    spark: SparkSession | None = None,
    *,
    output: PathLike | None = None,
    overwrite: bool = False,
    config: PathLike | None = None,
    **settings: Any,
) -> Tokenizer:
    """Train on files, folders, globs or URIs, or on a Spark DataFrame.

    A running Spark session is used and left running; otherwise a local one is started and stopped.
    With `output` the vocabulary is saved there, and an interrupted run on files can resume.
    `settings` are those of docs/reference/settings.md, and override the file `config`.
    """
    from cnfmce._base.settings import make_settings
    from cnfmce._training import train as training

    chosen = make_settings(config, vocab_size=vocab_size, **settings)
    if chosen.recipe.vocab_size is None:
        chosen = make_settings(config, vocab_size=_DEFAULT_VOCAB_SIZE, **settings)
    folder = None if output is None else as_path(output)
    return Tokenizer(*training.train(corpus, chosen, folder, overwrite, spark))


def evaluate(
    vocab: PathLike | Tokenizer,
    inputs: PathLike | Sequence[PathLike],
    against: PathLike | Sequence[PathLike | Tokenizer] = (),
    *,
    pattern: str | Sequence[str] = (),
    spark: SparkSession | None = None,
    **settings: Any,
) -> pandas.DataFrame:
    """A row for each input, vocabulary and encoder. See docs/reference/evaluation.md.

    `pattern` gives the split pattern of each .tiktoken rival that is not OpenAI's, in order.
    Spark is used only with `spark` or the setting `master`.
    """
    import pandas

    from cnfmce._base.settings import make_settings
    from cnfmce._evaluation.evaluate import run_evaluation

    result = run_evaluation(vocab, inputs, against, pattern, make_settings(**settings), spark)
    return pandas.DataFrame(result.rows())


def encode_column(tokenizer: Tokenizer, column: Column | str) -> Column:
    """A Spark column of `array<int>` from one of text. A null stays null."""
    from cnfmce._engines.spark import dataframes

    return dataframes.encode_column(tokenizer, column)
