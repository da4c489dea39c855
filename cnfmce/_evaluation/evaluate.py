"""An evaluation from start to end, in this process or on Spark."""

import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial, reduce
from operator import add
from typing import Any

from cnfmce._base.errors import InputError
from cnfmce._base.settings import Settings
from cnfmce._base.strings import Bytes
from cnfmce._corpus.model import Batch
from cnfmce._corpus.plan import Plan, prepare_corpus, prepare_each
from cnfmce._engines import open_engine
from cnfmce._evaluation.baselines import Baseline, open_baselines
from cnfmce._evaluation.measuring import Measurement, measure
from cnfmce._evaluation.metrics import Evaluation, Text
from cnfmce._tokenizer import Tokenizer

_PASSAGE_CHARACTERS = 360


def run_evaluation(
    vocab: Any, inputs: Any, against: Any, patterns: Any, settings: Settings, session: Any = None
) -> Evaluation:
    plans = [prepare_corpus([source], cut=False) for source in settings.sources]
    plans += prepare_each([os.fspath(name) for name in _listed(inputs)], settings.reading)
    if not plans:
        raise InputError("there is no input: name a file, folder, glob or URI")
    baselines = open_baselines(vocab, _listed(against), _listed(patterns))
    if session is None and not (settings.resources.spark and settings.resources.master):
        measured = [measure(baselines, plan.batches()) for plan in plans]
    else:
        measured = _measure_on_spark(baselines, plans, settings, session)
    texts = [
        Text(plan.sources[0].name, measurement, _passage(plan))
        for plan, measurement in zip(plans, measured, strict=True)
    ]
    return Evaluation(baselines, texts)


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | os.PathLike | Tokenizer) else list(value or ())


def _passage(plan: Plan) -> str:
    with closing(plan.read(plan.new_statistics())) as batches:
        start = next(batches).documents[0][: 4 * _PASSAGE_CHARACTERS]
    return "".join(start.decode(errors="ignore")[:_PASSAGE_CHARACTERS].splitlines(True)[:14])


def _measure_on_spark(
    baselines: list[Baseline], plans: Sequence[Plan], settings: Settings, session: Any
) -> list[Measurement]:
    measured = []
    with open_engine(settings.resources, session) as engine:
        mapper = partial(_measure_task, engine.share(baselines))
        for plan in plans:
            corpus = engine.read_files(plan, cache=False)
            measured += corpus.map_reduce(f"evaluating {plan.sources[0].name}", mapper, _add_up, 1)
    return measured


def _measure_task(
    baselines: Callable[[], list[Baseline]], batches: Iterator[Batch]
) -> Iterator[tuple[int, bytes]]:
    yield 0, pickle.dumps(measure(baselines(), batches))


def _add_up(blobs: Iterator[Bytes]) -> Measurement:
    total: Measurement = reduce(add, (pickle.loads(blob.data) for blob in blobs))
    return total
