"""Work in progress is stored with a checksum, so that damaged work is done again, never used."""

import zlib

from cnfmce._base.files import StoragePath
from cnfmce._base.outputs.names import Output


def seal(kind: Output, key: str, data: bytes) -> bytes:
    """`key` stands for all that the data was made from."""
    return _first_line(kind, key, data) + b"\n" + data


def unseal(kind: Output, key: str, file: StoragePath) -> bytes | None:
    """The data, if it is there, is whole, and was made from the same things."""
    if not file.exists():
        return None
    line, _, data = file.read().partition(b"\n")
    return data if line == _first_line(kind, key, data) else None


def _first_line(kind: Output, key: str, data: bytes) -> bytes:
    return f"cnfmce-{kind} {key} {zlib.crc32(data):08x}".encode()
