"""Print the character class table for the Unicode version of the installed `regex` package.

    python scripts/make_class_table.py 18.0.0 > cnfmce/_mce/unicode-18.0.0.txt

A table that has been released decides ids, so it never changes: a new version gets a new file.
"""

import sys
from importlib.metadata import metadata

import regex

UNSPACED = ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar")
CLASSES = {
    "N": r"[\r\n]",
    "B": r"\p{White_Space}",
    "D": r"\p{Nd}",
    "M": r"[\p{M}\u200c\u200d]",
    "U": "|".join(rf"\p{{Script={script}}}" for script in UNSPACED),
    "L": r"\p{L}",
    "S": r"(?s:.)",
}


def main(version: str) -> None:
    if f"Unicode {version}" not in str(metadata("regex")):
        sys.exit(f"the installed regex package does not implement Unicode {version}")
    pattern = regex.compile("|".join(f"(?P<{name}>{rule})" for name, rule in CLASSES.items()))
    print(f"# Unicode {version}: the first code point of each run, and the class of the run")
    previous = None
    for code in range(0x110000):
        name = pattern.match(chr(code)).lastgroup
        if name != previous:
            print(f"{code:X} {name}")
        previous = name


if __name__ == "__main__":
    main(sys.argv[1])
