"""From sections to batches of documents."""

import io
import platform
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np

from cnfmce._base.errors import InputError
from cnfmce._base.files import LARGE_REQUEST_BYTES
from cnfmce._base.settings import Source
from cnfmce._base.strings import Strings
from cnfmce._corpus.datatypes import (
    MAX_DOCUMENT_BYTES,
    TABLES_IN_PARTS,
    Batch,
    CorpusFile,
    Section,
    too_large,
)
from cnfmce._corpus.discovery.probing import probe
from cnfmce._corpus.groups import Group, check_groups, has_groups
from cnfmce._corpus.parts import into_parts
from cnfmce._corpus.readers.arrow import read_arrow
from cnfmce._corpus.readers.delimited import read_delimited
from cnfmce._corpus.readers.json_array import read_json
from cnfmce._corpus.readers.json_lines import read_json_lines
from cnfmce._corpus.readers.orc import read_orc
from cnfmce._corpus.readers.parquet import read_parquet
from cnfmce._corpus.readers.plain_text import read_lines, read_paragraphs, read_parts, read_whole
from cnfmce._corpus.readers.wet import read_wet
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._corpus.streams import HEAD_BYTES, Stream, naming_faults, open_text
from cnfmce._kernels import hash_strings

_LEAST_REQUESTS_FOR_A_SECTION = 16
_READERS: dict[str, Callable[[Stream, Section, ReadStatistics], Iterator[Strings]]] = {
    "parquet": read_parquet,
    "orc": read_orc,
    "arrow": read_arrow,
    "jsonl": read_json_lines,
    "json": read_json,
    "csv": read_delimited,
    "tsv": read_delimited,
    "wet": read_wet,
    "file": read_whole,
    "line": read_lines,
    "paragraph": read_paragraphs,
}


def read_sections(
    sections: Iterable[Section],
    sources: Sequence[Source],
    source_stats: Sequence[ReadStatistics],
    in_parts: bool,
) -> Iterator[Batch]:
    """Yield the documents in order. What is read and skipped goes into each source's statistics."""
    for section in sections:
        source, stats = sources[section.source], source_stats[section.source]
        with _unchanged(section.file):
            file = section.file if section.file.is_probed else probe(section.file)
            if isinstance(file, str):
                stats.skipped_files[section.file.path.location] = file
            else:
                yield from _read_split(replace(section, file=file), source, stats, in_parts)


def _read_split(
    section: Section, source: Source, stats: ReadStatistics, in_parts: bool
) -> Iterator[Batch]:
    file = section.file
    if in_parts and not has_groups(file):  # in training, such a file stays in its source
        section = replace(section, file=(file := replace(file, group_column=None)))
    check_groups(file)
    if file.reading.as_chats and file.format in ("text", "wet"):
        raise InputError(f"{file.path} is plain text, so it holds no chats and no replies")
    kind = file.reading.documents if file.format == "text" else file.format
    is_streamed = in_parts and kind == "file"
    reader = read_parts if is_streamed else _READERS[kind]
    first = 0
    with open_text(file, _request_bytes(section)) as stream:
        for number, found in enumerate(reader(stream, section, stats)):
            goes_on = is_streamed and (number > 0 or section.start > 0)
            documents = admit(
                found, source, stats, in_parts=in_parts, goes_on=goes_on, where=file.path
            )
            if len(documents):
                yield Batch(documents, source.whole_weight, section.source, section.number, first)
                first += len(documents)


def _request_bytes(section: Section) -> int:
    """Choose a request size that is large, but fetches little from beyond the section."""
    if section.file.format in TABLES_IN_PARTS:  # Arrow asks for just the bytes that it needs
        return io.DEFAULT_BUFFER_SIZE
    if not section.start and section.stop is None:
        return LARGE_REQUEST_BYTES
    return max(HEAD_BYTES, section.text_bytes // _LEAST_REQUESTS_FOR_A_SECTION)


@contextmanager
def _unchanged(file: CorpusFile) -> Iterator[None]:
    """Check after the reading, which covers a change before it and a change during it."""
    try:
        yield
    except Exception:
        with suppress(OSError):
            _check_unchanged(file)  # the likelier cause of whatever went wrong
        raise
    with naming_faults(file):
        _check_unchanged(file)


def _check_unchanged(file: CorpusFile) -> None:
    is_same_machine = file.planned_on == platform.node()
    if not file.path.is_unchanged(file.size, file.stamp, file.etag, same_machine=is_same_machine):
        raise InputError(
            f"{file.path} has changed or gone since the job was planned: "
            "run the command again once nothing writes to the corpus"
        ) from None


def admit(
    documents: Strings,
    source: Source,
    stats: ReadStatistics,
    *,
    in_parts: bool,
    goes_on: bool = False,
    where: object = None,
) -> Strings:
    """Leave out empty documents and those outside the sample, and count the rest."""
    if documents.lengths.max(initial=0) > MAX_DOCUMENT_BYTES:
        raise too_large(where or f"the {source.name}")
    offsets = documents.offsets
    kept = Strings(documents.data, offsets[np.diff(offsets, prepend=-1) > 0])
    stats.empty += len(documents) - len(kept)
    if source.sample < 1:
        chosen = hash_strings(kept.data, kept.offsets) < np.uint64(source.sample * 2**64)
        stats.not_sampled += len(kept) - int(chosen.sum())
        kept = kept.take(chosen)
    stats.documents += 0 if goes_on else len(kept)
    stats.bytes += len(kept.data)
    parts = into_parts(kept) if in_parts else kept
    stats.parts += len(parts)
    return (
        Group(parts.data, parts.offsets, documents.name) if isinstance(documents, Group) else parts
    )
