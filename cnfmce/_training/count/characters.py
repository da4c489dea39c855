"""The characters that get a token whatever the filter thinks of them."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby
from math import ceil
from typing import TypeAlias

import numpy as np

from cnfmce._base.batching import batched
from cnfmce._base.errors import InputError
from cnfmce._base.settings import Resources
from cnfmce._base.settings.declaring import exactly
from cnfmce._base.strings import Bytes, Integers, Strings
from cnfmce._corpus.model import Batch
from cnfmce._engines.protocol import Corpus
from cnfmce._kernels import add_characters
from cnfmce._mce.units import digits_of
from cnfmce._training.candidate_rules import forbidden_patterns, is_banned, is_forbidden
from cnfmce._training.markers import Markers
from cnfmce._training.run.checkpoints import Checkpoints
from cnfmce._training.spec import VocabularySpec, check_min_documents

log = logging.getLogger(__name__)

CharacterCounts: TypeAlias = Integers  # sorted rows of (source, code point, count)
NOT_COUNTED: CharacterCounts = np.zeros((0, 3), np.int64)
_CODE_POINTS = 0x110000
_BYTES_ADDED_AT_ONCE = 4 << 20


def count_characters(
    corpus: Corpus, spec: VocabularySpec, resources: Resources, checkpoints: Checkpoints
) -> CharacterCounts:
    """One quick pass, if a setting needs it. It also finds a corpus of too few documents early."""
    recipe = spec.recipe
    is_needed = recipe.character_coverage or recipe.split_digits or recipe.min_documents > 1
    if not is_needed and not resources.keep_usage:
        return NOT_COUNTED
    count = partial(_count, Markers.of(spec.base))
    counts = checkpoints.array(
        "characters", corpus, lambda: corpus.map_reduce("counting characters", count, _add_up, 1)[0]
    )
    check_min_documents(spec, sum(stats.parts for stats in corpus.source_stats))
    return counts


def cover_characters(spec: VocabularySpec, counts: CharacterCounts) -> VocabularySpec:
    """Force the characters that the coverage asks for, and under `split_digits` the digits."""
    if not len(counts):
        return spec
    recipe = spec.recipe
    covered = _learnable(spec, _commonest(counts, recipe.character_coverage))
    if "character_coverage" in recipe.from_preset and len(covered) > spec.room // 2:
        log.warning(
            f"the preset's character coverage needs {len(covered):,} tokens. It gets half of the "
            f"room, {spec.room // 2:,}: raise --vocab-size, or give --character-coverage yourself"
        )
        covered = covered[: spec.room // 2]
    if len(covered) > spec.room:
        raise InputError(
            f"--character-coverage {recipe.character_coverage:g} needs {len(covered):,} tokens, "
            f"and there is room for {spec.room:,}: lower it, or raise --vocab-size"
        )
    if recipe.split_digits:
        digits = set(digits_of(spec.base.unicode_version))
        covered += _learnable(spec, [seen for seen in _commonest(counts, 1) if seen in digits])
    return replace(spec, forced=spec.forced + tuple(dict.fromkeys(covered))[: spec.room])


def _commonest(counts: CharacterCounts, coverage: float) -> list[str]:
    """The characters that make up this share of each source, the most needed first."""
    needed: list[tuple[float, str]] = []
    for source in np.unique(counts[:, 0]):
        _, codes, frequencies = counts[counts[:, 0] == source].T
        total, covered = int(frequencies.sum()), 0
        enough = ceil(exactly(coverage) * total)
        for index in np.argsort(-frequencies, kind="stable"):
            if covered >= enough:
                break
            needed.append((covered / total, chr(codes[index])))
            covered += int(frequencies[index])
    return list(dict.fromkeys(character for _, character in sorted(needed)))


def _learnable(spec: VocabularySpec, characters: list[str]) -> list[bytes]:
    """Without those that are tokens already, or are banned or forbidden."""
    present = {*spec.base.tokens.take(spec.base.encodable), *spec.forced}
    tokens = Strings.of([character.encode() for character in characters if not character.isascii()])
    is_barred = is_forbidden(tokens, forbidden_patterns(spec.recipe, spec.base)) | is_banned(
        tokens, spec.recipe.ban
    )
    return [token for token in tokens.take(~is_barred) if token not in present]


def _count(markers: Markers, batches: Iterator[Batch]) -> Iterator[tuple[int, bytes]]:
    for source, of_source in groupby(batches, lambda batch: batch.source):
        counts = np.zeros(_CODE_POINTS, np.int64)
        for batch, _ in markers.without(of_source):
            add_characters(batch.documents.data, batch.documents.offsets, counts)
        codes = np.flatnonzero(counts)
        yield 0, np.column_stack([np.full(len(codes), source), codes, counts[codes]]).tobytes()


def _add_up(blobs: Iterator[Bytes]) -> CharacterCounts:
    totals = NOT_COUNTED
    for some in batched(blobs, len, _BYTES_ADDED_AT_ONCE):
        rows = np.concatenate([totals, *(np.frombuffer(b, np.int64).reshape(-1, 3) for b in some)])
        keys, places = np.unique(rows[:, 0] * _CODE_POINTS + rows[:, 1], return_inverse=True)
        totals = np.column_stack([*np.divmod(keys, _CODE_POINTS), np.zeros_like(keys)])
        np.add.at(totals[:, 2], places, rows[:, 2])
    return totals
