"""CNF-MCE from end to end: reading the corpus, gathering tables from it, and selecting tokens."""

from typing import Any, NamedTuple

from cnfmce._base.settings import Resources
from cnfmce._engines.protocol import Corpus
from cnfmce._training.alphabet.choosing import banned_from_alphabet, with_alphabet
from cnfmce._training.count.rounds import count_candidates
from cnfmce._training.digest.digest import Digest, make_digest
from cnfmce._training.digest.material import material_of
from cnfmce._training.filter.choice import select_tokens
from cnfmce._training.filter.refinement import refine_choice
from cnfmce._training.filter.second_pass import choose_by_real_use
from cnfmce._training.final_vocabulary import make_final_vocabulary
from cnfmce._training.losses import warn_of_copies, warn_of_secrets
from cnfmce._training.mixture import Portion, mix, treatments_of
from cnfmce._training.raw_vocabulary import RawVocabulary, make_raw_vocabulary
from cnfmce._training.run.checkpoints import Checkpoints
from cnfmce._training.run.manifest import describe_training
from cnfmce._training.run.stored_usage import StoredUsage, dump_usage
from cnfmce._training.spec import VocabularySpec, check_min_documents
from cnfmce._training.text import Material, Origin, Role
from cnfmce._training.usage import Usage, measure_usage
from cnfmce._vocabulary.provenance import Provenance
from cnfmce._vocabulary.vocabulary import Vocabulary


class Gathered(NamedTuple):
    spec: VocabularySpec  # with the alphabet that the corpus needs
    digest: Digest
    portions: dict[Origin, Portion]
    material: Material
    rounds: list[dict[str, Any]]
    raw: RawVocabulary
    usage: Usage


def train_vocabulary(
    corpus: Corpus, spec: VocabularySpec, resources: Resources, checkpoints: Checkpoints
) -> tuple[Vocabulary, Provenance]:
    gathered = gather(corpus, spec, resources, checkpoints)
    spec, digest, portions, material, rounds, raw, usage = gathered
    choice = select_tokens(spec.for_first_choice, raw, usage)
    warn_of_copies(digest, portions, raw, choice.is_shared)
    if spec.recipe.second_pass:
        choice = choose_by_real_use(material, spec, raw, choice, checkpoints)
    if spec.recipe.refine:
        choice = refine_choice(material, spec, raw, choice, checkpoints)
    vocabulary, figures = make_final_vocabulary(spec, raw, choice, usage.corpus_documents)
    manifest = describe_training(corpus, spec, resources, digest, rounds, raw, usage, choice)
    manifest["mixture"] = [portion._asdict() for portion in portions.values()]
    manifest["shuffled_bytes"] = sum(c.shuffled_bytes for c in {corpus, material.corpus})
    stored = _for_refiltering(gathered) if resources.keep_usage else None
    return vocabulary, Provenance(manifest, figures, stored)


def gather(
    corpus: Corpus, spec: VocabularySpec, resources: Resources, checkpoints: Checkpoints
) -> Gathered:
    digest = make_digest(corpus, spec, resources, checkpoints)
    check_min_documents(spec, digest.documents)
    portions = mix(spec, corpus.sources, digest.censuses)
    warn_of_secrets(digest, portions)
    spec = with_alphabet(spec, digest.characters)
    material = material_of(corpus, digest, spec, treatments_of(spec, portions, digest.censuses))
    if material.is_digest:
        spec = spec.for_digest(
            material.sizes[Role.COUNTED_WORDS], material.sizes[Role.COUNTED_TEXT]
        )
    candidates, rounds = count_candidates(material, spec, resources, checkpoints)
    raw = make_raw_vocabulary(spec, candidates)
    with_occurrences = spec.recipe.min_documents > 1 or resources.keep_usage
    usage = measure_usage(material, raw, digest, checkpoints, with_occurrences=with_occurrences)
    return Gathered(spec, digest, portions, material, rounds, raw, usage)


def _for_refiltering(gathered: Gathered) -> bytes:
    raw, characters = gathered.raw, gathered.digest.characters
    banned = banned_from_alphabet(gathered.spec, characters)
    return dump_usage(StoredUsage(raw.tokens, raw.counts, gathered.usage, characters, banned))
