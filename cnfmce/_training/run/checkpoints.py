"""The results of finished stages, kept so that the same command can resume."""

import io
import json
import logging
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from cnfmce._base.files import StoragePath
from cnfmce._base.outputs.claims import Claim
from cnfmce._base.outputs.names import Output
from cnfmce._base.strings import Integers
from cnfmce._mce.encoder import Tables

log = logging.getLogger(__name__)

_SUFFIX = "npz"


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
        note, data = json.dumps(report), io.BytesIO()
        np.savez(data, *arrays, note=np.frombuffer(note.encode(), np.uint8))
        content = self._first_line(data.getvalue()) + b"\n" + data.getvalue()
        self.claim.write(self.claim.work_file(stage, _SUFFIX), content, private=True)

    def load(self, stage: str) -> tuple[Tables, Any] | None:
        """The arrays and the report."""
        if self.claim is None:
            return None
        line = data = b""
        with suppress(FileNotFoundError, PermissionError):
            file = self.claim.folder / self.claim.work_file(stage, _SUFFIX)
            line, _, data = file.read().partition(b"\n")
        if line != self._first_line(data):
            return None
        saved = np.load(io.BytesIO(data))
        note = json.loads(saved["note"].tobytes())
        return [saved[f"arr_{number}"] for number in range(len(saved) - 1)], note

    def array(self, stage: str, compute: Callable[[], Integers]) -> Integers:
        """The result of a stage that makes one array, which is computed unless it is kept."""
        if saved := self.load(stage):
            log.info(f"resuming after the stage {stage}")
            return saved[0][0]
        result = compute()
        self.save(stage, [result], None)
        return result

    def confirm(self) -> None:
        """Raise if a later run into the same output has started."""
        if self.claim:
            self.claim.confirm()

    def clear(self) -> None:
        if self.claim and self.claim.is_held():
            self.claim.release()
            self.claim.folder.remove_if_empty()

    def _first_line(self, data: bytes) -> bytes:
        """With it, damaged work and another job's work are done again, never used."""
        return f"cnfmce-checkpoint {self.key} {zlib.crc32(data):08x}".encode()
