"""All that decides which ids a text gets."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import TypeAlias

import numpy as np

from cnfmce._base.errors import InputError
from cnfmce._base.limits import MAX_VOCAB_SIZE
from cnfmce._base.strings import Bytes, Integers, Strings
from cnfmce._kernels import MAX_TOKEN_BYTES

UNICODE_VERSIONS = ("18.0.0",)  # those that have a class table in _mce/
CURRENT_UNICODE = UNICODE_VERSIONS[-1]
COSTS = ("boundary", "portable")
END_OF_TEXT = "<|endoftext|>"
# Real vocabularies lack some control codes, and bytes that UTF-8 never or hardly ever uses.
_MAY_BE_MISSING = frozenset([*range(0x20), 0x7F, 0xC0, 0xC1, *range(0xF1, 0x100)]) - set(b"\t\n\r")

SpecialTokens: TypeAlias = Mapping[str, int] | Iterable[str]


class Kind(IntEnum):
    """These numbers are part of the file format. Of equal tokens, the lower kind is encoded."""

    ORDINARY = 0
    BYTE_FALLBACK = 1
    SPECIAL = 2
    UNUSED = 3  # a gap in the ids; it has no bytes


@dataclass(frozen=True, eq=False)
class Vocabulary:
    tokens: Strings
    kinds: Bytes
    cost: str = "boundary"
    max_digits: int = 3
    unicode_version: str = CURRENT_UNICODE

    def __post_init__(self) -> None:
        if self.cost not in COSTS:
            raise InputError(f"cost must be boundary or portable, not {self.cost!r}")
        if type(self.max_digits) is not int or self.max_digits not in (1, 3):
            raise InputError(f"max_digits must be 3 or 1, not {self.max_digits!r}")
        if self.unicode_version not in UNICODE_VERSIONS:
            raise InputError(f"Unicode {self.unicode_version} needs a newer cnfmce: upgrade it")
        check_id(len(self) - 1 if len(self) else 0)
        self._check_tokens()

    def _check_tokens(self) -> None:
        lengths = self.tokens.lengths
        for wrong, fault in (
            (self.kinds > Kind.UNUSED, "is of an unknown kind"),
            ((lengths == 0) & (self.kinds != Kind.UNUSED), "is empty"),
            ((lengths > 0) & (self.kinds == Kind.UNUSED), "is marked unused but has bytes"),
            (lengths > MAX_TOKEN_BYTES, f"is longer than {MAX_TOKEN_BYTES:,} bytes"),
        ):
            if wrong.any():
                raise InputError(f"token {wrong.argmax()} {fault}")
        if len(self.special_tokens) != np.count_nonzero(self.kinds == Kind.SPECIAL):
            raise InputError("a special token is given twice")
        if needed := [byte for byte in self.missing_bytes if byte not in _MAY_BE_MISSING]:
            raise InputError(
                f"the vocabulary has no token for {len(needed)} of the bytes of ordinary text "
                f"(such as 0x{needed[0]:02X}), so it would lose text: it needs byte fallback"
            )

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def rules(self) -> tuple[str, int, str]:
        return self.cost, self.max_digits, self.unicode_version

    @cached_property
    def special_tokens(self) -> dict[str, int]:
        ids = np.flatnonzero(self.kinds == Kind.SPECIAL).tolist()
        try:
            return {self.tokens[token].decode(): token for token in ids}
        except UnicodeDecodeError:
            raise InputError("a special token is not valid UTF-8") from None

    @cached_property
    def encodable(self) -> Integers:
        """The ids that text can be encoded to, best first among those with equal bytes."""
        kinds = (Kind.ORDINARY, Kind.BYTE_FALLBACK)
        return np.concatenate([np.flatnonzero(self.kinds == kind) for kind in kinds])

    @cached_property
    def missing_bytes(self) -> bytes:
        singles = (self.tokens.lengths == 1) & (self.kinds <= Kind.BYTE_FALLBACK)
        present = self.tokens.data[self.tokens.offsets[:-1][singles]]
        return bytes(sorted(set(range(256)) - set(present.tolist())))

    @cached_property
    def content(self) -> bytes:
        """The canonical bytes, as docs/reference/vocabulary-format.md lays them out."""
        header = {
            "cost": self.cost,
            "max_digits": self.max_digits,
            "tokens": len(self),
            "unicode_version": self.unicode_version,
        }
        line = json.dumps(header, separators=(",", ":")).encode() + b"\n"
        arrays = (self.kinds, self.tokens.lengths.astype("<u2"), self.tokens.data)
        return line + b"".join(array.tobytes() for array in arrays)

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    def end_of_text(self, chosen: str | None) -> str | None:
        """The special token that was chosen to end a document, or else one with a usual name."""
        if chosen is not None and chosen not in self.special_tokens:
            known = ", ".join(list(self.special_tokens)[:8]) or "none"
            raise InputError(f"unknown special token {chosen!r}; this vocabulary has: {known}")
        usual = (END_OF_TEXT, "<|end_of_text|>", "</s>", "<eos>")
        return chosen or next((name for name in usual if name in self.special_tokens), None)

    def with_special_tokens(self, special_tokens: SpecialTokens) -> Vocabulary:
        slots = Slots(self.tokens, self.kinds.tolist())
        slots.add_special_tokens(special_tokens)
        return slots.vocabulary(*self.rules)


def check_id(token: object) -> int:
    if isinstance(token, bool) or not isinstance(token, int | np.integer) or token < 0:
        raise InputError(f"{token!r} is not a token id")
    if token >= MAX_VOCAB_SIZE:
        raise InputError(f"id {token:,} is too high: a vocabulary holds {MAX_VOCAB_SIZE:,} at most")
    return int(token)


class Slots:
    """A vocabulary that is being put together. Ids that get no token stay unused."""

    def __init__(self, tokens: Iterable[bytes] = (), kinds: Sequence[int] | None = None) -> None:
        self.tokens = list(tokens)
        self.kinds = [Kind.ORDINARY.value] * len(self.tokens) if kinds is None else list(kinds)

    def __len__(self) -> int:
        return len(self.tokens)

    def pad(self, size: int) -> None:
        gap = size - len(self)
        self.tokens += [b""] * gap
        self.kinds += [Kind.UNUSED] * gap

    def put(self, token: int, data: bytes, kind: Kind) -> None:
        self.pad(check_id(token) + 1)
        if self.tokens[token] not in (b"", data):
            raise InputError(f"id {token} is given to both {self.tokens[token]!r} and {data!r}")
        self.tokens[token], self.kinds[token] = data, kind if data else Kind.UNUSED

    def add_special_tokens(self, special_tokens: SpecialTokens) -> None:
        """Names with ids go there. Bare names mark the token that spells them, or follow."""
        if isinstance(special_tokens, str | bytes):
            raise TypeError("special_tokens must be a list of names, or a dict of names and ids")
        is_pinned = isinstance(special_tokens, Mapping)
        present = {} if is_pinned else {data: token for token, data in enumerate(self.tokens)}
        for name in special_tokens:
            if (
                not isinstance(name, str)
                or not name
                or any("\ud800" <= c <= "\udfff" for c in name)
            ):
                raise InputError(f"a special token must be a non-empty string, not {name!r}")
            data = name.encode()
            token = present.get(data, len(self))
            if isinstance(special_tokens, Mapping):
                token = special_tokens[name]
            elif len(data) == 1 and token < len(self) and self.kinds[token] != Kind.SPECIAL:
                token = len(self)  # the byte must stay available to ordinary text
            self.put(token, data, Kind.SPECIAL)

    def vocabulary(
        self, cost: str = "boundary", max_digits: int = 3, unicode_version: str = CURRENT_UNICODE
    ) -> Vocabulary:
        kinds = np.array(self.kinds, np.uint8)
        return Vocabulary(Strings.of(self.tokens), kinds, cost, max_digits, unicode_version)
