"""Small vocabularies made by the real libraries."""

import base64
from types import SimpleNamespace

import sentencepiece
from support import prose, tokens_of
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from cnfmce import Tokenizer as Ours

PATTERN = r" ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def _byte_level(model, trainer):
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    tokenizer.train_from_iterator(
        prose(60),
        trainer(
            vocab_size=600, special_tokens=["<s>"], initial_alphabet=alphabet, show_progress=False
        ),
    )
    return tokenizer


def train_sentencepiece(file, **options):
    with file.open("wb") as model:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(prose(60)),
            model_writer=model,
            vocab_size=600,
            minloglevel=2,
            **options,
        )
    return file


def write_all(folder):
    plain = {"normalization_rule_name": "identity", "remove_extra_whitespaces": False}
    files = {
        "sentencepiece": train_sentencepiece(folder / "sp.model", byte_fallback=True, **plain),
        "normalising": train_sentencepiece(folder / "nfkc.model", byte_fallback=True),
        "no_fallback": train_sentencepiece(folder / "t5.model"),
    }
    pieces = sentencepiece.SentencePieceProcessor(str(files["sentencepiece"]))
    scored = [(pieces.id_to_piece(id), pieces.get_score(id)) for id in range(600)]
    fallback = Tokenizer(models.Unigram(scored, 0, True))
    fallback.pre_tokenizer = pre_tokenizers.Metaspace()
    fallback.add_special_tokens(["<s>"])
    for name, tokenizer in {
        "bpe": _byte_level(models.BPE(), trainers.BpeTrainer),
        "byte_unigram": _byte_level(models.Unigram(), trainers.UnigramTrainer),
        "fallback_unigram": fallback,
        "wordpiece": Tokenizer(models.WordPiece({"[UNK]": 0, "a": 1})),
    }.items():
        files[name] = folder / f"{name}.json"
        tokenizer.save(str(files[name]))
    files["tiktoken"] = write_tiktoken(
        folder / "bpe.tiktoken", tokens_of(Ours.load(files["bpe"]))[1:]
    )
    return files


def write_tiktoken(file, tokens):
    file.write_bytes(b"".join(b"%s %d\n" % (base64.b64encode(t), i) for i, t in enumerate(tokens)))
    return file


def native(file):
    if file.suffix == ".model":
        model = sentencepiece.SentencePieceProcessor(str(file))
        return SimpleNamespace(id_of=model.piece_to_id, count=lambda text: len(model.encode(text)))
    model = Tokenizer.from_file(str(file))
    return SimpleNamespace(id_of=model.token_to_id, count=lambda text: len(model.encode(text)))
