"""Spellings of a name, from the strictest to the loosest, for comparing names in any script."""

import re
import unicodedata
from collections.abc import Callable

# Marks that writers often omit: Latin, Greek and Cyrillic accents, and Hebrew and Arabic vowels.
# Others, such as Japanese voicing marks and Indic vowel signs, always make another word.
_OPTIONAL_MARK = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0670]")
# Joiners and variation selectors change only how a word is drawn.
_INVISIBLE = re.compile("[\u200c\u200d\ufe00-\ufe0f\U000e0100-\U000e01ef]")


class _Replacements(dict[int, str]):
    """A table for `str.translate` that asks `replace` about each character once."""

    def __init__(self, replace: Callable[[str], str]) -> None:
        self._replace = replace

    def __missing__(self, code: int) -> str:
        self[code] = "" if _INVISIBLE.match(chr(code)) else self._replace(chr(code))
        return self[code]


def canonical(text: str) -> str:
    """Normalise a text to composed accents and single plain spaces."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def spelling(name: str) -> str:
    """A name without case or punctuation. Marks and symbols stay, as in `münster` and `c++`."""
    return _respell(name, _SPELLING)


def folded(name: str) -> str:
    """A name without case, punctuation, symbols or optional marks, as `munster` and `c`."""
    return _respell(name, _FOLDED)


def letters(text: str) -> str:
    """A text's folded words, joined. Tokenising a text leaves them unchanged."""
    return _respell(text, _FOLDED).replace(" ", "")


def is_mark(character: str) -> bool:
    return unicodedata.category(character).startswith("M")


def _respell(name: str, table: _Replacements) -> str:
    words = unicodedata.normalize("NFKD", name).casefold().translate(table).split()
    return " ".join(words) or canonical(name)  # a name such as "!!!" has no words


def _spell(character: str) -> str:
    if unicodedata.category(character) in ("Sm", "Sc") or character == "#":
        return f" {character} "
    return character if character.isalnum() or is_mark(character) else " "


def _fold(character: str) -> str:
    if is_mark(character):
        return "" if _OPTIONAL_MARK.match(character) else character
    return character if character.isalnum() else " "


_SPELLING, _FOLDED = _Replacements(_spell), _Replacements(_fold)
