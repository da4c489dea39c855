"""A run trains one arm's model with one seed, and scores it. Finished runs are kept."""

import hashlib
import math
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np
import torch
from pydantic import TypeAdapter, ValidationError

from cnfmce._base.errors import CnfmceError
from cnfmce._base.files import StoragePath
from cnfmce._base.strings import Integers
from cnfmce._base.version import __version__
from cnfmce._engines.progress import showing_progress
from cnfmce._trial.arms import Arm, Budget
from cnfmce._trial.cut_prompts import HEALINGS, mean_extra_bits
from cnfmce._trial.language_model import LanguageModel, best_device, fastest_type
from cnfmce._trial.results import Scores
from cnfmce._trial.training import Trainer
from cnfmce._trial.windows import Windows

_RUN = TypeAdapter(list[Scores])  # one for each held-out text
_CURVE_POINTS = 8
_CURVE_SHARE = 0.05  # of the held-out windows are scored for each point of a curve
_MIN_CURVE_WINDOWS = 64
_TIMED_SHARE, _TIMED_STEPS, _TIMED_SECONDS = 0.1, 16, 2  # whichever comes first


@dataclass(frozen=True)
class Run:
    arm: Arm
    budget: Budget
    seed: int

    def kept(self, folder: StoragePath) -> list[Scores] | None:
        with suppress(FileNotFoundError, ValidationError):
            return _RUN.validate_json(self._file(folder).read())
        return None

    def finish(self, folder: StoragePath, title: str) -> list[Scores]:
        """Return the run's scores on each held-out text.

        It is trained unless it is kept in the folder.
        """
        scores = self.kept(folder)
        if scores is None:
            with _memory_explained():
                scores = self._train(title)
            self._file(folder).write(_RUN.dump_json(scores))
        return scores

    def estimated_seconds(self) -> float:
        """Estimate the run's time from a few steps, with a model that is then thrown away."""
        stops, seconds = self.arm.stops(self.budget), list[float]()
        with _memory_explained():
            trainer = self._trainer()
            timed_steps = min(math.ceil(_TIMED_SHARE * max(stops)), _TIMED_STEPS)
            while len(seconds) < timed_steps and sum(seconds[1:]) < _TIMED_SECONDS:
                start = time.perf_counter()
                trainer.step()
                trainer.averaged.output[0, 0].item()  # waits for a GPU
                seconds.append(time.perf_counter() - start)
            scoring = sum(
                _scoring_seconds(trainer.averaged, self, name) for name in self.arm.heldout
            )
        return max(stops) * statistics.median_low(seconds) + scoring

    def _file(self, folder: StoragePath) -> StoragePath:
        """Name the run's file for all that decides its scores, so that no other run matches."""
        arm, device = self.arm, best_device()
        inputs = (
            (arm.size, arm.vocab_size, self.seed, arm.training.digest),
            (arm.stops(self.budget), arm.windows_per_step(self.budget)),
            [
                (text.windows.digest, [(p.usual, p.cut, p.settled) for p in text.prompts])
                for text in arm.heldout.values()
            ],
            (__version__, version("torch"), version("transformers")),
            (device.type, fastest_type(device)),
        )
        return folder / f"{hashlib.sha256(repr(inputs).encode()).hexdigest()}.json"

    def _trainer(self) -> Trainer:
        arm = self.arm
        return Trainer(
            arm.size,
            arm.vocab_size,
            arm.training,
            arm.windows_per_step(self.budget),
            self.seed,
            best_device(),
        )

    def _train(self, title: str) -> list[Scores]:
        stops, trainer = self.arm.stops(self.budget), self._trainer()
        model, texts = trainer.averaged, list(self.arm.heldout.values())
        curve_steps = np.linspace(0, max(stops), _CURVE_POINTS + 1).round().tolist()
        found = [Scores() for _ in texts]
        for step in _with_progress(title, max(stops)):
            trainer.step()
            for (windows, prompts), scores in zip(texts, found, strict=True):
                if step in curve_steps:
                    scores.curve[step] = _bits_per_byte(model, windows, _curve_windows(windows))
                if step in stops:
                    score = _bits_per_byte(model, windows, np.arange(len(windows)))
                if step == stops.equal_bytes:
                    scores.equal_bytes = score
                if step == stops.equal_compute:
                    scores.equal_compute = score
                    if prompts:
                        scores.cut, scores.healed = mean_extra_bits(
                            prompts, model.log_probabilities
                        )
        return found


def _bits_per_byte(model: LanguageModel, text: Windows, windows: Integers) -> float:
    bits = model.bits(text, windows)
    if not math.isfinite(bits):
        raise CnfmceError("a model's training diverged: try another --model-size")
    return bits / int(text.sizes[windows].sum())


def _curve_windows(text: Windows) -> Integers:
    count = max(round(_CURVE_SHARE * len(text)), _MIN_CURVE_WINDOWS)
    return np.unique(np.linspace(0, len(text) - 1, count).astype(np.int64))


def _scoring_seconds(model: LanguageModel, run: Run, name: str) -> float:
    windows, prompts = run.arm.heldout[name]
    timed = np.arange(min(len(windows), _MIN_CURVE_WINDOWS))
    start = time.perf_counter()
    model.bits(windows, timed)
    seconds_per_token = (time.perf_counter() - start) / windows.lengths[timed].sum()
    tokens = (
        len(set(run.arm.stops(run.budget))) * len(windows.ids)
        + _CURVE_POINTS * windows.lengths[_curve_windows(windows)].sum()
        + HEALINGS * sum(len(prompt.usual) for prompt in prompts)
    )
    return float(tokens * seconds_per_token)


def _with_progress(title: str, steps: int) -> Iterator[int]:
    with showing_progress(title, "steps") as show:
        for step in range(1, steps + 1):
            yield step
            show(step, steps)


@contextmanager
def _memory_explained() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise CnfmceError(
            "the GPU is out of memory: choose a smaller --model-size, or smaller vocabularies"
        ) from None
