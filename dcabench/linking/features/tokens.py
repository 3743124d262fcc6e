"""Cutting text into tokens, and finding their rows in a table of vectors."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import Literal

import numpy as np

from dcabench.linking.data.formats.lines import canonical
from dcabench.linking.features.ragged import Ids, Offsets

_ACCENTS = "\u0300-\u036f"
WORDS = rf"[\w{_ACCENTS}]+(?:\.[\w{_ACCENTS}]+)*"  # "U.S" and "3.5" are one word each
BETWEEN_SPACES = r"\S+"
FOLDED_WORDS = rf"(?:[^\W_]|[.'\u2019{_ACCENTS}])+"

Spelling = Literal["exact", "any case", "folded"]

_SILENT = re.compile(f"[.'\u2019{_ACCENTS}]")
_LETTERS = re.compile(r"[^\W_]+")


def split_tokens(text: str, pattern: str = WORDS) -> tuple[list[str], Offsets]:
    """The tokens, and their starts and ends: [tokens, 2]."""
    parts = re.split(f"({pattern})", text)  # gap, token, gap, ..., gap
    edges = np.fromiter(map(len, parts), np.int64, len(parts)).cumsum()
    return parts[1::2], edges[:-1].reshape(-1, 2)


def folded_words(text: str) -> list[str]:
    """The words of a text, folded so that `U.S.` is `us` and `José` is `jose`."""
    return _LETTERS.findall(_SILENT.sub("", unicodedata.normalize("NFKD", text).casefold()))


def look_up(tokens: Iterable[str], rows: Mapping[str, int], spelling: Spelling) -> Ids:
    """Each token's row, or 0. Each is tried as written first."""
    find = rows.get
    if spelling == "exact":
        return np.array([find(one, 0) for one in tokens], np.int32)
    otherwise: Callable[[str, Mapping[str, int]], int] = _RESPELT[spelling]
    return np.array([find(one) or otherwise(one, rows) for one in tokens], np.int32)


def _in_any_case(token: str, rows: Mapping[str, int]) -> int:
    if token.isascii() and token.isalnum():  # nearly all, and already canonical
        return rows.get(token.lower(), 0)
    return rows.get(plain := canonical(token)) or rows.get(plain.lower(), 0)


def _folded(token: str, rows: Mapping[str, int]) -> int:
    plain = token.isascii() and token.isalnum()
    return rows.get(token.lower() if plain else "".join(folded_words(token)), 0)


_RESPELT = {"any case": _in_any_case, "folded": _folded}
