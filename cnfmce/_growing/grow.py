"""Growing a model's tokenizer, a line for each stage."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

from cnfmce._base.errors import InputError
from cnfmce._base.files import PathLike, StoragePath, as_path
from cnfmce._base.outputs.names import CONFIG_FILE, TOKENIZER_FILE, Output
from cnfmce._base.outputs.ownership import Target, check_folder
from cnfmce._base.outputs.publishing import writing_folder
from cnfmce._base.settings import Settings
from cnfmce._base.settings.writing import Growing
from cnfmce._base.text import bracketed
from cnfmce._chats.loading import is_ours, model_chat_tokenizer, read_model_files
from cnfmce._chats.runs import Run, RunEncoder, run_of
from cnfmce._engines.protocol import Engine
from cnfmce._growing.checking import WORTH_SAVING, check_as_served, why_little_is_saved
from cnfmce._growing.choosing import choose_runs, uses_of
from cnfmce._growing.entries import ModelFiles
from cnfmce._growing.replies import FEWEST_CHATS, Replies, text_of
from cnfmce._growing.sampling import is_held_back, open_chats, sample_replies
from cnfmce._vocabulary.folder import check_outside_store, weights_in

log = logging.getLogger(__name__)

NEW_TOKENS_FILE = "new-tokens.tsv"
ORIGIN_FILE = "grown-from.txt"  # names the model, for `trial`


def grow_tokenizer(
    engine: Engine,
    model: PathLike,
    inputs: Any,
    settings: Settings,
    options: Growing,
    output: StoragePath,
    overwrite: bool,
) -> dict[str, Any]:
    """Write the grown tokenizer, and return a summary."""
    _check(model, output, overwrite)
    old = ModelFiles(read_model_files(model), model)
    tokenizer = model_chat_tokenizer(old.loaded, options.chat_template)
    corpus = open_chats(engine, inputs, settings.for_chats(tokenizer.renderer.document))
    sample = sample_replies(corpus, tokenizer)
    held = [reply for reply in sample if is_held_back(reply.chat_hash)]
    replies = Replies.of(old.vocabulary, [r for r in sample if not is_held_back(r.chat_hash)])
    if len(replies.chats) <= FEWEST_CHATS or not held:
        raise InputError(
            f"there are too few different chats: a token must occur in {FEWEST_CHATS} different "
            "chats, and a tenth are held back. Give a thousand or more"
        )
    segments = set(map(run_of, set(replies.parts_between(replies.is_added)[0])))
    runs = choose_runs(replies, options.add, partial(old.addable, segments=segments))
    if not runs:
        raise InputError(f"there is nothing to grow, because {why_little_is_saved(replies, False)}")
    summary = _summary(runs, replies, Replies.of(old.vocabulary, held))
    files = old.grown(runs, options.chat_template)
    check_as_served(old, files, runs, held, model)
    origin = as_path(model).location if as_path(model).exists() else model
    files |= {NEW_TOKENS_FILE: _listing(summary), ORIGIN_FILE: f"{origin}\n".encode()}
    names = sorted(files, key=lambda name: name == TOKENIZER_FILE)
    with writing_folder(output, Output.GROWN, names, overwrite=overwrite) as publication:
        publication.write_files(files)
    if summary["saved"] < WORTH_SAVING:
        cause = why_little_is_saved(replies, len(runs) == options.add)
        log.warning(f"only {summary['saved']:.0%} of the tokens are saved, because {cause}")
    return summary


def _check(model: PathLike, output: StoragePath, overwrite: bool) -> None:
    if is_ours(model):
        raise InputError(
            f"{model} is a vocabulary of cnfmce, which cannot be grown: add tokens to it with "
            "`cnfmce train --extend`"
        )
    check_outside_store(output)
    if weights := weights_in(output):
        raise InputError(
            f"{output} holds a model's weights ({weights[0]}), whose ids would change their "
            "meaning: write the grown tokenizer to a folder of its own"
        )
    names = [NEW_TOKENS_FILE, CONFIG_FILE, TOKENIZER_FILE]
    check_folder(Target(output, Output.GROWN, names, overwrite), None)


def _summary(runs: Sequence[Run], replies: Replies, held_back: Replies) -> dict[str, Any]:
    old, first_id = replies.old, len(replies.old)
    after, _ = RunEncoder(first_id, runs).encode(held_back.spelled())
    uses = uses_of(replies, runs).tolist()
    return {
        "replies": len(replies),
        "held_back": len(held_back),
        "tokens_before": len(held_back.ids) / len(held_back),
        "tokens_after": len(after) / len(held_back),
        "saved": 1 - len(after) / len(held_back.ids),
        "new_tokens": [
            {"id": first_id + number, "text": text_of(old, run).decode(), "old_ids": list(run)}
            | {"uses": uses[number]}
            for number, run in enumerate(runs)
        ],
    }


def listing_of(summary: dict[str, Any]) -> list[list[str]]:
    return [["token", "id", "old tokens", "uses"]] + [
        [bracketed(new["text"].encode()), *map(str, [new["id"], len(new["old_ids"]), new["uses"]])]
        for new in summary["new_tokens"]
    ]


def _listing(summary: dict[str, Any]) -> bytes:
    return "".join("\t".join(row) + "\n" for row in listing_of(summary)).encode()
