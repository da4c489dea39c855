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
_COUNTERS = ("bad", "not_text", "unread", "not_named")


def describe_skipped(reasons: dict[str, str]) -> list[str]:
    """Make a line for each reason for which files were skipped."""
    by_reason = defaultdict(list)
    for path, reason in reasons.items():
        by_reason[reason].append(path)
    lines = []
    for reason, paths in sorted(by_reason.items()):
        shown = paths if len(paths) <= _EXAMPLES else [*paths[:_EXAMPLES], "..."]
        lines.append(f"files skipped ({reason}): {len(paths):,} ({', '.join(shown)})")
    return lines


def check_unread(source: Source, unread: Counter[str], text_bytes: float) -> None:
    """Refuse a source whose unread fields hold more bytes of prose than are read."""
    if unread.total() > text_bytes:
        names = ", ".join(repr(name) for name, _ in (+unread).most_common(_EXAMPLES))
        raise InputError(
            f"{source.name}: most of the text is in fields that are not read: {names} (about "
            f"{unread.total():,} bytes, against {text_bytes:,.0f} that are read).\n"
            "Name each field that you want with --text-column, even if it is only one"
        )


def describe_unread(fields: Sequence[str]) -> str:
    listed = ", ".join(fields[:_EXAMPLES])
    return f"fields not read, which may hold text: {listed} (see --text-column)"


@dataclass
class ReadStatistics:
    """This counts what was read and skipped in one source, or in some of its sections."""

    documents: int = 0
    parts: int = 0  # documents as training counts them, after the large ones are divided
    bytes: int = 0
    empty: int = 0
    not_sampled: int = 0
    bad: Counter[str] = field(default_factory=Counter)
    bad_bytes: int = 0
    record_bytes: int = 0  # of JSON and CSV as they are stored, which is how their bad ones count
    unread: Counter[str] = field(default_factory=Counter)  # bytes of prose, by field: an estimate
    not_text: Counter[str] = field(default_factory=Counter)  # parts of records, by their type
    not_named: Counter[str] = field(default_factory=Counter)  # chats, by a field that is left out
    examples: list[str] = field(default_factory=list)
    skipped_files: dict[str, str] = field(default_factory=dict)  # of those that a task probed

    def reject(self, where: object, reason: str, size: int) -> None:
        self.bad[reason.partition(" (")[0]] += 1  # without the details of this record
        self.bad_bytes += size
        if len(self.examples) < _EXAMPLES:
            self.examples.append(f"{where}: {reason}")

    def __add__(self, other: ReadStatistics) -> ReadStatistics:
        sums = {
            name: value | getattr(other, name)
            if name == "skipped_files"
            else value + getattr(other, name)
            for name, value in vars(self).items()
        }
        return ReadStatistics(**sums | {"examples": sums["examples"][:_EXAMPLES]})

    def check(self, source: Source) -> None:
        """Refuse a whole source with too many bad records, or with most of its prose unread."""
        bad, limit = self.bad.total(), source.reading.max_bad_records
        limit = DEFAULT_BAD_SHARE if limit is None else limit
        records = self.parts + self.empty + self.not_sampled + bad
        text_bytes = self.bytes / (source.sample or 1)
        all_bytes = max(self.record_bytes, round(text_bytes) + self.bad_bytes)
        if isinstance(limit, int):
            allowed, is_past = f"{limit:,}", bad > limit
        else:
            allowed = f"{100 * limit:g}%"
            is_past = bad > limit * records or self.bad_bytes > limit * all_bytes
        if is_past:
            raise InputError(
                f"{bad:,} of {records:,} records are bad, with {self.bad_bytes:,} of {all_bytes:,} "
                f"bytes, which is past --max-bad-records ({allowed}): "
                f"{'; '.join(self.examples[:3])}.\n"
                f"Mend them, or raise the limit; if a file is not UTF-8, {ENCODING_HINT}"
            )
        check_unread(source, self.unread, text_bytes)

    def skipped(self) -> list[str]:
        """Make a line for each kind of record that gave no document."""
        lines = [f"null or empty records skipped: {self.empty:,}"] if self.empty else []
        if self.bad:
            lines.append(f"bad records skipped: {self.bad.total():,} ({'; '.join(self.examples)})")
        if self.not_text:
            types = ", ".join(f"{count:,} {kind}" for kind, count in self.not_text.most_common())
            lines.append(f"parts of records skipped, since they are not text: {types}")
        if self.not_named:
            lines.append(describe_unread([name for name, _ in self.not_named.most_common()]))
        return lines + describe_skipped(self.skipped_files)

    def to_json(self) -> dict[str, Any]:
        values = vars(self) | {name: dict(getattr(self, name)) for name in _COUNTERS}
        rare = ("skipped_files", "not_text", "bad_bytes", "record_bytes", "unread", "not_named")
        return {name: value for name, value in values.items() if value or name not in rare}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> ReadStatistics:
        counters: dict[str, Any] = {name: Counter(values.get(name)) for name in _COUNTERS}
        return cls(**values | counters)
