"""The functions that look at a corpus, or judge a vocabulary."""

from collections.abc import Sequence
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
from cnfmce._base.errors import InputError
from cnfmce._base.files import PathLike
from cnfmce._base.settings import Reading, make_settings, names_of
from cnfmce._base.settings.declaring import declared
from cnfmce._base.settings.keywords import (
    ENGINE,
    MIXTURE,
    with_keywords,
)
from cnfmce._base.settings.loading import split_options
from cnfmce._base.settings.writing import GrownTrial, Trial
from cnfmce._tokenizer import vocabulary_of

if TYPE_CHECKING:
    import pandas


@with_keywords(*MIXTURE)
def scan(
    inputs: Paths | None = None,
    *,
    config: PathLike | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Say what training would read and what it would skip, as `cnfmce scan --json` does.

    >>> source = cnfmce.scan("corpus")["sources"][0]
    >>> source["documents"], source["formats"]
    (20, {'text': 20})
    """
    from cnfmce._corpus.scanning import scan_sources

    return scan_sources(make_settings(config, **settings).sources_with(inputs)).to_json()


@with_keywords(*MIXTURE, *ENGINE)
def evaluate(
    vocab: Vocab,
    inputs: "Corpus | None" = None,
    against: Vocab | Sequence[Vocab] = (),
    *,
    texts: Documents | None = None,
    pattern: str | Sequence[str] = (),
    bpe_text: Paths | None = None,
    keep_bpe: PathLike | None = None,
    by: str | None = None,
    parity: PathLike | None = None,
    html: PathLike | None = None,
    spark: Spark = None,
    config: PathLike | None = None,
    **settings: Any,
) -> "pandas.DataFrame":
    """Measure a vocabulary and its rivals, with a row for each input, vocabulary and encoder.

    `pattern` gives the split pattern of each .tiktoken rival that is not OpenAI's, in order.
    The rival "bpe" is trained on `bpe_text`, or else on the vocabulary's own mixture, and is kept
    in the file `keep_bpe`. With `by`, each value of that column has its own rows.
    `parity` names parallel text, and adds a row for each of its languages and each vocabulary.
    Spark is used only with a session, a DataFrame or the setting `master`.
    docs/reference/evaluation.md explains the columns.

    >>> cnfmce.evaluate(tok, texts=["one of the best"]).bytes_per_token.tolist()
    [5.0]
    """
    import pandas

    from cnfmce._evaluation.evaluate import Rivals, draw_report, run_evaluation
    from cnfmce._evaluation.report.page import report_file

    report = report_file(html)
    corpus, spark = corpus_and_spark(inputs, texts, spark, "give texts with texts=")
    rivals = Rivals.of(against, pattern, bpe_text, keep_bpe)
    given = names_of(corpus) if isinstance(corpus, list) else corpus
    evaluation = run_evaluation(
        vocab, given, rivals, by, parity, *configure(spark, config, settings)
    )
    if report:
        draw_report(evaluation, report)
    return pandas.DataFrame(evaluation.rows)


@with_keywords(*MIXTURE)
def inspect(
    vocab: Vocab,
    inputs: Paths | None = None,
    *,
    limit: int = 15,
    config: PathLike | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Say what a vocabulary is made of, and list `limit` tokens of each sort that need a review.

    With `inputs`, their uses are counted in that text. The result is what `--json` prints.

    >>> cnfmce.inspect(tok)["composition"]["phrases"]
    1
    """
    from cnfmce._evaluation.review.inspection import run_inspection

    return run_inspection(vocab, inputs, make_settings(config, **settings), limit)


@with_keywords(*declared(Reading))
def diff(
    old: Vocab,
    new: Vocab,
    inputs: Paths | None = None,
    *,
    limit: int = 10,
    config: PathLike | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """List the tokens added, removed and renumbered, and what that does to each input's text.

    The result is what `cnfmce diff --json` prints. It lists `limit` examples of each change.

    >>> only_bytes = cnfmce.Tokenizer.from_tokens([bytes([byte]) for byte in range(256)])
    >>> changes = cnfmce.diff(only_bytes, tok)
    >>> changes["added"], changes["removed"], changes["renumbered"]
    (4, 0, 0)
    """
    from cnfmce._corpus.plan import prepare_each
    from cnfmce._evaluation.review.comparison import compare_on_text, compare_tokens
    from cnfmce._evaluation.rivals.contenders import Contender

    reading = make_settings(config, **settings).reading
    before, after = vocabulary_of(old), vocabulary_of(new)
    both = Contender("old", before), Contender("new", after)
    on_text = [
        {"input": plan.sources[0].name, **compare_on_text(*both, plan.batches())}
        for plan in prepare_each(names_of(inputs), reading)
    ]
    return compare_tokens(before, after, limit) | {"inputs": on_text}


@with_keywords(*MIXTURE, *declared(Trial))
def trial(
    vocab: Vocab,
    inputs: Paths | None = None,
    heldout: Paths = (),
    against: Vocab | Sequence[Vocab] = (),
    *,
    pattern: str | Sequence[str] = (),
    config: PathLike | None = None,
    **settings: Any,
) -> list[dict[str, Any]]:
    """Train the same small language model with each tokenizer. See docs/reference/trial.md.

    With a grown tokenizer, the inputs are chats, and its model is fine-tuned with and without the
    new tokens. The result is what `cnfmce trial --json` prints.

    >>> rows = cnfmce.trial(
    ...     tok, "corpus", "heldout", model_size="tiny", tokens=1000, seeds=1, runs="runs"
    ... )
    >>> [row["verdict"] == "baseline" for row in rows]  # ours, and then a BPE of the same size
    [False, True]
    """
    from cnfmce._evaluation.evaluate import Rivals
    from cnfmce._trial.grown import is_grown, run_grown_trial
    from cnfmce._trial.trial import run_trial

    grown = is_grown(vocab)
    given: dict[str, Any] = dict(settings)
    own, other = (GrownTrial, Trial) if grown else (Trial, GrownTrial)
    unfit = declared(other).keys() - declared(own).keys()
    refused = [name for name in sorted(unfit) if given.pop(name, None) is not None]
    if refused or (grown and (against or pattern)):
        flag = [*refused, "against" if against else "pattern"][0].replace("_", "-")
        kind = "a vocabulary, and this is a grown tokenizer" if grown else "a grown tokenizer"
        raise InputError(f"--{flag} only has a meaning with {kind}")
    if grown:
        asked, others = split_options(GrownTrial, given)
        chosen = make_settings(config, **others)
        return run_grown_trial(str(vocab), inputs, names_of(heldout), chosen, asked)
    options, others = split_options(Trial, given)
    rivals = Rivals.of(against, pattern, None, None)
    return run_trial(
        vocab, rivals, inputs, names_of(heldout), make_settings(config, **others), options
    )
