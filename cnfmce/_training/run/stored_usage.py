"""The file that `keep_usage` stores. docs/reference/method.md lays it out."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cnfmce._base.errors import InputError
from cnfmce._base.strings import Integers, Strings, as_integers
from cnfmce._training.digest.census import CharacterCounts
from cnfmce._training.mixture import FEW_DOCUMENTS
from cnfmce._training.usage import Usage

FORMAT_VERSION = 3
_METADATA_KEY = b"cnfmce"
_FIGURES = ("count", "uses", "damped_uses", "documents", "contexts", "occurrences")


@dataclass(frozen=True)
class StoredUsage:
    """All that the filter knew of the corpus. The arrays are by raw id."""

    tokens: Strings
    counts: Integers
    usage: Usage
    characters: CharacterCounts
    banned_from_alphabet: list[str]

    def rearranged(self, tokens: Strings, move: Callable[[Integers], Integers]) -> "StoredUsage":
        """For other raw ids. `move` takes a figure from the old ids to those of the tokens."""
        old = self.usage
        usage = old._replace(
            uses=move(old.uses),
            damped_uses=move(old.damped_uses),
            documents=move(old.documents),
            contexts=move(old.contexts),
            occurrences=move(old.occurrences),
        )
        return replace(self, tokens=tokens, counts=move(self.counts), usage=usage)


def dump_usage(stored: StoredUsage) -> bytes:
    usage = stored.usage
    figures = usage.uses, usage.damped_uses, usage.documents, usage.contexts
    header = {
        "format_version": FORMAT_VERSION,
        "corpus_documents": usage.corpus_documents,
        "characters": stored.characters.tolist(),
        "banned_from_alphabet": stored.banned_from_alphabet,
    }
    table = pa.table(
        [stored.tokens.to_arrow(), stored.counts, *figures, usage.occurrences],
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
    table, corpus_documents = file.read(), header["corpus_documents"]
    figures = {name: as_integers(table[name].combine_chunks()) for name in table.column_names[1:]}
    if header["format_version"] < FORMAT_VERSION:
        _migrate(figures, corpus_documents)
    counts, uses, damped_uses, documents, contexts, occurrences = map(figures.__getitem__, _FIGURES)
    return StoredUsage(
        Strings.from_arrow(table["token"].combine_chunks()),
        counts,
        Usage(uses, damped_uses, documents, contexts, occurrences, corpus_documents),
        np.array(header["characters"], np.int64).reshape(-1, 3),
        header.get("banned_from_alphabet", []),
    )


def _migrate(figures: dict[str, Integers], corpus_documents: int) -> None:
    """Version 1 has no registers. Before version 3, few documents were not judged by sentences."""
    is_few, every_bit = corpus_documents < FEW_DOCUMENTS, -1
    contexts = figures.get("contexts", np.where((figures["documents"] > 1) | is_few, every_bit, 0))
    registers = contexts.view(np.uint16).reshape(-1, 4).copy()
    if is_few:
        registers[:, 0], figures["documents"] = registers[:, -1], figures["uses"]
    figures["contexts"] = registers.view(np.int64).ravel()
