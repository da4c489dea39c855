"""Finding the secrets that training leaves out. docs/reference/privacy.md describes them.

The kernel finds those that show in their shape, and the names under which one may be given. One
rule here finds the value after such a name. It errs towards too much, which only costs some text.
"""

import re
from enum import Enum, auto
from functools import lru_cache

import numpy as np

from cnfmce._base.strings import Integers, Strings
from cnfmce._kernels import SECRET_KINDS, SecretFinder
from cnfmce._mce.units import units_for
from cnfmce._vocabulary.vocabulary import CURRENT_UNICODE

_KEY, _PASSWORD, _NAME = 1, 2, len(SECRET_KINDS)  # the kernel's kinds
_BYTES_BEFORE, _BYTES_AFTER = 32, 256  # that are looked at around a name
_SHORTEST_PASSWORD, _SHORTEST_KEY = 5, 9

_WORDS = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PASSWORD_WORD = re.compile(rb".*(pass(word|wd|phrase|code)|pwd|secret(key)?)s?|(db|user)pass")
_KEY_WORD = re.compile(rb"(api|access|app|auth|private)?key|.*token|pass")
# What stands between a name and its value.
_LINK = re.compile(
    rb"""
    (?: \\*["'`] )? \]? [ \t]*                              # the name's own quote and bracket
    (?: (?: : [\w.\[\]<>|&? ]{1,32} | string[ ] ) (?==) )?  # a type
    (?: (?P<sign> :?={1,3}>? | :(?!:) | > | value= ) | [,(] (?=[ ]*\\*["'`]) | (?<=[ \t]) ) [ \t]*
    (?: (?(sign) (?P<wrapper> (?:new[ ])? [\w.:]{1,24} \( )? [A-Za-z@$]{0,2} )  # as in b"..."
        (?P<escape> \\* ) (?P<quote> ["'`] ) (?: (?P=quote){2} )?
    )?
    """,
    re.VERBOSE,
)
_QUOTED = {quote: re.compile(rb"(?:\\.|[^\r\n%c])*" % quote) for quote in b"\"'`"}
_IN_A_QUOTED_STRING = re.compile(rb"[^\r\n]*?(?=\\*[\"'`]|[\r\n]|\Z)")
_TO_A_TAG = re.compile(rb"[^<]*(?=</)")
_TO_THE_LINE_END = re.compile(rb"[^\r\n]*")
_TO_A_SPACE = re.compile(rb"""[^\s"'`]*""")
_AT_A_LINE_START = re.compile(rb"(?:\A|\n)[ \t-]*\Z")
_CODE = re.compile(rb"[A-Za-z_][\w.]*[(\[]|[\[{(]|[A-Za-z]*[._][A-Za-z._]+[,;:)]*(?!\S)")


class Name(Enum):
    OF_A_PASSWORD = auto()
    OF_A_KEY = auto()  # `token` or `api_key`, which code also gives to much else
    KEY = auto()  # that word alone, which prose uses too


def find_secrets(documents: Strings) -> Integers:
    """A row of (start, stop, kind) for each secret, in order. Those that overlap become one."""
    offsets, text = documents.offsets, documents.data.data
    found = SecretFinder(units_for(CURRENT_UNICODE, 1)).find(documents.data, offsets)
    names, values = found[found[:, 2] == _NAME], []
    places = np.searchsorted(offsets, names[:, 0], side="right")
    firsts = np.maximum(names[:, 0] - _BYTES_BEFORE, offsets[places - 1]).tolist()
    ends = np.minimum(names[:, 1] + _BYTES_AFTER, offsets[places]).tolist()
    for (start, stop, _), first, end in zip(names.tolist(), firsts, ends, strict=True):
        if name := _kind_of(bytes(text[start:stop])):
            at, size = _value(name, bytes(text[first:start]), bytes(text[stop:end]))
            kind = _PASSWORD if name is Name.OF_A_PASSWORD else _KEY
            values += [stop + at, stop + at + size, kind] if size else []
    of_values = np.array(values, np.int64).reshape(-1, 3)
    return _merged(np.concatenate([of_values, found[found[:, 2] != _NAME]]))


@lru_cache(maxsize=1 << 14)
def _kind_of(identifier: bytes) -> Name | None:
    words = [word.lower() for word in _WORDS.findall(identifier)]
    if any(map(_PASSWORD_WORD.fullmatch, words)) or b"pass" in words[1:]:
        return Name.OF_A_PASSWORD
    if any(map(_KEY_WORD.fullmatch, words)):
        return Name.KEY if words == [b"key"] else Name.OF_A_KEY
    return None


def _value(name: Name, before: bytes, after: bytes) -> tuple[int, int]:
    """The start and size of the value that is given to a name, in the text after it."""
    link, is_password = _LINK.match(after), name is Name.OF_A_PASSWORD
    if not link or not (is_password or (link["sign"] and not link["wrapper"])):
        return 0, 0
    if link["quote"]:
        extent = _IN_A_QUOTED_STRING if link["escape"] else _QUOTED[link["quote"][0]]
    elif link["sign"] == b">" and before.endswith(b"<"):
        extent = _TO_A_TAG
    elif is_password and link["sign"] and _AT_A_LINE_START.search(before):
        extent = _TO_THE_LINE_END
    else:
        extent = _TO_A_SPACE
    value = found[0] if (found := extent.match(after, link.end())) else b""
    if len(value) < (_SHORTEST_PASSWORD if is_password else _SHORTEST_KEY):
        return 0, 0
    if link["quote"] or extent is _TO_A_TAG:
        is_secret = name is not Name.KEY or b" " not in value
    elif not link["sign"] or name is Name.KEY:  # as in prose, where only a digit tells
        is_secret = re.search(rb"\d", value) is not None and not _CODE.match(value)
    else:
        is_secret = not _CODE.match(value)
    return link.end(), len(value) * is_secret


def _merged(rows: Integers) -> Integers:
    """Each takes the kind of the secret that starts it."""
    if not len(rows):
        return rows
    starts, stops, kinds = rows[np.lexsort((-rows[:, 1], rows[:, 0]))].T
    reached = np.maximum.accumulate(stops)
    is_first = np.append(True, starts[1:] >= reached[:-1])
    return np.column_stack([starts[is_first], reached[np.roll(is_first, -1)], kinds[is_first]])
