"""The one pass over the chats, which gives their replies in the model's own ids.

Frequent runs show in a sample, so only the replies with the lowest hashes are kept. That bounds
the memory, and gives the same replies on any engine.
"""

import hashlib
import pickle
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from cnfmce._base.strings import Bytes
from cnfmce._base.text import to_bytes
from cnfmce._chats.examples import ChatTokenizer
from cnfmce._chats.rendering import NOT_SPECIAL
from cnfmce._corpus.datatypes import Batch
from cnfmce._engines.protocol import Corpus

SAMPLE_BYTES = 24 << 20
_BYTES_OF_A_REPLY = 256  # that Python adds to each
_REQUEST_BYTES = 1 << 13  # of a longer one, the end is kept
_HASH_BYTES = 8


class Reply(NamedTuple):
    hash: bytes
    prompt_hash: bytes
    ids: bytes  # as 32-bit numbers
    request: bytes  # in lower case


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
        encoded = tokenizer.encoder.encode_replies(exchanges)
        for exchange, reply in zip(exchanges, encoded, strict=True):
            request = to_bytes(exchange.request)
            prompt_hash = _hash(to_bytes(exchange.prompt.replace(NOT_SPECIAL, "")))
            ids = np.array(reply, np.uint32).tobytes()
            yield Reply(
                _hash(prompt_hash + ids), prompt_hash, ids, request[-_REQUEST_BYTES:].lower()
            )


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
