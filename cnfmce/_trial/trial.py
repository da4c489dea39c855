"""A trial from start to end."""

import logging
import os
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from cnfmce._base.errors import InputError, require
from cnfmce._base.files import PathLike, StoragePath, as_path
from cnfmce._base.settings import Settings
from cnfmce._base.settings.writing import Trial
from cnfmce._base.strings import Strings
from cnfmce._corpus.plan import Plan, prepare_corpus
from cnfmce._evaluation.evaluate import Rivals
from cnfmce._evaluation.report.page import report_file, write_report
from cnfmce._evaluation.rivals.bpe import BPE, train_bpe
from cnfmce._evaluation.rivals.contenders import open_contenders
from cnfmce._tokenizer import Tokenizer
from cnfmce._trial import text
from cnfmce._trial.arms import Arm, Budget, Texts
from cnfmce._trial.report import html_report
from cnfmce._trial.results import Result, Scores, duration
from cnfmce._trial.sizes import MODEL_SIZES, ModelSize
from cnfmce._vocabulary.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_MIN_BYTES_READ = 256_000_000  # of a larger corpus. The BPE is trained on all that is read.
_MIN_BYTES_ENCODED = 8_000_000
_BYTES_ENCODED_PER_TOKEN = 12  # more than any arm reads
_USUAL_BYTES_PER_TOKEN = 4
_SCORING_SHARE = 0.2  # the default cost of scoring a held-out text, as a share of a default run's
_MAX_PASSES = 100
_FEW_TOKENS_PER_ID = 20
_MAX_DEFAULT_PASSES = 0.95  # leaves room for rounding to whole steps


def run_trial(
    vocab: PathLike | Tokenizer,
    rivals: Rivals,
    inputs: Any,
    heldout: Sequence[str],
    settings: Settings,
    options: Trial,
) -> list[dict[str, Any]]:
    """Return a row for each held-out text and tokenizer. The first rival is the baseline."""
    sources, report = settings.sources_with(inputs), report_file(options.html)
    scored = settings.heldout_with(heldout)
    if not scored:
        raise InputError("a trial needs text to score: give --heldout, or a source's `heldout`")
    if len({source.name for source in scored}) < len(scored):
        raise InputError("--heldout has the name of a source: spell its path otherwise, as ./NAME")
    unseen = [prepare_corpus([source], in_parts=True) for source in scored]
    rows = _compare(vocab, rivals, prepare_corpus(sources, in_parts=True), unseen, options)
    if report:
        write_report(report, html_report(rows, options.model_size))
    return rows


def _compare(
    vocab: PathLike | Tokenizer,
    given: Rivals,
    training: Plan,
    heldout: Sequence[Plan],
    options: Trial,
) -> list[dict[str, Any]]:
    size, folder = MODEL_SIZES[options.model_size], _runs_folder(options.runs)
    for library in ("torch", "transformers", "scipy"):
        require(library, "trial", "a trial")

    inputs = ", ".join(path for source in training.sources for path in source.paths)
    scored = ", ".join(plan.sources[0].name for plan in heldout)
    log.info(f"training on {inputs}, and scoring {scored}")
    read = cache(partial(_read, training, heldout, options))

    def make_bpe(like: Vocabulary) -> bytes:
        max_bytes = _bytes_to_read(options, len(like))
        return train_bpe(like, read(max_bytes)[0].for_bpe(max_bytes))

    ours, *rivals = open_contenders(vocab, given.against or [BPE], given.patterns, make_bpe)
    corpus, unseen = read(_bytes_to_read(options, len(rivals[0].tokens)))
    read.cache_clear()
    largest = max(len(contender.tokens) for contender in (ours, *rivals))
    tokens = _tokens_wanted(options, len(rivals[0].tokens))
    heldout_bytes = options.heldout_bytes or _default_heldout_bytes(size, largest)
    texts = Texts(
        corpus.for_models(max(_BYTES_ENCODED_PER_TOKEN * tokens, _MIN_BYTES_ENCODED)),
        {name: _heldout_sample(name, found, heldout_bytes) for name, found in unseen.items()},
    )
    del corpus, unseen

    log.info(f"encoding {len(texts.training.data):,} bytes with each tokenizer")
    arms = [Arm.of(ours, texts, size, options.dropout)]
    arms += [Arm.of(rival, texts, size) for rival in rivals]
    baseline = arms[1]
    budget = baseline.budget_of(tokens)
    if options.tokens is None:  # the default never repeats the text
        budget = baseline.budget_of(tokens * min(1, _MAX_DEFAULT_PASSES / _passes(arms, budget)))
    _check_fairness(arms, budget)

    scores = _run_all(arms, budget, options.seeds, folder)
    rows = []
    for number, name in enumerate(texts.heldout):
        results = [
            Result(arm, name, budget, [run[number] for run in scores[arm.name]]) for arm in arms
        ]
        rows += [result.row(results[1]) for result in results]
    return rows


def _runs_folder(name: PathLike | None) -> StoragePath:
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    folder = as_path(name or f"{cache}/cnfmce/trial")
    try:
        folder.check_writable()
    except InputError as error:
        raise InputError(f"--runs, where finished runs are kept: {error}") from None
    return folder


def _read(
    training: Plan, heldout: Sequence[Plan], options: Trial, max_bytes: int
) -> tuple[text.Mixture, dict[str, Strings]]:
    """Read the training text, and each held-out text by name."""
    corpus = text.Mixture.read(training, max_bytes)
    text.check_enough("the training text", int(corpus.sizes.sum()), text.MIN_TRAINING_BYTES)
    max_bytes = max(options.heldout_bytes or 0, _MIN_BYTES_READ)
    unseen = {plan.sources[0].name: text.read_text(plan, max_bytes) for plan in heldout}
    for name, found in unseen.items():
        text.check_enough(f"the held-out text {name}", len(found.data), text.MIN_HELDOUT_BYTES)
    text.warn_of_copies(corpus, unseen)
    return corpus, unseen


def _tokens_wanted(options: Trial, vocab_size: int) -> int:
    size = MODEL_SIZES[options.model_size]
    flops_per_token = size.training_flops(vocab_size, _USUAL_BYTES_PER_TOKEN)
    return options.tokens or round(size.default_flops / flops_per_token)


def _bytes_to_read(options: Trial, vocab_size: int) -> int:
    return max(_BYTES_ENCODED_PER_TOKEN * _tokens_wanted(options, vocab_size), _MIN_BYTES_READ)


def _default_heldout_bytes(size: ModelSize, vocab_size: int) -> int:
    flops_per_token = size.forward_flops(vocab_size, _USUAL_BYTES_PER_TOKEN)
    return round(_SCORING_SHARE * size.default_flops / flops_per_token * _USUAL_BYTES_PER_TOKEN)


def _heldout_sample(name: str, whole: Strings, max_bytes: int) -> Strings:
    sample = text.sample_of(whole, max_bytes)
    if sample is not whole:
        log.info(
            f"{name}: scoring a sample of {len(sample.data):,} of its {len(whole.data):,} bytes; "
            "--heldout-bytes sets how many"
        )
    return sample


def _passes(arms: Sequence[Arm], budget: Budget) -> float:
    return max(arm.passes(budget) for arm in arms)


def _tokens_of(baseline: Arm, budget: Budget) -> int:
    return round(budget.steps * baseline.windows_per_step(budget) * baseline.tokens_per_window)


def _check_fairness(arms: Sequence[Arm], budget: Budget) -> None:
    passes, sizes = _passes(arms, budget), [arm.vocab_size for arm in arms]
    cure = "give it more text, or lower --tokens"
    if passes > _MAX_PASSES:
        raise InputError(f"too little text: a model would read it {passes:,.0f} times; {cure}")
    if passes > 1:
        log.warning(f"the training text repeats: a model reads it {passes:.2f} times; {cure}")
    if min(sizes) != max(sizes):
        named = ", ".join(f"{arm.name} has {arm.vocab_size:,}" for arm in arms)
        log.warning(f"the vocabulary sizes differ ({named}), and size alone changes the result")
    tokens_per_id = _tokens_of(arms[1], budget) / max(sizes)
    if tokens_per_id < _FEW_TOKENS_PER_ID:
        log.warning(
            f"a model sees only {tokens_per_id:.1f} tokens for each id, too few to learn most of "
            "them: raise --tokens, or try the same settings at a smaller vocabulary size"
        )


def _run_all(
    arms: Sequence[Arm], budget: Budget, seeds: int, folder: StoragePath
) -> dict[str, list[list[Scores]]]:
    """Run each arm with each seed, and return the scores on each held-out text."""
    from cnfmce._trial.language_model import best_device
    from cnfmce._trial.runs import Run

    runs = [Run(arm, budget, seed) for seed in range(seeds) for arm in arms]
    seconds, to_train = 0.0, 0
    for arm in arms:
        if left := [run for run in runs if run.arm is arm and run.kept(folder) is None]:
            seconds += len(left) * left[0].estimated_seconds()
            to_train += len(left)
    if to_train < len(runs):
        log.info(f"{len(runs) - to_train} of {len(runs)} runs are already finished, in {folder}")
    if to_train:
        log.info(
            f"{to_train} runs of about {_tokens_of(arms[1], budget):,} tokens on "
            f"{best_device()} will take about {duration(seconds)}; each is kept in {folder}"
        )
    scores: dict[str, list[list[Scores]]] = {arm.name: [] for arm in arms}
    for number, run in enumerate(runs, 1):
        title = f"run {number} of {len(runs)} ({run.arm.name}, seed {run.seed})"
        scores[run.arm.name].append(found := run.finish(folder, title))
        log.info(f"{title}: {found[0].equal_compute:.3f} bits per byte")
    return scores
