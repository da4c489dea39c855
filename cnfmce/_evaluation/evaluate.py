"""An evaluation from start to end, on either engine."""

import logging
import os
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from cnfmce._base.errors import InputError
from cnfmce._base.files import PathLike, StoragePath, as_path, has_scheme
from cnfmce._base.outputs.names import Output
from cnfmce._base.outputs.single_files import check_file
from cnfmce._base.settings import (
    Reading,
    Settings,
    Source,
    locations_of,
    make_settings,
    names_of,
)
from cnfmce._base.settings.declaring import declared
from cnfmce._base.strings import Bytes
from cnfmce._corpus.datatypes import Batch
from cnfmce._corpus.parallel import read_parallel
from cnfmce._corpus.plan import Plan, prepare_corpus, prepare_each
from cnfmce._engines import InMemory, open_engine
from cnfmce._evaluation.measuring import Groups, add_up, measure_groups
from cnfmce._evaluation.metrics import Evaluation, Text
from cnfmce._evaluation.parity import Parity
from cnfmce._evaluation.report.page import write_report
from cnfmce._evaluation.rivals.bpe import BPE, BpeOnMixture
from cnfmce._evaluation.rivals.contenders import Contender, open_contenders
from cnfmce._tokenizer import Tokenizer, with_provenance

log = logging.getLogger(__name__)

_NAME_THE_TEXT = "name what the vocabulary was trained on with --bpe-text (bpe_text= in Python)"


@dataclass(frozen=True)
class Rivals:
    against: Sequence[PathLike | Tokenizer]
    patterns: Sequence[str]
    bpe_text: Sequence[str]  # what the rival `bpe` is trained on
    keep_bpe: StoragePath | None

    @classmethod
    def of(cls, against: Any, patterns: Any, bpe_text: Any, keep_bpe: PathLike | None) -> "Rivals":
        """Gather the rivals. Each of the first three arguments is None, one thing or several."""
        is_one = isinstance(against, str | os.PathLike | Tokenizer)
        kept = None if keep_bpe is None else as_path(keep_bpe)
        rivals = [against] if is_one else list(against or ())
        return cls(rivals, names_of(patterns), names_of(bpe_text), kept)

    def __post_init__(self) -> None:
        if (self.bpe_text or self.keep_bpe) and BPE not in self.against:
            raise InputError("--bpe-text and --keep-bpe are for --against bpe: add that")
        if self.keep_bpe:
            check_file(self.keep_bpe, Output.BPE)


def run_evaluation(
    vocab: PathLike | Tokenizer,
    inputs: Sequence[str] | InMemory,
    rivals: Rivals,
    by: str | None,
    parity: PathLike | None,
    settings: Settings,
    session: Any = None,
) -> Evaluation:
    """Evaluate the vocabulary.

    It runs on threads, unless there is a session, a master or a server.
    """
    if not (inputs or settings.sources or parity is not None):
        raise InputError("there is no input: name a file, folder, glob or URI")
    manifest = with_provenance(vocab)[1].manifest
    plans = [] if isinstance(inputs, InMemory) else _plans(inputs, settings, by)
    parallel = None if parity is None else read_parallel(parity)
    make_bpe = _bpe(manifest, rivals, plans, settings.reading) if BPE in rivals.against else None
    contenders = open_contenders(vocab, rivals.against, rivals.patterns, make_bpe)
    trained_on = _training_files(manifest)
    are_trained_on = [not trained_on.isdisjoint(_files_of([plan])) for plan in plans]
    resources = settings.resources
    is_named = bool(resources.master or resources.remote or os.environ.get("SPARK_REMOTE"))
    with open_engine(replace(resources, spark=resources.spark and is_named), session) as engine:
        corpora = [engine.read_files(plan, cache=False) for plan in plans]
        if isinstance(inputs, InMemory):
            corpora = [inputs.open(engine, settings, in_parts=False, by=by)]
        mapper, texts = partial(_measure_task, engine.share(contenders)), []
        for corpus, is_trained_on in zip(corpora, are_trained_on or [False], strict=False):
            name = corpus.sources[0].name
            (groups,) = corpus.map_reduce(f"evaluating {name}", mapper, _add_up, 1)
            texts.append(Text(name, groups, is_trained_on))
    if by is not None and texts and all(list(text.groups) == [None] for text in texts):
        raise InputError(f"no document has a value in {by!r}: name another column with --by")
    costs = Parity.measure(str(parity), parallel, contenders) if parallel else None
    evaluation = Evaluation(contenders, texts, by, costs)
    for verdict in evaluation.verdicts:
        if verdict.is_loss:
            log.warning(verdict.line)
    return evaluation


def draw_report(evaluation: Evaluation, file: StoragePath) -> None:
    from cnfmce._evaluation.report.html import html_report  # matplotlib takes a second

    log.info(f"drawing {file}")
    write_report(file, html_report(evaluation))


def _plans(inputs: Sequence[str], settings: Settings, by: str | None) -> list[Plan]:
    plans = [prepare_corpus([source], in_parts=False) for source in settings.sources]
    plans += prepare_each(inputs, settings.reading)
    return plans if by is None else [plan.grouped_by(by) for plan in plans]


def _bpe(
    manifest: Mapping[str, Any], rivals: Rivals, heldout: list[Plan], reading: Reading
) -> BpeOnMixture:
    trained_with = manifest.get("settings", {})
    sources = _bpe_sources(manifest, rivals.bpe_text, reading)
    for source in sources:
        where = ", ".join(source.paths[:3])
        log.info(f"the BPE reads {where} (weight {source.weight}, sample {source.sample:g})")
    try:
        plan = prepare_corpus(sources, in_parts=True)
    except InputError as error:
        raise InputError(
            f"the BPE's text: {error}.\nTo read other text, {_NAME_THE_TEXT}"
        ) from None
    if shared := _files_of([plan]) & _files_of(heldout):
        log.warning(
            f"the BPE is trained on {min(shared)}, which it is also measured on: "
            "that flatters it, unless the vocabulary was trained on it too"
        )
    mixture = [] if rivals.bpe_text else manifest.get("mixture", [])
    weights = {(entry["source"], entry["group"]): entry["weight"] for entry in mixture}
    if grouped := {source for source, group in weights if group is not None}:
        log.info(f"the BPE weighs each value of {trained_with['by']!r} as the vocabulary did")
        choices = zip(sources, plan.grouped_by(trained_with["by"]).files, plan.files, strict=True)
        files = (groups if source.name in grouped else whole for source, groups, whole in choices)
        plan = replace(plan, files=tuple(files))
    return BpeOnMixture(plan, weights, trained_with.get("keep_secrets", False), rivals.keep_bpe)


def _bpe_sources(
    manifest: Mapping[str, Any], names: Sequence[str], reading: Reading
) -> Sequence[Source]:
    """Return the text that is named, the sources of a settings file, or the vocabulary's own."""
    files = [name for name in names if name.lower().endswith(".toml")]
    sources = [source for file in files for source in make_settings(file).sources_with(None)]
    if texts := [name for name in names if name not in files]:
        sources.append(Source("BPE text", locations_of(texts), reading))
    if sources:
        return sources
    recorded = manifest.get("sources", [])
    if not recorded or not all(source["paths"] for source in recorded):
        raise InputError(f"--against bpe needs text to train on: {_NAME_THE_TEXT}")
    tables = [
        {name: source[name] for name in ("name", "paths", "weight", "sample")}
        | {name: source["reading"].get(name) for name in declared(Reading)}
        for source in recorded
    ]
    return make_settings(sources=tables).sources


def _training_files(manifest: Mapping[str, Any]) -> set[str]:
    sources = manifest.get("sources", [])
    paths = (file["path"] for source in sources for file in source.get("files", []))
    return {path if has_scheme(path) else os.path.realpath(path) for path in paths}


def _files_of(plans: list[Plan]) -> set[str]:
    return {section.file.path.real().location for plan in plans for section in plan.sections}


def _measure_task(
    contenders: Callable[[], list[Contender]], batches: Iterator[Batch]
) -> Iterator[tuple[int, bytes]]:
    for group_and_measurement in measure_groups(contenders(), batches).items():
        yield 0, pickle.dumps(group_and_measurement)


def _add_up(blobs: Iterator[Bytes]) -> Groups:
    return add_up(pickle.loads(blob.data) for blob in blobs)
