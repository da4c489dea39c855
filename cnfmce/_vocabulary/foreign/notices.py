"""What users are told about another tokenizer's file."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from cnfmce._base.errors import InputError


@contextmanager
def refusing_damage(kind: str) -> Iterator[None]:
    """Turn whatever goes wrong in reading a JSON file's fields into one clear error."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"the file is damaged, or is not {kind} ({error!r})") from None


def warn_of_normaliser(name: str) -> None:
    warnings.warn(
        f"the vocabulary's normaliser ({name}) is not applied: cnfmce encodes text exactly as it "
        "is given, so normalise it first if the model expects that",
        stacklevel=2,
    )


def warn_of_leading_space() -> None:
    warnings.warn(
        "the vocabulary's model expects a space first: its own tokenizer puts one before every "
        "text, and cnfmce does not, so add it to the text yourself",
        stacklevel=2,
    )
