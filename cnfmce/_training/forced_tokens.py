"""The tokens that the user names."""

import logging
import re

from cnfmce._base.errors import InputError
from cnfmce._base.settings import Recipe
from cnfmce._base.text import bracketed, to_bytes
from cnfmce._kernels import MAX_TOKEN_BYTES
from cnfmce._vocabulary.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_PLAIN_WORD = re.compile(r" ?[^\W\d_]+| +")


def with_forced_tokens(recipe: Recipe, base: Vocabulary) -> tuple[Vocabulary, tuple[bytes, ...]]:
    """Atomic tokens get the next ids of the base. The others will rank with learned tokens."""
    if atomic := atomic_tokens(recipe):
        _check_forced(atomic, base)
        _warn_of_atomic_words(recipe, atomic)
        base = base.with_atomic_tokens(atomic)
    named = [*recipe.force, *recipe.include, *"".join(recipe.include_characters)]
    forced = list(dict.fromkeys(map(to_bytes, named)))
    present = set(base.tokens.take(base.encodable))
    forced = [token for token in forced if token not in present]
    _check_forced(forced, base)
    for token in forced:
        if inside := [atomic for atomic in base.atomic_tokens if atomic in token]:
            raise InputError(
                f"cannot force {bracketed(token[:80])}: text is always cut at the atomic token "
                f"{bracketed(inside[0])} in it. Give it to --force, with --force-atomic"
            )
    return base, tuple(forced)


def atomic_tokens(recipe: Recipe) -> list[bytes]:
    """A preset leaves a single letter plain, or it would be cut out of every word that holds it."""
    by_preset = "force_atomic" in recipe.from_preset
    texts = [text for text in recipe.force if not (by_preset and len(text) == 1 and text.isalpha())]
    return list(dict.fromkeys(map(to_bytes, texts))) if recipe.force_atomic else []


def _check_forced(forced: list[bytes], base: Vocabulary) -> None:
    for token in forced:
        if len(token) > MAX_TOKEN_BYTES or any(n.encode() in token for n in base.special_tokens):
            raise InputError(f"cannot force {token[:80]!r}: too long, or it holds a special token")


def _warn_of_atomic_words(recipe: Recipe, atomic: list[bytes]) -> None:
    words = [token for token in atomic if _PLAIN_WORD.fullmatch(token.decode())]
    if words and "force_atomic" in recipe.from_preset:
        log.warning(
            f"the preset makes {bracketed(words[0])} atomic, so it is cut out of any longer "
            "word, and no phrase holds it. If you want a plain token, give it to --include"
        )
