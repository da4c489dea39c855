"""The fields of a chat that are not its words: those that describe it, and those that mask it."""

import re
from collections.abc import Iterator
from typing import Any

from cnfmce._corpus.fields import NAMES_OF_TEXT
from cnfmce._corpus.readers.turns import MEDIA, BadRecordError

_DESCRIBING = re.compile(
    r"(?i)(\b|_|(?-i:(?<=[a-z])(?=[A-Z])))(id|uuid|hash|signature|date|time|timestamp|at|version"
    r"|tag|meta|metadata|ur[li]|link|title|subject|topic|name|path|source|origin|author|model"
    r"|generator|dataset|subset|split|licen[cs]e|lang|language|country|state|header|categor(y|ie)"
    r"|domain|type|difficulty|quality|label|annotation|status|index|cache_control)s?$"
)
_CONTENT = re.compile(
    rf"(?i){MEDIA}|(file|document|attachment|system|input|output|note|hint|solution"
    rf"|{'|'.join(NAMES_OF_TEXT)})s?$"
)
_ONE_WORD = re.compile(r"[!-~]{0,100}")
_ABOUT_TRAINING = re.compile(r"(?i)(\b|_)(train|loss|weight|mask)")
# Each flag, with the value that asks for labels.
_FLAGS = dict.fromkeys(("train", "training", "trainable", "weight", "loss"), True)
_FLAGS |= dict.fromkeys(("loss_weight", "loss_scale", "loss_mask", "step_loss_mask"), True)
_FLAGS |= {"mask": False, "masked": False}
_TRUTHS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}


def texts_in(name: str, value: Any, is_content: bool = False) -> Iterator[str]:
    """Yield what a field holds beyond metadata.

    Metadata has a name such as `source`. Or it is a number, a flag or a single word, and has no
    name such as `answer` or `image`.
    """
    if value is None or isinstance(value, bool):
        return
    if _DESCRIBING.search(name) and not re.search(f"(?i){MEDIA}", name):
        return
    is_content = is_content or bool(_CONTENT.search(name))
    if isinstance(value, dict):
        for inner, item in value.items():
            yield from texts_in(inner, item, is_content)
    elif isinstance(value, list):
        for item in value:
            yield from texts_in(name, item, is_content)
    elif isinstance(value, str):
        if value.strip() and (is_content or not _ONE_WORD.fullmatch(value)):
            yield value
    elif name.casefold() in (*NAMES_OF_TEXT, "input", "output"):
        yield str(value)


def take_flags(fields: dict[str, Any]) -> bool | None:
    """Remove the flags of a turn or a part, and tell whether they ask for labels."""
    asked = []
    for name in [name for name in fields if _ABOUT_TRAINING.search(name)]:
        value = fields.pop(name)
        truth = _TRUTHS.get(str(value).strip().casefold())
        if truth is None or name.casefold() not in _FLAGS:
            raise BadRecordError(
                f"labels cannot follow a field ({name!r} is {str(value)[:20]}): give each reply, "
                "or each of its parts, a `weight` of 0 or 1"
            )
        asked.append(truth == _FLAGS[name.casefold()])
    return all(asked) if asked else None


def check_is_wanted(record: dict[str, Any]) -> None:
    """Refuse a record that is marked as a whole, as a rejected reply is."""
    for name, value in record.items():
        key, shown = name.casefold(), str(value).casefold()
        if (_FLAGS.get(key) and _TRUTHS.get(shown) is False) or (key, shown) == ("label", "false"):
            raise BadRecordError(f"a reply whose {name} is {shown}")
        if isinstance(value, list) and value and _ABOUT_TRAINING.search(name):
            take_flags({name: value})
