"""The file that `keep_usage` stores. docs/reference/method.md lays it out."""

import json
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cnfmce._base.errors import InputError
from cnfmce._base.settings import Resources
from cnfmce._base.strings import Integers, Strings, as_integers
from cnfmce._training.count.characters import CharacterCounts
from cnfmce._training.raw_vocabulary import RawVocabulary
from cnfmce._training.usage import Usage

FORMAT_VERSION = 1
_METADATA_KEY = b"cnfmce"
_FIGURES = ("count", "uses", "damped_uses", "documents", "occurrences")


@dataclass(frozen=True)
class StoredUsage:
    """All that the filter knew of the corpus. The arrays are by raw id."""

    tokens: Strings
    counts: Integers
    usage: Usage
    occurrences: Integers
    characters: CharacterCounts


def keep_usage(
    resources: Resources,
    raw: RawVocabulary,
    usage: Usage,
    occurrences: Integers | None,
    characters: CharacterCounts,
) -> bytes | None:
    """The file's bytes, if the settings ask for it."""
    if not resources.keep_usage or occurrences is None:
        return None
    return dump_usage(StoredUsage(raw.tokens, raw.counts, usage, occurrences, characters))


def dump_usage(stored: StoredUsage) -> bytes:
    usage = stored.usage
    figures = stored.counts, usage.uses, usage.damped_uses, usage.documents, stored.occurrences
    header = {
        "format_version": FORMAT_VERSION,
        "corpus_documents": usage.corpus_documents,
        "characters": stored.characters.tolist(),
    }
    table = pa.table(
        [stored.tokens.to_arrow(), *figures],
        ["token", *_FIGURES],
        metadata={_METADATA_KEY: json.dumps(header)},
    )
    file = pa.BufferOutputStream()
    pq.write_table(table, file, compression="zstd", use_dictionary=_FIGURES)
    data: bytes = file.getvalue().to_pybytes()
    return data


def parse_usage(data: bytes) -> StoredUsage:
    """The caller has checked the data against its checksum."""
    file = pq.ParquetFile(pa.BufferReader(data))
    header = json.loads(file.schema_arrow.metadata[_METADATA_KEY])
    if header["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"the stored usage has format version {header['format_version']}, which is newer than "
            f"this cnfmce reads ({FORMAT_VERSION}): upgrade cnfmce"
        )
    tokens, *figures = (
        column.combine_chunks() for column in file.read(["token", *_FIGURES]).columns
    )
    counts, uses, damped_uses, documents, occurrences = map(as_integers, figures)
    return StoredUsage(
        Strings.from_arrow(tokens),
        counts,
        Usage(uses, damped_uses, documents, header["corpus_documents"], seconds=0.0),
        occurrences,
        np.array(header["characters"], np.int64).reshape(-1, 3),
    )
