"""What everyday text needs even where a corpus lacks it, by the standards that say so."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from html.entities import codepoint2name
from importlib.resources import files
from itertools import product
from typing import NamedTuple

from cnfmce._mce.units import word_characters

# The separators of JSON, and the line ends of Windows. The most needed come first.
SYNTAX = (
    '": "', '": ', "\r\n", "\r\n\r\n", '", "', '": {"', '": [',
    *(f"{last}\r\n" for last in ",.;):{}>"),
)  # fmt: skip
_HIGH_BYTES = range(0xA1, 0xFF)
_BIG5_SECOND_BYTES = (*range(0x40, 0x7F), *_HIGH_BYTES)
_BIG5_LAST_COMMON = b"\xc6\x7e"
_SINGLE_BYTE_CODES = ("cp1251", "iso8859-7", "iso8859-8", "tis-620")
# The first and last code point of the blocks of Armenian, Arabic, nine Indic scripts, Sinhala, Lao,
# Tibetan, Myanmar, Georgian, Ethiopic and Khmer.
_BLOCKS = (
    (0x0530, 0x058F), (0x0600, 0x06D3), *((at, at + 0x7F) for at in range(0x0900, 0x0E00, 0x80)),
    (0x0E80, 0x0EFF), (0x0F00, 0x0FBF), (0x1000, 0x104F), (0x10D0, 0x10F0), (0x1200, 0x137F),
    (0x1780, 0x17FF),
)  # fmt: skip
_CURRENCY_SIGNS = range(0x20A0, 0x20C1)  # Unicode's block
_MATHEMATICS = range(0x2190, 0x2300)  # its blocks of arrows and of operators
# Letters that are newer than Unicode 14, so that only some versions of Python know their cases.
_NEW_LETTERS = re.compile("[\u1c89\u1c8a\ua7cb-\ua7dd\U00010d40-\U00010d8f\U00016ea0-\U00016edf]")
_REAL_SHARE = 0.002  # of a text's characters


class Alphabet(NamedTuple):
    characters: str
    telltales: frozenset[str]  # those that show that a text is written in it


@cache
def alphabets(unicode_version: str) -> list[Alphabet]:
    """The smallest first. Those of East Asia are the first levels of their national standards."""
    simplified = _rows("gb2312", 16, 55)
    traditional = _decoded("big5", _big5_common())
    kanji, kana = _rows("euc-jp", 16, 47), _rows("euc-jp", 4, 5)
    hangul = _rows("euc-kr", 16, 40)
    punctuation = _rows("gb2312", 1, 1) + _rows("gb2312", 3, 3)
    in_china, in_japan = set(_rows("gb2312", 16, 87)), set(_rows("euc-jp", 16, 84))
    ascii_letters = frozenset(word_characters(unicode_version, 0, 0x7F))
    found = [
        Alphabet(punctuation + simplified, frozenset(simplified) - {*traditional, *in_japan}),
        Alphabet(punctuation + traditional, frozenset(traditional) - in_china - set(kanji)),
        Alphabet(_rows("euc-jp", 1, 1) + kana + kanji, frozenset(kana)),
        Alphabet(hangul, frozenset(hangul)),
        Alphabet(_upper_half("cp1252"), ascii_letters),
    ]
    lists = [*map(_upper_half, _SINGLE_BYTE_CODES)]
    lists += [word_characters(unicode_version, first, last) for first, last in _BLOCKS]
    found += [Alphabet(one, frozenset(one) - set(_upper_half("cp1252"))) for one in lists]
    known = ascii_letters.union(*(alphabet.characters for alphabet in found))
    for letters in sorted(_letters_by_language(), key=len):
        found.append(Alphabet(letters, frozenset(letters) - known))
        known |= set(letters)  # so the ă of Romanian is no sign of Vietnamese
    return sorted(found, key=lambda alphabet: len(alphabet.characters))


def everyday_characters(unicode_version: str, sources: Sequence[Counter[str]]) -> list[str]:
    """Of each alphabet that has a real share of a source. Those that the sources have are first."""
    characters: list[str] = []
    for alphabet in alphabets(unicode_version):
        if any(
            sum(source[telltale] for telltale in alphabet.telltales) > _REAL_SHARE * source.total()
            for source in sources
        ):
            characters += alphabet.characters
    totals = sum(sources, Counter[str]())
    return sorted(dict.fromkeys(characters), key=lambda character: -totals[character])


def widespread_characters() -> str:
    """The signs of mathematics that HTML 4 names, those of currencies, and languages' letters."""
    signs = [*(code for code in _MATHEMATICS if code in codepoint2name), *_CURRENCY_SIGNS]
    return "".join(dict.fromkeys([*map(chr, signs), *"".join(_letters_by_language())]))


def in_both_cases(texts: Iterable[str]) -> list[str]:
    """Each text that is one letter with two cases, and then its other case."""
    pairs = (text + text.swapcase() for text in texts if text != text.swapcase())
    return [*"".join(pair for pair in pairs if len(pair) == 2 and not _NEW_LETTERS.search(pair))]


def emoji() -> str:
    """The likeliest first. scripts/make_emoji_list.py writes the list."""
    return (files(__package__) / "emoji.txt").read_text("utf-8").replace("\n", "")


@cache
def _letters_by_language() -> list[str]:
    """Those of CLDR 48, the most spoken first. scripts/make_letter_list.py writes the list."""
    lines = (files(__package__) / "letters.txt").read_text("utf-8").splitlines()
    lists = (line.split()[1] for line in lines)
    return ["".join(dict.fromkeys([*in_both_cases(letters), *letters])) for letters in lists]


def _rows(encoding: str, first: int, last: int) -> str:
    """Some rows of a standard that has 94 rows of 94 characters."""
    pairs = product(_HIGH_BYTES[first - 1 : last], _HIGH_BYTES)
    return _decoded(encoding, list(map(bytes, pairs)))


def _big5_common() -> list[bytes]:
    codes = map(bytes, product(range(0xA4, 0xC7), _BIG5_SECOND_BYTES))
    return [code for code in codes if code <= _BIG5_LAST_COMMON]


def _upper_half(encoding: str) -> str:
    upper_half = _decoded(encoding, [bytes([byte]) for byte in range(0x80, 0x100)])
    return "".join(character for character in upper_half if character >= "\xa0")  # no controls


def _decoded(encoding: str, codes: list[bytes]) -> str:
    """Without the codes that the standard leaves empty."""
    decoded = (code.decode(encoding, "replace") for code in codes)
    return "".join(text for text in decoded if "\ufffd" not in text)
