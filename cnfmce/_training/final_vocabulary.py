"""Giving ids to the tokens that the filter kept."""

import logging

import numpy as np

from cnfmce._base.strings import Integers, Strings
from cnfmce._training.filter.choice import Choice
from cnfmce._training.raw_vocabulary import RawVocabulary
from cnfmce._training.spec import VocabularySpec
from cnfmce._vocabulary.provenance import FIGURES
from cnfmce._vocabulary.vocabulary import Kind, Vocabulary

log = logging.getLogger(__name__)


def make_final_vocabulary(
    spec: VocabularySpec, raw: RawVocabulary, choice: Choice, corpus_documents: int
) -> tuple[Vocabulary, Integers]:
    """The spec's ids and then the learned tokens by falling weight, with FIGURES for each id."""
    base, learned = spec.base, learned_in_order(spec, raw, choice)
    vocabulary = with_learned(base, raw.tokens.take(learned))
    if len(vocabulary) < spec.vocab_size:
        is_limited = spec.recipe.min_documents > 1 or spec.recipe.max_phrase_share < 1
        limits = " within --min-documents and --max-phrase-share" if is_limited else ""
        log.warning(
            f"the vocabulary is smaller than {spec.vocab_size:,}, with {len(vocabulary):,} tokens: "
            f"different texts share no more{limits}"
        )

    figures = np.zeros((len(vocabulary), len(FIGURES)), np.int64)
    documents = np.minimum(choice.documents, corpus_documents)  # dropped tokens added theirs
    for column, by_raw_id in enumerate([raw.counts, choice.uses, documents, choice.weights]):
        figures[base.encodable, column] = by_raw_id[: len(base.encodable)]
        figures[len(base) :, column] = by_raw_id[learned]
    return vocabulary, figures


def learned_in_order(spec: VocabularySpec, raw: RawVocabulary, choice: Choice) -> Integers:
    """Low ids win ties, so with phrases last ` a| cat` is taken before ` a |cat`."""
    learned = np.concatenate([np.arange(raw.first_forced, raw.first_candidate), choice.kept])
    goes_last = raw.is_phrase[learned] if spec.recipe.whole_words else np.zeros(len(learned), bool)
    return learned[np.lexsort((-choice.weights[learned], goes_last))]


def with_learned(base: Vocabulary, learned: Strings) -> Vocabulary:
    kinds = np.concatenate([base.kinds, np.full(len(learned), Kind.ORDINARY, np.uint8)])
    return Vocabulary(Strings.join([base.tokens, learned]), kinds, *base.rules, base.end_token)
