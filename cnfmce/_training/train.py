"""CNF-MCE from end to end: gathering tables from the corpus, and selecting tokens from them."""

from typing import Any, NamedTuple

from cnfmce._base.settings import Resources
from cnfmce._base.strings import Integers
from cnfmce._engines.protocol import Corpus
from cnfmce._training.alphabet.choosing import banned_from_alphabet, with_alphabet
from cnfmce._training.count.characters import (
    NOT_COUNTED,
    CharacterCounts,
    count_characters,
    needs_characters,
    totals_by_source,
)
from cnfmce._training.count.occurrences import count_occurrences
from cnfmce._training.count.rounds import count_candidates
from cnfmce._training.filter.choice import select_tokens
from cnfmce._training.filter.refinement import refine_choice
from cnfmce._training.filter.second_pass import choose_by_real_use
from cnfmce._training.final_vocabulary import make_final_vocabulary
from cnfmce._training.raw_vocabulary import RawVocabulary, make_raw_vocabulary
from cnfmce._training.run.checkpoints import Checkpoints
from cnfmce._training.run.manifest import describe_training
from cnfmce._training.run.stored_usage import StoredUsage, dump_usage
from cnfmce._training.spec import VocabularySpec
from cnfmce._training.usage import Usage, measure_usage
from cnfmce._vocabulary.provenance import Provenance
from cnfmce._vocabulary.vocabulary import Vocabulary


class Gathered(NamedTuple):
    spec: VocabularySpec  # with the alphabet that the corpus needs
    characters: CharacterCounts
    rounds: list[dict[str, Any]]
    raw: RawVocabulary
    usage: Usage
    occurrences: Integers | None


def train_vocabulary(
    corpus: Corpus, spec: VocabularySpec, resources: Resources, checkpoints: Checkpoints
) -> tuple[Vocabulary, Provenance]:
    gathered = gather(corpus, spec, resources, checkpoints)
    spec, _, rounds, raw, usage, occurrences = gathered
    choice = select_tokens(spec.for_first_choice, raw, usage, occurrences)
    if spec.recipe.second_pass:
        choice = choose_by_real_use(corpus, spec, raw, choice, checkpoints)
    if spec.recipe.refine:
        choice = refine_choice(corpus, spec, raw, choice, checkpoints)
    vocabulary, figures = make_final_vocabulary(spec, raw, choice, usage.corpus_documents)
    manifest = describe_training(corpus, spec, resources, rounds, raw, usage, choice)
    stored = _for_refiltering(gathered) if resources.keep_usage else None
    return vocabulary, Provenance(manifest, figures, stored)


def gather(
    corpus: Corpus, spec: VocabularySpec, resources: Resources, checkpoints: Checkpoints
) -> Gathered:
    characters = NOT_COUNTED
    if needs_characters(spec) or resources.keep_usage:
        characters = count_characters(corpus, spec, checkpoints)
        spec = with_alphabet(spec, characters).for_corpus_of(totals_by_source(characters))
    candidates, rounds = count_candidates(corpus, spec, resources, checkpoints)
    raw = make_raw_vocabulary(spec, candidates)
    usage = measure_usage(corpus, spec, raw, checkpoints)
    occurrences = None
    if spec.recipe.min_documents > 1 or resources.keep_usage:
        occurrences = count_occurrences(corpus, spec, raw, checkpoints)
    return Gathered(spec, characters, rounds, raw, usage, occurrences)


def _for_refiltering(gathered: Gathered) -> bytes:
    spec, characters, _, raw, usage, occurrences = gathered
    assert occurrences is not None
    banned = banned_from_alphabet(spec, characters)
    return dump_usage(StoredUsage(raw.tokens, raw.counts, usage, occurrences, characters, banned))
