"""Files of ids, in the layouts that training frameworks read."""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cnfmce._base.batching import batched
from cnfmce._base.errors import InputError
from cnfmce._base.strings import Integers, as_arrow, offsets_of
from cnfmce._chats.examples import Example
from cnfmce._engines.scratch import ScratchFile
from cnfmce._mce.encoder import IdArray

FORMATS = {  # the extensions of each one's files. The first holds the ids
    "parquet": (".parquet",),
    "megatron": (".bin", ".idx"),
    "datatrove": (".ds", ".ds.index", ".ds.metadata"),
    "nanogpt": (".bin",),
    "llmc": (".bin",),
}
_MOST_IDS_IN_UINT16 = 65_536
_MEGATRON_INT32_FROM = 65_500
_MEGATRON_CODES = {"uint16": 8, "int32": 4}
_LLMC_MAGIC, _LLMC_VERSION, _LLMC_HEADER_BYTES = 20240520, 1, 1024
_IDS_IN_A_ROW_GROUP = 1 << 21

Encoded = Iterable[tuple[IdArray, Integers]]  # ids, and the offsets of documents in them


def shard_stem(number: int) -> str:
    return f"tokens-{number:05d}"


def renumbered(name: str, number: int) -> str:
    folder, slash, file = name.rpartition("/")
    return f"{folder}{slash}{shard_stem(number)}.{file.partition('.')[2]}"


def dtype_for(format: str, vocab_size: int) -> str:
    """Return the type that the format's own tools choose for a vocabulary of this size."""
    if format == "parquet":
        return "int32"
    if format == "megatron":
        return "uint16" if vocab_size < _MEGATRON_INT32_FROM else "int32"
    if vocab_size <= _MOST_IDS_IN_UINT16:
        return "uint16"
    if format == "datatrove":
        return "uint32"
    raise InputError(
        f"{format} holds ids as uint16, and this vocabulary has {vocab_size:,} entries: "
        f"choose another format, or a vocabulary of at most {_MOST_IDS_IN_UINT16:,}"
    )


@dataclass(frozen=True)
class ShardLayout:
    format: str
    dtype: str
    tokenizer_name: str

    def write_ids(self, file: BinaryIO, encoded: Encoded) -> Integers:
        """Write the main file, and return the number of ids in each document."""
        lengths, dtype = [], np.dtype(self.dtype)

        def typed() -> Iterator[tuple[Any, Integers]]:
            for ids, offsets in encoded:
                lengths.append(np.diff(offsets))
                is_as_wide = dtype.itemsize == ids.itemsize
                yield ids.view(dtype) if is_as_wide else ids.astype(dtype), offsets

        if self.format == "parquet":
            _write_parquet(file, typed())
        elif self.format == "llmc":
            _write_llmc(file, typed())
        else:
            file.writelines(ids.data for ids, _ in typed())
        return np.concatenate(lengths)

    def indexes(self, lengths: Integers) -> list[bytes]:
        """Return the files that go beside the main one, in the order of FORMATS."""
        count, offsets, width = len(lengths), offsets_of(lengths), np.dtype(self.dtype).itemsize
        if self.format == "megatron":
            header = struct.pack("<QBQQ", 1, _MEGATRON_CODES[self.dtype], count, count + 1)
            arrays = (
                lengths.astype("<i4"),
                (offsets[:-1] * width).astype("<i8"),
                np.arange(count + 1, dtype="<i8"),
            )
            return [b"MMIDIDX\0\0" + header + b"".join(a.tobytes() for a in arrays)]
        if self.format == "datatrove":
            metadata = f"{self.tokenizer_name}|{width}\n{offsets[-1]}\n{offsets[-1]:,} T"
            return [offsets[1:].astype("<u8").tobytes(), metadata.encode()]
        return []


def _write_llmc(file: BinaryIO, encoded: Encoded) -> None:
    """Write a shard for llm.c.

    The ids wait until their number is known, since some mounts write files only in order.
    """
    with ScratchFile() as scratch:
        stored = [(len(ids), scratch.add(ids.view(np.uint8))) for ids, _ in encoded]
        count = sum(length for length, _ in stored)
        if count > np.iinfo(np.int32).max:
            raise InputError("an llmc shard holds 2**31 ids at most: raise --partitions")
        header = struct.pack("<3i", _LLMC_MAGIC, _LLMC_VERSION, count)
        file.write(header.ljust(_LLMC_HEADER_BYTES, b"\0"))
        file.writelines(scratch.read(extent).data for _, extent in stored)


def _write_parquet(file: BinaryIO, encoded: Encoded) -> None:
    schema = pa.schema([("input_ids", pa.list_(pa.int32()))])
    with pq.ParquetWriter(
        file, schema, compression="zstd", use_dictionary=False, write_statistics=False
    ) as writer:
        for ids, offsets in _gathered(encoded):
            column = pa.ListArray.from_arrays(as_arrow(offsets.astype(np.int32)), as_arrow(ids))
            writer.write_batch(pa.RecordBatch.from_arrays([column], schema=schema))


def write_examples(file: BinaryIO, examples: Iterable[Example]) -> None:
    """Axolotl takes data as tokenized only if it has an `attention_mask`."""
    ids, flags = pa.list_(pa.int32()), pa.list_(pa.int8())
    schema = pa.schema([("input_ids", ids), ("labels", ids), ("attention_mask", flags)])
    with pq.ParquetWriter(file, schema, compression="zstd", write_statistics=False) as writer:
        for some in batched(examples, lambda example: len(example.labels), _IDS_IN_A_ROW_GROUP):
            _, input_ids, labels = zip(*some, strict=True)
            offsets = offsets_of(list(map(len, labels)))
            mask = pa.ListArray.from_arrays(offsets, np.ones(offsets[-1], np.int8))
            writer.write_table(pa.table([input_ids, labels, mask], schema=schema))


def _gathered(encoded: Encoded) -> Encoded:
    """Join batches into row groups, so that many small files do not make as many groups."""
    for held in batched(encoded, lambda batch: len(batch[0]), _IDS_IN_A_ROW_GROUP):
        lengths = np.concatenate([np.diff(offsets) for _, offsets in held])
        ids = held[0][0] if len(held) == 1 else np.concatenate([ids for ids, _ in held])
        yield ids, offsets_of(lengths)
