"""Runs the examples of a page of the manual, from top to bottom, as a reader would.

A comment above a block says what it needs: `<!-- needs Spark -->`, `<!-- needs the repository -->`,
or `<!-- not run: why -->`.
"""

import os
import re
import subprocess
import sys

from support import ROOT, prose, write_jsonl

_BLOCK = re.compile(
    r"(?:^<!-- ([^\n]*) -->\n)?^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL
)


def run_examples(page, folder, spark=None):
    """In a folder that has `corpus` and `heldout`. Returns the number of blocks that were run."""
    for number in range(2):
        write_jsonl(folder / f"corpus/{number}.jsonl", prose(100, seed=number))
    write_jsonl(folder / "heldout/0.jsonl", prose(20, seed=9))
    environment = os.environ | {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    variables, count = {"spark": spark}, 0
    for note, language, code in _BLOCK.findall((ROOT / page).read_text()):
        if note.startswith("not run") or (note == "needs Spark" and spark is None):
            continue
        if language == "python":
            exec(compile(code, page, "exec"), variables)
        else:
            where = ROOT if note == "needs the repository" else folder
            subprocess.run(
                ["bash", "-eo", "pipefail", "-c", code], cwd=where, env=environment, check=True
            )
        count += 1
    return count
