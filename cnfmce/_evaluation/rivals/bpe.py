"""The BPE that `--against bpe` trains, so that a comparison is like with like."""

import logging
from collections.abc import Iterable

from cnfmce._base.errors import require
from cnfmce._base.strings import Strings
from cnfmce._evaluation.rivals.patterns import O200K
from cnfmce._vocabulary.model import Vocabulary

log = logging.getLogger(__name__)

BPE = "bpe"
_THREE_DIGITS, _ONE_DIGIT = r"\p{N}{1,3}", r"\p{N}"


def train_bpe(like: Vocabulary, batches: Iterable[Strings]) -> bytes:
    """The tokenizer.json of a byte-level BPE with o200k's split pattern.

    It has the size of `like`, as many ids that text never gets, and single digits if that has.
    """
    library = require("tokenizers", "rivals", "--against bpe")
    pattern = O200K
    if like.max_digits == 1:
        pattern = pattern.replace(_THREE_DIGITS, _ONE_DIGIT)
    stages = library.pre_tokenizers
    bpe = library.Tokenizer(library.models.BPE())
    bpe.pre_tokenizer = stages.Sequence(
        [
            stages.Split(library.Regex(pattern), "isolated"),
            stages.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    bpe.decoder = library.decoders.ByteLevel()
    trainer = library.trainers.BpeTrainer(
        vocab_size=len(like),
        initial_alphabet=stages.ByteLevel.alphabet(),
        special_tokens=[f"<|special_{id}|>" for id in range(len(like) - len(like.encodable))],
        show_progress=False,
    )
    log.info("training a BPE of %s tokens", f"{len(like):,}")
    bpe.train_from_iterator((text.decode() for batch in batches for text in batch), trainer)
    if bpe.get_vocab_size() < len(like):
        log.warning(
            f"the BPE has only {bpe.get_vocab_size():,} of {len(like):,} tokens, since its text "
            "has too few different words: give it the text that the vocabulary was trained on"
        )
    return str(bpe.to_str()).encode()
