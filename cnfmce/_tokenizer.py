"""The tokenizer that users hold."""

import operator
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import pairwise
from typing import Any, Self, SupportsIndex

from cnfmce._base.batching import batched
from cnfmce._base.errors import InputError
from cnfmce._base.files import PathLike, StoragePath, as_path
from cnfmce._base.limits import usable_cores
from cnfmce._base.settings.declaring import declared
from cnfmce._base.settings.keywords import (
    with_keywords,
)
from cnfmce._base.settings.loading import make_options
from cnfmce._base.settings.writing import Exporting
from cnfmce._base.strings import Integers, Strings, offsets_of
from cnfmce._base.text import to_bytes
from cnfmce._mce.cutting import Allowed
from cnfmce._mce.decoding import BytesDecoder, StreamDecoder
from cnfmce._mce.dropout import check_dropout
from cnfmce._mce.encoder import IdArray, MinCostEncoder
from cnfmce._mce.prompts import SortedTokens, encode_prompt, shared_length
from cnfmce._vocabulary.file import dump_vocabulary, parse_vocabulary
from cnfmce._vocabulary.folder import save_folder
from cnfmce._vocabulary.loading import find_file, is_import, load_model_settings, load_vocabulary
from cnfmce._vocabulary.provenance import (
    IMPORTED,
    MODEL_SETTINGS,
    Provenance,
    load_provenance,
    read_manifest,
)
from cnfmce._vocabulary.vocabulary import SpecialTokens, Vocabulary, VocabularyBuilder

_CHUNK_BYTES = 1 << 17  # a thread's turn in encode_batch: long beside the cost of taking the GIL


class Tokenizer:
    """A tokenizer encodes text at the least cost. It is immutable, picklable and thread-safe.

    The examples of its methods use this one:

    >>> tokens = [bytes([byte]) for byte in range(256)] + [b"one", b" of the", b" best"]
    >>> tok = Tokenizer.from_tokens(tokens, special_tokens=["<|endoftext|>"])
    >>> tok.encode("one of the best")
    [256, 257, 258]
    """

    def __init__(self, vocabulary: Vocabulary, provenance: Provenance | None = None) -> None:
        """Do not call this: use `load`, `from_tokens` or `cnfmce.train`."""
        if not isinstance(vocabulary, Vocabulary):
            raise TypeError("make a Tokenizer with Tokenizer.load or Tokenizer.from_tokens")
        self._vocabulary = vocabulary
        self._provenance = provenance or Provenance()
        self._file: StoragePath | None = None  # beside which its provenance lies, if it was loaded
        self._encoder = MinCostEncoder.of(vocabulary)
        self._decoder = BytesDecoder(vocabulary)

    @classmethod
    def load(
        cls,
        vocab: PathLike,
        *,
        special_tokens: SpecialTokens | None = None,
        version: int | None = None,
    ) -> Self:
        """Open a vocabulary folder, a version store, or another tokenizer's file or folder.

        `special_tokens` adds those that the file lacks, or names reserved ids. `version` pins a
        version of a store.

        >>> tok.save("saved")
        >>> Tokenizer.load("saved", special_tokens=["<|user|>"]).special_tokens
        {'<|endoftext|>': 259, '<|user|>': 260}
        """
        file = find_file(as_path(vocab), version)
        tokenizer = cls(load_vocabulary(file, special_tokens))
        tokenizer._file = file
        if is_import(file, tokenizer._vocabulary):
            tokenizer._provenance = Provenance({IMPORTED: True})
        return tokenizer

    @classmethod
    def from_tokens(
        cls,
        tokens: Iterable[bytes],
        cost: str = "boundary",
        max_digits: int = 3,
        special_tokens: SpecialTokens | None = None,
        *,
        atomic_tokens: Iterable[str | bytes] = (),
    ) -> Self:
        """Make a tokenizer from a list of tokens, in which a token's position is its id.

        `special_tokens` is a list of names, or a dict of names and ids. An atomic token that is not
        among the tokens gets an id after theirs.

        >>> Tokenizer.from_tokens([bytes([byte]) for byte in range(256)] + [b"aa"]).encode("aaaaa")
        [97, 256, 256]
        """
        builder = VocabularyBuilder(tokens)
        for position, token in enumerate(builder.tokens):
            if not isinstance(token, bytes):
                raise TypeError(f"token {position} must be bytes, not {type(token).__name__}")
        builder.add_atomic_tokens(atomic_tokens)
        if special_tokens:
            builder.add_special_tokens(special_tokens)
        return cls(builder.build(cost, max_digits))

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write a vocabulary folder, with any manifest and stored usage. It appears whole.

        >>> tok.save("saved")
        >>> Tokenizer.load("saved").fingerprint == tok.fingerprint
        True
        """
        vocabulary, provenance = with_provenance(self, with_usage=True)
        if provenance.manifest.get(IMPORTED):
            provenance = provenance.with_manifest(**self._origin)
        save_folder(as_path(folder), vocabulary, provenance, overwrite=overwrite)

    @with_keywords(*declared(Exporting))
    def export(
        self,
        folder: PathLike,
        format: str = Exporting.format,
        *,
        overwrite: bool = False,
        **options: Any,
    ) -> None:
        """Write a folder for transformers, or with "gguf" for llama.cpp, as `cnfmce export` does.

        `chat_template` is a Jinja template or its file. `model` is a GGUF model to put it into.

        >>> tok.export("exported")
        >>> from transformers import AutoTokenizer
        >>> loaded = AutoTokenizer.from_pretrained("exported", trust_remote_code=True)
        >>> loaded.encode("one of the best")
        [256, 257, 258]
        """
        from cnfmce._export.export import export  # here, so that `import cnfmce` stays quick

        asked = make_options(Exporting, {"format": format, **options})
        export(*for_a_model(self, recut=asked.recut), as_path(folder), asked, overwrite=overwrite)

    def __len__(self) -> int:
        return len(self._vocabulary)

    @property
    def vocab_size(self) -> int:
        """The size is one more than the highest id.

        >>> tok.vocab_size
        260
        """
        return len(self._vocabulary)

    @property
    def special_tokens(self) -> dict[str, int]:
        """This dict gives the id of each special token.

        >>> tok.special_tokens
        {'<|endoftext|>': 259}
        """
        return dict(self._vocabulary.special_tokens)

    @property
    def atomic_tokens(self) -> dict[str, int]:
        """This dict gives the id of each atomic token, which its text gets wherever it stands.

        >>> tokens = [bytes([byte]) for byte in range(256)]
        >>> Tokenizer.from_tokens(tokens, atomic_tokens=["<think>"]).atomic_tokens
        {'<think>': 256}
        """
        return {data.decode(): token for data, token in self._vocabulary.atomic_tokens.items()}

    @property
    def fingerprint(self) -> str:
        """The fingerprint is a SHA-256 of all that decides ids, and of nothing else.

        >>> tok.fingerprint[:12]
        '8fa28cd86f67'
        """
        return self._vocabulary.fingerprint

    def encode(
        self,
        text: str | bytes,
        allowed_special: Allowed = (),
        *,
        dropout: float = 0.0,
        seed: int | None = None,
    ) -> list[int]:
        """Return the cheapest ids. Text that spells a special token stays text unless allowed.

        `dropout` forces a token boundary at that share of the word ends. With a `seed`, the ids
        depend only on it and the text; without one, they differ from call to call.

        >>> tok.encode("one of the best")
        [256, 257, 258]
        >>> tok.encode("one<|endoftext|>", allowed_special="all")
        [256, 259]
        """
        return self._encoder.encode(to_bytes(text), allowed_special, dropout, seed).to_list()

    def encode_to_numpy(
        self,
        text: str | bytes,
        allowed_special: Allowed = (),
        *,
        dropout: float = 0.0,
        seed: int | None = None,
    ) -> IdArray:
        """Encode as `encode` does, into a uint32 array, with a few megabytes of working memory.

        >>> tok.encode_to_numpy("one of the best")
        array([256, 257, 258], dtype=uint32)
        """
        return self._encoder.encode(to_bytes(text), allowed_special, dropout, seed).take_array()

    def encode_with_offsets(
        self, text: str | bytes, allowed_special: Allowed = ()
    ) -> tuple[list[int], list[tuple[int, int]]]:
        """Return the ids, and the (start, stop) of each in the text's UTF-8 bytes.

        >>> tok.encode_with_offsets("one of the best")
        ([256, 257, 258], [(0, 3), (3, 10), (10, 15)])
        """
        ids = self.encode_to_numpy(text, allowed_special)
        return ids.tolist(), list(pairwise(offsets_of(self._token_lengths[ids]).tolist()))

    def pieces(self, text: str | bytes, allowed_special: Allowed = ()) -> list[bytes]:
        """Return the bytes of each of the text's tokens.

        >>> tok.pieces("one of the best")
        [b'one', b' of the', b' best']
        """
        return [self._token_list[token] for token in self.encode(text, allowed_special)]

    def encode_batch(
        self,
        texts: Iterable[str | bytes],
        threads: int | None = None,
        *,
        allowed_special: Allowed = (),
        dropout: float = 0.0,
        seed: int | None = None,
    ) -> list[list[int]]:
        """Encode each text, on all cores unless `threads` says otherwise.

        >>> tok.encode_batch(["one", " of the best"])
        [[256], [257, 258]]
        """
        if isinstance(texts, str | bytes):
            raise TypeError("encode_batch takes a list of texts; for one text use encode")
        if threads is not None and operator.index(threads) < 1:
            raise InputError(f"threads must be at least 1, not {threads}")
        check_dropout(dropout, seed)
        chunks = list(batched(map(to_bytes, texts), len, _CHUNK_BYTES))

        def encode(chunk: list[bytes]) -> list[list[int]]:
            ids, offsets = self._encoder.encode_documents(
                Strings.of(chunk), allowed_special=allowed_special, dropout=dropout, seed=seed
            )
            return [ids.to_list(start, stop) for start, stop in pairwise(offsets.tolist())]

        workers = min(threads or usable_cores(), len(chunks))
        if workers <= 1:
            return [ids for chunk in chunks for ids in encode(chunk)]
        with ThreadPoolExecutor(workers) as pool:
            return [ids for encoded in pool.map(encode, chunks) for ids in encoded]

    def encode_prompt(
        self, text: str | bytes, allowed_special: Allowed = ()
    ) -> tuple[list[int], bytes]:
        """Return the ids that no continuation of the text can change, and the bytes after them.

        Generate from those ids, and hold the model to `continuations` until no byte is pending.

        >>> tok.encode_prompt("one of")
        ([256], b' of')
        """
        return encode_prompt(self._encoder, to_bytes(text), allowed_special)

    def continuations(self, pending: str | bytes) -> list[int]:
        """List the ids whose tokens start with the pending bytes, or are the start of them.

        >>> [tok.token_bytes(id) for id in tok.continuations(" of")]
        [b' ', b' of the']
        """
        return self._sorted_tokens.agreeing_with(to_bytes(pending))

    def encode_choices(
        self,
        context: str | bytes,
        continuations: Iterable[str | bytes],
        allowed_special: Allowed = (),
    ) -> tuple[list[int], list[list[int]]]:
        """Encode a context with each continuation, so that the continuations can be compared.

        The result is the ids within the context that all the encodings share, and the rest of each.
        `shared + rest == encode(context + continuation)`, and no rest is empty.

        >>> tok.encode_choices("one of", [" the", " a"])
        ([256], [[257], [32, 111, 102, 32, 97]])
        """
        if isinstance(continuations, str | bytes):
            raise TypeError("encode_choices takes a list of continuations, not one text")
        start = to_bytes(context)
        encodings = [self.encode(start + to_bytes(text), allowed_special) for text in continuations]
        if not encodings:
            raise InputError("encode_choices needs at least one continuation")
        shared = shared_length(encodings, self._token_lengths, len(start))
        return encodings[0][:shared], [ids[shared:] for ids in encodings]

    def decode(self, ids: Iterable[SupportsIndex], errors: str = "replace") -> str:
        """Return the text of some ids. By default, bytes that are not valid UTF-8 become U+FFFD.

        >>> tok.decode([256, 257, 258])
        'one of the best'
        """
        return self.decode_bytes(ids).decode("utf-8", errors)

    def decode_bytes(self, ids: Iterable[SupportsIndex]) -> bytes:
        r"""Return the exact bytes that were encoded.

        >>> tok.decode_bytes([256, 255])
        b'one\xff'
        """
        return self._decoder.decode(ids)

    def token_bytes(self, id: SupportsIndex) -> bytes:
        """Return the bytes of one token.

        >>> tok.token_bytes(257)
        b' of the'
        """
        return self.decode_bytes([id])

    def token_to_id(self, token: str | bytes) -> int | None:
        """Return the id of the token with exactly this text, or None. Special tokens count too.

        >>> tok.token_to_id(" best"), tok.token_to_id("best")
        (258, None)
        """
        data = to_bytes(token)
        if found := self._sorted_tokens.equal_to(data):
            return found[0]
        return self._vocabulary.special_tokens.get(data.decode(errors="surrogateescape"))

    def stream_decoder(self) -> StreamDecoder:
        """Make a decoder for ids that arrive one at a time. It holds back half a character.

        >>> decoder = tok.stream_decoder()
        >>> [decoder.step(id) for id in tok.encode("oneé")]
        ['one', '', 'é']
        >>> decoder.flush()
        ''
        """
        return StreamDecoder(self.token_bytes)

    def __repr__(self) -> str:
        cost = self._vocabulary.cost
        return f"<Tokenizer of {self.vocab_size:,} tokens, {cost} cost, {self.fingerprint[:12]}>"

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it is immutable, and its tables take a while to build

    def __getstate__(self) -> bytes | tuple[bytes, dict[str, Any]]:
        data, origin = dump_vocabulary(self._vocabulary), self._origin
        return (data, origin) if origin else data

    def __setstate__(self, state: bytes | tuple[bytes, dict[str, Any]]) -> None:
        data, origin = state if isinstance(state, tuple) else (state, {})
        Tokenizer.__init__(self, parse_vocabulary(data), Provenance(origin))

    @cached_property
    def _origin(self) -> dict[str, Any]:
        """Return the manifest's entries that say which model's tokenizer it comes from, if any."""
        manifest = dict(self._provenance.manifest)
        if self._file:
            manifest = manifest or read_manifest(self._file.parent)
            manifest[MODEL_SETTINGS] = load_model_settings(self._file)
        return {key: manifest[key] for key in (IMPORTED, MODEL_SETTINGS) if manifest.get(key)}

    @cached_property
    def _sorted_tokens(self) -> SortedTokens:
        return SortedTokens(self._vocabulary)

    @cached_property
    def _token_list(self) -> list[bytes]:
        return list(self._vocabulary.tokens)

    @cached_property
    def _token_lengths(self) -> Integers:
        return self._vocabulary.tokens.lengths


def vocabulary_of(vocab: PathLike | Tokenizer) -> Vocabulary:
    """Return the vocabulary of a tokenizer, or load it from a path."""
    return vocab._vocabulary if isinstance(vocab, Tokenizer) else load_vocabulary(vocab)


def for_a_model(vocab: PathLike | Tokenizer, *, recut: bool) -> tuple[Vocabulary, dict[str, Any]]:
    """Return the vocabulary and its model's settings, for ids that a model will be given."""
    tokenizer = vocab if isinstance(vocab, Tokenizer) else Tokenizer.load(vocab)
    origin = tokenizer._origin
    if origin.get(IMPORTED) and not recut:
        raise InputError(
            "this is another tool's vocabulary. cnfmce cuts text by min-cost encoding, so the ids "
            "would not be those that its model was trained on.\nFor that model, use its own "
            "tokenizer, as `tokenize --chat` does, or add tokens with `cnfmce train --extend`. To "
            "get the other ids, give --recut (in Python, recut=True)"
        )
    return tokenizer._vocabulary, origin.get(MODEL_SETTINGS, {})


def with_provenance(
    vocab: PathLike | Tokenizer, *, with_usage: bool = False
) -> tuple[Vocabulary, Provenance]:
    """Return the vocabulary, and what is known of its training."""
    if isinstance(vocab, Tokenizer) and (vocab._provenance.manifest or vocab._file is None):
        return vocab._vocabulary, vocab._provenance
    file = vocab._file if isinstance(vocab, Tokenizer) else find_file(as_path(vocab))
    assert file
    vocabulary = vocab._vocabulary if isinstance(vocab, Tokenizer) else load_vocabulary(file)
    return vocabulary, load_provenance(file.parent, vocabulary, with_usage=with_usage)
