"""Makes a `tokenizers.Tokenizer` cut text with our encoder, and do all the rest as it would.

That class can be neither subclassed nor given a model of ours, and servers need the real thing for
decoding. So its encoding methods are replaced on the one instance.
"""

import asyncio
import json
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np
import tokenizers

from cnfmce._base.strings import Integers, Strings, offsets_of
from cnfmce._base.text import to_bytes
from cnfmce._mce.cutting import NO_SEPARATOR, Parts, TokenFinder
from cnfmce._tokenizer import Tokenizer

_ORDINARY = "\0 ordinary text \0"  # the splitter's one token of its own
_CONTINUATION_BYTES = (0x80, 0xBF)


class Piece(NamedTuple):
    """An added token, or a stretch of text between them. Its offsets count characters."""

    start: int
    stop: int
    added_id: int | None
    text: bytes = b""


def install_encoder(backend: Any, tokenizer: Tokenizer) -> None:
    """Call it again whenever the backend's added tokens change."""
    encoder = BackendEncoder(backend, tokenizer)
    methods: dict[str, Callable[..., Any]] = {
        "encode": encoder.encode,
        "encode_batch": encoder.encode_batch,
        "encode_batch_fast": encoder.encode_batch,
    }
    for name, method in methods.items():
        setattr(backend, name, method)
        setattr(backend, f"async_{name}", partial(asyncio.to_thread, method))


class BackendEncoder:
    def __init__(self, backend: Any, tokenizer: Tokenizer) -> None:
        self._backend, self._tokenizer = backend, tokenizer
        added = backend.get_added_tokens_decoder()
        self._finder = None
        if added:
            self._finder = TokenFinder({item.content.encode(): id for id, item in added.items()})
        # A tokenizer with an empty model finds the added tokens, and applies lstrip and the like.
        empty_model = tokenizers.models.WordLevel({_ORDINARY: 0}, unk_token=_ORDINARY)
        self._splitter = tokenizers.Tokenizer(empty_model)
        self._splitter.add_tokens(list(added.values()))
        self._added_ids = {self._splitter.token_to_id(t.content): id for id, t in added.items()}

    def encode(
        self,
        sequence: Any,
        pair: Any = None,
        is_pretokenized: bool = False,
        add_special_tokens: bool = True,
    ) -> Any:
        given = sequence if pair is None else (sequence, pair)
        return self.encode_batch([given], is_pretokenized, add_special_tokens)[0]

    def encode_batch(
        self, input: Sequence[Any], is_pretokenized: bool = False, add_special_tokens: bool = True
    ) -> list[Any]:
        groups = [_sequences_of(given, is_pretokenized) for given in input]
        texts = [word for group in groups for words in group for word in words]
        pieces = self._split(Strings.of([to_bytes(text) for text in texts]))
        encoded = iter(self._encode_pieces(pieces))
        encodings = []
        for group in groups:
            sequences = [
                self._encoding(list(islice(encoded, len(words))), type_id, is_pretokenized)
                for type_id, words in enumerate(group)
            ]
            pair = sequences[1] if len(sequences) == 2 else None
            encodings.append(self._backend.post_process(sequences[0], pair, add_special_tokens))
        _pad_to_longest(encodings, self._backend.padding)
        return encodings

    def _split(self, texts: Strings) -> list[list[Piece]]:
        """The pieces of each text. Only those that spell an added token go to the splitter."""
        listed = list(texts)
        pieces = [[Piece(0, 0, None, text)] for text in listed]
        if self._finder is None:
            return pieces
        separators = np.full(len(texts), NO_SEPARATOR, np.int64)
        whole = Parts(texts.offsets[:-1], texts.offsets[1:], separators)
        _, groups = self._finder.cut(texts.data, whole)
        rows = np.flatnonzero(np.diff(groups) > 1).tolist()
        strings = [listed[row].decode() for row in rows]
        self._splitter.encode_special_tokens = self._backend.encode_special_tokens
        splits = self._splitter.encode_batch(strings) if strings else []
        for row, text, split in zip(rows, strings, splits, strict=True):
            pieces[row] = [
                Piece(start, stop, self._added_ids[id])
                if id in self._added_ids
                else Piece(start, stop, None, text[start:stop].encode())
                for id, (start, stop) in zip(split.ids, split.offsets, strict=True)
            ]
        return pieces

    def _encode_pieces(self, texts: list[list[Piece]]) -> list[list[tuple[list[int], Any]]]:
        """For each text, the ids and the offsets of each of its pieces."""
        pieces = [piece for text in texts for piece in text]
        documents = Strings.of([piece.text for piece in pieces])
        found, bounds = self._tokenizer._encoder.encode_documents(documents)
        ids = found.take_array()
        starts = np.array([piece.start for piece in pieces], np.int64)
        lengths = self._tokenizer._token_lengths[ids]
        offsets = _character_offsets(documents, starts, lengths, np.diff(bounds))
        encoded = (
            (ids[first:last].tolist(), offsets[first:last].tolist())
            if piece.added_id is None
            else ([piece.added_id], [(piece.start, piece.stop)])
            for piece, (first, last) in zip(pieces, pairwise(bounds.tolist()), strict=True)
        )
        return [list(islice(encoded, len(text))) for text in texts]

    def _encoding(
        self, texts: list[list[tuple[list[int], Any]]], type_id: int, is_pretokenized: bool
    ) -> Any:
        """The library can only be given an `Encoding` as the JSON that it pickles one to."""
        ids: list[int] = []
        offsets: list[Any] = []
        words: list[int] = []
        for word, pieces in enumerate(texts):
            for number, (piece_ids, piece_offsets) in enumerate(pieces):
                ids += piece_ids
                offsets += piece_offsets
                words += [word if is_pretokenized else number] * len(piece_ids)
        state = {
            "ids": ids,
            "type_ids": [type_id] * len(ids),
            "tokens": list(map(self._names.__getitem__, ids)),
            "words": words,
            "offsets": offsets,
            "special_tokens_mask": [0] * len(ids),
            "attention_mask": [1] * len(ids),
            "overflowing": [],
            "sequence_ranges": {},
        }
        encoding = tokenizers.Encoding()
        encoding.__setstate__(json.dumps(state, check_circular=False).encode())
        return encoding

    @cached_property
    def _names(self) -> list[str]:
        size = max([len(self._tokenizer) - 1, *self._added_ids.values()]) + 1
        return list(map(self._backend.id_to_token, range(size)))


def _sequences_of(given: Any, is_pretokenized: bool) -> list[Sequence[str]]:
    """One sequence or a pair, each as a list of texts that are encoded alone."""
    if is_pretokenized:
        is_pair = len(given) == 2 and not isinstance(given[0], str)
        sequences = list(given) if is_pair else [given]
    else:
        sequences = [[text] for text in given] if isinstance(given, tuple | list) else [[given]]
    if len(sequences) > 2 or not all(isinstance(t, str) for words in sequences for t in words):
        raise TypeError("each input must be a str, or a pair of them")
    return sequences


def _character_offsets(
    documents: Strings, starts: Integers, token_lengths: Integers, token_counts: Integers
) -> Integers:
    """A row for each token: the characters that it touches, counted from its document's start."""
    low, high = _CONTINUATION_BYTES
    begun = offsets_of((documents.data < low) | (documents.data > high))  # characters before a byte
    edges = offsets_of(token_lengths)
    offsets = np.column_stack([begun[edges[:-1] + 1] - 1, begun[edges[1:]]])
    shifts = np.repeat(starts - begun[documents.offsets[:-1]], token_counts)
    offsets += shifts[:, np.newaxis]
    return offsets


def _pad_to_longest(encodings: list[Any], padding: dict[str, Any] | None) -> None:
    """Each encoding already has its fixed length, or a multiple of the asked one."""
    if padding is None or padding["length"] is not None or not encodings:
        return
    longest = max(map(len, encodings))
    names = ("direction", "pad_id", "pad_type_id", "pad_token")
    for encoding in encodings:
        encoding.pad(longest, **{name: padding[name] for name in names})
