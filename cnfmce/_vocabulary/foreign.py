"""Other tokenizers' vocabularies, with their ids kept. Only the tokens are taken."""

import binascii
import json
import re
import warnings
from collections.abc import Iterator
from typing import Any

from cnfmce._base.errors import InputError, require
from cnfmce._vocabulary.model import Kind, Slots, Vocabulary

_SPACE_MARK = "\u2581"
_FALLBACK = re.compile(r"<0x([0-9A-Fa-f]{2})>")

# Byte-level files write a visible byte as itself and the others as code points from 256 up.
_HIDDEN = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
BYTE_CHARACTERS = [chr(256 + _HIDDEN.index(b) if b in _HIDDEN else b) for b in range(256)]
_CHARACTER_BYTES = {character: byte for byte, character in enumerate(BYTE_CHARACTERS)}
NEVER_SCORE = -(10**12)  # below that of any spelling in bytes


def portable_score(token: int) -> int:
    """Minus the token's cost. Hugging Face's Unigram adds integers exactly; fractions drift."""
    return -(2**24 + 2**24 * (token + 100) // (100 * (token + 100100)))


def placeholder(token: int) -> str:
    """A name for an id that text never gets. No byte-level text can hold its space."""
    return f"<unused {token}>"


def parse_tiktoken(data: bytes) -> Vocabulary:
    slots = Slots()
    for number, line in enumerate(data.removeprefix(b"\xef\xbb\xbf").splitlines(), 1):
        if not line.strip():
            continue
        try:
            encoded, rank = line.split()
            token = b"" if encoded == b"=" else binascii.a2b_base64(encoded, strict_mode=True)
            position = int(rank)
        except ValueError:
            raise InputError(f"line {number} is not a base64 token and an id") from None
        slots.put(position, token, Kind.ORDINARY)
    return slots.vocabulary()


def parse_tokenizer_json(data: bytes) -> Vocabulary:
    try:
        return _from_huggingface(json.loads(data))
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"the file is damaged, or is not a tokenizer.json ({error!r})") from None


def _from_huggingface(file: dict[str, Any]) -> Vocabulary:
    model = file["model"]
    kind = model.get("type") or _model_type(model)
    if kind not in ("BPE", "Unigram"):
        raise InputError(f"a {kind} model is not supported, only BPE and Unigram")
    if model.get("continuing_subword_prefix") or model.get("end_of_word_suffix"):
        raise InputError("tokens with word prefixes or suffixes are not supported")
    stages = [file.get(name) for name in ("normalizer", "pre_tokenizer", "decoder")]
    byte_level = "ByteLevel" in set(_step_types(stages))
    vocab = model["vocab"]
    pieces = vocab.items() if kind == "BPE" else [(row[0], i) for i, row in enumerate(vocab)]
    added = {token["id"]: token for token in file.get("added_tokens") or []}
    slots = Slots()
    for piece, token in pieces:
        if token == model.get("unk_id") or piece == model.get("unk_token"):
            added.setdefault(token, {"content": piece, "special": True})
        elif byte_level and piece == placeholder(token):
            slots.put(token, b"", Kind.UNUSED)
        elif token not in added:
            slots.put(token, *_read_piece(piece, byte_level, bool(model.get("byte_fallback"))))
    for token, entry in added.items():
        text = entry["content"]
        if entry.get("special"):
            slots.put(token, text.encode(), Kind.SPECIAL)
        else:
            text = text if byte_level else text.replace(_SPACE_MARK, " ")
            slots.put(token, text.encode(), Kind.ORDINARY)
    is_our_export = kind == "Unigram" and all(
        score in (portable_score(token), NEVER_SCORE) for token, (_, score) in enumerate(vocab)
    )
    vocabulary = slots.vocabulary("portable" if is_our_export else "boundary")
    if ignored := set(_step_types(stages[0])) - {"ByteLevel", "Sequence"}:
        _warn_of_normaliser(", ".join(sorted(ignored)))
    return vocabulary


def _model_type(model: dict[str, Any]) -> str:
    """Early files do not name it."""
    if "merges" in model:
        return "BPE"
    return "Unigram" if isinstance(model["vocab"], list) else "WordPiece or WordLevel"


def _step_types(node: object) -> Iterator[str]:
    if isinstance(node, dict):
        if "type" in node:
            yield node["type"]
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _step_types(child)


def _read_piece(piece: str, byte_level: bool, byte_fallback: bool) -> tuple[bytes, Kind]:
    if byte_fallback and (byte := _FALLBACK.fullmatch(piece)):
        return bytes.fromhex(byte[1]), Kind.BYTE_FALLBACK
    if not byte_level:
        return piece.replace(_SPACE_MARK, " ").encode(), Kind.ORDINARY
    try:
        return bytes(map(_CHARACTER_BYTES.__getitem__, piece)), Kind.ORDINARY
    except KeyError:  # the ByteLevel decoder passes such a token through as it is
        return piece.encode(), Kind.ORDINARY


def parse_sentencepiece(data: bytes) -> Vocabulary:
    library = require("sentencepiece", "sentencepiece", "reading a SentencePiece model")
    slots = Slots()
    try:
        model = library.SentencePieceProcessor()
        model.load_from_serialized_proto(data)
        for token in range(model.get_piece_size()):
            piece = model.id_to_piece(token)
            if model.is_control(token) or model.is_unknown(token) or model.is_unused(token):
                slots.put(token, piece.encode(), Kind.SPECIAL)
            else:
                slots.put(token, *_read_piece(piece, False, model.is_byte(token)))
    except (RuntimeError, ValueError, OSError) as error:
        raise InputError(f"the file is damaged, or not a SentencePiece model ({error})") from None
    vocabulary = slots.vocabulary()
    probe = "\uff21  b\n"
    if model.normalize(probe).replace(_SPACE_MARK, " ").removeprefix(" ") != probe:
        _warn_of_normaliser("SentencePiece's")
    return vocabulary


def _warn_of_normaliser(name: str) -> None:
    warnings.warn(
        f"the vocabulary's normaliser ({name}) is not applied: cnfmce encodes text exactly as it "
        "is given, so normalise it first if the model expects that",
        stacklevel=2,
    )
