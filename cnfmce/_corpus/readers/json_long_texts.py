"""Very long JSON strings, decoded a piece at a time.

Given one whole, Python's parser and Arrow's each take five to seven times its size.
"""

import io
import json
import re
import uuid
from contextlib import suppress

from cnfmce._base.text import to_bytes
from cnfmce._corpus.model import BATCH_BYTES

_STRING = re.compile(rb'"(?:[^"\\\n]++|\\.)*+"')
# A piece never ends inside a character, an escape or a surrogate pair.
_PIECE = re.compile(
    rb"(?:[^\\]{1,4096}+[\x80-\xbf]*+|\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.){1,256}+"
)


class LongTexts:
    """`short` is the data, with a unique word in the place of each long string."""

    def __init__(self, data: bytes) -> None:
        self._texts: dict[bytes, bytes] = {}
        parts, done = [], 0
        for string in _STRING.finditer(data) if len(data) > 2 * BATCH_BYTES else ():
            start, stop = string.start() + 1, string.end() - 1
            if stop - start > BATCH_BYTES:
                with suppress(ValueError):  # it stays, for the parser to say what is wrong
                    word, text = uuid.uuid4().hex.encode(), io.BytesIO()
                    for piece in _PIECE.finditer(data, start, stop):
                        text.write(to_bytes(json.loads(f'"{piece[0].decode()}"')))
                    self._texts[word] = text.getvalue()
                    parts += [data[done:start], word]
                    done = stop
        self.short = b"".join([*parts, data[done:]])

    def __bool__(self) -> bool:
        return bool(self._texts)

    def put_back(self, document: bytes) -> bytes:
        for word, text in self._texts.items():
            document = text if document == word else document.replace(word, text)
        return document
