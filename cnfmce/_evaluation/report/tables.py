"""The tables and verdicts that the terminal and the reports show."""

from typing import NamedTuple

from cnfmce._base.text import printable

_STARTS_OF_FORMULAS = ("=", "+", "-", "@")


class Table(NamedTuple):
    cells: list[list[str]]  # the headings, and the rows as people read them
    name_columns: int  # how many of the first columns hold names rather than figures


class Verdict(NamedTuple):
    line: str
    is_loss: bool = False


def compared(ours: int, theirs: int) -> str:
    """Say how two numbers of tokens compare, up to the rival's name."""
    if ours == theirs:
        return "as many tokens as"
    return (
        f"{abs(ours / max(theirs, 1) - 1):.1%} {'more' if ours > theirs else 'fewer'} tokens than"
    )


def table_cell(value: object, style: str = "") -> str:
    """Format a value for a table.

    Text that a spreadsheet would run if it were pasted there stands in brackets.
    """
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "NO"
    if isinstance(value, str) and value.startswith(_STARTS_OF_FORMULAS):
        return f"[{printable(value)}]"
    return printable(format(value, style))
