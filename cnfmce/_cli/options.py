"""Arguments and flags that several commands share."""

import functools
import inspect
import re
from collections.abc import Callable, Sequence
from typing import Annotated, Any

from typer import Argument, Option

from cnfmce._base.errors import InputError
from cnfmce._base.settings import INPUT_FORMATS, make_settings

_VOCAB = "A vocabulary folder or store, a .tiktoken file, a tokenizer.json or a .model."
Vocab = Annotated[str, Argument(metavar="VOCAB", help=_VOCAB)]
Inputs = Annotated[
    list[str] | None, Argument(metavar="INPUT...", help="Files, folders, globs or URIs.")
]
Output = Annotated[str, Option("--output", "-o", metavar="DIR", help="A folder or URI to write.")]
StorePath = Annotated[str, Option("--store", metavar="DIR", help="The version store.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is there.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Limit = Annotated[int, Option(min=0, help="How many tokens each list shows.")]
EosToken = Annotated[str | None, Option(help="The special token that ends a document.")]
AddedSpecials = Annotated[
    list[str] | None,
    Option("--special-token", metavar="NAME=ID", help="A special token that the file lacks."),
]

Flags = dict[str, Any]


def _flag(kind: Any, help: str, *names: str, metavar: str | None = None) -> Any:
    return Annotated[kind | None, Option(*names, help=help, metavar=metavar, show_default=False)]


READING: Flags = {
    "config": _flag(str, "A TOML settings file. Flags override it.", metavar="FILE"),
    "input_format": _flag(str, f"{', '.join(INPUT_FORMATS)}. Default: by the file."),
    "text_column": _flag(str, "The field that holds the text."),
    "encoding": _flag(str, "Such as gb18030. Default: UTF-8, or as a BOM says."),
    "documents": _flag(str, "What a text file's documents are: file (default), line or paragraph."),
    "max_bad_records": _flag(str, "A count or a share. Default: 0.1%."),
}
SPARK: Flags = {
    "master": _flag(str, "The Spark master.", metavar="URL"),
    "partitions": _flag(int, "The number of tasks that read the corpus."),
}
TRAINING: Flags = {
    "vocab_size": _flag(int, "The number of ids, bytes and special tokens included."),
    "filter": _flag(str, "savings (default, ours) or usage (the paper's)."),
    "cost": _flag(str, "boundary (default), or portable for a stock tokenizer.json."),
    "max_digits": _flag(int, "Digits in a unit: 3 (default) or 1."),
    "cross_lines": _flag(
        bool, "Whether phrases go past line ends.", "--cross-lines/--no-cross-lines"
    ),
    "special_tokens": _flag(
        list[str], "Repeatable. Default: <|endoftext|>. NAME=ID fixes its id.", "--special-token"
    ),
    "reserved": _flag(int, "The number of reserved special tokens."),
    "extend": _flag(str, "Keep this vocabulary's ids, and add to it.", metavar="VOCAB"),
    "first_new_id": _flag(int, "With --extend: leave the ids below this one unused."),
    "raw_size": _flag(int, "The number of candidates that the filter chooses from."),
    "ban": _flag(list[str], "Learn no token that matches. Repeatable.", metavar="REGEX"),
    "force": _flag(list[str], "Make this a token. Repeatable.", metavar="TEXT"),
    "task_memory_mb": _flag(int, "A counting task's memory budget. Default: 1024."),
    **SPARK,
}
POLICY: Flags = {
    "tolerance": _flag(str, "How far compression may fall. Default: 1%."),
    "max_shrink": _flag(str, "How far a source may shrink. Default: 20%."),
    "keep": _flag(int, "The number of versions to keep. Default: 10."),
}


def with_settings(flags: Flags) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command these flags, which it receives checked and merged as `settings`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            chosen = {name: arguments.pop(name) for name in flags}
            if "special_tokens" in chosen:
                chosen["special_tokens"] = parse_special_tokens(chosen["special_tokens"])
            command(settings=make_settings(**chosen), **arguments)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for name, kind in flags.items()
        ]
        run.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
        return run

    return decorate


def parse_special_tokens(given: Sequence[str] | None) -> list[str] | dict[str, int] | None:
    pinned = [found for text in given or () if (found := re.fullmatch(r"(.+)=([0-9]+)", text))]
    if not pinned:
        return list(given) if given else None
    if len(pinned) != len(given or ()):
        raise InputError("give an id with every --special-token, or with none")
    return {found[1]: int(found[2]) for found in pinned}


def choose(flag: str, value: str, choices: Sequence[str]) -> str:
    if value not in choices:
        raise InputError(f"{flag} must be {' or '.join(choices)}, not {value!r}")
    return value
