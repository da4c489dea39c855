"""The ids before the learned ones: the bytes and special tokens, or an old vocabulary."""

from cnfmce._base.errors import InputError
from cnfmce._base.settings import Recipe
from cnfmce._vocabulary.vocabulary import (
    END_OF_TEXT,
    Kind,
    Vocabulary,
    VocabularyBuilder,
    is_padding,
)

_PADDING = "<|pad|>"


def fresh_base(recipe: Recipe) -> Vocabulary:
    if recipe.first_new_id is not None:
        raise InputError("--first-new-id only has a meaning with --extend")
    builder = VocabularyBuilder(bytes([byte]) for byte in range(256))
    named = (END_OF_TEXT,) if recipe.special_tokens is None else recipe.special_tokens
    if isinstance(named, dict) and min(named.values(), default=256) < 256:
        raise InputError("ids 0 to 255 are the bytes: a special token needs a higher one")
    builder.add_special_tokens(named)
    builder.add_special_tokens(_reserved(recipe))
    if recipe.padding_token and not any(map(is_padding, named)):
        builder.add_special_tokens([_PADDING])
    max_digits = 1 if recipe.split_digits else recipe.max_digits or 3
    return builder.build(recipe.cost or "boundary", max_digits)


def extended_base(recipe: Recipe, old: Vocabulary) -> Vocabulary:
    builder = VocabularyBuilder.of(old)
    named = recipe.special_tokens or ()
    if isinstance(named, dict):
        builder.add_special_tokens(named)
    if recipe.first_new_id is not None:
        if recipe.first_new_id < len(builder):
            raise InputError(
                f"--first-new-id must be at least {len(builder):,}: lower ids are taken"
            )
        builder.pad(recipe.first_new_id)
    for name in [*(() if isinstance(named, dict) else named), *_reserved(recipe)]:
        if name not in old.special_tokens:  # always a new id: an old token must keep its meaning
            builder.add_special_tokens({name: len(builder)})
    for byte in old.missing_bytes:  # a stock tokenizer.json fails on a byte that it lacks
        builder.put(len(builder), bytes([byte]), Kind.ORDINARY)
    rules = recipe.cost or old.cost, recipe.max_digits or old.max_digits, old.unicode_version
    return builder.build(*rules)


def _reserved(recipe: Recipe) -> list[str]:
    return [f"<|reserved_{number}|>" for number in range(recipe.reserved)]
