"""What decides the bytes of a shard, besides the vocabulary and the text."""

from contextlib import suppress
from dataclasses import dataclass

from cnfmce._base.errors import InputError
from cnfmce._base.settings.declaring import share
from cnfmce._base.strings import Integers, Strings
from cnfmce._mce.dropout import check_dropout
from cnfmce._mce.encoder import IdArray, MinCostEncoder
from cnfmce._shards.formats import FORMATS, dtype_for
from cnfmce._vocabulary.model import Vocabulary


@dataclass(frozen=True)
class ShardOptions:
    format: str
    dtype: str
    fingerprint: str
    vocab_size: int
    eos_token: str
    eos_id: int
    bos_token: str | None
    bos_id: int | None
    allow_special: bool
    dropout: float
    seed: int  # never random: a task that is run again must write the same bytes
    tokenizer_name: str
    shuffle: bool
    mix: bool
    validation: float
    by_source: bool

    def encode(self, encoder: MinCostEncoder, documents: Strings) -> tuple[IdArray, Integers]:
        ids, offsets = encoder.encode_documents(
            documents,
            self.eos_id,
            prefix=self.bos_id,
            allowed_special="all" if self.allow_special else (),
            dropout=self.dropout,
            seed=self.seed if self.dropout else None,
        )
        return ids.take_array(), offsets


def make_options(
    vocabulary: Vocabulary,
    format: str,
    *,
    eos_token: str | None = None,
    bos_token: str | None = None,
    allow_special: bool = False,
    dropout: float = 0.0,
    seed: int = 0,
    tokenizer_name: str | None = None,
    shuffle: bool = False,
    mix: bool = False,
    validation: float | str | None = None,
    by_source: bool = False,
) -> ShardOptions:
    if format not in FORMATS:
        raise InputError(f"--format must be {' or '.join(FORMATS)}, not {format!r}")
    if not isinstance(allow_special, bool):
        raise InputError(f"allow_special is True for all or False for none, not {allow_special!r}")
    dtype = dtype_for(format, len(vocabulary))
    eos_token = vocabulary.end_of_text(eos_token)
    if eos_token is None:
        raise InputError(
            "the vocabulary has no end-of-text token: choose one with --eos-token, "
            "or add one with --special-token '<|endoftext|>=ID'"
        )
    check_dropout(dropout, seed)
    if tokenizer_name is not None:
        _check_name(tokenizer_name, format)
    return ShardOptions(
        format=format,
        dtype=dtype,
        fingerprint=vocabulary.fingerprint,
        vocab_size=len(vocabulary),
        eos_token=eos_token,
        eos_id=vocabulary.special_id(eos_token),
        bos_token=bos_token,
        bos_id=None if bos_token is None else vocabulary.special_id(bos_token),
        allow_special=allow_special,
        dropout=float(dropout),
        seed=int(seed or 0) if dropout or shuffle or mix else 0,
        tokenizer_name=tokenizer_name or f"cnfmce-{vocabulary.fingerprint}",
        shuffle=bool(shuffle),
        mix=bool(mix),
        validation=_validation_share(validation),
        by_source=bool(by_source),
    )


def _validation_share(given: float | str | None) -> float:
    with suppress(ValueError):
        if given is None or share(given) < 1:
            return 0.0 if given is None else share(given)
    raise InputError(f"--validation must be a share from 0 to below 1, such as 0.1%, not {given!r}")


def _check_name(name: str, format: str) -> None:
    if format != "datatrove":
        raise InputError("only the datatrove format holds a --tokenizer-name")
    if not name or "|" in name or not name.isprintable():
        raise InputError(f"--tokenizer-name must be one line without a `|`, not {name!r}")
