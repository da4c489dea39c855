"""The settings that each public function takes as keywords."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from cnfmce._base.errors import InputError
from cnfmce._base.settings.declaring import declared
from cnfmce._base.settings.loading import SETTINGS
from cnfmce._base.settings.reading import Reading
from cnfmce._base.settings.running import Resources
from cnfmce._base.settings.training import Recipe

Function = TypeVar("Function", bound=Callable[..., Any])

MIXTURE = (*declared(Reading), "sources")
ENGINE = ("master", "remote", "partitions", "spark_properties")
TRAINING = tuple(declared(Recipe, Resources))
_ONLY_FOR_FILES = ("by", "balance", "parity", "disk_cache")
TRAINING_ON_TEXTS = tuple(name for name in TRAINING if name not in _ONLY_FOR_FILES)


def with_keywords(*names: str) -> Callable[[Function], Function]:
    """Show a function's `**settings` by these names, as a notebook needs, and refuse any others.

    A settings file may hold others, since one may well serve several functions.
    """

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *named, settings = signature.parameters.values()
        known, kind = {*signature.parameters, *names}, inspect.Parameter.KEYWORD_ONLY
        added = [name for name in names if name not in signature.parameters]
        named += [inspect.Parameter(name, kind, default=None) for name in added]

        @functools.wraps(function)
        def call(*arguments: Any, **given: Any) -> Any:
            for name in (given.keys() - known) & {*SETTINGS, "sources"}:
                if given[name] is not None:
                    raise InputError(f"{name} does not apply to {function.__name__}: leave it out")
            return function(*arguments, **given)

        call.__signature__ = signature.replace(parameters=[*named, settings])  # type: ignore[attr-defined]
        return cast(Function, call)

    return decorate
