"""An evaluation from start to end, on either engine."""

import logging
import os
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from cnfmce._base.errors import InputError
from cnfmce._base.files import PathLike
from cnfmce._base.settings import Resources, Settings, Source, locations_of, names_of
from cnfmce._base.strings import Bytes, Strings
from cnfmce._corpus.model import Batch
from cnfmce._corpus.plan import Plan, prepare_corpus, prepare_each
from cnfmce._engines import open_engine
from cnfmce._evaluation.measuring import Groups, add_up, measure_groups
from cnfmce._evaluation.metrics import Evaluation, Text
from cnfmce._evaluation.rivals.bpe import BPE
from cnfmce._evaluation.rivals.contenders import Contender, open_contenders
from cnfmce._tokenizer import Tokenizer

log = logging.getLogger(__name__)

_PASSAGE_CHARACTERS, _PASSAGE_LINES = 360, 14
_MAX_CHARACTER_BYTES = 4


@dataclass(frozen=True)
class Rivals:
    against: Sequence[PathLike | Tokenizer]
    patterns: Sequence[str]
    bpe_text: Sequence[str]  # what the rival `bpe` is trained on

    @classmethod
    def of(cls, against: Any, patterns: Any, bpe_text: Any) -> "Rivals":
        """Each argument is None, one thing or several."""
        is_one = isinstance(against, str | os.PathLike | Tokenizer)
        return cls(
            [against] if is_one else list(against or ()), names_of(patterns), names_of(bpe_text)
        )

    def __post_init__(self) -> None:
        if BPE in self.against and not self.bpe_text:
            raise InputError(
                "--against bpe needs text to train on: name the text that the vocabulary was "
                "trained on with --bpe-text (bpe_text= in Python)"
            )
        if self.bpe_text and BPE not in self.against:
            raise InputError("--bpe-text is the text for --against bpe: add that, or leave it out")


def run_evaluation(
    vocab: PathLike | Tokenizer,
    inputs: Sequence[str],
    rivals: Rivals,
    by: str | None,
    settings: Settings,
    session: Any = None,
) -> Evaluation:
    plans = [prepare_corpus([source], cut=False) for source in settings.sources]
    plans += prepare_each(inputs, settings.reading)
    if not plans:
        raise InputError("there is no input: name a file, folder, glob or URI")
    if by is not None:
        plans = [plan.grouped_by(by) for plan in plans]
    passages = [_passage(plan) for plan in plans]
    bpe_text = _bpe_text(rivals.bpe_text, plans, settings)
    contenders = open_contenders(vocab, rivals.against, rivals.patterns, bpe_text)
    measured = _measure(contenders, plans, settings.resources, session)
    texts = [
        Text(plan.sources[0].name, groups, passage)
        for plan, groups, passage in zip(plans, measured, passages, strict=True)
    ]
    if by is not None and all(list(text.groups) == [None] for text in texts):
        raise InputError(f"no document has a value in {by!r}: name another column with --by")
    return Evaluation(contenders, texts, by)


def _bpe_text(names: Sequence[str], heldout: list[Plan], settings: Settings) -> Iterable[Strings]:
    if not names:
        return []
    plan = prepare_corpus([Source("BPE text", locations_of(names), settings.reading)], cut=True)
    if shared := _files_of([plan]) & _files_of(heldout):
        log.warning(
            f"the BPE is trained on {min(shared)}, which it is also measured on: "
            "that flatters it, unless the vocabulary was trained on it too"
        )
    return (batch.documents for batch in plan.batches())


def _files_of(plans: list[Plan]) -> set[str]:
    return {split.file.path.real().location for plan in plans for split in plan.splits}


def _passage(plan: Plan) -> str:
    with closing(plan.read(plan.new_statistics())) as batches:
        start = next(batches).documents[0][: _MAX_CHARACTER_BYTES * _PASSAGE_CHARACTERS]
    lines = start.decode(errors="ignore")[:_PASSAGE_CHARACTERS].splitlines(keepends=True)
    return "".join(lines[:_PASSAGE_LINES])


def _measure(
    contenders: list[Contender], plans: Sequence[Plan], resources: Resources, session: Any
) -> list[Groups]:
    """On threads, unless there is a session or a master."""
    measured = []
    resources = replace(resources, spark=resources.spark and bool(resources.master))
    with open_engine(resources, session) as engine:
        mapper = partial(_measure_task, engine.share(contenders))
        for plan in plans:
            corpus = engine.read_files(plan, cache=False)
            measured += corpus.map_reduce(f"evaluating {plan.sources[0].name}", mapper, _add_up, 1)
    return measured


def _measure_task(
    contenders: Callable[[], list[Contender]], batches: Iterator[Batch]
) -> Iterator[tuple[int, bytes]]:
    for group_and_measurement in measure_groups(contenders(), batches).items():
        yield 0, pickle.dumps(group_and_measurement)


def _add_up(blobs: Iterator[Bytes]) -> Groups:
    return add_up(pickle.loads(blob.data) for blob in blobs)
