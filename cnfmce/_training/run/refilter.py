"""Filtering again from the usage that a training kept, with neither corpus nor engine."""

import logging
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cnfmce._base.errors import InputError
from cnfmce._base.files import PathLike, StoragePath, as_path
from cnfmce._base.settings import Recipe, make_settings
from cnfmce._base.settings.training import CHANGEABLE
from cnfmce._base.strings import Integers, Strings
from cnfmce._base.version import __version__
from cnfmce._tokenizer import Tokenizer, with_provenance
from cnfmce._training.alphabet.choosing import banned_from_alphabet, with_alphabet
from cnfmce._training.candidate_rules import banned_candidates
from cnfmce._training.count.candidates import Candidates
from cnfmce._training.filter.choice import select_tokens
from cnfmce._training.filter.pruner import Pruner
from cnfmce._training.filter.sharing import contexts_of_text, shared_weights
from cnfmce._training.final_vocabulary import make_final_vocabulary
from cnfmce._training.forced_tokens import atomic_tokens
from cnfmce._training.raw_vocabulary import RawVocabulary, find_among, make_raw_vocabulary
from cnfmce._training.run.manifest import describe_refiltering, with_checksum
from cnfmce._training.run.stored_usage import StoredUsage, dump_usage, parse_usage
from cnfmce._training.spec import VocabularySpec, check_min_documents, spec_on_base
from cnfmce._vocabulary.folder import claiming, write_folder
from cnfmce._vocabulary.loading import find_file
from cnfmce._vocabulary.provenance import Provenance
from cnfmce._vocabulary.vocabulary import Kind, Vocabulary

log = logging.getLogger(__name__)

_ACCUMULATING = ("ban", "force", "include", "include_characters")
_FIXED_BY_TRAINING = (
    "cross_sentences", "split_digits", "split_indents", "split_operators", "whole_words",
    "refine", "second_pass",
)  # fmt: skip
_FEW_CANDIDATES = 4  # for each token to learn; with fewer, compression falls by several percent


def refilter_into(
    source: PathLike | Tokenizer,
    changes: Mapping[str, Any],
    output: StoragePath | None,
    *,
    overwrite: bool,
) -> tuple[Vocabulary, Provenance]:
    """In `changes`, None means "as before"."""
    if output is None:
        return _refiltered(source, changes)
    # The claim comes first: in place, it puts back whatever a stopped run had begun to replace.
    with claiming(output, with_usage=True, overwrite=overwrite) as claim:
        refiltered = _refiltered(source, changes)
        write_folder(claim, *refiltered)
    return refiltered


def _refiltered(
    source: PathLike | Tokenizer, changes: Mapping[str, Any]
) -> tuple[Vocabulary, Provenance]:
    started = time.monotonic()
    old, provenance = with_provenance(source, with_usage=True)
    manifest, data = dict(provenance.manifest), provenance.usage
    if data is None:
        raise InputError(f"{source} has no stored usage: train it again with --keep-usage")
    stored = parse_usage(data)
    if not _is_whole(manifest, old, stored):
        raise InputError(
            f"the manifest of {source} is damaged: its settings are not those that the "
            "vocabulary was trained with. Restore it from a copy, and give any changes as flags"
        )
    before, recipe = _recipes(manifest["settings"], changes)
    is_older = manifest["versions"]["cnfmce"] != __version__  # and so was its filter
    if recipe == before and (before.refine or before.second_pass or is_older):
        vocabulary = old
    else:
        if before.refine:
            log.warning("refining needs the corpus, so the new vocabulary is not refined")
        if before.second_pass:
            log.warning(
                "the second pass needs the corpus, so the new vocabulary may hold tokens that text "
                "never gets: train with these settings once the review is done"
            )
        recipe = replace(recipe, refine=False, second_pass=False)
        assert recipe.vocab_size is not None
        base = _base_of(old, manifest["settings"]["first_learned_id"], before, recipe)
        spec = spec_on_base(recipe, base, recipe.vocab_size)
        spec = replace(spec, banned_from_alphabet=frozenset(stored.banned_from_alphabet))
        if recipe.ban:
            stored = _without_banned(spec, stored)
            data = dump_usage(stored)
        vocabulary, figures = _filter_again(spec, stored, before.vocab_size or len(old))
        names = [*CHANGEABLE, *_FIXED_BY_TRAINING, "from_preset"]
        settings = manifest["settings"] | {name: getattr(recipe, name) for name in names}
        settings["bans"] = settings.get("bans", 0) + len(settings.pop("ban"))
        settings["first_learned_id"] = len(spec.base)
        provenance = Provenance(manifest | with_checksum(settings), figures, data)
    origin = describe_refiltering(
        None if isinstance(source, Tokenizer) else find_file(as_path(source)).parent,
        old,
        time.monotonic() - started,
    )
    return vocabulary, provenance.with_manifest(**origin)


def _is_whole(manifest: dict[str, Any], old: Vocabulary, stored: StoredUsage) -> bool:
    settings = manifest.get("settings", {})
    if "settings_sha256" in manifest:
        return with_checksum(settings).items() <= manifest.items()
    # Before version 0.3 there was no checksum, so the one figure that decides ids is checked.
    first = settings.get("first_learned_id")
    if not isinstance(first, int) or not 0 < first <= len(old):
        return False
    learned = np.arange(len(old)) >= first
    is_plain = (old.kinds == Kind.ORDINARY) & (old.tokens.lengths > 1)
    fixed = old.tokens.take(~learned & is_plain)
    raw_start = stored.tokens.take(np.arange(np.count_nonzero(old.encodable < first)))
    is_recorded = "from_preset" in settings
    return is_recorded and bool(is_plain[learned].all() and find_among(fixed, raw_start)[0].all())


def _recipes(recorded: Mapping[str, Any], changes: Mapping[str, Any]) -> tuple[Recipe, Recipe]:
    """The recipe in a manifest, and the same with the changes."""
    names = [*CHANGEABLE, *_FIXED_BY_TRAINING]
    before = make_settings(preset="paper", **{name: recorded.get(name) for name in names}).recipe
    before = replace(before, from_preset=tuple(recorded["from_preset"]))
    given = make_settings(**changes).recipe
    values = {name: getattr(given, name) for name in CHANGEABLE if changes.get(name) is not None}
    for name in values.keys() & _ACCUMULATING:
        values[name] = tuple(dict.fromkeys(getattr(before, name) + values[name]))
    if before.max_words and values.get("max_words", 0) > before.max_words:
        raise InputError(
            f"tokens of more than {before.max_words} words were left out before: "
            "a higher --max-words needs a new training"
        )
    from_preset = tuple(name for name in before.from_preset if name not in values)
    return before, replace(before, **values, from_preset=from_preset)


def _base_of(vocabulary: Vocabulary, count: int, before: Recipe, recipe: Recipe) -> Vocabulary:
    """The `count` ids before the learned ones, less the tokens that are no longer to be atomic."""
    if not recipe.force_atomic:
        forced = set(map(vocabulary.atomic_tokens.get, atomic_tokens(before)))
        while count - 1 in forced:
            count -= 1
    tokens = vocabulary.tokens.take(np.arange(count))
    return replace(vocabulary, tokens=tokens, kinds=vocabulary.kinds[:count])


def _without_banned(spec: VocabularySpec, stored: StoredUsage) -> StoredUsage:
    """A banned token leaves the table, and its uses go to the tokens that then spell it."""
    raw, stored = _with_fixed_tokens_first(spec, stored)
    is_banned = banned_candidates(raw.tokens, spec.recipe.ban)
    is_banned[: raw.first_candidate] = False
    usage, pruner = stored.usage, Pruner(raw, shared_weights(stored.usage))
    pruner.drop(np.flatnonzero(is_banned))
    of_banned = usage._replace(contexts=np.where(is_banned, usage.contexts, 0))
    usage = usage._replace(
        uses=pruner.redistributed(usage.uses),
        damped_uses=pruner.redistributed(usage.damped_uses),
        documents=pruner.redistributed(usage.documents),
        contexts=usage.contexts | contexts_of_text(of_banned, pruner),
    )
    banned = banned_from_alphabet(spec, stored.characters)
    stored = replace(stored, usage=usage, banned_from_alphabet=banned)
    return stored.rearranged(raw.tokens.take(~is_banned), lambda figures: figures[~is_banned])


def _filter_again(
    spec: VocabularySpec, stored: StoredUsage, old_size: int
) -> tuple[Vocabulary, Integers]:
    spec = with_alphabet(spec, stored.characters)
    check_min_documents(spec, stored.usage.corpus_documents)
    raw, stored = _with_fixed_tokens_first(spec, stored)
    if spec.vocab_size > old_size:
        _check_growth(len(raw.candidates), spec.room)
    choice = select_tokens(spec, raw, stored.usage)
    return make_final_vocabulary(spec, raw, choice, stored.usage.corpus_documents)


def _check_growth(candidates: int, room: int) -> None:
    shortage = f"the stored usage has only {candidates:,} candidates for {room:,} tokens"
    if candidates < room:
        raise InputError(f"{shortage}: lower --vocab-size, or train at this size")
    if candidates < _FEW_CANDIDATES * room:
        log.warning(f"{shortage}: training at this size will compress better")


def _with_fixed_tokens_first(
    spec: VocabularySpec, stored: StoredUsage
) -> tuple[RawVocabulary, StoredUsage]:
    """The raw vocabulary for a spec whose forced tokens may differ, and the usage by its ids."""
    fixed = make_raw_vocabulary(spec, Candidates.none())
    is_fixed, fixed_ids = find_among(stored.tokens, fixed.tokens)

    def renumbered(figures: Integers) -> Integers:
        of_fixed = np.zeros(len(fixed.tokens), np.int64)
        np.add.at(of_fixed, fixed_ids, figures[is_fixed])
        return np.concatenate([of_fixed, figures[~is_fixed]])

    stored = stored.rearranged(
        Strings.join([fixed.tokens, stored.tokens.take(~is_fixed)]), renumbered
    )
    return replace(fixed, tokens=stored.tokens, counts=stored.counts), stored
