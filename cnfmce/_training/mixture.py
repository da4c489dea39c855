"""What each source weighs, once the first pass has told their sizes."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cnfmce._base.errors import InputError
from cnfmce._base.settings import Source
from cnfmce._base.settings.reading import MAX_WEIGHT
from cnfmce._training.digest.census import Census
from cnfmce._training.spec import VocabularySpec
from cnfmce._training.text import Origin, Treatment

log = logging.getLogger(__name__)

FEW_DOCUMENTS = 100  # a source with fewer is judged by its sentences
_BALANCE_WITH_PARITY = 0.75
_FINEST_WEIGHT = 100  # the lightest source's, so that rounding moves none by over half a percent
_MOST_LISTED = 30


class Portion(NamedTuple):
    """One source of a mixture, after `--by`. The manifest lists them."""

    name: str
    source: str
    group: str | None
    bytes: int
    weight: float
    share: float  # of all the weighted text


def mix(
    spec: VocabularySpec, sources: Sequence[Source], censuses: Mapping[Origin, Census]
) -> dict[Origin, Portion]:
    recipe = spec.recipe
    if recipe.by is not None and not any(origin.group for origin in censuses):
        raise InputError(f"--by {recipe.by}: no document has a value in that column")
    sizes = {origin: census.bytes for origin, census in censuses.items()}
    names = {origin: origin.group or sources[origin.source].name for origin in censuses}
    weights = {origin: float(sources[origin.source].weight) for origin in censuses}
    if spec.parallel_bytes:
        _check_languages(spec.parallel_bytes, names)
    balance = _BALANCE_WITH_PARITY if recipe.balance is None and recipe.parity else recipe.balance
    if balance:
        masses = Counter[str]()
        for origin, name in names.items():
            masses[name] += weights[origin] * sizes[origin]  # type: ignore[assignment]
        factors = _evened(masses, spec.parallel_bytes or dict.fromkeys(masses, 1), balance)
        weights = {origin: weights[origin] * factors.get(names[origin], 1) for origin in weights}
    total = sum(weights[origin] * sizes[origin] for origin in sizes)
    portions = {}
    for origin, weight in weights.items():
        source, group = sources[origin.source].name, origin.group or None
        name = f"{source}/{group}" if group and len(sources) > 1 else names[origin]
        share = weight * sizes[origin] / total
        portions[origin] = Portion(name, source, group, sizes[origin], weight, share)
    return portions


def treatments_of(
    spec: VocabularySpec, portions: Mapping[Origin, Portion], censuses: Mapping[Origin, Census]
) -> dict[Origin, Treatment]:
    """Training sums integers, so the weights become whole."""
    whole = {origin: origin.weight for origin in portions}
    if spec.recipe.balance or spec.recipe.parity:
        weights = [portion.weight for portion in portions.values()]
        scale = min(_FINEST_WEIGHT / min(weights), MAX_WEIGHT / max(weights))
        whole = {origin: max(1, round(scale * portions[origin].weight)) for origin in portions}
    return {o: Treatment(whole[o], censuses[o].documents < FEW_DOCUMENTS) for o in portions}


def _evened(
    masses: Mapping[str, float], bytes_for_a_text: Mapping[str, int], balance: float
) -> dict[str, float]:
    """A factor for each language, by how much it says. Together they weigh what they did."""
    factors = {name: (masses[name] / size) ** -balance for name, size in bytes_for_a_text.items()}
    before = sum(masses[name] for name in factors)
    after = sum(masses[name] * factor for name, factor in factors.items())
    return {name: factor * before / after for name, factor in factors.items()}


def _check_languages(languages: Mapping[str, int], names: Mapping[Origin, str]) -> None:
    present = sorted(set(names.values()))
    if missing := [language for language in languages if language not in present]:
        raise InputError(
            f"the file of --parity has languages that no source is named for: "
            f"{', '.join(map(repr, missing[:_MOST_LISTED]))}. The sources are "
            f"{', '.join(map(repr, present[:_MOST_LISTED]))}.\nName the column of languages with "
            "--by, or take those languages out of the file"
        )
