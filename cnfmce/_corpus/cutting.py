"""Training cuts large documents, at places that depend only on their bytes.

There is one cut in each block of STEP bytes but the first. So a task can find the cuts in its own
range of a file without reading the rest, and no part is longer than two blocks.
"""

import re

import numpy as np

from cnfmce._base.strings import Strings

STEP = 1 << 19
LARGEST_PART = 2 * STEP
_LINE_BREAKS = re.compile(rb"[\r\n]*")
_REST_OF_CHARACTER = re.compile(rb"[\x80-\xbf]*")


def cut_in(block: bytes) -> int:
    """After the first line break, or else before the first space, or else at a character."""
    breaks = [at for at in (block.find(b"\n"), block.find(b"\r")) if at >= 0]
    if not breaks and (space := block.find(b" ")) >= 0:
        return space
    found = _LINE_BREAKS.match(block, min(breaks)) if breaks else _REST_OF_CHARACTER.match(block)
    return found.end() if found else 0


def cut_documents(documents: Strings) -> Strings:
    data, offsets = documents.data, documents.offsets
    cuts = [
        at + cut_in(data[at : min(at + STEP, offsets[large + 1])].tobytes())
        for large in np.flatnonzero(documents.lengths > LARGEST_PART)
        for at in range(offsets[large] + STEP, offsets[large + 1], STEP)
    ]
    return Strings(data, np.union1d(offsets, cuts)) if cuts else documents
