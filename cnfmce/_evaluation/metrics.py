"""From measurements to the figures that docs/reference/evaluation.md defines."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import add
from typing import Any

import numpy as np

from cnfmce._base.strings import Integers
from cnfmce._base.text import printable
from cnfmce._evaluation.assumptions import Probes
from cnfmce._evaluation.measuring import Groups, Measurement, Score
from cnfmce._evaluation.parity import Parity
from cnfmce._evaluation.report.columns import COMPRESSION, NAMES, RISKS, Column
from cnfmce._evaluation.report.tables import Table, Verdict, compared, table_cell
from cnfmce._evaluation.rivals.contenders import MCE, Contender
from cnfmce._mce.units import is_phrase
from cnfmce._vocabulary.vocabulary import CURRENT_UNICODE

RENYI_ORDER = 2.5
_TWO_WORDS = re.compile(rb"\S\s+\S")
_LAST_ASCII = 0x7F
_PASSAGE_CHARACTERS, _PASSAGE_LINES = 360, 14
NO_GROUP = "(none)"


@dataclass(frozen=True)
class Text:
    """This holds one input, and what was measured on each group of its documents."""

    name: str
    groups: Groups
    is_trained_on: bool  # the vocabulary's manifest names one of its files

    @property
    def label(self) -> str:
        return printable(self.name) + (" (trained on)" if self.is_trained_on else "")

    @cached_property
    def total(self) -> Measurement:
        return reduce(add, self.groups.values())

    @property
    def passage(self) -> str:
        start = self.total.opening[-1].decode(errors="ignore")[:_PASSAGE_CHARACTERS]
        return "".join(start.splitlines(keepends=True)[:_PASSAGE_LINES])

    @property
    def group_names(self) -> list[str | None]:
        return sorted(self.groups, key=lambda name: (name is None, name))

    @property
    def title(self) -> str:
        size = self.total
        return f"{self.label}: {size.documents:,} documents, {size.bytes:,} bytes"


@dataclass(frozen=True)
class Evaluation:
    contenders: list[Contender]  # the first is the one that is judged
    texts: list[Text]
    by: str | None  # the column that groups the documents
    parity: Parity | None

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        return [
            row
            for text in self.texts
            for group in text.group_names
            for row in self._rows_of(text, group)
        ] + (self.parity.rows if self.parity else [])

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """Give a verdict for each input and rival, and for each group that the rival wins."""
        found = self.parity.verdicts if self.parity else []
        for text in self.texts:
            ours, name = text.total.tokens_of(self.contenders[0]), text.label
            if len(self.contenders) == 1:
                found.append(Verdict(f"{name}: {text.total.bytes / ours:.2f} bytes per token"))
            for rival in self.contenders[1:]:
                found.append(self._verdict(name, text.total, rival))
                for group in text.group_names if len(text.groups) > 1 else ():
                    where = f"{name}, {printable(group or NO_GROUP)}"
                    verdict = self._verdict(where, text.groups[group], rival)
                    found += [verdict] if verdict.is_loss else []
        return found

    def _verdict(self, where: str, measured: Measurement, rival: Contender) -> Verdict:
        ours, theirs = measured.tokens_of(self.contenders[0]), measured.tokens_of(rival)
        return Verdict(f"{where}: {compared(ours, theirs)} {printable(rival.name)}", ours > theirs)

    def tables_of(self, text: Text) -> list[Table]:
        """Make a table of compression, and one of what may go wrong."""
        names: tuple[Column, ...] = NAMES
        rows = [row for row in self.rows if row["input"] == text.name and "language" not in row]
        if self.by:
            names = (Column(table_cell(f"by {self.by}"), "group"), *names)
            rows = [row | {"group": row["group"] or NO_GROUP} for row in rows]
        return [Table(_cells(names + shown, rows), len(names)) for shown in (COMPRESSION, RISKS)]

    def _rows_of(self, text: Text, group: str | None) -> Iterator[dict[str, Any]]:
        measured = text.groups[group]
        ours, probes = measured.scores[self.contenders[0].name, MCE], Probes(measured.excerpts)
        where = {"input": text.name, "group": group} if self.by else {"input": text.name}
        for contender in self.contenders:
            for encoder in contender.encoders:
                score = measured.scores[contender.name, encoder]
                failures = probes.failures(
                    partial(contender.encode, encoder=encoder), contender.tokens
                )
                yield {
                    **where,
                    "tokenizer": contender.name,
                    "encoder": encoder,
                    **_figures(contender, measured, score, ours.tokens),
                    **failures._asdict(),
                    "trained_on": text.is_trained_on,
                }


def _cells(columns: Sequence[Column], rows: list[dict[str, Any]]) -> list[list[str]]:
    cells = [[table_cell(row[column.figure], column.style) for column in columns] for row in rows]
    return [[column.heading for column in columns], *cells]


def _figures(contender: Contender, text: Measurement, score: Score, ours: int) -> dict[str, Any]:
    tokens, used = max(score.tokens, 1), np.flatnonzero(score.uses)
    pieces, uses = contender.tokens.take(used), score.uses[used]
    is_multi_word = np.fromiter((bool(_TWO_WORDS.search(piece)) for piece in pieces), bool)
    max_digits = contender.vocabulary.max_digits if contender.vocabulary else 3
    is_fallback = np.fromiter((len(p) == 1 and p[0] > _LAST_ASCII for p in pieces), bool)
    return {
        "documents": text.documents,
        "bytes": text.bytes,
        "characters": text.characters,
        "tokens": score.tokens,
        "bytes_per_token": text.bytes / tokens,
        "chars_per_token": text.characters / tokens,
        "tokens_per_1000_chars": 1000 * score.tokens / text.characters,
        "gain": score.tokens / ours - 1,
        "vocab_size": len(score.uses),
        "vocab_used": len(used) / len(score.uses),
        "single_byte_share": int(uses[pieces.lengths == 1].sum()) / tokens,
        "multi_word_share": int(uses[is_multi_word].sum()) / tokens,
        "phrase_share": int(uses[is_phrase(pieces, CURRENT_UNICODE, max_digits)].sum()) / tokens,
        "renyi_efficiency": renyi_efficiency(uses, len(score.uses)),
        "byte_agreement": score.agreed_bytes / text.bytes if len(contender.encoders) == 2 else None,
        "round_trips": score.failures == 0,
        "byte_fallback_share": int(uses[is_fallback].sum()) / tokens,
        "torn_words": 1000 * score.torn_words / text.words if text.words else None,
        "indent_tokens": len(score.indent_tokens) or None,
        "operators_alone": score.lone_operators / score.operators if score.operators else None,
    }


def renyi_efficiency(uses: Integers, vocab_size: int) -> float:
    if np.count_nonzero(uses) < 2:
        return 0.0
    entropy = math.log(np.sum((uses / uses.sum()) ** RENYI_ORDER)) / (1 - RENYI_ORDER)
    return entropy / math.log(vocab_size)
