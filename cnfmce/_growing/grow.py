"""Growing a model's tokenizer, a line for each stage."""

import logging
from collections.abc import Sequence
from typing import Any

from cnfmce._base.errors import InputError
from cnfmce._base.files import PathLike, StoragePath
from cnfmce._base.outputs.names import CONFIG_FILE, TOKENIZER_FILE, Output
from cnfmce._base.outputs.ownership import Target, check_folder
from cnfmce._base.outputs.publishing import writing_folder
from cnfmce._base.settings import Settings
from cnfmce._base.settings.writing import Growing
from cnfmce._base.text import bracketed
from cnfmce._chats.loading import is_ours, model_chat_tokenizer, read_model_files
from cnfmce._chats.runs import Run, RunEncoder
from cnfmce._corpus.plan import prepare_corpus
from cnfmce._engines import InMemory
from cnfmce._engines.protocol import Engine
from cnfmce._growing.choosing import FEWEST_PROMPTS, choose_runs, uses_of
from cnfmce._growing.entries import ModelFiles
from cnfmce._growing.replies import Replies
from cnfmce._growing.sampling import Reply, sample_replies
from cnfmce._vocabulary.folder import check_outside_store, weights_in

log = logging.getLogger(__name__)

NEW_TOKENS_FILE = "new-tokens.tsv"
_HELD_BACK_ONE_IN = 10  # prompts
_WORTH_SAVING = 0.25  # of the tokens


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
    settings = settings.for_chats(tokenizer.renderer.document)
    if isinstance(inputs, InMemory):
        corpus = inputs.open(engine, settings, in_parts=False)
    else:
        plan = prepare_corpus(settings.sources_with(inputs), in_parts=False)
        corpus = engine.read_files(plan, cache=False)
    sample = sample_replies(corpus, tokenizer)
    replies, held_back = (Replies.of(old.vocabulary, part) for part in _split(sample))
    runs = choose_runs(replies, options.add, old.addable)
    if not runs:
        raise InputError(
            f"no run of tokens is shared by the replies to {FEWEST_PROMPTS} different prompts: "
            "give more chats. If their replies are free text, there is nothing to grow"
        )
    summary = _summary(old, runs, replies, held_back)
    files = old.grown(runs, options.chat_template) | {NEW_TOKENS_FILE: _listing(summary)}
    names = sorted(files, key=lambda name: name == TOKENIZER_FILE)
    with writing_folder(output, Output.GROWN, names, overwrite=overwrite) as publication:
        publication.write_files(files)
    if summary["saved"] < _WORTH_SAVING:
        log.warning(
            f"only {summary['saved']:.0%} of the tokens are saved, because these replies are "
            "mostly free text. Fine-tuning with the model's own tokenizer is the better choice"
        )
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


def _split(sample: Sequence[Reply]) -> tuple[list[Reply], list[Reply]]:
    """Hold back the replies to every tenth prompt, so that no copy of them is learned from."""
    prompts = sorted({reply.prompt_hash for reply in sample})
    held = set(prompts[::_HELD_BACK_ONE_IN])
    return (
        [reply for reply in sample if reply.prompt_hash not in held],
        [reply for reply in sample if reply.prompt_hash in held],
    )


def _summary(
    old: ModelFiles, runs: Sequence[Run], replies: Replies, held_back: Replies
) -> dict[str, Any]:
    first_id = len(old.vocabulary)
    after, _ = RunEncoder(first_id, runs).encode(held_back.spelled())
    uses = uses_of(replies, runs).tolist()
    return {
        "replies": len(replies),
        "held_back": len(held_back),
        "tokens_before": len(held_back.ids) / len(held_back),
        "tokens_after": len(after) / len(held_back),
        "saved": 1 - len(after) / len(held_back.ids),
        "new_tokens": [
            {"id": first_id + number, "text": old.text_of(run).decode(), "old_ids": list(run)}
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
