"""The results of finished stages, kept so that the same command can resume."""

import io
import json
import logging
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from cnfmce._base.files import StoragePath
from cnfmce._base.outputs.claims import Claim
from cnfmce._base.outputs.names import Output
from cnfmce._mce.encoder import Tables

log = logging.getLogger(__name__)

_SUFFIX = "arrays"


@dataclass(frozen=True)
class Checkpoints:
    """One file for each stage, used only under the same `key`. By default, none is kept.

    They hold text of the documents, so only the files' owner may read them.
    """

    claim: Claim | None = None
    key: str = ""

    @classmethod
    def in_folder(cls, folder: StoragePath, key: str) -> "Checkpoints":
        return cls(Claim.take(folder, Output.CHECKPOINTS), key)

    def save(self, stage: str, arrays: Tables, report: Any) -> None:
        if self.claim is None:
            return
        tables = [np.ascontiguousarray(array) for array in arrays]
        head = json.dumps([report, [(table.dtype.str, table.shape) for table in tables]]).encode()
        content: list[Any] = [
            head + b"\n",
            *(table.reshape(-1).view(np.uint8).data for table in tables),
        ]
        name = self.claim.work_file(stage, _SUFFIX)
        with self.claim.draft(name, private=True) as draft:
            for data in [self._first_line(content), *content]:
                draft.file.write(data)
            self.claim.put(draft, name)

    def load(self, stage: str) -> tuple[Tables, Any] | None:
        """The arrays and the report."""
        if self.claim is None:
            return None
        try:
            stream = io.BytesIO((self.claim.folder / self.claim.work_file(stage, _SUFFIX)).read())
        except (FileNotFoundError, PermissionError):
            return None
        if stream.readline() != self._first_line([stream.getvalue()[stream.tell() :]]):
            return None
        report, forms = json.loads(stream.readline())
        tables = [np.empty(shape, dtype) for dtype, shape in forms]
        for table in tables:
            stream.readinto(table.reshape(-1).view(np.uint8).data)
        return tables, report

    def confirm(self) -> None:
        """Raise if a later run into the same output has started."""
        if self.claim:
            self.claim.confirm()

    def clear(self) -> None:
        if self.claim and self.claim.is_held():
            self.claim.release()
            self.claim.folder.remove_if_empty()

    def _first_line(self, content: Sequence[bytes | memoryview]) -> bytes:
        """With it, damaged work and another job's work are done again, never used."""
        checksum = reduce(lambda before, data: zlib.crc32(data, before), content, 0)
        return f"cnfmce-checkpoint {self.key} {checksum:08x}\n".encode()
