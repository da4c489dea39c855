"""The one pass over the chats, which gives their replies in the model's own ids.

Frequent runs show in a sample, so only the replies with the lowest hashes are kept. That bounds
the memory, and gives the same replies on any engine.
"""

import hashlib
import pickle
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from cnfmce._base.settings import Settings
from cnfmce._base.strings import Bytes
from cnfmce._base.text import to_bytes
from cnfmce._chats.examples import ChatTokenizer
from cnfmce._chats.rendering import Exchange
from cnfmce._corpus.datatypes import Batch
from cnfmce._corpus.plan import prepare_corpus
from cnfmce._engines import InMemory
from cnfmce._engines.protocol import Corpus, Engine

SAMPLE_BYTES = 24 << 20
_BYTES_OF_A_REPLY = 256  # that Python adds to each
_REQUEST_BYTES = 1 << 13  # of a longer one, the end is kept
_HASH_BYTES = 8
_HELD_BACK_ONE_IN = 10  # chats


class Reply(NamedTuple):
    hash: bytes
    chat_hash: bytes
    ids: bytes  # as 32-bit numbers
    request: bytes


def open_chats(engine: Engine, inputs: Any, settings: Settings) -> Corpus:
    if isinstance(inputs, InMemory):
        return inputs.open(engine, settings, in_parts=False)
    plan = prepare_corpus(settings.sources_with(inputs), in_parts=False)
    return engine.read_files(plan, cache=False)


def hash_of_chat(exchange: Exchange) -> bytes:
    """A chat is known by its last prompt, so other replies to that make no other chat."""
    return _hash(exchange.chat_key.encode())


def is_held_back(chat_hash: bytes) -> bool:
    """`grow` learns nothing from these chats, so it and `trial` can measure on them."""
    return int.from_bytes(chat_hash) % _HELD_BACK_ONE_IN == 0


def sample_replies(corpus: Corpus, tokenizer: ChatTokenizer) -> list[Reply]:
    mapper = partial(_sample_task, corpus.engine.share(tokenizer), SAMPLE_BYTES)
    return corpus.map_reduce("encoding the replies", mapper, partial(_merge, SAMPLE_BYTES), 1)[0]


def _sample_task(
    tokenizer: Callable[[], ChatTokenizer], budget: int, batches: Iterator[Batch]
) -> Iterator[tuple[int, bytes]]:
    chats = chain.from_iterable(batch.documents for batch in batches)
    yield 0, pickle.dumps(_lowest(_replies(tokenizer(), chats), budget))


def _merge(budget: int, blobs: Iterator[Bytes]) -> list[Reply]:
    return _lowest(chain.from_iterable(pickle.loads(blob.data) for blob in blobs), budget)


def _replies(tokenizer: ChatTokenizer, chats: Iterable[bytes]) -> Iterator[Reply]:
    for _, exchanges in tokenizer.exchanges(chats):
        replies = tokenizer.encoder.encode_replies(exchanges)
        for exchange, reply in zip(exchanges, replies, strict=True):
            chat_hash = hash_of_chat(exchange)
            ids, request = np.array(reply, np.uint32).tobytes(), to_bytes(exchange.request)
            yield Reply(_hash(chat_hash + ids), chat_hash, ids, request[-_REQUEST_BYTES:])


def _hash(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=_HASH_BYTES).digest()


def _lowest(replies: Iterable[Reply], budget: int) -> list[Reply]:
    """Keep the lowest hashes in order, up to and with the reply that fills the budget."""
    kept: list[Reply] = []
    size = 0
    for reply in replies:
        kept.append(reply)
        size += _size_of(reply)
        if size > 2 * budget:
            kept = _within(sorted(kept), budget)
            size = sum(map(_size_of, kept))
    return _within(sorted(kept), budget)


def _within(replies: list[Reply], budget: int) -> list[Reply]:
    sizes = np.cumsum(list(map(_size_of, replies)))
    return replies[: np.searchsorted(sizes, budget) + 1]


def _size_of(reply: Reply) -> int:
    return len(reply.ids) + len(reply.request) + _BYTES_OF_A_REPLY
