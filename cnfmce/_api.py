"""The public functions. Each imports what it needs when it is called.

In all of them, `spark` is a SparkSession to use, or False to run on this process's threads.
`settings` are those of docs/reference/settings.md, and override the TOML file `config`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from cnfmce._base.files import PathLike, as_path
from cnfmce._tokenizer import Tokenizer, vocabulary_of

if TYPE_CHECKING:
    import pandas
    from pyspark.sql import Column, DataFrame, SparkSession

    from cnfmce._base.settings import Settings
    from cnfmce._vocabulary.model import SpecialTokens

_DEFAULT_VOCAB_SIZE = 250_000


def train(
    corpus: PathLike | Sequence[PathLike] | DataFrame | None = None,
    vocab_size: int | None = None,
    spark: SparkSession | bool | None = None,
    *,
    output: PathLike | None = None,
    overwrite: bool = False,
    config: PathLike | None = None,
    **settings: Any,
) -> Tokenizer:
    """Train on files, folders, globs or URIs, or on a Spark DataFrame.

    A running Spark session is used and left running; otherwise a local one is started and stopped.
    `spark=False` needs no Java, and gives the same vocabulary. With `output` the vocabulary is
    saved there, and an interrupted run on files can resume.
    """
    from cnfmce._corpus.in_memory import refuse_texts
    from cnfmce._engines import session_of
    from cnfmce._training.run.job import open_training

    chosen, session = _configure("train", spark, config, vocab_size=vocab_size, **settings)
    frame_session = session_of(corpus)
    paths = refuse_texts(corpus) if frame_session is None else None
    session = session or (frame_session if chosen.resources.spark else None)
    folder = None if output is None else as_path(output)
    with open_training(_with_size(chosen), session, folder, overwrite) as training:
        trained = training.on_dataframe(corpus) if paths is None else training.on_files(paths)
    return Tokenizer(*trained)


def train_from_iterator(
    texts: Iterable[str | bytes | Iterable[str | bytes]],
    vocab_size: int | None = None,
    spark: SparkSession | bool | None = None,
    *,
    output: PathLike | None = None,
    overwrite: bool = False,
    config: PathLike | None = None,
    **settings: Any,
) -> Tokenizer:
    """Train on documents, or on lists of them. They are consumed once, and kept on a scratch disk.

    It runs on threads and needs no Java, unless `spark` is a session or True.
    """
    from cnfmce._training.run.job import open_training

    spark = False if spark is None else spark
    settings["vocab_size"] = vocab_size
    chosen, session = _configure("train_from_iterator", spark, config, **settings)
    folder = None if output is None else as_path(output)
    with open_training(_with_size(chosen), session, folder, overwrite) as training:
        return Tokenizer(*training.on_texts(texts))


def tokenize(
    vocab: PathLike | Tokenizer,
    inputs: PathLike | Sequence[PathLike] | None,
    output: PathLike,
    format: str = "parquet",
    *,
    eos_token: str | None = None,
    bos_token: str | None = None,
    special_tokens: SpecialTokens | None = None,
    allow_special: bool = False,
    dropout: float = 0.0,
    seed: int = 0,
    tokenizer_name: str | None = None,
    overwrite: bool = False,
    spark: SparkSession | bool | None = None,
    config: PathLike | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Encode a corpus into shards, and return their manifest. A stopped call resumes.

    docs/reference/shards.md explains the formats and the options.
    """
    from cnfmce._engines import open_engine
    from cnfmce._shards.options import make_options
    from cnfmce._shards.tokenize import tokenize_corpus

    chosen, session = _configure("tokenize", spark, config, **settings)
    with open_engine(chosen.resources, session) as engine:
        vocabulary = vocabulary_of(vocab)
        if special_tokens:
            vocabulary = vocabulary.with_special_tokens(special_tokens)
        options = make_options(
            vocabulary,
            format,
            eos_token=eos_token,
            bos_token=bos_token,
            allow_special=allow_special,
            dropout=dropout,
            seed=seed,
            tokenizer_name=tokenizer_name,
        )
        return tokenize_corpus(
            engine, vocabulary, inputs, chosen, options, as_path(output), overwrite
        )


def rebuild(
    inputs: PathLike | Sequence[PathLike] | None,
    store: PathLike,
    heldout: PathLike | Sequence[PathLike] = (),
    *,
    keep_ids: bool = False,
    accept: bool = False,
    spark: SparkSession | bool | None = None,
    config: PathLike | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Train if anything changed, publish to a store if its gate agrees, and return a summary.

    A refused or failed run raises an error whose attribute `summary` holds the summary.
    """
    from cnfmce._base.settings import names_of
    from cnfmce._engines import open_engine
    from cnfmce._store.rebuild import Rebuild, recording

    with recording(store) as (where, summary):
        chosen, session = _configure("rebuild", spark, config, **settings)
        job = Rebuild(where, summary, names_of(inputs), names_of(heldout), chosen, keep_ids, accept)
        with open_engine(chosen.resources, session) as engine:
            job.run(engine)
    return summary


def evaluate(
    vocab: PathLike | Tokenizer,
    inputs: PathLike | Sequence[PathLike],
    against: PathLike | Sequence[PathLike | Tokenizer] = (),
    *,
    pattern: str | Sequence[str] = (),
    bpe_text: PathLike | Sequence[PathLike] | None = None,
    keep_bpe: PathLike | None = None,
    by: str | None = None,
    spark: SparkSession | bool | None = None,
    **settings: Any,
) -> pandas.DataFrame:
    """A row for each input, vocabulary and encoder. See docs/reference/evaluation.md.

    `pattern` gives the split pattern of each .tiktoken rival that is not OpenAI's, in order.
    The rival "bpe" is trained on `bpe_text`, or else on the vocabulary's own mixture, and is kept
    in the file `keep_bpe`. With `by`, each value of that column has its own rows.
    Spark is used only with a session or the setting `master`.
    """
    import pandas

    from cnfmce._base.settings import names_of
    from cnfmce._evaluation.evaluate import Rivals, run_evaluation

    rivals = Rivals.of(against, pattern, bpe_text, keep_bpe)
    chosen, session = _configure("evaluate", spark, **settings)
    result = run_evaluation(vocab, names_of(inputs), rivals, by, chosen, session)
    return pandas.DataFrame(result.rows)


def inspect(
    vocab: PathLike | Tokenizer,
    inputs: PathLike | Sequence[PathLike] | None = None,
    *,
    limit: int = 15,
    config: PathLike | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """What a vocabulary is made of, and `limit` tokens of each sort that deserves a look.

    With `inputs`, their uses are counted in that text. The result is what `--json` prints.
    """
    from cnfmce._evaluation.review.inspection import run_inspection

    return run_inspection(vocab, inputs, _configure("inspect", None, config, **settings)[0], limit)


def diff(
    old: PathLike | Tokenizer,
    new: PathLike | Tokenizer,
    inputs: PathLike | Sequence[PathLike] | None = None,
    *,
    limit: int = 10,
    config: PathLike | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """The tokens added, removed and renumbered, and what that does to each input's text.

    The result is what `cnfmce diff --json` prints. It lists `limit` examples of each change.
    """
    from cnfmce._base.settings import names_of
    from cnfmce._corpus.plan import prepare_each
    from cnfmce._evaluation.review.comparison import compare_on_text, compare_tokens
    from cnfmce._evaluation.rivals.contenders import Contender

    reading = _configure("diff", None, config, **settings)[0].reading
    before, after = vocabulary_of(old), vocabulary_of(new)
    both = Contender("old", before), Contender("new", after)
    on_text = [
        {"input": plan.sources[0].name, **compare_on_text(*both, plan.batches())}
        for plan in prepare_each(names_of(inputs), reading)
    ]
    return compare_tokens(before, after, limit) | {"inputs": on_text}


def encode_column(tokenizer: Tokenizer, column: Column | str) -> Column:
    """A Spark column of `array<int>` from one of text. A null stays null."""
    from cnfmce._engines.spark import dataframes

    return dataframes.encode_column(tokenizer, column)


def _configure(
    function: str, spark: Any, /, config: PathLike | None = None, **keywords: Any
) -> tuple[Settings, Any]:
    """The settings, and the caller's session if `spark` is one."""
    from cnfmce._base.settings import make_settings
    from cnfmce._base.settings.loading import warn_of_unused

    session = None if spark is None or isinstance(spark, bool) else spark
    settings = make_settings(config, **{"spark": spark if session is None else True} | keywords)
    warn_of_unused(function, keywords)
    return settings, session


def _with_size(settings: Settings) -> Settings:
    size = settings.recipe.vocab_size or _DEFAULT_VOCAB_SIZE
    return replace(settings, recipe=replace(settings.recipe, vocab_size=size))
