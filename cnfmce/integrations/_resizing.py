"""Giving a model rows for the tokens that `train --extend` or `grow` added."""

from typing import Any

import numpy as np

from cnfmce._base.errors import InputError
from cnfmce._base.files import PathLike
from cnfmce._base.files.names import local_or_fetched
from cnfmce._chats.loading import is_ours, load_in_transformers, read_model_files
from cnfmce._chats.runs import read_runs
from cnfmce._mce.encoder import MinCostEncoder
from cnfmce._tokenizer import Tokenizer, vocabulary_of
from cnfmce._vocabulary.vocabulary import Kind


def resize_for_extension(
    model: Any, old: PathLike | Tokenizer | None = None, new: PathLike | Tokenizer | None = None
) -> list[int]:
    """Give a model a row for each new token, in place, and return the new tokens' ids.

    `new` is a grown tokenizer, or a vocabulary that extends `old`. Spare rows are used before any
    is added. The model is worse than before until it has been trained further.

    >>> from transformers import AutoModelForCausalLM
    >>> model = AutoModelForCausalLM.from_pretrained("model")
    >>> new_ids = resize_for_extension(model, new="grown")
    >>> model.config.vocab_size == new_ids[-1] + 1
    True
    """
    from cnfmce._growing.rows import start_rows

    if new is None:
        raise TypeError("resize_for_extension needs `new`, the grown or extended tokenizer")
    if not isinstance(new, Tokenizer) and not is_ours(new):
        loaded = load_in_transformers(read_model_files(new), new)
        if runs := read_runs(loaded.init_kwargs):
            start_rows(model, runs, loaded.added_tokens_decoder)
        if runs or old is None:
            return list(runs)
    if old is None:
        raise InputError("an extension needs `old`, the tokenizer that it extends")
    return _start_extended_rows(model, old, new)


def _start_extended_rows(
    model: Any, old: PathLike | Tokenizer, new: PathLike | Tokenizer
) -> list[int]:
    """A row starts at the mean of its old tokens' rows, or of all rows if it has none."""
    from cnfmce._growing.rows import make_room

    old = old if isinstance(old, Tokenizer) else local_or_fetched(old).location
    before, after = vocabulary_of(old), vocabulary_of(new)
    kept = np.flatnonzero(before.kinds != Kind.UNUSED)
    if len(after) < len(before) or any(
        before.tokens[id] != after.tokens[id] for id in before.encodable.tolist()
    ):
        raise InputError("`new` does not extend `old`: train it with --extend")
    make_room(model, len(after))
    encoder, spellings = MinCostEncoder.of(before), {}
    for id in np.setdiff1d(np.flatnonzero(after.kinds != Kind.UNUSED), kept).tolist():
        text = after.tokens[id].translate(None, before.missing_bytes)
        spellings[id] = [] if after.kinds[id] == Kind.SPECIAL else encoder.encode(text).to_list()
    layers = filter(None, (model.get_input_embeddings(), model.get_output_embeddings()))
    for rows in (parameter.data for layer in layers for parameter in layer.parameters()):
        mean_of_all = rows[kept.tolist()].float().mean(0)
        for id, old_ids in spellings.items():
            rows[id] = rows[old_ids].float().mean(0) if old_ids else mean_of_all
    return list(spellings)
