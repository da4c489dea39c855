"""From splits to batches of documents."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from cnfmce._base.settings import Source
from cnfmce._base.strings import Strings
from cnfmce._corpus.cutting import cut_documents
from cnfmce._corpus.model import MAX_DOCUMENT_BYTES, Batch, Split, too_large
from cnfmce._corpus.readers.arrow import read_arrow
from cnfmce._corpus.readers.delimited import read_delimited
from cnfmce._corpus.readers.json_array import read_json
from cnfmce._corpus.readers.json_lines import read_json_lines
from cnfmce._corpus.readers.parquet import read_parquet
from cnfmce._corpus.readers.plain_text import read_lines, read_paragraphs, read_parts, read_whole
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._corpus.streams import Stream, open_text
from cnfmce._kernels import hash_strings

_READERS: dict[str, Callable[[Stream, Split, ReadStatistics], Iterator[Strings]]] = {
    "parquet": read_parquet,
    "arrow": read_arrow,
    "jsonl": read_json_lines,
    "json": read_json,
    "csv": read_delimited,
    "tsv": read_delimited,
    "file": read_whole,
    "line": read_lines,
    "paragraph": read_paragraphs,
}


def read_splits(
    splits: Iterable[Split],
    sources: Sequence[Source],
    source_stats: Sequence[ReadStatistics],
    cut: bool,
) -> Iterator[Batch]:
    """The documents in order. What is read and skipped goes into each source's statistics."""
    for split in splits:
        file, source, stats = split.file, sources[split.source], source_stats[split.source]
        kind = file.reading.documents if file.format == "text" else file.format
        in_parts = cut and kind == "file"
        reader = read_parts if in_parts else _READERS[kind]
        with open_text(file) as stream:
            for number, found in enumerate(reader(stream, split, stats)):
                if len(found) and found.lengths.max() > MAX_DOCUMENT_BYTES:
                    raise too_large(file.path)
                goes_on = in_parts and (number > 0 or split.start > 0)
                documents = admit(found, source, stats, cut=cut, goes_on=goes_on)
                if len(documents):
                    yield Batch(documents, source.weight, split.source)


def admit(
    documents: Strings, source: Source, stats: ReadStatistics, *, cut: bool, goes_on: bool = False
) -> Strings:
    """Leave out empty documents and those outside the sample, and count the rest."""
    offsets = documents.offsets
    kept = Strings(documents.data, offsets[np.diff(offsets, prepend=-1) > 0])
    stats.empty += len(documents) - len(kept)
    if source.sample < 1:
        chosen = hash_strings(kept.data, kept.offsets) < np.uint64(source.sample * 2**64)
        stats.not_sampled += len(kept) - int(chosen.sum())
        kept = kept.take(chosen)
    stats.documents += 0 if goes_on else len(kept)
    stats.bytes += len(kept.data)
    parts = cut_documents(kept) if cut else kept
    stats.parts += len(parts)
    return parts
