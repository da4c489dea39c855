"""What the planner hands to the readers, and what they hand on."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from cnfmce._base.errors import InputError
from cnfmce._base.files import StoragePath
from cnfmce._base.settings import Reading
from cnfmce._base.strings import Strings

BATCH_BYTES = 4 << 20
MAX_DOCUMENT_BYTES = 256 << 20
_BYTES_OF_AN_OBJECT = 64  # what Python adds to each


@dataclass(frozen=True)
class CorpusFile:
    """A file, and what a look at its start showed."""

    path: StoragePath
    size: int
    stamp: str
    reading: Reading
    format: str = "text"
    compression: str | None = None
    encoding: str = "utf-8"
    bom_size: int = 0
    field: str = "text"
    fields: tuple[str, ...] = ()  # the CSV header, or the keys of the first JSON records
    delimiter: str = ","
    header_row: int = 0
    is_spaced: bool = False  # a space follows each delimiter, and is not part of the text
    row_groups: tuple[int, ...] = ()  # the bytes of text in each

    @property
    def is_seekable(self) -> bool:
        return self.compression is None and self.encoding == "utf-8"


@dataclass(frozen=True)
class Split:
    """A range of a file's bytes or row groups. A `stop` of None is the file's end."""

    file: CorpusFile
    source: int
    text_bytes: int  # an estimate
    start: int = 0
    stop: int | None = None


class Batch(NamedTuple):
    documents: Strings
    weight: int = 1
    source: int = 0  # its place among the corpus's sources


def in_batches(documents: Iterable[bytes]) -> Iterator[Strings]:
    batch, size = [], 0
    for document in documents:
        batch.append(document)
        size += len(document) + _BYTES_OF_AN_OBJECT
        if size >= BATCH_BYTES:
            yield Strings.of(batch)
            batch, size = [], 0
    yield Strings.of(batch)


def too_large(where: object) -> InputError:
    return InputError(
        f"{where} holds a document of more than {MAX_DOCUMENT_BYTES >> 20} MB, which must be held "
        "whole here: break it up, or read a text file with another --documents"
    )
