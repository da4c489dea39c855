"""What is fixed before training: the tokens that already have ids, and the room after them."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import floor
from typing import Any

import numpy as np

from cnfmce._base.errors import InputError
from cnfmce._base.files import StoragePath
from cnfmce._base.files.names import local_or_fetched
from cnfmce._base.settings import Recipe
from cnfmce._base.settings.declaring import exactly
from cnfmce._base.strings import Strings
from cnfmce._corpus.parallel import read_parallel
from cnfmce._export.gguf_tokens import warn_of_llama_cpp
from cnfmce._mce.units import is_phrase
from cnfmce._training.base_vocabulary import extended_base, fresh_base
from cnfmce._training.candidate_rules import check_bans, check_rules, is_marker
from cnfmce._training.forced_tokens import with_forced_tokens
from cnfmce._training.markers import Markers
from cnfmce._vocabulary.loading import find_file, is_import, load_model_settings, load_vocabulary
from cnfmce._vocabulary.vocabulary import END_OF_TEXT, Vocabulary

log = logging.getLogger(__name__)

_FULL_RATIO_UP_TO = 2_000_000  # raw tokens; beyond, 4 for each token to learn
_TOKENS_FOR_A_SPARE = 10
_BALANCE_WITH_PARITY = 0.75
_MORE_FOR_PIECES = 2  # where phrases are limited, since most candidates are phrases
_MOST_PHRASES_FOR_A_DIGEST = 0.1  # as a share. More would be too rare to show in its sample
# With a digest, there is a candidate for so many bytes of its bag, and a phrase for so many of the
# text that is counted. So text in many languages gets more of them.
_BYTES_FOR_A_CANDIDATE, _BYTES_FOR_A_PHRASE = 16, 50
_CHEAP_CANDIDATES = 1_400_000


@dataclass(frozen=True)
class VocabularySpec:
    recipe: Recipe
    base: Vocabulary
    forced: tuple[bytes, ...]
    vocab_size: int
    model_settings: Mapping[str, Any] = field(default_factory=dict)  # of what it extends
    banned_from_alphabet: frozenset[str] = frozenset()  # by bans whose patterns were not stored
    unlimited: int = 0  # the first so many ids are outside the limit on phrases
    default_raw_size: int = 0  # these two are set for a digest
    crossing_size: int = 0
    parallel_bytes: Mapping[str, int] = field(default_factory=dict)  # by language, for `parity`

    @property
    def reads_once(self) -> bool:
        """Whether the stages run on the corpus's digest, and not on the corpus."""
        return self.recipe.max_phrase_share <= _MOST_PHRASES_FOR_A_DIGEST

    @property
    def balance(self) -> float:
        usual = _BALANCE_WITH_PARITY if self.recipe.parity else 0
        return usual if self.recipe.balance is None else self.recipe.balance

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
        return self.recipe.raw_size or self.default_raw_size or default

    def for_digest(self, bag_bytes: int, counted_bytes: int) -> "VocabularySpec":
        """With a top for the candidates inside words, and one for those that cross words."""
        room = self.room
        affordable = np.clip(
            bag_bytes // _BYTES_FOR_A_CANDIDATE, _CHEAP_CANDIDATES, _FULL_RATIO_UP_TO
        )
        in_words = max(4 * room, min(32 * room, int(affordable)))
        crossing = max(room // 2, min(8 * room, counted_bytes // _BYTES_FOR_A_PHRASE), 1)
        both = in_words + crossing
        crossing = max(crossing * (self.recipe.raw_size or both) // both, 1)
        return replace(self, default_raw_size=both, crossing_size=crossing)

    @property
    def for_first_choice(self) -> "VocabularySpec":
        """With room for the tokens that a second pass will drop."""
        spare = self.room // _TOKENS_FOR_A_SPARE if self.recipe.second_pass else 0
        return replace(self, vocab_size=self.vocab_size + spare)

    @property
    def most_phrases(self) -> int:
        return floor(exactly(self.recipe.max_phrase_share) * (self.vocab_size - self.unlimited))

    @property
    def fixed_tokens(self) -> Strings:
        return Strings.join([self.base.tokens.take(self.base.encodable), Strings.of(self.forced)])

    @property
    def fixed_phrases(self) -> int:
        """The old and forced tokens that count against the limit. A marker is no phrase."""
        base, forced = self.base, Strings.of(self.forced)
        ids = np.concatenate([base.encodable, len(base) + np.arange(len(forced))])
        tokens = Strings.join([base.tokens, forced]).take(ids[ids >= self.unlimited])
        phrases = tokens.take(is_phrase(tokens, base.unicode_version, base.max_digits))
        atomic = base.atomic_tokens
        return sum(token not in atomic and not is_marker(token) for token in phrases)

    @property
    def top_size(self) -> int:
        """Enough candidates to leave `raw_size` once those that are tokens already are gone."""
        present = int(np.count_nonzero(self.base.tokens.lengths[self.base.encodable] > 1))
        return max(self.raw_size + present + len(self.forced), 1)


def make_spec(recipe: Recipe, extend: StoragePath | None = None) -> VocabularySpec:
    """Check the recipe as a whole. `extend` takes the place of the one in the recipe."""
    if (size := recipe.vocab_size) is None:
        raise InputError("the size is missing: give --vocab-size, or vocab_size in the settings")
    if recipe.split_digits and recipe.max_digits == 3:
        raise InputError("--split-digits contradicts --max-digits 3: leave out one of them")
    if recipe.reserved + 256 > size:  # before they are made, which takes a while
        raise InputError(
            f"vocab_size {size:,} is too small for the 256 bytes and "
            f"{recipe.reserved:,} reserved tokens"
        )
    extend = extend or (local_or_fetched(recipe.extend) if recipe.extend else None)
    file = find_file(extend) if extend else None
    old = load_vocabulary(file) if file else None
    if file and old and not recipe.preset and "cost" in recipe.from_preset:
        recipe = recipe if is_import(file, old) else replace(recipe, cost=None)  # it keeps its own
    base = fresh_base(recipe) if old is None else extended_base(recipe, old)
    if old is not None and size <= len(base):
        raise InputError(
            f"there is no room for new tokens: the vocabulary already takes {len(base):,} ids, "
            f"and --vocab-size {size:,} is the total"
        )
    if recipe.extend:
        warn_of_llama_cpp(base)
    spec = spec_on_base(recipe, base, size)
    if spec.raw_size < spec.room:
        raise InputError(f"raw_size must be at least the {spec.room:,} tokens to be learned")
    if old is None and recipe.special_tokens and base.end_of_text(None) is None:
        log.warning(
            f"your special tokens replace {END_OF_TEXT}, and none has a usual name for a "
            "document's end: `tokenize` and `export` will need --eos-token"
        )
    if recipe.parity:
        sizes = {name: sum(map(len, texts)) for name, texts in read_parallel(recipe.parity).items()}
        spec = replace(spec, parallel_bytes=sizes)
    return replace(spec, model_settings=load_model_settings(file)) if file else spec


def spec_on_base(recipe: Recipe, base: Vocabulary, vocab_size: int) -> VocabularySpec:
    base, forced = with_forced_tokens(recipe, base)
    spec = VocabularySpec(recipe, base, forced, vocab_size)
    if spec.room < 0:
        raise InputError(
            f"vocab_size {vocab_size:,} is too small: the bytes and the special, reserved "
            f"and forced tokens take {vocab_size - spec.room:,} ids"
        )
    check_rules(recipe, base)
    check_bans(recipe.ban, spec.fixed_tokens)
    return _within_phrase_limit(spec)


def check_min_documents(spec: VocabularySpec, documents: int) -> None:
    if spec.recipe.min_documents > documents:
        raise InputError(
            f"--min-documents {spec.recipe.min_documents:,} is more than the corpus has "
            f"({documents:,}): lower it, or read text files with --documents line or paragraph"
        )


def _within_phrase_limit(spec: VocabularySpec) -> VocabularySpec:
    """If old and forced tokens break a preset's limit, it holds for the learned ones alone."""
    if spec.recipe.max_phrase_share == 1 or spec.fixed_phrases <= spec.most_phrases:
        return spec
    if "max_phrase_share" in spec.recipe.from_preset:
        return replace(spec, unlimited=spec.vocab_size - spec.room)
    raise InputError(
        f"--max-phrase-share {spec.recipe.max_phrase_share:g} allows {spec.most_phrases:,} "
        f"phrases, and the forced and old tokens already include {spec.fixed_phrases:,}: raise it"
    )
