"""What the planner hands to the readers, and what they hand on."""

import platform
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from cnfmce._base.errors import InputError
from cnfmce._base.files import StoragePath
from cnfmce._base.settings import Reading
from cnfmce._base.strings import Strings
from cnfmce._corpus.fields import FieldPath

BATCH_BYTES = 4 << 20
MAX_DOCUMENT_BYTES = 256 << 20
BYTES_OF_AN_OBJECT = 64  # what Python adds to each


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
    text_fields: tuple[FieldPath, ...] = ()
    wrapper: FieldPath = ()  # the list of records, in a JSON file that is one object
    fields: tuple[str, ...] = ()  # the CSV header, or the keys of the first JSON records
    delimiter: str = ","
    header_row: int = 0
    is_spaced: bool = False  # a space follows each delimiter, and is not part of the text
    row_groups: tuple[int, ...] = ()  # the bytes of text in each
    is_probed: bool = False  # if not, the format and the compression are what the name suggests
    etag: str = ""  # an object store's, whose times are in whole seconds
    head_checksum: int = 0  # for the plan's identity, on a file system with coarse times
    group_column: str | None = field(default=None, repr=False)  # see groups.py
    planned_on: str = field(default_factory=platform.node, repr=False)

    @property
    def format_name(self) -> str:
        return f"{self.format}.{self.compression}" if self.compression else self.format

    @property
    def plain_field(self) -> str | None:
        """The name of the text field, if there is just one and it is not inside another."""
        is_plain = len(self.text_fields) == 1 and len(self.text_fields[0]) == 1
        return self.text_fields[0][0] if is_plain else None

    @property
    def field_names(self) -> str:
        """The text fields, as --text-column would name them."""
        return ", ".join(".".join(self.wrapper + path) for path in self.text_fields)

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
        size += len(document) + BYTES_OF_AN_OBJECT
        if size >= BATCH_BYTES:
            yield Strings.of(batch)
            batch, size = [], 0
    yield Strings.of(batch)


def too_large(where: object) -> InputError:
    return InputError(
        f"{where} holds a document of more than {MAX_DOCUMENT_BYTES >> 20} MB, which must be held "
        "whole here: break it up, or read a text file with another --documents"
    )
