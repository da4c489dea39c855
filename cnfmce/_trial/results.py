"""From the scores of runs to the figures that docs/reference/trial.md defines."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cnfmce._evaluation.report.tables import table_cell
from cnfmce._trial.arms import Arm, Budget

_KILOBYTE = 1000
CONFIDENCE = 0.95


@dataclass
class Scores:
    """This holds the scores of one run on one held-out text."""

    equal_compute: float = 0.0  # bits per byte
    equal_bytes: float = 0.0
    cut: float | None = None  # extra bits for a prompt
    healed: float | None = None
    curve: dict[int, float] = field(default_factory=dict)  # bits per byte, by step


class Change(NamedTuple):
    """This is a change in bits per byte, as a share of the baseline's. Lower is better."""

    share: float
    interval: list[float] | None  # if there are several seeds

    @classmethod
    def of(cls, ours: Sequence[float], baseline: Sequence[float]) -> "Change":
        """Compare two arms by Student's t-test, paired by seed."""
        from scipy.stats import ttest_rel

        scale = statistics.fmean(baseline)
        share = statistics.fmean(ours) / scale - 1
        if len(ours) == 1:
            return cls(share, None)
        if ours == baseline:  # for which the test has no answer
            return cls(share, [share, share])
        ends = ttest_rel(ours, baseline).confidence_interval(CONFIDENCE)
        return cls(share, [float(end) / scale for end in ends])

    @property
    def verdict(self) -> str:
        if self.interval is None:
            return "tie" if self.share == 0 else "unknown"
        low, high = self.interval
        return "better" if high < 0 else "worse" if low > 0 else "tie"


@dataclass(frozen=True)
class Result:
    """This holds one arm on one held-out text, with its scores for each seed."""

    arm: Arm
    heldout: str
    budget: Budget
    scores: list[Scores]

    def row(self, baseline: "Result") -> dict[str, Any]:
        arm, text = self.arm, self.arm.heldout[self.heldout]
        bytes_per_token, stops = text.windows.bytes_per_token, arm.stops(self.budget)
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
        change = Change.of(by_seed, [getattr(scores, stop) for scores in baseline.scores])
        return {
            "bits_per_byte": statistics.fmean(by_seed),
            "spread": statistics.stdev(by_seed) if by_seed[1:] else None,
            "by_seed": by_seed,
            "change": change.share,
            "change_interval": change.interval,
            "verdict": "baseline" if self is baseline else change.verdict,
            **self._spent(steps),
        }

    def _spent(self, steps: int) -> dict[str, Any]:
        windows = int(steps * self.arm.windows_per_step(self.budget))
        return {
            "training_steps": steps,
            "training_bytes": windows * self.arm.size.context_bytes,
            "training_tokens": round(windows * self.arm.tokens_per_window),
            "training_flops": windows * self.arm.flops_per_window,
        }


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None


def duration(seconds: float) -> str:
    minutes = math.ceil(seconds / 60)
    return f"{minutes} min" if minutes < 120 else f"{minutes / 60:.1f} hours"


def by_heldout(rows: list[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    """Group the rows by their held-out text, under a title for each."""
    groups: dict[str, list[dict[str, Any]]] = {}
    for row in rows:
        groups.setdefault(f"{row['heldout']}: {row['heldout_bytes']:,} bytes", []).append(row)
    return groups


def label(row: dict[str, Any]) -> str:
    name: str = row["tokenizer"]
    return f"{name}, dropout {row['dropout']:g}" if row["dropout"] else name


def table_of(rows: list[dict[str, Any]]) -> list[list[str]]:
    """Return the headings, and the rows as people read them."""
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
    return [f"{figures['bits_per_byte']:.3f}", against_baseline(figures)]


def against_baseline(figures: dict[str, Any]) -> str:
    """Format a comparison, such as `+1.2% (+0.9% to +1.5%) worse`."""
    if figures["verdict"] == "baseline":
        return "baseline"
    ends = figures["change_interval"]
    interval = f" ({ends[0]:+.1%} to {ends[1]:+.1%})" if ends else ""
    return f"{figures['change']:+.1%}{interval} {figures['verdict']}"
