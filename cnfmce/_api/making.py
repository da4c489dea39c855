"""The functions that make a vocabulary, or shards with it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from cnfmce._api.arguments import (
    Corpus,
    Documents,
    Paths,
    Spark,
    Vocab,
    configure,
    corpus_and_spark,
)
from cnfmce._base.files import PathLike, as_path
from cnfmce._base.settings import Policy, names_of
from cnfmce._base.settings.declaring import declared
from cnfmce._base.settings.keywords import (
    ENGINE,
    MIXTURE,
    TRAINING,
    TRAINING_ON_TEXTS,
    with_keywords,
)
from cnfmce._base.settings.loading import split_options
from cnfmce._base.settings.training import CHANGEABLE
from cnfmce._base.settings.writing import Growing, Sharding
from cnfmce._tokenizer import Tokenizer
from cnfmce._vocabulary.vocabulary import SpecialTokens

if TYPE_CHECKING:
    from pyspark.sql import Column

_DEFAULT_VOCAB_SIZE = 250_000


@with_keywords(*TRAINING, *MIXTURE)
def train(
    corpus: "Corpus | None" = None,
    vocab_size: int | None = None,
    spark: Spark = None,
    *,
    output: PathLike | None = None,
    overwrite: bool = False,
    config: PathLike | None = None,
    **settings: Any,
) -> Tokenizer:
    """Train on files, folders, globs or URIs, on a `datasets.Dataset`, or on a Spark DataFrame.

    A running Spark session is used and left running; otherwise a local one is started and stopped.
    `spark=False` needs no Java, and gives the same vocabulary. With `output` the vocabulary is
    saved there, and an interrupted run on files can resume.

    >>> cnfmce.train("corpus", vocab_size=400, spark=False, output="trained").vocab_size
    400
    """
    given, spark = corpus_and_spark(corpus, None, spark, "give texts to cnfmce.train_from_iterator")
    return _train(given, spark, output, overwrite, config, {"vocab_size": vocab_size, **settings})


@with_keywords(*TRAINING_ON_TEXTS)
def train_from_iterator(
    texts: Documents,
    vocab_size: int | None = None,
    spark: Spark = None,
    *,
    output: PathLike | None = None,
    overwrite: bool = False,
    config: PathLike | None = None,
    **settings: Any,
) -> Tokenizer:
    """Train on documents, or on lists of them. They are consumed once, and kept on a scratch disk.

    It runs on threads and needs no Java, unless `spark` is a session or True.

    >>> texts = (path.read_text() for path in Path("corpus").iterdir())
    >>> cnfmce.train_from_iterator(texts, vocab_size=400).vocab_size
    400
    """
    given, spark = corpus_and_spark(None, () if texts is None else texts, spark, "")
    return _train(given, spark, output, overwrite, config, {"vocab_size": vocab_size, **settings})


def _train(
    corpus: Any,
    spark: Any,
    output: PathLike | None,
    overwrite: bool,
    config: PathLike | None,
    keywords: Mapping[str, Any],
) -> Tokenizer:
    from cnfmce._training.run.job import open_training

    settings, session = configure(spark, config, keywords)
    recipe = replace(settings.recipe, vocab_size=settings.recipe.vocab_size or _DEFAULT_VOCAB_SIZE)
    folder = None if output is None else as_path(output)
    with open_training(replace(settings, recipe=recipe), session, folder, overwrite) as training:
        trained = (
            training.on_files(corpus) if isinstance(corpus, list) else training.on_memory(corpus)
        )
    return Tokenizer(*trained)


@with_keywords(*CHANGEABLE)
def refilter(
    vocab: Vocab,
    output: PathLike | None = None,
    vocab_size: int | None = None,
    *,
    overwrite: bool = False,
    **settings: Any,
) -> Tokenizer:
    """Choose the tokens again, from the usage that a training with `keep_usage` stored.

    A setting that is not given stays as it was. `ban` and `force` add to the earlier ones.

    >>> large = cnfmce.train("corpus", vocab_size=400, spark=False, keep_usage=True)
    >>> cnfmce.refilter(large, vocab_size=300).vocab_size
    300
    """
    from cnfmce._training.run.refilter import refilter_into

    folder = None if output is None else as_path(output)
    changes = {"vocab_size": vocab_size, **settings}
    return Tokenizer(*refilter_into(vocab, changes, folder, overwrite=overwrite))


@with_keywords(*TRAINING, *MIXTURE, *declared(Policy))
def rebuild(
    inputs: Paths | None,
    store: PathLike,
    heldout: Paths = (),
    *,
    keep_ids: bool = False,
    accept: bool = False,
    spark: Spark = None,
    config: PathLike | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Train if anything changed, publish to a store if its gate agrees, and return a summary.

    A refused or failed run raises an error whose attribute `summary` holds the summary.

    >>> for night in range(2):
    ...     summary = cnfmce.rebuild("corpus", "store", "heldout", vocab_size=400, spark=False)
    ...     print(summary["status"], summary["version"])
    published 1
    unchanged 1
    """
    from cnfmce._engines import open_engine
    from cnfmce._store.rebuild import Rebuild, recording

    with recording(store) as (where, summary):
        chosen, session = configure(spark, config, settings)
        job = Rebuild(where, summary, names_of(inputs), names_of(heldout), chosen, keep_ids, accept)
        with open_engine(chosen.resources, session) as engine:
            job.run(engine)
    return summary


@with_keywords(*declared(Sharding), *MIXTURE, *ENGINE, "task_memory_mb")
def tokenize(
    vocab: Vocab,
    inputs: "Corpus | None" = None,
    output: PathLike | None = None,
    format: str = Sharding.format,
    *,
    texts: Documents | None = None,
    special_tokens: SpecialTokens | None = None,
    overwrite: bool = False,
    spark: Spark = None,
    config: PathLike | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Encode a corpus into shards, and return their manifest. A stopped call on files resumes.

    docs/reference/shards.md explains the formats and the options.

    >>> manifest = cnfmce.tokenize(tok, texts=["one of the best", "one"], output="shards")
    >>> manifest["documents"], manifest["tokens"]  # each document ends in <|endoftext|>
    (2, 6)
    """
    from cnfmce._engines import open_engine
    from cnfmce._shards.options import prepare_tokenizer
    from cnfmce._shards.tokenize import tokenize_corpus

    if output is None:
        raise TypeError("tokenize needs `output`, the folder for the shards")
    asked, others = split_options(Sharding, {"format": format, **settings})
    corpus, spark = corpus_and_spark(inputs, texts, spark, "give texts with texts=")
    chosen, session = configure(spark, config, others)
    with open_engine(chosen.resources, session) as engine:
        tokenizer, options = prepare_tokenizer(vocab, asked, special_tokens)
        return tokenize_corpus(
            engine, tokenizer, corpus, chosen, options, as_path(output), overwrite
        )


@with_keywords(*declared(Growing), *MIXTURE, *ENGINE)
def grow(
    model: PathLike,
    inputs: "Corpus | None" = None,
    output: PathLike | None = None,
    *,
    overwrite: bool = False,
    spark: Spark = None,
    config: PathLike | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Add tokens to a pretrained model's tokenizer, so that replies like those given take fewer.

    `model` is a folder or a name on the Hub, and `inputs` are chats. The result says how many
    tokens are saved, and lists the new ones. docs/guides/growing.md goes on from here.

    >>> summary = cnfmce.grow("model", "chats.jsonl", "grown", add=4, spark=False)
    >>> len(summary["new_tokens"]), summary["tokens_after"] < summary["tokens_before"]
    (4, True)
    """
    from cnfmce._engines import open_engine
    from cnfmce._growing.grow import grow_tokenizer

    if output is None:
        raise TypeError("grow needs `output`, the folder for the grown tokenizer")
    options, others = split_options(Growing, settings)
    corpus, spark = corpus_and_spark(inputs, None, spark, "")
    chosen, session = configure(spark, config, others)
    with open_engine(chosen.resources, session) as engine:
        return grow_tokenizer(engine, model, corpus, chosen, options, as_path(output), overwrite)


def encode_column(tokenizer: Tokenizer, column: "Column | str") -> "Column":
    """Make a Spark column of `array<int>` from a column of text. A null stays null.

    >>> frame = spark.createDataFrame([("one of the best",), (None,)], "text string")
    >>> frame.select(cnfmce.encode_column(tok, "text").alias("ids")).collect()
    [Row(ids=[256, 257, 258]), Row(ids=None)]
    """
    from cnfmce._engines.spark import column as spark_column

    return spark_column.encode_column(tokenizer, column)
