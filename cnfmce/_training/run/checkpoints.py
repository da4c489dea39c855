"""The results of finished stages, kept so that the same command can resume."""

import io
import json
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cnfmce._base.files import StoragePath
from cnfmce._base.outputs.claims import Claim, remove_output
from cnfmce._base.outputs.names import Output
from cnfmce._base.outputs.seals import seal, unseal
from cnfmce._base.strings import Integers
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._engines.protocol import Corpus
from cnfmce._mce.encoder import Tables

log = logging.getLogger(__name__)

_STAGES = ("characters", "counts", "usage", "occurrences", "second-pass", "refinement", "final")
_FILES = {stage: f"{stage}.npz" for stage in _STAGES}


@dataclass(frozen=True)
class Checkpoints:
    """One file for each stage, used only under the same `key`. By default, none is kept."""

    claim: Claim | None = None
    key: str = ""

    @classmethod
    def in_folder(cls, folder: StoragePath, key: str) -> "Checkpoints":
        return cls(Claim.take(folder, Output.CHECKPOINTS, [*_FILES.values()], overwrite=True), key)

    def save(self, stage: str, corpus: Corpus, arrays: Tables, report: Any) -> None:
        if self.claim is None:
            return
        statistics = [stats.to_json() for stats in corpus.source_stats]
        note, data = json.dumps({"report": report, "statistics": statistics}), io.BytesIO()
        np.savez(data, *arrays, note=np.frombuffer(note.encode(), np.uint8))
        self.claim.write(_FILES[stage], seal(Output.CHECKPOINTS, self.key, data.getvalue()))

    def load(self, stage: str, corpus: Corpus) -> tuple[Tables, Any] | None:
        """The arrays and the report. The corpus gets back the statistics that it had then."""
        if self.claim is None:
            return None
        data = unseal(Output.CHECKPOINTS, self.key, self.claim.folder / _FILES[stage])
        if data is None:
            return None
        saved = np.load(io.BytesIO(data))
        note = json.loads(saved["note"].tobytes())
        corpus.source_stats = [ReadStatistics.from_json(values) for values in note["statistics"]]
        return [saved[f"arr_{number}"] for number in range(len(saved) - 1)], note["report"]

    def array(self, stage: str, corpus: Corpus, compute: Callable[[], Integers]) -> Integers:
        """The result of a stage that makes one array, which is computed unless it is kept."""
        if saved := self.load(stage, corpus):
            log.info(f"resuming after the stage {stage}")
            return saved[0][0]
        result = compute()
        self.save(stage, corpus, [result], None)
        return result

    def confirm(self) -> None:
        """Raise if a later run into the same output has started."""
        if self.claim:
            self.claim.confirm()

    def clear(self) -> None:
        if self.claim and self.claim.is_held():
            remove_output(self.claim.folder)
