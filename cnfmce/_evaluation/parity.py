"""What the same content costs in each language, on parallel text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cnfmce._base.strings import Integers
from cnfmce._base.text import printable
from cnfmce._evaluation.report.tables import Table, Verdict, compared, table_cell
from cnfmce._evaluation.rivals.contenders import Contender

_ENGLISH = re.compile(r"(en|eng|english)([-_].*)?", re.IGNORECASE)


@dataclass(frozen=True)
class Parity:
    """Each contender runs under its own encoder, and the first is the one that is judged."""

    name: str  # of the parallel text
    contenders: Sequence[Contender]
    reference: str  # the language that costs 1
    tokens: Mapping[str, Integers]  # of each contender, by language, from our cheapest up

    @classmethod
    def measure(
        cls, name: str, texts: Mapping[str, list[bytes]], contenders: Sequence[Contender]
    ) -> "Parity":
        tokens = {
            language: np.array([sum(len(one.encode(text)) for text in some) for one in contenders])
            for language, some in texts.items()
        }
        reference = next(filter(_ENGLISH.fullmatch, texts), next(iter(texts)))
        return cls(name, contenders, reference, dict(sorted(tokens.items(), key=lambda t: t[1][0])))

    @property
    def title(self) -> str:
        return printable(
            f"{self.name}: the same text in {len(self.tokens)} languages, where "
            f"{self.reference} costs 1"
        )

    @property
    def costs(self) -> dict[str, list[float]]:
        unit = np.maximum(self.tokens[self.reference], 1)
        return {language: (tokens / unit).tolist() for language, tokens in self.tokens.items()}

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [
            {
                "input": self.name,
                "language": language,
                "tokenizer": contender.name,
                "encoder": contender.encoders[0],
                "tokens": int(self.tokens[language][at]),
                "relative_cost": costs[at],
                "gini": self._gini(at),
                "worst_language": self._worst(at),
            }
            for language, costs in self.costs.items()
            for at, contender in enumerate(self.contenders)
        ]

    @property
    def verdicts(self) -> list[Verdict]:
        """Give our Gini, and for each rival its own and the language in which we do worst."""
        worst = self._worst(0)
        cost = f"{worst} costs most, {self.costs[worst][0]:.2f} times {self.reference}"
        found = [Verdict(printable(f"{self.name}: a Gini of {self._gini(0):.3f}; {cost}"))]
        totals = np.sum([*self.tokens.values()], axis=0)
        for at, rival in enumerate(self.contenders[1:], 1):
            line = f"{compared(totals[0], totals[at])} {rival.name} (Gini {self._gini(at):.3f})"
            ratios = {name: tokens[0] / max(tokens[at], 1) for name, tokens in self.tokens.items()}
            if lost := [name for name, ratio in ratios.items() if ratio > 1]:
                worst = max(lost, key=ratios.__getitem__)
                line += f"; more in {len(lost)} of {len(ratios)} languages"
                line += f", by up to {ratios[worst] - 1:.1%} in {worst}"
            found.append(Verdict(printable(f"{self.name}: {line}"), bool(lost)))
        return found

    @property
    def table(self) -> Table:
        headings, totals, ginis, worst = ["language"], ["all"], ["Gini"], ["worst"]
        rows = {language: [table_cell(language)] for language in self.tokens}
        for at, contender in enumerate(self.contenders):
            headings += [f"{table_cell(contender.name)} {figure}" for figure in ("tokens", "cost")]
            for language, costs in self.costs.items():
                rows[language] += [f"{self.tokens[language][at]:,}", f"{costs[at]:.2f}"]
            totals += [f"{sum(self._tokens_of(at)):,}", ""]
            ginis += ["", f"{self._gini(at):.3f}"]
            worst += ["", table_cell(self._worst(at))]
        return Table([headings, *rows.values(), totals, ginis, worst], 1)

    def _tokens_of(self, contender: int) -> list[int]:
        return [int(tokens[contender]) for tokens in self.tokens.values()]

    def _worst(self, contender: int) -> str:
        return max(self.tokens, key=lambda language: self.tokens[language][contender])

    def _gini(self, contender: int) -> float:
        """Return the mean difference between two languages' tokens, over twice their mean."""
        tokens = self._tokens_of(contender)
        differences = np.abs(np.subtract.outer(tokens, tokens))
        return float(differences.sum() / (2 * len(tokens) * max(sum(tokens), 1)))
