"""The checks that a rebuilt vocabulary must pass before it becomes current."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from cnfmce._base.settings import Policy, Recipe
from cnfmce._base.settings.declaring import declared
from cnfmce._base.settings.training import DEFAULT_PRESET
from cnfmce._corpus.plan import Plan
from cnfmce._evaluation.measuring import measure_groups
from cnfmce._evaluation.rivals.contenders import MCE, Contender
from cnfmce._vocabulary.vocabulary import Vocabulary

_NOT_COMPARED = ("preset", "raw_size", "special_tokens")  # these follow from the others


class Build(NamedTuple):
    vocabulary: Vocabulary
    manifest: Mapping[str, Any]


def measure_heldout(
    new: Build, current: Build | None, heldout: Sequence[Plan]
) -> list[dict[str, Any]]:
    contenders = [Contender("new", new.vocabulary)]
    contenders += [Contender("current", current.vocabulary)] if current else []
    figures = []
    for plan in heldout:
        measured = measure_groups(contenders, plan.batches())[None]
        ratios = {
            name: measured.bytes / score.tokens for (name, _), score in measured.scores.items()
        }
        figures.append(
            {
                "source": plan.sources[0].name,
                "bytes": measured.bytes,
                "bytes_per_token": ratios["new"],
                "current_bytes_per_token": ratios.get("current"),
                "failed_round_trips": measured.scores["new", MCE].failures,
            }
        )
    return figures


def objections(
    new: Build, current: Build | None, heldout: Sequence[Mapping[str, Any]], policy: Policy
) -> Iterator[str]:
    size, asked = len(new.vocabulary), new.manifest["settings"]["vocab_size"]
    if size != asked:
        yield f"the vocabulary has {size:,} tokens, and the size asked for is {asked:,}"
    for row in heldout:
        if failed := row["failed_round_trips"]:
            yield f"{failed:,} documents of {row['source']} do not round-trip"
        before, after = row["current_bytes_per_token"], row["bytes_per_token"]
        if before and after < before * (1 - policy.tolerance):
            yield (
                f"compression on {row['source']} fell by {1 - after / before:.2%}, from "
                f"{before:.3f} to {after:.3f} bytes per token "
                f"(--tolerance is {policy.tolerance:.2%})"
            )
    sizes = {source["name"]: source["bytes"] for source in new.manifest["sources"]}
    for source in current.manifest["sources"] if current else ():
        before, after = source["bytes"], sizes.get(source["name"], 0)
        if after < before * (1 - policy.max_shrink):
            yield (
                f"the corpus has shrunk: source {source['name']} went from {before:,} to "
                f"{after:,} bytes (--max-shrink is {policy.max_shrink:.0%})"
            )


def describe_changed_settings(new: Build, current: Build | None) -> str:
    """Name the settings that differ from the current version's, which may explain a refusal."""
    before, after = current.manifest["settings"] if current else {}, new.manifest["settings"]
    changes = [
        f"{name} from {json.dumps(before[name])} to {json.dumps(after[name])}"
        for name in declared(Recipe)
        if name not in _NOT_COMPARED and name in before
        if json.dumps(before[name]) != json.dumps(after.get(name, before[name]))
    ]
    if not changes:
        return ""
    # Before the preset `model` was the default, a manifest that names none meant `paper`.
    unnamed = [DEFAULT_PRESET if before.get("from_preset") else "paper"]
    presets = before.get("preset") or unnamed
    cure = "give their old values"
    if list(presets) != list(after["preset"] or [DEFAULT_PRESET]):
        cure = "add " + " ".join(f"--preset {name}" for name in presets)
    return f"These settings have changed: {', '.join(changes)}. To keep the old ones, {cure}.\n"
