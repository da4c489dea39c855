"""Whether a grown tokenizer is fit to publish, and why it saves little if it does."""

import re
from collections.abc import Sequence

import numpy as np

from cnfmce._base.errors import InputError
from cnfmce._chats.loading import Files, load_in_transformers
from cnfmce._chats.runs import Run, RunEncoder, spelled_lists
from cnfmce._growing.entries import ModelFiles
from cnfmce._growing.replies import Replies
from cnfmce._growing.sampling import Reply

WORTH_SAVING = 0.25  # of the tokens
_REPLIES_CHECKED = 200
_ENOUGH_CHATS = 100
_LETTER = re.compile(rb"[A-Za-z\x80-\xff]")
_BYTES_OF_A_KNOWN_LANGUAGE = 3.5  # in a token of letters


def check_as_served(
    old: ModelFiles, files: Files, runs: Sequence[Run], sample: Sequence[Reply], model: object
) -> None:
    """Load the files as a server would. Prompts must keep their ids, and replies their text."""
    before, after = old.loaded, load_in_transformers(files, f"the grown {model}")
    sample, first_id = sample[:_REPLIES_CHECKED], len(old.vocabulary)
    replies = [np.frombuffer(reply.ids, np.uint32).tolist() for reply in sample]
    replies += [list(run) for run in runs]
    ids, offsets = RunEncoder(first_id, runs).encode(spelled_lists(replies))
    texts = before.batch_decode(replies)
    written = after.batch_decode([part.tolist() for part in np.split(ids, offsets[1:-1])])
    prompts = [*(reply.request.decode(errors="replace") for reply in sample), *texts]
    own, served = (loaded(prompts, verbose=False)["input_ids"] for loaded in (before, after))
    for fault, shown, right, found in (
        ("give a prompt other ids", prompts, own, served),
        ("decode a reply to another text", texts, texts, written),
    ):
        if wrong := [text for text, a, b in zip(shown, right, found, strict=True) if a != b]:
            raise InputError(
                f"{model} cannot be grown: a server would load the result as "
                f"{type(after).__name__}, and {fault}, such as {min(wrong, key=len)[:80]!r}"
            )


def why_little_is_saved(replies: Replies, is_full: bool) -> str:
    """`is_full` says that as many tokens were added as were allowed."""
    if len(replies.chats) <= _ENOUGH_CHATS:
        return "there are too few chats to show what is fixed text: give a thousand or more"
    if (replies.starts_character & ~replies.is_choice & ~replies.is_value).mean() >= WORTH_SAVING:
        if is_full:
            return "--add allows too few tokens for these replies: raise it"
        return (
            "the fixed text of these replies is mostly what no token may hold: single words, "
            "words copied from the request, secrets, or the text of only a few chats"
        )
    counts = np.bincount(replies.ids[~replies.is_added])
    tokens = [(replies.old.tokens[int(token)], counts[token]) for token in np.flatnonzero(counts)]
    words = [(len(text), uses) for text, uses in tokens if _LETTER.search(text)]
    if sum(uses * (size - _BYTES_OF_A_KNOWN_LANGUAGE) for size, uses in words) < 0:
        return (
            "these replies are mostly free text, in a language that the tokenizer cuts into small "
            "pieces. For a new language, use `cnfmce train --extend`"
        )
    return "these replies are mostly free text: fine-tune with the model's own tokenizer"
