"""Files of ids, in the layouts that training frameworks read."""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cnfmce._base.errors import InputError
from cnfmce._base.files import StoragePath
from cnfmce._base.strings import Integers, offsets_of
from cnfmce._mce.encoder import IdArray

SHARD_PREFIX = "tokens-"
EXTENSIONS = {"parquet": ".parquet", "megatron": ".bin", "datatrove": ".ds", "nanogpt": ".bin"}
_MEGATRON_CODES = {"uint16": 8, "int32": 4}

Encoded = Iterable[tuple[IdArray, Integers]]  # ids, and the offsets of documents in them


def dtype_for(format: str, vocab_size: int) -> str:
    """The type that the format's own tools choose for a vocabulary of this size."""
    if format == "parquet":
        return "int32"
    if format == "megatron":
        return "uint16" if vocab_size < 65_500 else "int32"
    if vocab_size <= 65_536:
        return "uint16"
    if format == "nanogpt":
        raise InputError(
            f"nanogpt holds ids as uint16, and this vocabulary has {vocab_size:,} entries: "
            "choose another format, or a vocabulary of at most 65,536"
        )
    return "uint32"


@dataclass(frozen=True)
class ShardWriter:
    folder: StoragePath
    format: str
    dtype: str
    fingerprint: str

    def write(self, number: int, encoded: Encoded) -> dict[str, Any] | None:
        """Write one shard, unless it is empty. Writing it again gives the same files."""
        batches = iter(encoded)
        if (first := next(batches, None)) is None:
            return None
        stem, lengths = f"{SHARD_PREFIX}{number:05d}", []

        def typed() -> Iterator[tuple[Any, Integers]]:
            for ids, offsets in chain([first], batches):
                lengths.append(np.diff(offsets).astype(np.int32))
                yield ids.astype(np.dtype(self.dtype).newbyteorder("<")), offsets

        name = stem + EXTENSIONS[self.format]
        with (self.folder / name).create() as file:
            if self.format == "parquet":
                _write_parquet(file, typed())
            else:
                file.writelines(ids.data for ids, _ in typed())
        ends = offsets_of(np.concatenate(lengths))
        indexes = self._indexes(stem, ends)
        for index, data in indexes.items():
            (self.folder / index).write(data)
        return {"files": [name, *indexes], "documents": len(ends) - 1, "tokens": int(ends[-1])}

    def _indexes(self, stem: str, offsets: Integers) -> dict[str, bytes]:
        count, width = len(offsets) - 1, np.dtype(self.dtype).itemsize
        if self.format == "megatron":
            header = struct.pack("<QBQQ", 1, _MEGATRON_CODES[self.dtype], count, count + 1)
            arrays = (
                np.diff(offsets).astype("<i4"),
                (offsets[:-1] * width).astype("<i8"),
                np.arange(count + 1, dtype="<i8"),
            )
            return {f"{stem}.idx": b"MMIDIDX\0\0" + header + b"".join(a.tobytes() for a in arrays)}
        if self.format == "datatrove":
            metadata = f"cnfmce-{self.fingerprint}|{width}\n{offsets[-1]}\n{offsets[-1]:,} T"
            return {
                f"{stem}.ds.index": offsets[1:].astype("<u8").tobytes(),
                f"{stem}.ds.metadata": metadata.encode(),
            }
        return {}


def _write_parquet(file: BinaryIO, encoded: Encoded) -> None:
    schema = pa.schema([("input_ids", pa.list_(pa.int32()))])
    with pq.ParquetWriter(
        file, schema, compression="zstd", use_dictionary=False, write_statistics=False
    ) as writer:
        for ids, offsets in _gathered(encoded):
            values = pa.Array.from_buffers(pa.int32(), len(ids), [None, pa.py_buffer(ids)])
            buffers = [None, pa.py_buffer(offsets.astype(np.int32))]
            column = pa.Array.from_buffers(
                schema.types[0], len(offsets) - 1, buffers, children=[values]
            )
            writer.write_batch(pa.RecordBatch.from_arrays([column], schema=schema))


def _gathered(encoded: Encoded, least: int = 1 << 21) -> Encoded:
    """Batches joined into row groups, so that many small files do not make as many groups."""
    held, size = [], 0
    for batch in chain(encoded, [None]):
        if batch is not None:
            held.append(batch)
            size += len(batch[0])
        if held and (batch is None or size >= least):
            lengths = np.concatenate([np.diff(offsets) for _, offsets in held])
            yield np.concatenate([ids for ids, _ in held]), offsets_of(lengths)
            held, size = [], 0
