"""A vocabulary made ready for the kernels."""

import re
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cnfmce._base.errors import InputError
from cnfmce._base.strings import Integers, Strings
from cnfmce._kernels import Automaton, Encoder, Ids, build_automaton
from cnfmce._mce.dropout import dropout_for
from cnfmce._mce.units import units_for
from cnfmce._vocabulary.model import Vocabulary

IdArray: TypeAlias = NDArray[np.uint32]
Tables: TypeAlias = Sequence[NDArray[Any]]
NO_SEPARATOR = -1


def build_tables(tokens: Strings, encodable: Integers, missing_bytes: bytes = b"") -> Tables:
    """The automaton's arrays. It needs all 256 bytes, so missing ones get ids past the end."""
    stand_ins = Strings.of([bytes([byte]) for byte in missing_bytes])
    order = np.concatenate([encodable, len(tokens) + np.arange(len(stand_ins))])
    tokens = Strings.join([tokens, stand_ins])
    return build_automaton(tokens.data, tokens.offsets, order.astype(np.uint32))


class MinCostEncoder:
    """The min-cost encoder, behind a guard for the bytes that its vocabulary lacks."""

    def __init__(
        self,
        tables: Tables,
        cost: str,
        max_digits: int,
        unicode_version: str,
        missing_bytes: bytes = b"",
    ) -> None:
        units = units_for(unicode_version, max_digits)
        self.kernel = Encoder(Automaton(*tables), units, cost == "boundary")
        self._missing = re.compile(b"[%s]" % missing_bytes) if missing_bytes else None

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> "MinCostEncoder":
        missing = vocabulary.missing_bytes
        tables = build_tables(vocabulary.tokens, vocabulary.encodable, missing)
        return cls(tables, *vocabulary.rules, missing)

    def check(self, data: Any) -> None:
        if self._missing and (found := self._missing.search(data)):
            raise InputError(
                f"the text holds the byte 0x{found[0][0]:02X}, "
                "which this vocabulary has no token for: remove it, or use another vocabulary"
            )

    def encode_documents(
        self,
        documents: Strings,
        separator: int = NO_SEPARATOR,
        *,
        dropout: float = 0.0,
        seed: int | None = None,
    ) -> tuple[Ids, Integers]:
        """All the ids, and the offsets that cut them into documents."""
        self.check(documents.data)
        separators = np.full(len(documents), separator, np.int64)
        offsets = documents.offsets
        return self.kernel.encode_parts(
            documents.data, offsets[:-1], offsets[1:], separators, dropout_for(dropout, seed)
        )
