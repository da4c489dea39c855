"""From measurements to the figures that docs/reference/evaluation.md defines."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from cnfmce._base.strings import Integers
from cnfmce._base.text import printable
from cnfmce._evaluation.baselines import MCE, Baseline
from cnfmce._evaluation.measuring import Measurement, Score
from cnfmce._evaluation.tables import table_cell

RENYI_ORDER = 2.5
_TWO_WORDS = re.compile(rb"\S\s+\S")
_COLUMNS = {  # heading: (figure, format)
    "tokenizer": ("tokenizer", ""),
    "encoder": ("encoder", ""),
    "bytes / token": ("bytes_per_token", ".3f"),
    "chars / token": ("chars_per_token", ".3f"),
    "tokens / 1k chars": ("tokens_per_1000_chars", ".1f"),
    "our gain": ("gain", "+.1%"),
    "vocab used": ("vocab_used", ".1%"),
    "single byte": ("single_byte_share", ".1%"),
    "multi word": ("multi_word_share", ".1%"),
    "Rényi": ("renyi_efficiency", ".3f"),
    "agrees": ("byte_agreement", ".1%"),
    "round trip": ("round_trips", ""),
}


@dataclass(frozen=True)
class Text:
    """One input, what was measured on it, and a passage from its start."""

    name: str
    measurement: Measurement
    passage: str

    @property
    def title(self) -> str:
        size = self.measurement
        return f"{printable(self.name)}: {size.documents:,} documents, {size.bytes:,} bytes"


@dataclass(frozen=True)
class Evaluation:
    baselines: list[Baseline]  # the first is the one that is judged
    texts: list[Text]

    def rows(self) -> list[dict[str, Any]]:
        return [row for text in self.texts for row in self.rows_of(text)]

    def rows_of(self, text: Text) -> list[dict[str, Any]]:
        measured = text.measurement
        ours = measured.scores[self.baselines[0].name, MCE].tokens
        return [
            {"input": text.name, "tokenizer": baseline.name, "encoder": encoder}
            | _figures(baseline, measured, measured.scores[baseline.name, encoder], ours)
            for baseline in self.baselines
            for encoder in baseline.encoders
        ]

    def table_of(self, text: Text) -> list[list[str]]:
        """The headings, and the rows as people read them."""
        cells = [
            [table_cell(row[figure], style) for figure, style in _COLUMNS.values()]
            for row in self.rows_of(text)
        ]
        return [list(_COLUMNS), *cells]


def _figures(baseline: Baseline, text: Measurement, score: Score, ours: int) -> dict[str, Any]:
    tokens, used = max(score.tokens, 1), np.flatnonzero(score.uses)
    pieces, uses = baseline.tokens.take(used), score.uses[used]
    is_multi_word = np.fromiter((bool(_TWO_WORDS.search(piece)) for piece in pieces), bool)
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
        "renyi_efficiency": renyi_efficiency(uses, len(score.uses)),
        "byte_agreement": score.agreed_bytes / text.bytes if len(baseline.encoders) == 2 else None,
        "round_trips": score.failures == 0,
    }


def renyi_efficiency(uses: Integers, vocab_size: int) -> float:
    if np.count_nonzero(uses) < 2:
        return 0.0
    entropy = math.log(np.sum((uses / uses.sum()) ** RENYI_ORDER)) / (1 - RENYI_ORDER)
    return entropy / math.log(vocab_size)
