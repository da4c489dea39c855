"""JSON files that hold an array of records, or one value after another."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

from cnfmce._base.errors import InputError
from cnfmce._base.strings import Strings
from cnfmce._corpus.model import MAX_DOCUMENT_BYTES, CorpusFile, Split, in_batches, too_large
from cnfmce._corpus.readers.json_records import DECODER, probe_records, texts_of, too_deep
from cnfmce._corpus.readers.tables import is_utf8
from cnfmce._corpus.statistics import INVALID_UTF8, ReadStatistics
from cnfmce._corpus.streams import Stream

_SPACE = re.compile(r"[ \t\r\n]*")


def probe_json(stream: Stream, file: CorpusFile) -> CorpusFile:
    return probe_records(_parse_values(stream, file, ReadStatistics()), file)


def read_json(stream: Stream, split: Split, stats: ReadStatistics) -> Iterator[Strings]:
    return in_batches(texts_of(_parse_values(stream, split.file, stats), split.file, stats))


def _parse_values(
    stream: Stream, file: CorpusFile, stats: ReadStatistics
) -> Iterator[tuple[object, Any]]:
    for number, (value, source) in enumerate(_Values(stream, file), 1):
        where = f"{file.path}, record {number}"
        if source.isascii() or is_utf8(source.encode(errors="surrogateescape")):
            yield where, value
        else:
            stats.reject(where, INVALID_UTF8)


class _Values:
    """Yields each value with its source. Past a fault nothing can be trusted, so it is an error."""

    def __init__(self, stream: Stream, file: CorpusFile) -> None:
        self._stream, self._file = stream, file
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._text, self._at, self._lines = "", 0, 1

    def __iter__(self) -> Iterator[tuple[Any, str]]:
        while first := self._peek():
            if first != "[":
                yield self._value()
                continue
            self._at += 1
            while self._peek() != "]":
                yield self._value()
                if self._peek() not in (",", "]"):
                    raise self._malformed("expected a comma or a closing bracket", self._at)
                self._at += self._peek() == ","
            self._at += 1

    def _read_more(self) -> bool:
        held = len(self._text) - self._at
        block = self._stream.read(max(1 << 16, held))
        if block:
            self._lines += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + self._decoder.decode(block), 0
        return bool(block)

    def _peek(self) -> str:
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _value(self) -> tuple[Any, str]:
        while True:
            try:
                value, end = DECODER.raw_decode(self._text, self._at)
            except RecursionError:
                raise too_deep(self._file.path) from None
            except json.JSONDecodeError as error:
                is_cut = error.pos + 16 > len(self._text) or error.msg.startswith("Unterminated")
                if is_cut and len(self._text) - self._at > MAX_DOCUMENT_BYTES:
                    raise too_large(self._file.path) from None
                if not is_cut or not self._read_more():
                    raise self._malformed(error.msg, error.pos) from None
                continue
            if end + 16 < len(self._text) or not self._read_more():  # a number may go on
                source, self._at = self._text[self._at : end], end
                return value, source

    def _malformed(self, fault: str, at: int) -> InputError:
        line = self._lines + self._text.count("\n", 0, at)
        return InputError(f"{self._file.path}, line {line}: malformed or truncated JSON ({fault})")
