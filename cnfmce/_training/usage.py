"""The one pass that encodes the corpus with the raw vocabulary, and sums each token's uses."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.strings import Integers
from cnfmce._corpus.model import Batch
from cnfmce._engines.protocol import Engine
from cnfmce._kernels import add_usage
from cnfmce._mce.encoder import EncodingRules, MinCostEncoder, Tables
from cnfmce._training.sums import sum_counters


class Usage(NamedTuple):
    """By raw id. The first two are times the weight of each document's source."""

    uses: Integers
    damped_uses: Integers
    documents: Integers


def measure_usage(engine: Engine, tables: Tables, rules: EncodingRules, size: int) -> Usage:
    count = partial(_count_uses, engine.share_tables(tables), rules, size)
    totals = sum_counters(engine, "encoding with the raw vocabulary", count, 3 * size, np.uint64)
    return Usage(*totals.view(np.int64).reshape(3, size))


def _count_uses(
    tables: Callable[[], Tables], rules: EncodingRules, size: int, batches: Iterator[Batch]
) -> NDArray[np.uint64]:
    encoder = MinCostEncoder(tables(), rules)
    table = np.zeros((size, 4), np.uint64)
    for documents, weight in batches:
        ids, offsets = encoder.encode_documents(documents)
        add_usage(ids.take_array(), offsets, weight, table)
    del encoder
    return table.T[:3].ravel()
