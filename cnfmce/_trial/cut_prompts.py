"""What it costs a model when a prompt ends at a word's end, inside what is usually one token.

Each figure is the bits that the model needs for the text after the prompt, less the bits that it
would need if it could be given the prompt as text rather than as ids. Chances are natural logs.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cnfmce._trial.prompts import CutPrompt

Table: TypeAlias = NDArray[np.float32]  # row j: each id's chance after a sequence's first j ids
Model: TypeAlias = Callable[[list[list[int]]], Iterator[Table]]
HEALINGS = 4  # for each prompt


class ExtraBits(NamedTuple):
    cut: float
    healed: float


def mean_extra_bits(prompts: Sequence[CutPrompt], model: Model) -> ExtraBits:
    usual_tables = model([prompt.usual for prompt in prompts])
    cut_tables = model([prompt.cut for prompt in prompts if prompt.cut != prompt.usual])
    other_healings = _chances_after_other_healings(prompts, model)
    extra = []
    for prompt, usual in zip(prompts, usual_tables, strict=True):
        cut = usual if prompt.cut == prompt.usual else next(cut_tables)
        reference = _chance(usual, prompt.usual) - _chance_of_prompt(prompt, usual, cut)
        after_cut = _chance(cut, prompt.cut, prompt.prompt_length)
        healed = _either([_chance_after_usual_healing(prompt, usual), *other_healings[prompt]])
        extra.append((reference - after_cut, reference - healed))
    return ExtraBits(*(np.mean(extra, axis=0) / math.log(2)).tolist())


def _chance(table: Table, ids: list[int], given: int = 0) -> float:
    """Of the ids after the first `given`."""
    return float(table[range(given, len(ids)), ids[given:]].sum(dtype=np.float64))


def _either(chances: ArrayLike) -> float:
    return float(np.logaddexp.reduce(chances, dtype=np.float64))


def _chance_of_prompt(prompt: CutPrompt, usual: Table, cut: Table) -> float:
    """That the model writes its text, with a last token that may reach into any next word."""
    by_start = {}
    for ids, table in ((prompt.usual, usual), (prompt.cut, cut)):
        for count, pending in enumerate(prompt.pending(ids)):
            if len(endings := prompt.index.ending(pending)):
                start = ids[:count]
                by_start[tuple(start)] = _chance(table, start) + _either(table[count, endings])
    return _either(list(by_start.values()))


def _chance_after_usual_healing(prompt: CutPrompt, usual: Table) -> float:
    """That a model which is held to the pending bytes writes the usual ids."""
    allowed = [
        _either(usual[count, prompt.index.agreeing(pending)])
        for count, pending in enumerate(prompt.pending(prompt.usual))
        if count >= prompt.settled
    ]
    return _chance(usual, prompt.usual, prompt.settled) - sum(allowed)


@dataclass
class _Healing:
    """The model writing the pending bytes. It draws only ids that fit the passage, and `weight`
    is the chance that it would have done so."""

    prompt: CutPrompt
    ids: list[int]
    weight: float = 0.0

    @property
    def pending(self) -> bytes:
        return self.prompt.passage.prompt[self.prompt.index.offsets(self.ids)[-1] :]

    def draw(self, chances: Table, random: np.random.Generator) -> None:
        index = self.prompt.index
        fitting = index.starting(self.prompt.text_after(self.ids))
        total = _either(chances[fitting])
        self.weight += total - _either(chances[index.agreeing(self.pending)])
        shares = np.exp(chances[fitting].astype(np.float64) - total)
        self.ids = [*self.ids, int(random.choice(fitting, p=shares))]


def _chances_after_other_healings(
    prompts: Sequence[CutPrompt], model: Model
) -> dict[CutPrompt, list[float]]:
    """The model may spell the pending bytes in many other ways, so a few are drawn at random."""
    random = np.random.default_rng(0)
    healings = [_Healing(p, p.usual[: p.settled]) for p in prompts for _ in range(HEALINGS)]
    while unfinished := [healing for healing in healings if healing.pending]:
        # The id after the last is there only to get its row of the table.
        for healing, _, table in _tables(model, unfinished, lambda healing: [*healing.ids, 0]):
            healing.draw(table[-1], random)
    others = [h for h in healings if h.ids != h.prompt.usual[: len(h.ids)]]
    found = defaultdict(list)
    for healing, ids, table in _tables(model, others, lambda h: h.ids + h.prompt.ids_after(h.ids)):
        chance = healing.weight + _chance(table, ids, len(healing.ids))
        found[healing.prompt].append(chance - math.log(HEALINGS))
    return found


def _tables(
    model: Model, healings: list[_Healing], ids_of: Callable[[_Healing], list[int]]
) -> Iterator[tuple[_Healing, list[int], Table]]:
    """Equal sequences go through the model once."""
    groups = defaultdict(list)
    for healing in healings:
        groups[tuple(ids_of(healing))].append(healing)
    sequences = [list(ids) for ids in groups]
    for ids, table, group in zip(sequences, model(sequences), groups.values(), strict=True):
        for healing in group:
            yield healing, ids, table
