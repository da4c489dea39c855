"""A section of a text format, in chunks of whole records."""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from cnfmce._base.files import LocalPath
from cnfmce._corpus.datatypes import BATCH_BYTES, MAX_DOCUMENT_BYTES, CorpusFile, Section, too_large
from cnfmce._corpus.streams import Stream, open_text

Boundary: TypeAlias = tuple[bytes, ...]  # the ways in which a record can end
LINE_END: Boundary = (b"\n",)
BLANK_LINE: Boundary = (b"\n\n", b"\n\r\n")
_PAST_ANY_FILE = 1 << 62
_MOST_BYTES_COUNTED = 1 << 30


class Chunk(NamedTuple):
    """A chunk holds whole records. `line` is the number of the first, or None in mid-file."""

    data: bytes
    file: CorpusFile
    offset: int
    line: int | None


class Position(NamedTuple):
    """This is a place in a chunk. Lines are only counted for the few that are shown."""

    chunk: Chunk
    at: int

    def __str__(self) -> str:
        data, file, offset, line = self.chunk
        # Beside rendering chats, it takes no time to count the lines that come before them.
        is_near = isinstance(file.path, LocalPath) and offset < _MOST_BYTES_COUNTED
        if line is None and file.reading.as_chats and is_near:
            with open_text(file) as stream:
                before = read_chunks(stream, Section(file, 0, 0, 0, offset - 1), LINE_END)
                line = 1 + sum(chunk.data.count(b"\n") for chunk in before)
        if line is None:
            return f"{file.path}, byte {offset + self.at}"
        line += data.count(b"\n", 0, self.at)
        return f"{file.path}, line {line}"


def read_chunks(
    stream: Stream, section: Section, boundary: Boundary, chunk_bytes: int = BATCH_BYTES
) -> Iterator[Chunk]:
    """Yield a section's records in chunks.

    A section runs from the first boundary at or after its start to the first after its stop.
    """
    offset, stop = section.file.bom_size, section.stop or _PAST_ANY_FILE
    if section.start:
        stream.seek(section.start)
        reach = stop - section.start + max(map(len, boundary))
        offset = section.start + len(_read_to(boundary, stream, section.file, reach))
        if offset == section.start + reach:
            return  # one record covers the whole section
    if section.stop:
        stream.seek(stop)
        stop += len(_read_to(boundary, stream, section.file, _PAST_ANY_FILE))
        stream.seek(offset)
    line = None if section.start else 1
    while offset < stop and (start := stream.read(min(chunk_bytes, stop - offset))):
        chunks = [
            Chunk(
                start + _read_to(boundary, stream, section.file, stop - offset - len(start)),
                section.file,
                offset,
                line,
            )
        ]
        offset += len(chunks[0].data)
        if line is not None:
            line += chunks[0].data.count(b"\n")
        yield chunks.pop()  # not held here meanwhile, since one record may be very large


def _read_to(boundary: Boundary, stream: Stream, file: CorpusFile, most_bytes: int) -> bytearray:
    """Read up to the end of the next boundary."""
    data, most_bytes = bytearray(), min(most_bytes, MAX_DOCUMENT_BYTES + 1)
    while not data.endswith(boundary) and (line := stream.readline(most_bytes - len(data))):
        data += line
    if len(data) > MAX_DOCUMENT_BYTES:
        raise too_large(file.path)
    return data
