"""The results of finished stages, kept so that the same command can resume."""

import io
import json
import zipfile
from dataclasses import dataclass
from typing import Any

import numpy as np

from cnfmce._base.files import StoragePath
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._engines.protocol import Corpus
from cnfmce._mce.encoder import Tables

_STAGES = ("characters", "counts", "usage", "occurrences", "refinement")


@dataclass(frozen=True)
class Checkpoints:
    """One file for each stage, which appears whole. It is used only under the same `key`."""

    folder: StoragePath | None = None
    key: str = ""

    def save(self, stage: str, corpus: Corpus, arrays: Tables, report: Any) -> None:
        if self.folder is None:
            return
        statistics = [stats.to_json() for stats in corpus.source_stats]
        note = json.dumps({"key": self.key, "report": report, "statistics": statistics})
        with (self.folder / f"{stage}.npz").create() as file:
            np.savez(file, *arrays, note=np.frombuffer(note.encode(), np.uint8))

    def load(self, stage: str, corpus: Corpus) -> tuple[Tables, Any] | None:
        """The arrays and the report. The corpus gets back the statistics that it had then."""
        if self.folder is None or not (self.folder / f"{stage}.npz").exists():
            return None
        try:
            saved = np.load(io.BytesIO((self.folder / f"{stage}.npz").read()))
            note = json.loads(saved["note"].tobytes())
            if note["key"] != self.key:
                return None
            arrays = [saved[f"arr_{number}"] for number in range(len(saved) - 1)]
        except (zipfile.BadZipFile, ValueError, KeyError, EOFError):
            return None  # a damaged stage is done again
        corpus.source_stats = [ReadStatistics.from_json(values) for values in note["statistics"]]
        return arrays, note["report"]


def clear_checkpoints(folder: StoragePath) -> None:
    """Remove them, and the folder too unless someone else has put something there."""
    ours = tuple(f"{dot}{stage}.npz" for stage in _STAGES for dot in ("", "."))
    for child in folder.children():
        if child.path.name.startswith(ours):
            child.path.remove()
    if not folder.children():
        folder.remove()
