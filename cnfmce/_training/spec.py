"""What is fixed before training: the tokens that already have ids, and the room after them."""

from dataclasses import dataclass

import numpy as np

from cnfmce._base.errors import InputError
from cnfmce._base.settings import Recipe
from cnfmce._base.text import to_bytes
from cnfmce._kernels import MAX_TOKEN_BYTES
from cnfmce._vocabulary.loading import load_vocabulary
from cnfmce._vocabulary.model import END_OF_TEXT, Slots, Vocabulary

_FULL_RATIO_UP_TO = 2_000_000  # raw tokens; beyond, 4 for each token to learn


@dataclass(frozen=True)
class VocabularySpec:
    recipe: Recipe
    base: Vocabulary
    forced: tuple[bytes, ...]
    vocab_size: int

    @property
    def room(self) -> int:
        """The number of tokens to learn."""
        return self.vocab_size - len(self.base) - len(self.forced)

    @property
    def raw_size(self) -> int:
        default = max(4 * self.room, min(8 * self.room, _FULL_RATIO_UP_TO))
        return self.recipe.raw_size or default

    @property
    def top_size(self) -> int:
        """Enough candidates to leave `raw_size` once those that are tokens already are gone."""
        present = int(np.count_nonzero(self.base.tokens.lengths[self.base.encodable] > 1))
        return max(self.raw_size + present + len(self.forced), 1)


def make_spec(recipe: Recipe, old: Vocabulary | None = None) -> VocabularySpec:
    """Check the recipe as a whole. `old` is the vocabulary to extend, if the recipe names none."""
    if recipe.vocab_size is None:
        raise InputError("the size is missing: give --vocab-size, or vocab_size in the settings")
    if old is None and recipe.extend:
        old = load_vocabulary(recipe.extend)
    base = _fresh_base(recipe) if old is None else _extended_base(recipe, old)
    present = set(base.tokens.take(base.encodable))
    forced = tuple(dict.fromkeys(t for t in map(to_bytes, recipe.force) if t not in present))
    for token in forced:
        if len(token) > MAX_TOKEN_BYTES or any(n.encode() in token for n in base.special_tokens):
            raise InputError(f"cannot force {token[:80]!r}: too long, or it holds a special token")
    spec = VocabularySpec(recipe, base, forced, recipe.vocab_size)
    taken = spec.vocab_size - spec.room
    if old is not None and spec.vocab_size <= len(base):
        raise InputError(
            f"there is no room for new tokens: the vocabulary already takes {len(base):,} ids, "
            f"and --vocab-size {spec.vocab_size:,} is the total"
        )
    if spec.room < 0:
        raise InputError(
            f"vocab_size {spec.vocab_size:,} is too small: the bytes and the special, reserved "
            f"and forced tokens take {taken:,} ids"
        )
    if spec.raw_size < spec.room:
        raise InputError(f"raw_size must be at least the {spec.room:,} tokens to be learned")
    return spec


def _fresh_base(recipe: Recipe) -> Vocabulary:
    if recipe.first_new_id is not None:
        raise InputError("--first-new-id only has a meaning with --extend")
    slots = Slots(bytes([byte]) for byte in range(256))
    named = (END_OF_TEXT,) if recipe.special_tokens is None else recipe.special_tokens
    if isinstance(named, dict) and min(named.values(), default=256) < 256:
        raise InputError("ids 0 to 255 are the bytes: a special token needs a higher one")
    slots.add_special_tokens(named)
    slots.add_special_tokens(_reserved(recipe))
    return slots.vocabulary(recipe.cost or "boundary", recipe.max_digits or 3)


def _extended_base(recipe: Recipe, old: Vocabulary) -> Vocabulary:
    slots = Slots.of(old)
    named = recipe.special_tokens or ()
    if isinstance(named, dict):
        slots.add_special_tokens(named)
    if recipe.first_new_id is not None:
        if recipe.first_new_id < len(slots):
            raise InputError(f"--first-new-id must be at least {len(slots):,}: lower ids are taken")
        slots.pad(recipe.first_new_id)
    for name in [*(() if isinstance(named, dict) else named), *_reserved(recipe)]:
        if name not in old.special_tokens:  # always a new id: an old token must keep its meaning
            slots.add_special_tokens({name: len(slots)})
    rules = recipe.cost or old.cost, recipe.max_digits or old.max_digits, old.unicode_version
    return slots.vocabulary(*rules)


def _reserved(recipe: Recipe) -> list[str]:
    return [f"<|reserved_{number}|>" for number in range(recipe.reserved)]
