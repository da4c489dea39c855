"""The package's trainer, with the same loss computed with less waste on a CPU.

A batch is one row without padding, in which the examples share the start that they have in common.
Only the places that have a label get logits.
"""

from itertools import takewhile
from typing import Any

import torch
from torch.nn.functional import cross_entropy

from cnfmce._chats.examples import NO_LABEL
from cnfmce._growing.trainer import RowTrainer


def packed(examples: list[dict[str, list[int]]]) -> dict[str, torch.Tensor]:
    """No example sees another. Each label stands at the place that foresees it."""
    prompts = [row["input_ids"][: row["labels"].count(NO_LABEL) - 1] for row in examples]
    columns = takewhile(lambda ids: len(set(ids)) == 1, zip(*prompts, strict=False))
    ids = [column[0] for column in columns]
    shared = len(ids)
    labels, positions, owners = [NO_LABEL] * shared, list(range(shared)), [0] * shared
    for number, row in enumerate(examples, 1):
        ids += row["input_ids"][shared:-1]
        labels += row["labels"][shared + 1 :]
        positions += range(shared, len(row["input_ids"]) - 1)
        owners += [number] * (len(ids) - len(owners))
    owner = torch.tensor(owners)
    return {
        "input_ids": torch.tensor([ids]),
        "labels": torch.tensor([labels]),
        "position_ids": torch.tensor([positions]),
        "attention_mask": ((owner[:, None] == owner) | (owner == 0)).tril()[None, None],
    }


class PackingTrainer(RowTrainer):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, data_collator=packed, **options)

    def compute_loss(self, model: Any, inputs: dict[str, torch.Tensor], **_: Any) -> torch.Tensor:
        (labels,) = inputs.pop("labels")
        places = (labels != NO_LABEL).nonzero().flatten()
        with self._rows.in_tables():
            (logits,) = model(**inputs, logits_to_keep=places, use_cache=False).logits
        return cross_entropy(logits.float(), labels[places])
