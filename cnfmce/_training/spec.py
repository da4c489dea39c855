"""What is fixed before training: the tokens that already have ids, and the room after them."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import floor
from typing import Any

import numpy as np

from cnfmce._base.errors import InputError
from cnfmce._base.files import StoragePath
from cnfmce._base.settings import Recipe
from cnfmce._base.settings.declaring import exactly
from cnfmce._base.strings import Strings
from cnfmce._base.text import bracketed, to_bytes
from cnfmce._export.extending import local_or_fetched, warn_of_llama_cpp
from cnfmce._kernels import MAX_TOKEN_BYTES
from cnfmce._mce.units import is_phrase
from cnfmce._training.candidate_rules import check_bans, check_rules
from cnfmce._training.markers import Markers
from cnfmce._vocabulary.loading import find_file, load_model_settings, load_vocabulary
from cnfmce._vocabulary.vocabulary import (
    END_OF_TEXT,
    Kind,
    Vocabulary,
    VocabularyBuilder,
    is_padding,
)

log = logging.getLogger(__name__)

_PLAIN_WORD = re.compile(r" ?[^\W\d_]+| +")
_PADDING = "<|pad|>"
_FULL_RATIO_UP_TO = 2_000_000  # raw tokens; beyond, 4 for each token to learn
_TOKENS_FOR_A_SPARE = 10
_MORE_FOR_PIECES = 2  # where phrases are limited, since most candidates are phrases
_SAMPLE_STEP = 4
_SHARE_TO_SAMPLE = 0.1  # of phrases, at most
_CHARACTERS_TO_SAMPLE = 8_000_000  # at least, and so many for each phrase:
_CHARACTERS_FOR_A_PHRASE = 4000
_CHARACTERS_OF_A_SOURCE = 100_000_000  # in its sample, at least, and so many for each id:
_CHARACTERS_FOR_AN_ID = 1000
_LONGEST_SOURCE_STEP = 16


@dataclass(frozen=True)
class VocabularySpec:
    recipe: Recipe
    base: Vocabulary
    forced: tuple[bytes, ...]
    vocab_size: int
    model_settings: Mapping[str, Any] = field(default_factory=dict)  # of what it extends
    banned_from_alphabet: frozenset[str] = frozenset()  # by bans whose patterns were not stored
    sample_step: int = 1  # phrases are counted on one in so many stretches of the text
    source_steps: Mapping[int, int] = field(default_factory=dict)  # likewise for all candidates

    @property
    def has_few_phrases(self) -> bool:
        return self.recipe.max_phrase_share <= _SHARE_TO_SAMPLE

    def for_corpus_of(self, characters: Sequence[int]) -> "VocabularySpec":
        """Count on samples, if the tokens that can be chosen are common enough to show in them.

        `characters` is by source. Phrases get a smaller sample than pieces. Their counts are then
        lower, so most leave the top early, and pieces take their places.
        """
        enough = max(_CHARACTERS_TO_SAMPLE, _CHARACTERS_FOR_A_PHRASE * self.most_phrases)
        if not self.has_few_phrases or sum(characters) < enough:
            return self
        least = max(_CHARACTERS_OF_A_SOURCE, _CHARACTERS_FOR_AN_ID * self.vocab_size)
        steps = np.clip(np.array(characters) // least, 1, _LONGEST_SOURCE_STEP).tolist()
        return replace(self, sample_step=_SAMPLE_STEP, source_steps=dict(enumerate(steps)))

    @property
    def markers(self) -> Markers:
        return Markers.of(self.base, keep_secrets=self.recipe.keep_secrets)

    @property
    def room(self) -> int:
        """The number of tokens to learn."""
        return self.vocab_size - len(self.base) - len(self.forced)

    @property
    def raw_size(self) -> int:
        usual = max(4 * self.room, min(8 * self.room, _FULL_RATIO_UP_TO))
        default = usual if self.recipe.max_phrase_share == 1 else _MORE_FOR_PIECES * usual
        if self.sample_step > 1:  # pieces then fill the top, and only a large one is slow
            default = max(usual, min(_SAMPLE_STEP * usual, _FULL_RATIO_UP_TO))
        return self.recipe.raw_size or default

    @property
    def for_first_choice(self) -> "VocabularySpec":
        """With room for the tokens that a second pass will drop."""
        spare = self.room // _TOKENS_FOR_A_SPARE if self.recipe.second_pass else 0
        return replace(self, vocab_size=self.vocab_size + spare)

    @property
    def most_phrases(self) -> int:
        return floor(exactly(self.recipe.max_phrase_share) * self.vocab_size)

    @property
    def fixed_tokens(self) -> Strings:
        return Strings.join([self.base.tokens.take(self.base.encodable), Strings.of(self.forced)])

    @property
    def fixed_phrases(self) -> int:
        base = self.base
        return int(is_phrase(self.fixed_tokens, base.unicode_version, base.max_digits).sum())

    @property
    def top_size(self) -> int:
        """Enough candidates to leave `raw_size` once those that are tokens already are gone."""
        present = int(np.count_nonzero(self.base.tokens.lengths[self.base.encodable] > 1))
        return max(self.raw_size + present + len(self.forced), 1)


def make_spec(recipe: Recipe, extend: StoragePath | None = None) -> VocabularySpec:
    """Check the recipe as a whole. `extend` takes the place of the one in the recipe."""
    if recipe.vocab_size is None:
        raise InputError("the size is missing: give --vocab-size, or vocab_size in the settings")
    if recipe.split_digits and recipe.max_digits == 3:
        raise InputError("--split-digits contradicts --max-digits 3: leave out one of them")
    if recipe.reserved + 256 > recipe.vocab_size:  # before they are made, which takes a while
        raise InputError(
            f"vocab_size {recipe.vocab_size:,} is too small for the 256 bytes and "
            f"{recipe.reserved:,} reserved tokens"
        )
    extend = extend or (local_or_fetched(recipe.extend) if recipe.extend else None)
    file = find_file(extend) if extend else None
    old = load_vocabulary(file) if file else None
    base = _fresh_base(recipe) if old is None else _extended_base(recipe, old)
    if old is not None and recipe.vocab_size <= len(base):
        raise InputError(
            f"there is no room for new tokens: the vocabulary already takes {len(base):,} ids, "
            f"and --vocab-size {recipe.vocab_size:,} is the total"
        )
    if recipe.extend:
        warn_of_llama_cpp(base)
    spec = spec_on_base(recipe, base, recipe.vocab_size)
    if spec.raw_size < spec.room:
        raise InputError(f"raw_size must be at least the {spec.room:,} tokens to be learned")
    if old is None and recipe.special_tokens and base.end_of_text(None) is None:
        log.warning(
            f"your special tokens replace {END_OF_TEXT}, and none has a usual name for a "
            "document's end: `tokenize` and `export` will need --eos-token"
        )
    return replace(spec, model_settings=load_model_settings(file)) if file else spec


def spec_on_base(recipe: Recipe, base: Vocabulary, vocab_size: int) -> VocabularySpec:
    """Add the forced tokens. Atomic ones get the next ids, and others rank with learned tokens."""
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
    spec = VocabularySpec(recipe, base, tuple(forced), vocab_size)
    if spec.room < 0:
        raise InputError(
            f"vocab_size {vocab_size:,} is too small: the bytes and the special, reserved "
            f"and forced tokens take {vocab_size - spec.room:,} ids"
        )
    check_rules(recipe, base)
    check_bans(recipe.ban, spec.fixed_tokens)
    _check_phrases(spec)
    return spec


def atomic_tokens(recipe: Recipe) -> list[bytes]:
    """A preset leaves a single letter plain, or it would be cut out of every word that holds it."""
    by_preset = "force_atomic" in recipe.from_preset
    texts = [text for text in recipe.force if not (by_preset and len(text) == 1 and text.isalpha())]
    return list(dict.fromkeys(map(to_bytes, texts))) if recipe.force_atomic else []


def check_min_documents(spec: VocabularySpec, documents: int) -> None:
    if spec.recipe.min_documents > documents:
        raise InputError(
            f"--min-documents {spec.recipe.min_documents:,} is more than the corpus has "
            f"({documents:,}): lower it, or read text files with --documents line or paragraph"
        )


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


def _check_phrases(spec: VocabularySpec) -> None:
    if spec.recipe.max_phrase_share < 1 and spec.fixed_phrases > spec.most_phrases:
        raise InputError(
            f"--max-phrase-share {spec.recipe.max_phrase_share:g} allows {spec.most_phrases:,} "
            f"phrases, and the forced and old tokens already include {spec.fixed_phrases:,}: "
            "raise it"
        )


def _fresh_base(recipe: Recipe) -> Vocabulary:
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


def _extended_base(recipe: Recipe, old: Vocabulary) -> Vocabulary:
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
