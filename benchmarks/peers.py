"""The trainers that ours is compared with. Each returns a function from texts to their ids."""

import io
import json
from collections.abc import Callable, Sequence

import sentencepiece
from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers

from cnfmce._evaluation.rivals.patterns import O200K

Encode = Callable[[Sequence[str]], list[list[int]]]
_FIRST_STAGE = 0.4  # SuperBPE's share of the size that is learned inside words
_WINDOW = 256  # the second stage trains on windows of this many tokens, to keep merging quick


def train_bpe(texts: Sequence[str], size: int, pattern: str | None = None) -> Tokenizer:
    """Byte-level BPE within the pieces of a pattern: GPT-2's unless another is given."""
    tokenizer = Tokenizer(models.BPE())
    split = [pre_tokenizers.Split(Regex(pattern), "isolated")] if pattern else []
    level = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not pattern)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*split, level]) if split else level
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=size, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def first_merges(tokenizer: Tokenizer, size: int) -> Tokenizer:
    """BPE is greedy, so a smaller vocabulary is the start of a larger one."""
    file = json.loads(tokenizer.to_str())
    vocab = {name: token for name, token in file["model"]["vocab"].items() if token < size}
    merges = [pair for pair in file["model"]["merges"] if {*pair, "".join(pair)} <= vocab.keys()]
    file["model"] |= {"vocab": vocab, "merges": merges}
    return Tokenizer.from_str(json.dumps(file))


def encoder_of(tokenizer: Tokenizer) -> Encode:
    return lambda texts: [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]


def bpe(texts: Sequence[str], size: int) -> Encode:
    return encoder_of(train_bpe(texts, size, O200K))


def super_bpe(texts: Sequence[str], size: int) -> Encode:
    """BPE inside words, and then BPE across anything, with each first-stage token as a letter."""
    first_size = int(size * _FIRST_STAGE)
    first = bpe(texts, first_size)
    letters = [chr(0x10000 + token) for token in range(first_size)]

    def spelled(some: Sequence[str]) -> list[str]:
        return ["".join(map(letters.__getitem__, ids)) for ids in first(some)]

    windows = [
        text[start : start + _WINDOW]
        for text in spelled(texts)
        for start in range(0, len(text), _WINDOW)
    ]
    second = Tokenizer(models.BPE())
    trainer = trainers.BpeTrainer(vocab_size=size, initial_alphabet=letters, show_progress=False)
    second.train_from_iterator(windows, trainer)
    return lambda some: encoder_of(second)(spelled(some))


def unigram(texts: Sequence[str], size: int) -> Encode:
    """SentencePiece without normalisation and with byte fallback, so that it loses no text."""
    model = io.BytesIO()
    windows = (text[start : start + 4096] for text in texts for start in range(0, len(text), 4096))
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=windows,
        model_writer=model,
        vocab_size=size,
        hard_vocab_limit=False,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        add_dummy_prefix=False,
        allow_whitespace_only_pieces=True,
        max_sentence_length=1 << 16,
        minloglevel=2,
    )
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return lambda some: processor.encode(list(some))
