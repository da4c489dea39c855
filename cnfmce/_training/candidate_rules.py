"""What no candidate may contain, as RE2 patterns over bytes.

A rule of this form also holds for every part of a legal candidate, which early stopping relies on.
"""

from collections.abc import Sequence

from cnfmce._training.spec import VocabularySpec

_TEXTS_IN_A_PATTERN = 1000  # RE2 refuses a pattern that is too large


def forbidden_patterns(spec: VocabularySpec) -> tuple[str, ...]:
    return any_of([name.encode() for name in spec.base.special_tokens])


def any_of(texts: Sequence[bytes]) -> tuple[str, ...]:
    """Patterns that, between them, find each of the texts."""
    spelled = ["".join(f"\\x{byte:02x}" for byte in text) for text in texts]
    starts = range(0, len(spelled), _TEXTS_IN_A_PATTERN)
    return tuple("|".join(spelled[start : start + _TEXTS_IN_A_PATTERN]) for start in starts)
