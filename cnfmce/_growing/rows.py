"""A model's rows for the new tokens: how they start, and how they learn apart from the rest."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch

from cnfmce._base.errors import InputError
from cnfmce._chats.runs import Run

_COLUMNS_COMPARED = 16  # to tell whether two rows are the same


def start_rows(model: Any, runs: Mapping[int, Run], added: Collection[int]) -> None:
    """A grown token is chosen where its first token was, and is followed by what its last was.

    So an output row starts as the first token's, and an input or tied row halfway between the two.
    Their sum would be far longer than any old row, and the model would learn worse from it.
    An `added` token may have no row, as Gemma 3's image token has none. It gets the mean one.
    """
    known, ids = min(model.get_input_embeddings().num_embeddings, min(runs)), list(runs)
    if any(token not in added for token in range(known, min(runs))):
        raise InputError("the model has fewer rows than the old tokens: it is not this tokenizer's")
    make_room(model, max(runs) + 1)
    firsts, lasts = [run[0] for run in runs.values()], [run[-1] for run in runs.values()]
    for rows in (parameter.data for parameter in model.get_output_embeddings().parameters()):
        rows[known : min(runs)], rows[ids] = rows[:known].mean(0), rows[firsts]
    for rows in (table.data for table in _input_tables(model)):
        rows[known : min(runs)], rows[ids] = rows[:known].mean(0), (rows[firsts] + rows[lasts]) / 2


def make_room(model: Any, size: int) -> None:
    if model.get_input_embeddings().num_embeddings < size:
        model.resize_token_embeddings(size, mean_resizing=False)


def tables_of(model: Any) -> list[torch.Tensor]:
    """List each parameter that has a row for each token, once even if it is tied."""
    return list(dict.fromkeys([*_input_tables(model), model.get_output_embeddings().weight]))


def _input_tables(model: Any) -> list[torch.Tensor]:
    """Gemma 4 has a second table, whose rows go into each layer."""
    per_layer = (m for name, m in model.named_modules() if name.endswith("embed_tokens_per_layer"))
    return [module.weight for module in (model.get_input_embeddings(), *per_layer)]


def twin_rows(model: Any) -> set[int]:
    """List the ids that share their output row with another, as those that never trained may."""
    starts = model.get_output_embeddings().weight.data[:, :_COLUMNS_COMPARED].float().cpu()
    _, numbers, counts = starts.unique(dim=0, return_inverse=True, return_counts=True)
    return set((counts[numbers] > 1).nonzero().flatten().tolist())


class LearningRows(torch.nn.Module):
    """Some rows of each table, as parameters of their own in float32.

    So they have their own rate, and learn in a frozen table, for which the optimiser keeps nothing.
    The tables stay the truth between steps, and are all that is saved.
    """

    def __init__(self, model: Any, ids: list[int]) -> None:
        super().__init__()
        self.ids, self.tables = ids, tables_of(model)
        self.rows = torch.nn.ParameterList(table.data[ids].float() for table in self.tables)
        self._owners = [
            [module for module in model.modules() if module._parameters.get("weight") is table]
            for table in self.tables
        ]
        if not all(self._owners):
            raise InputError("leave `trainable_token_indices` out: the trainer trains the new rows")

    def state_dict(self, *_: Any, **__: Any) -> Any:
        return {}

    def read_tables(self) -> None:
        for table, rows in zip(self.tables, self.rows, strict=True):
            rows.data.copy_(table.data[self.ids])

    def write_tables(self) -> None:
        for table, rows in zip(self.tables, self.rows, strict=True):
            table.data[self.ids] = rows.data.to(table)

    @contextmanager
    def in_tables(self) -> Iterator[None]:
        """Let a forward pass see tables through which the gradient reaches these rows."""
        try:
            for table, rows, owners in zip(self.tables, self.rows, self._owners, strict=True):
                ids = torch.tensor(self.ids, device=table.device)
                with_rows = table.index_copy(0, ids, rows.to(table))
                for module in owners:
                    module._parameters["weight"] = with_rows
            yield
        finally:
            for table, owners in zip(self.tables, self._owners, strict=True):
                for module in owners:
                    module._parameters["weight"] = table
