"""rebuild, versions and rollback."""

import json
from typing import Annotated, Any

from typer import Argument, Option

import cnfmce
from cnfmce._base.files import as_path
from cnfmce._base.settings import Policy
from cnfmce._cli.console import print_json, print_table
from cnfmce._cli.options import POLICY, READING, TRAINING, AsJson, Inputs, StorePath, with_settings
from cnfmce._store.versions import Store


@with_settings(POLICY | TRAINING | READING)
def rebuild(
    store: StorePath,
    inputs: Inputs = None,
    heldout: Annotated[
        list[str] | None, Option(metavar="INPUT", help="Text for the gate; once for each source.")
    ] = None,
    keep_ids: Annotated[
        bool, Option("--keep-ids", help="Extend the current version, so that no id moves.")
    ] = False,
    accept: Annotated[bool, Option("--accept", help="Publish even if the gate objects.")] = False,
    **settings: Any,
) -> None:
    """Train if anything changed, and publish if the gate agrees. Prints a JSON summary."""
    try:
        summary = cnfmce.rebuild(
            inputs, store, heldout or (), keep_ids=keep_ids, accept=accept, **settings
        )
    except BaseException as error:
        if hasattr(error, "summary"):
            print(json.dumps(error.summary))
        raise
    print(json.dumps(summary))


def versions(store: StorePath, as_json: AsJson = False) -> None:
    """List a store's versions."""
    found = Store(as_path(store)).versions()
    if as_json:
        print_json(found)
        return
    names = ["version", "created", "fingerprint", "vocab_size"]
    rows = [[*(row[name] for name in names), "current" if row["current"] else ""] for row in found]
    print_table([[*names, ""], *rows], left=3)


def rollback(
    store: StorePath,
    version: Annotated[int | None, Argument(help="Default: the one before the current.")] = None,
) -> None:
    """Make another version current. It stays so until the inputs or settings change."""
    number = Store(as_path(store)).rollback(version, Policy().lease_seconds)
    print(f"version {number} is now current")
