"""What the planner hands to the readers, and what they hand on."""

import platform
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from cnfmce._base.batching import batched
from cnfmce._base.errors import InputError
from cnfmce._base.files import StoragePath
from cnfmce._base.settings import Reading
from cnfmce._base.strings import Strings
from cnfmce._corpus.fields import FieldPath, Fields, choose_fields, is_turn, unread_fields

BATCH_BYTES = 4 << 20
CHAT_BATCH_BYTES = 128 << 10  # a chat takes far longer to render than a text takes to read
MAX_DOCUMENT_BYTES = 256 << 20
TABLES_IN_PARTS = ("parquet", "orc")  # the formats that have row groups
OWN_OUTPUT = "written by cnfmce"  # a reason to skip a file
BYTES_OF_AN_OBJECT = 64  # what Python adds to each
COMPRESSION_RATIO = 4  # to estimate the text in a compressed file
_PARQUET_RATIO = 2  # the same for a Parquet file that is not probed yet


@dataclass(frozen=True)
class CorpusFile:
    """This describes a file of the corpus, with what a look at its start showed."""

    path: StoragePath
    size: int
    stamp: str
    reading: Reading
    format: str = "text"
    compression: str | None = None
    encoding: str = "utf-8"
    bom_size: int = 0
    text_fields: tuple[FieldPath, ...] = ()
    unread_fields: tuple[str, ...] = ()  # that may hold text too
    other_columns: tuple[str, ...] = ()  # of a table: those that are read only to be weighed
    wrapper: FieldPath = ()  # the list of records, in a JSON file that is one object
    fields: tuple[str, ...] = ()  # a table's columns, or the keys of the first JSON records
    delimiter: str = ","
    header_row: int = 0  # -1 if there is none
    is_spaced: bool = False  # a space follows each delimiter, and is not part of the text
    row_groups: tuple[int, ...] = ()  # the bytes of text in each, or in each stripe of ORC
    is_probed: bool = False  # if not, the format and the compression are what the name suggests
    etag: str = ""  # an object store's, whose times are in whole seconds
    head_checksum: int = 0  # for the plan's identity, on a file system with coarse times
    group_column: str | None = field(default=None, repr=False)  # see groups.py
    planned_on: str = field(default_factory=platform.node, repr=False)

    def with_text_in(self, fields: Fields, wanted: Sequence[str] | None) -> "CorpusFile":
        """Choose the text fields among these, and note the others that may hold text."""
        paths = choose_fields(self.path, fields, wanted, as_chats=self.reading.as_chats)
        for name in self.fields if self.reading.as_chats else (path[0] for path in paths):
            if name and self.fields.count(name) > 1:
                raise InputError(f"{self.path} has two fields named {name!r}")
        unread = () if self.reading.as_chats else unread_fields(fields, paths)  # see chats.py
        return replace(self, text_fields=paths, unread_fields=unread)

    @property
    def text_bytes(self) -> int:
        """Estimate the bytes of text in the file."""
        if self.format in TABLES_IN_PARTS:
            return sum(self.row_groups) if self.is_probed else self.size * _PARQUET_RATIO
        return self.size * (COMPRESSION_RATIO if self.compression else 1)

    @property
    def plain_field(self) -> str | None:
        """Return the name of the text field, if there is just one and it is not inside another."""
        is_plain = len(self.text_fields) == 1 and len(self.text_fields[0]) == 1
        return self.text_fields[0][0] if is_plain else None

    @property
    def needs_records(self) -> bool:
        """Tell whether more of a record matters than its text, so that nothing may be skipped."""
        return self.group_column is not None or self.reading.as_chats or is_turn(self.fields)

    @property
    def field_names(self) -> str:
        """Return the text fields, as --text-column would name them."""
        return ", ".join(".".join(self.wrapper + path) for path in self.text_fields)

    @property
    def is_seekable(self) -> bool:
        return self.compression is None and self.encoding == "utf-8"


@dataclass(frozen=True)
class Section:
    """A section is a range of a file's bytes or row groups. A `stop` of None is the file's end."""

    file: CorpusFile
    source: int
    text_bytes: int  # an estimate
    start: int = 0
    stop: int | None = None
    number: int = field(default=0, repr=False)  # its place in the corpus


class Batch(NamedTuple):
    documents: Strings
    weight: int = 1
    source: int = 0  # its place among the corpus's sources
    section: int = 0  # the place of its section in the corpus
    first: int = 0  # the place of its first document in that section


def in_batches(documents: Iterable[bytes], size: int = BATCH_BYTES) -> Iterator[Strings]:
    return map(Strings.of, batched(documents, lambda text: len(text) + BYTES_OF_AN_OBJECT, size))


def too_large(where: object) -> InputError:
    return InputError(
        f"{where} holds a document of more than {MAX_DOCUMENT_BYTES >> 20} MB, which must be held "
        "whole here: break it up, or read a text file with another --documents"
    )
