"""Splits text into tokens, tells content words from stop words, and finds their vectors' rows."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import Literal

import numpy as np

from dcabench.linking.data.names import canonical
from dcabench.linking.features.ragged import Ids, Offsets

_ACCENTS = "\u0300-\u036f"
WORDS = rf"[\w{_ACCENTS}]+(?:\.[\w{_ACCENTS}]+)*"  # "U.S" and "3.5" are one word each
BETWEEN_SPACES = r"\S+"
FOLDED_WORDS = rf"(?:[^\W_]|[.'\u2019{_ACCENTS}])+"

Spelling = Literal["exact", "any case", "folded"]

_SILENT = re.compile(f"[.'\u2019{_ACCENTS}]")
_ACCENT_OR_SELECTOR = re.compile(f"[{_ACCENTS}\ufe00-\ufe0f]")  # the latter follow emoji
_LETTERS = re.compile(r"[^\W_]+")

# Closed word classes, written for this project.
_CLASSES = {
    "determiners": "a all an another any both each either enough every few fewer least less many "
    "more most much neither no none other others own same several some such that the these this "
    "those",
    "pronouns": "anybody anyone anything everybody everyone everything he her hers herself him "
    "himself his it its itself me mine my myself nobody nothing one ones our ours ourselves she "
    "somebody someone something their theirs them themselves they us we you your yours yourself "
    "yourselves",
    "question words": "how what whatever when whenever where whereas whereby wherever whether "
    "which whichever who whoever whom whose why",
    "prepositions": "about above across after against along amid among around as at before behind "
    "below beneath beside besides between beyond by despite down during except for from in inside "
    "into near of off on onto out outside over per since through throughout till to toward "
    "towards under until up upon via with within without",
    "conjunctions": "although and because but if nor or so than though unless while yet",
    "auxiliaries": "am are be been being can cannot could did do does doing done had has have "
    "having is may might must ought shall should was were will would",
    "clitics": "'d 'll 'm 're 's 've n't",
    "adverbs": "again almost already also always else even ever hence here however instead just "
    "never not now often once only otherwise perhaps quite rather sometimes still then there "
    "therefore thus together too very",
}
STOP_WORDS = frozenset(" ".join(_CLASSES.values()).split())
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*")


def word_pattern(texts: Iterable[str]) -> str:
    """`WORDS`, with any other marks that these texts have, such as Hindi's vowel signs.

    A workload takes it from its words, so that text is cut as they were.
    """
    characters = {one for text in texts if not text.isascii() for one in text}
    marks = [one for one in characters if unicodedata.category(one) in ("Mn", "Mc")]
    return WORDS.replace(_ACCENTS, _ACCENTS + _ACCENT_OR_SELECTOR.sub("", "".join(sorted(marks))))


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
        return np.array([find(token, 0) for token in tokens], np.int32)
    otherwise: Callable[[str, Mapping[str, int]], int] = _RESPELT[spelling]
    return np.array([find(token) or otherwise(token, rows) for token in tokens], np.int32)


def in_any_case(token: str, rows: Mapping[str, int]) -> int:
    if token.isascii() and token.isalnum():  # nearly all, and already canonical
        return rows.get(token.lower(), 0)
    return rows.get(plain := canonical(token)) or rows.get(plain.lower(), 0)


def _folded(token: str, rows: Mapping[str, int]) -> int:
    plain = token.isascii() and token.isalnum()
    return rows.get(token.lower() if plain else "".join(folded_words(token)), 0)


_RESPELT = {"any case": in_any_case, "folded": _folded}


def is_content_word(token: str) -> bool:
    return len(token) > 1 and token.lower() not in STOP_WORDS and not _NUMBER.fullmatch(token)
