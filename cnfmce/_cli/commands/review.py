"""The inspect and diff commands."""

import json
from typing import Annotated, Any

from typer import Argument

import cnfmce
from cnfmce._base.text import printable
from cnfmce._cli.console import print_json, print_table
from cnfmce._cli.options import READING, AsJson, Inputs, Limit, Vocab, with_settings

_LONGEST_SETTING = 300  # characters
_MOST_COUNTS = 12
_COUNT = "`count` is how often a token's text occurs, and `uses` how often the encoder writes it."
_USES_FROM = {
    "text": "`uses` and `documents` are real: they were counted in the text that you gave.",
    "training": "`uses` and `documents` are estimates from the second pass over the training text.",
    "estimate": (
        "`uses`, `documents` and `weight` are estimates: a token with many may never be used.\n"
        "For real ones, give some text: cnfmce inspect VOCAB INPUT..."
    ),
}


@with_settings(READING)
def inspect(
    vocab: Vocab, inputs: Inputs = None, limit: Limit = 15, as_json: AsJson = False, **settings: Any
) -> None:
    """Show what a vocabulary is made of, and the tokens to review. With text, their real uses."""
    found = cnfmce.inspect(vocab, inputs, limit=limit, **settings)
    if as_json:
        print_json(found)
        return
    print(f"{found['vocab_size']:,} tokens, fingerprint {found['fingerprint']}\n\nSettings")
    for name, value in found["settings"].items():
        print(printable(f"  {name}: {json.dumps(value, ensure_ascii=False)[:_LONGEST_SETTING]}"))
    _print_counts("Composition", found["composition"], found["vocab_size"])
    _print_counts("Scripts", found["scripts"], found["vocab_size"])
    print("\nCommon letters that are still bytes" + ("" if found["letters_in_bytes"] else ": none"))
    for script, letters in found["letters_in_bytes"].items():
        more = " ..." if len(letters) > limit else ""
        print(f"  {script:<12}{len(letters):>10,}  {' '.join(letters[:limit])}{more}")
    if found["uses_from"]:
        print(f"\n{_COUNT}\n{_USES_FROM[found['uses_from']]}")
    for title, entries in found["review"].items():
        total = found["suspects"].get(title)
        print(f"\nReview: {title}" + ("" if total is None else f" ({total:,})"))
        _print_entries(entries)


def _print_counts(title: str, counts: dict[str, int], vocab_size: int) -> None:
    print(f"\n{title}")
    for name, count in list(counts.items())[:_MOST_COUNTS]:
        print(f"  {name:<12}{count:>10,}{count / vocab_size:>8.1%}")
    if others := list(counts.values())[_MOST_COUNTS:]:
        print(f"  {'others':<12}{sum(others):>10,}")


def _print_entries(entries: list[dict[str, Any]]) -> None:
    if entries:
        names = ["token", *(name for name in entries[0] if name != "token")]
        cells = [
            ["" if entry[name] is None else entry[name] for name in names] for entry in entries
        ]
        print_table([names, *cells])


@with_settings(READING)
def diff(
    old: Annotated[str, Argument(metavar="VOCAB", help="The one before. STORE@3 is version 3.")],
    new: Annotated[str, Argument(metavar="VOCAB", help="The one after.")],
    inputs: Inputs = None,
    limit: Limit = 10,
    as_json: AsJson = False,
    **settings: Any,
) -> None:
    """Show the tokens added, removed and renumbered, and what that does to some text."""
    found = cnfmce.diff(old, new, inputs, limit=limit, **settings)
    if as_json:
        print_json(found)
        return
    print(", ".join(f"{found[name]:,} {name}" for name in (*found["examples"], "unchanged")))
    for name, (first, second) in found["rules"].items():
        print(f"{name}: {first} -> {second}")
    for name, entries in found["examples"].items():
        if entries:
            print(f"\n{name.title()}")
            _print_entries(entries)
    for row in found["inputs"]:
        print(
            f"\n{printable(row['input'])}: {row['old_bytes_per_token']:.3f} -> "
            f"{row['new_bytes_per_token']:.3f} bytes per token ({row['change']:+.2%}); "
            f"{row['cut_differently']:.1%} of {row['bytes']:,} bytes are cut differently"
        )
