"""The account of what was read and what was not, so that no text is lost silently."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from cnfmce._base.errors import InputError
from cnfmce._base.settings import Source

DEFAULT_BAD_SHARE = 0.001
INVALID_UTF8 = "invalid UTF-8"
ENCODING_HINT = "name its encoding with --encoding, such as gb18030, shift_jis or cp1252"
_EXAMPLES = 5


def describe_skipped(reasons: dict[str, str]) -> list[str]:
    """A line for each reason for which files were skipped."""
    by_reason = defaultdict(list)
    for path, reason in reasons.items():
        by_reason[reason].append(path)
    lines = []
    for reason, paths in sorted(by_reason.items()):
        shown = paths if len(paths) <= _EXAMPLES else [*paths[:_EXAMPLES], "..."]
        lines.append(f"files skipped ({reason}): {len(paths):,} ({', '.join(shown)})")
    return lines


def describe_unread(fields: Sequence[str]) -> str:
    listed = ", ".join(fields[:_EXAMPLES])
    return f"fields not read, which may hold text: {listed} (see --text-column)"


@dataclass
class ReadStatistics:
    """Of one source, or of some of its splits."""

    documents: int = 0
    parts: int = 0  # documents as training counts them, after the large ones are cut
    bytes: int = 0
    empty: int = 0
    not_sampled: int = 0
    bad: Counter[str] = field(default_factory=Counter)
    not_text: Counter[str] = field(default_factory=Counter)  # parts of records, by their type
    examples: list[str] = field(default_factory=list)
    skipped_files: dict[str, str] = field(default_factory=dict)  # of those that a task probed

    def reject(self, where: object, reason: str) -> None:
        self.bad[reason] += 1
        if len(self.examples) < _EXAMPLES:
            self.examples.append(f"{where}: {reason}")

    def __add__(self, other: ReadStatistics) -> ReadStatistics:
        return ReadStatistics(
            self.documents + other.documents,
            self.parts + other.parts,
            self.bytes + other.bytes,
            self.empty + other.empty,
            self.not_sampled + other.not_sampled,
            self.bad + other.bad,
            self.not_text + other.not_text,
            (self.examples + other.examples)[:_EXAMPLES],
            self.skipped_files | other.skipped_files,
        )

    def check(self, source: Source) -> None:
        """Refuse a whole source that has more bad records than it may."""
        bad, limit = self.bad.total(), source.reading.max_bad_records
        records = self.parts + self.empty + self.not_sampled + bad
        limit = DEFAULT_BAD_SHARE if limit is None else limit
        if bad > (limit if isinstance(limit, int) else limit * records):
            allowed = f"{limit:,}" if isinstance(limit, int) else f"{100 * limit:g}%"
            cure = "Mend them, or raise the limit"
            if INVALID_UTF8 in self.bad:
                cure += f"; if a file is not UTF-8, {ENCODING_HINT}"
            raise InputError(
                f"{bad:,} of {records:,} records are bad, which is past --max-bad-records "
                f"({allowed}): {'; '.join(self.examples[:3])}.\n{cure}"
            )

    def skipped(self) -> list[str]:
        """A line for each kind of record that gave no document."""
        lines = [f"null or empty records skipped: {self.empty:,}"] if self.empty else []
        if self.bad:
            lines.append(f"bad records skipped: {self.bad.total():,} ({'; '.join(self.examples)})")
        if self.not_text:
            types = ", ".join(f"{count:,} {kind}" for kind, count in self.not_text.most_common())
            lines.append(f"parts of records skipped, since they are not text: {types}")
        return lines + describe_skipped(self.skipped_files)

    def to_json(self) -> dict[str, Any]:
        values = {**vars(self), "bad": dict(self.bad), "not_text": dict(self.not_text)}
        rare = ("skipped_files", "not_text")
        return {name: value for name, value in values.items() if value or name not in rare}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> ReadStatistics:
        counters: dict[str, Any] = {name: Counter(values.get(name)) for name in ("bad", "not_text")}
        return cls(**values | counters)
