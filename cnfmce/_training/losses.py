"""Warnings of a source that gives little to learn from, with the cause."""

import logging
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from cnfmce._kernels import hash_documents, unpack_stretches
from cnfmce._training.digest.digest import Digest
from cnfmce._training.filter.exchange import make_scorer
from cnfmce._training.mixture import Portion
from cnfmce._training.raw_vocabulary import RawVocabulary
from cnfmce._training.text import Origin

log = logging.getLogger(__name__)

_STRETCHES = 64
_TIMES_THE_TOKENS = 3  # that a source needs without what the guard keeps out


def warn_of_secrets(digest: Digest, portions: Mapping[Origin, Portion]) -> None:
    for origin, census in digest.censuses.items():
        if 2 * census.secret_bytes > census.bytes:
            ((kind, _),) = census.secrets.most_common(1)
            log.warning(
                f"{portions[origin].name}: {census.secret_bytes / census.bytes:.0%} of the text "
                f"is cut out as secrets, most of them {kind}. To learn from it, give --keep-secrets"
            )


def warn_of_copies(
    digest: Digest,
    portions: Mapping[Origin, Portion],
    raw: RawVocabulary,
    is_shared: NDArray[np.bool_],
) -> None:
    """Spell a little of each source with all the raw tokens, and with those that texts share."""
    probes = {}
    for (origin, kind), sample in digest.entries.items():
        if kind == "sample":
            some = np.argsort(hash_documents(sample.keys.data, sample.keys.offsets))[:_STRETCHES]
            ends = sample.keys.offsets[some], sample.keys.offsets[some + 1]
            probes[origin] = unpack_stretches(sample.keys.data, *ends)[:2]
    scorer = make_scorer(raw.tables, raw.tokens.offsets, raw.rules)
    fewest = {origin: scorer.count_tokens(*probe) for origin, probe in probes.items()}
    scorer.set_members(raw.mask_of(np.flatnonzero(is_shared)))
    for origin in sorted(probes):
        if scorer.count_tokens(*probes[origin]) >= _TIMES_THE_TOKENS * fewest[origin]:
            log.warning(
                f"{portions[origin].name}: the guard against copies leaves little to learn. Most "
                "of the text is copies of the same sentences, or only one document has its words"
            )
