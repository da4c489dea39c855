"""SentencePiece models."""

from collections.abc import Iterator

from cnfmce._base.errors import InputError, require
from cnfmce._vocabulary.foreign.names import SPACE_MARK, read_name
from cnfmce._vocabulary.foreign.notices import warn_of_leading_space, warn_of_normaliser
from cnfmce._vocabulary.model import Kind, Slots, Vocabulary

_NORMALISER_PROBE = "\uff21  b\n"
# From sentencepiece_model.proto, and the wire types of protocol buffers.
_PIECES_FIELD, _TYPE_FIELD, _USER_DEFINED = 1, 3, 4
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def parse_sentencepiece(data: bytes) -> Vocabulary:
    library = require("sentencepiece", "sentencepiece", "reading a SentencePiece model")
    slots = Slots()
    try:
        model = library.SentencePieceProcessor()
        model.load_from_serialized_proto(data)
        user_defined = _user_defined_ids(data)
        for token in range(model.get_piece_size()):
            piece = model.id_to_piece(token)
            if model.is_control(token) or model.is_unknown(token) or model.is_unused(token):
                slots.put(token, piece.encode(), Kind.SPECIAL)
                continue
            spelled, kind = read_name(piece, byte_level=False, byte_fallback=model.is_byte(token))
            slots.put(token, spelled, Kind.ATOMIC if token in user_defined else kind)
        end = model.id_to_piece(model.eos_id()) if model.eos_id() >= 0 else None
    except (RuntimeError, ValueError, OSError, LookupError) as error:
        raise InputError(f"the file is damaged, or not a SentencePiece model ({error})") from None
    vocabulary = slots.vocabulary()
    normalised = model.normalize(_NORMALISER_PROBE).replace(SPACE_MARK, " ")
    if normalised.startswith(" "):
        warn_of_leading_space()
    if normalised.removeprefix(" ") != _NORMALISER_PROBE:
        warn_of_normaliser("SentencePiece's")
    return vocabulary.with_end_token(end) if end else vocabulary


def _user_defined_ids(model: bytes) -> set[int]:
    """The library does not say which pieces these are, unless protobuf is installed as well."""
    pieces = (value for number, value in _fields(model) if number == _PIECES_FIELD)
    return {
        token
        for token, piece in enumerate(pieces)
        if isinstance(piece, bytes) and (_TYPE_FIELD, _USER_DEFINED) in _fields(piece)
    }


def _fields(message: bytes) -> Iterator[tuple[int, int | bytes]]:
    """The number and value of each field of a protocol buffer."""
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        number, wire_type = divmod(key, 8)
        if wire_type == _VARINT:
            value, at = _varint(message, at)
            yield number, value
            continue
        if wire_type == _LENGTH_DELIMITED:
            size, at = _varint(message, at)
        else:
            size = _FIXED_SIZES[wire_type]
        yield number, message[at : at + size]
        at += size


def _varint(message: bytes, at: int) -> tuple[int, int]:
    """The value, and the offset after it. Each byte holds seven bits, the lowest first."""
    value, shift = 0, 0
    while True:
        more, bits = divmod(message[at], 128)
        value, shift, at = value + (bits << shift), shift + 7, at + 1
        if not more:
            return value, at
