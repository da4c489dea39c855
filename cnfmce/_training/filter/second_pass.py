"""The last choice by real use.

A filter's figures are estimates, so it keeps a few tokens that the encoder then never writes, such
as `heorem` beside ` theorem` and `Theorem`. A model's rows for those would never be trained.
"""

import logging

import numpy as np

from cnfmce._base.strings import Integers
from cnfmce._training.filter.choice import Choice, most_used, shrink_to_fit
from cnfmce._training.filter.pruner import Pruner
from cnfmce._training.final_vocabulary import learned_in_order, with_learned
from cnfmce._training.raw_vocabulary import RawVocabulary
from cnfmce._training.run.checkpoints import Checkpoints
from cnfmce._training.spec import VocabularySpec
from cnfmce._training.text import Material
from cnfmce._training.usage import real_usage

log = logging.getLogger(__name__)


def choose_by_real_use(
    material: Material,
    spec: VocabularySpec,
    raw: RawVocabulary,
    choice: Choice,
    checkpoints: Checkpoints,
) -> Choice:
    """`choice` has a tenth more tokens than there is room for. Those that stay keep their order.

    Ids break ties between spellings, so a new order would leave other tokens unused.
    """
    if saved := checkpoints.load("second-pass"):
        log.info("resuming after the second pass")
        uses, documents = saved[0]
    else:
        uses, _, documents = measure_choice(material, spec, raw, choice)
        checkpoints.save("second-pass", [uses, documents], None)
    # Not damped again: that would count against a language that comes in few, long documents.
    pruner = Pruner(raw, uses, documents)
    kept = choice.kept
    if spec.recipe.filter == "usage":
        kept = most_used(spec, raw, kept, uses, choice.is_shared)
    pruner.drop(np.setdiff1d(pruner.alive, kept, assume_unique=True))
    if spec.recipe.filter == "savings":
        shrink_to_fit(spec, raw, pruner, choice.is_shared & (uses > 0))
    uses, documents = pruner.redistributed(uses), pruner.redistributed(documents)
    return choice._replace(kept=pruner.alive, uses=uses, documents=documents)


def measure_choice(
    material: Material, spec: VocabularySpec, raw: RawVocabulary, choice: Choice
) -> Integers:
    """Uses, damped uses and documents, by raw id. Ids break ties, so they are the final kind."""
    base, learned = spec.base, learned_in_order(spec, raw, choice)
    vocabulary = with_learned(base, raw.tokens.take(learned))
    by_id = real_usage(material, f"encoding with {len(vocabulary):,} tokens", vocabulary)
    figures = np.zeros((len(by_id), len(raw.tokens)), np.int64)
    figures[:, : len(base.encodable)] = by_id[:, base.encodable]
    figures[:, learned] = by_id[:, len(base) :]
    return figures
