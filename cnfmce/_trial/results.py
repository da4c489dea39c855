"""From the scores of runs to the figures that docs/reference/trial.md defines."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cnfmce._evaluation.report.tables import table_cell
from cnfmce._trial.arms import Arm, Budget

_KILOBYTE = 1000


@dataclass
class Scores:
    """One run on one held-out text."""

    equal_compute: float = 0.0  # bits per byte
    equal_bytes: float = 0.0
    cut: float | None = None  # extra bits for a prompt
    healed: float | None = None
    curve: dict[int, float] = field(default_factory=dict)  # bits per byte, by step


class Mean(NamedTuple):
    value: float
    spread: float | None  # the standard deviation over seeds, if there are several

    @classmethod
    def of(cls, values: Sequence[float]) -> "Mean":
        return cls(statistics.fmean(values), statistics.stdev(values) if values[1:] else None)

    def verdict(self, baseline: "Mean") -> str:
        """Lower is better. It is a tie when the two spreads overlap."""
        difference = self.value - baseline.value
        if self.spread is None or baseline.spread is None:
            return "tie" if difference == 0 else "unknown"
        if abs(difference) <= self.spread + baseline.spread:
            return "tie"
        return "better" if difference < 0 else "worse"


@dataclass(frozen=True)
class Result:
    """One arm on one held-out text, with its scores for each seed."""

    arm: Arm
    heldout: str
    scores: list[Scores]

    def row(self, baseline: "Result", budget: Budget) -> dict[str, Any]:
        arm, text = self.arm, self.arm.heldout[self.heldout]
        bytes_per_token, stops = text.windows.bytes_per_token, arm.stops(budget)
        flops_per_token = arm.size.forward_flops(arm.vocab_size, bytes_per_token)
        return {
            "heldout": self.heldout,
            "tokenizer": arm.name,
            "vocab_size": arm.vocab_size,
            "dropout": arm.dropout,
            **self._comparison("equal_compute", baseline, stops.equal_compute),
            "equal_bytes": self._comparison("equal_bytes", baseline, stops.equal_bytes),
            "heldout_bytes": int(text.windows.sizes.sum()),
            "heldout_tokens": len(text.windows.ids),
            "bytes_per_token": bytes_per_token,
            "flops_per_kilobyte": flops_per_token * _KILOBYTE / bytes_per_token,
            "prompts": len(text.prompts),
            "cut_prompt_bits": _mean([scores.cut for scores in self.scores]),
            "healed_prompt_bits": _mean([scores.healed for scores in self.scores]),
            "curve": [
                self._spent(step) | {"bits_per_byte": _mean([s.curve[step] for s in self.scores])}
                for step in self.scores[0].curve
            ],
        }

    def _comparison(self, stop: str, baseline: "Result", steps: int) -> dict[str, Any]:
        by_seed = [getattr(scores, stop) for scores in self.scores]
        ours, theirs = Mean.of(by_seed), Mean.of([getattr(s, stop) for s in baseline.scores])
        return {
            "bits_per_byte": ours.value,
            "spread": ours.spread,
            "by_seed": by_seed,
            "change": ours.value / theirs.value - 1,
            "verdict": "baseline" if self is baseline else ours.verdict(theirs),
            **self._spent(steps),
        }

    def _spent(self, steps: int) -> dict[str, Any]:
        return {
            "training_bytes": steps * self.arm.size.bytes_per_step,
            "training_tokens": round(steps * self.arm.tokens_per_step),
            "training_flops": steps * self.arm.flops_per_step,
        }


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None


def by_heldout(rows: list[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    """The rows of each held-out text, under a title."""
    groups: dict[str, list[dict[str, Any]]] = {}
    for row in rows:
        groups.setdefault(f"{row['heldout']}: {row['heldout_bytes']:,} bytes", []).append(row)
    return groups


def label(row: dict[str, Any]) -> str:
    name: str = row["tokenizer"]
    return f"{name}, dropout {row['dropout']:g}" if row["dropout"] else name


def table_of(rows: list[dict[str, Any]]) -> list[list[str]]:
    """The headings, and the rows as people read them."""
    headings = [
        *("tokenizer", "bytes / token", "GFLOPs / kB"),
        *("bits/byte, equal compute", "against baseline"),
        *("bits/byte, equal bytes", "against baseline"),
        *("extra bits, cut", "extra bits, healed"),
    ]
    cells = [
        [
            table_cell(label(row)),
            f"{row['bytes_per_token']:.3f}",
            f"{row['flops_per_kilobyte'] / 1e9:.3f}",
            *_comparison_cells(row),
            *_comparison_cells(row["equal_bytes"]),
            table_cell(row["cut_prompt_bits"], "z.2f"),
            table_cell(row["healed_prompt_bits"], "z.2f"),
        ]
        for row in rows
    ]
    return [headings, *cells]


def _comparison_cells(figures: dict[str, Any]) -> list[str]:
    spread = "" if figures["spread"] is None else f" ± {figures['spread']:.3f}"
    change = "" if figures["verdict"] == "baseline" else f"{figures['change']:+.1%} "
    return [f"{figures['bits_per_byte']:.3f}{spread}", change + figures["verdict"]]
