"""The HTML report of an evaluation."""

import codecs
from typing import Any

import numpy as np

from cnfmce._base.strings import Integers
from cnfmce._evaluation.metrics import NO_GROUP, Evaluation, Text
from cnfmce._evaluation.report.charts import COLOURS, Points, bar_chart, dot_chart, line_chart
from cnfmce._evaluation.report.columns import COMPRESSION, NAMES, RISKS
from cnfmce._evaluation.report.page import render
from cnfmce._evaluation.rivals.contenders import Contender

_LONGEST_CHARTED = 32
_RANKS_CHARTED = 120


def html_report(evaluation: Evaluation) -> str:
    contenders, texts = evaluation.contenders, evaluation.texts
    parity = evaluation.parity
    short = [text.name.rstrip("/").rpartition("/")[2] for text in texts]
    names = short if len(set(short)) == len(texts) else [text.name for text in texts]
    groups = {
        name if evaluation.by is None else f"{name}: {group or NO_GROUP}": text.groups[group]
        for name, text in zip(names, texts, strict=True)
        for group in text.group_names
    }
    compression = {
        name: [group.bytes / max(group.tokens_of(contender), 1) for contender in contenders]
        for name, group in groups.items()
    }
    return render(
        "cnfmce._evaluation.report",
        names=[contender.name for contender in contenders],
        colours=COLOURS,
        verdicts=evaluation.verdicts,
        columns=[column for column in NAMES + COMPRESSION + RISKS if column.meaning],
        parity=parity,
        costs=parity and dot_chart(f"tokens, over those of {parity.reference}", parity.costs),
        compression=compression and bar_chart(compression),
        sections=[_section(evaluation, text) for text in texts],
    )


def _section(evaluation: Evaluation, text: Text) -> dict[str, Any]:
    contenders = evaluation.contenders
    lengths = [_lengths(contender, text.total.uses_of(contender)) for contender in contenders]
    ranks = [_ranks(text.total.uses_of(contender)) for contender in contenders]
    bytes_label = f"bytes (the last is {_LONGEST_CHARTED} or more)"
    return {
        "title": text.title,
        "tables": evaluation.tables_of(text),
        "lengths": line_chart(bytes_label, "% of tokens", lengths),
        "ranks": line_chart("rank", "uses", ranks, "log"),
        "passages": [_passage(contender, text.passage) for contender in contenders],
    }


def _lengths(contender: Contender, uses: Integers) -> Points:
    lengths = np.minimum(contender.tokens.lengths, _LONGEST_CHARTED)
    shares = 100 * np.bincount(lengths, uses, _LONGEST_CHARTED + 1) / max(uses.sum(), 1)
    return list(enumerate(shares.tolist()))[1:]


def _ranks(uses: Integers) -> Points:
    falling = np.sort(uses[uses > 0])[::-1]
    if not len(falling):
        return []
    ranks = np.unique(np.geomspace(1, len(falling), _RANKS_CHARTED).astype(int))
    return [(rank, falling[rank - 1]) for rank in ranks.tolist()]


def _passage(contender: Contender, passage: str) -> list[tuple[int, list[str]]]:
    """Return each id with its lines.

    A character that spans several tokens goes to the last of them.
    """
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    ids = contender.encode(passage.encode())
    return [(id, decoder.decode(contender.tokens[id]).split("\n")) for id in ids]
