"""Splits a text into tokens for the built-in detector, as arrays, with no string for any of them.

A token is a word, an ideograph, a punctuation mark, or a line break that ends no sentence. Spaces
play no other part, so what is learned from tokenised text holds for text as people write it.
"""

import unicodedata
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dcabench.kernels.jit import kernel, uncounted
from dcabench.linking.features.ragged import Ids, Offsets

Hashes = NDArray[np.uint64]

# Kinds of character. From DIGIT to UPPER they join into words.
SPACE, BREAK, MARK, IDEOGRAPH, DIGIT, CASELESS, LOWER, UPPER = range(8)
# A token's case is the kind of its first character, or else one of these.
CAPITALS, MIXED = 8, 9
# Columns of `Tokens.hashes`.
FOLDED, SHAPE, PREFIX, SUFFIX_2, SUFFIX_3, SUFFIX_5 = range(6)

_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
_PLAIN = {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u2013": "-", "\u2010": "-"}
_STOP, _QUESTION, _EXCLAMATION, _QUOTE, _HYPHEN = map(ord, '.?!"-')

_LEAST_WIDTH, _RAGGEDNESS = 40, 0.25  # of wrapped text's lines: in characters, and as a share


class Tokens(NamedTuple):
    spans: Offsets  # [t, 2], in characters
    hashes: Hashes  # [t, 6]
    cases: Ids  # [t]
    opens: Ids  # [t]: 1 if the token starts a sentence or a line


def unwrapped(text: str) -> str:
    """Prose that was wrapped at a fixed width, with a space for each such line break.

    It shows by lines of about one length whose sentence goes on, in lower case, on the next.
    """
    lines = text.split("\n")
    cut = sorted([len(line) for line, after in pairwise(lines) if after.lstrip()[:1].islower()])
    if len(cut) < 2 or 4 * len(cut) < len(lines) - lines.count("") - lines.count("\r"):
        return text
    width = cut[len(cut) // 2]

    def is_full(length: int) -> bool:
        return abs(length - width) <= _RAGGEDNESS * width

    if width < _LEAST_WIDTH or sum(map(is_full, cut)) < 0.75 * len(cut):
        return text
    ended = (
        line + (" " if is_full(len(line)) and after.strip() else "\n")
        for line, after in pairwise(lines)
    )
    return "".join([*ended, lines[-1]])


def split_text(text: str) -> Tokens:
    codes = np.frombuffer(unwrapped(text).encode("utf-32-le", "surrogatepass"), np.int32)
    described = _ASCII.take(codes, axis=0, mode="clip")  # [characters, 2]
    if not text.isascii():
        places = np.flatnonzero(codes >= len(_ASCII))
        distinct, which = np.unique(codes[places], return_inverse=True)
        described[places] = np.array([_describe(chr(code)) for code in distinct.tolist()])[which]
    return Tokens(*_split(described))


def _describe(character: str) -> tuple[int, int]:
    """A character's kind, and its code in lower case. All digits have one code."""
    category = unicodedata.category(character)
    if character in "\n\x0b\x0c\x85\u2028\u2029\t":
        kind = BREAK
    elif character.isspace() or category in ("Cc", "Cs") or character in "\ufeff\u200b":
        kind = SPACE
    elif category[0] == "N":
        return DIGIT, ord("0")
    elif category[0] not in "LM":
        kind = MARK
    elif character.isupper() or character.istitle():
        kind = UPPER
    elif character.islower():
        kind = LOWER
    else:
        is_unspaced = unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS)
        kind = IDEOGRAPH if is_unspaced else CASELESS
    return kind, ord(_PLAIN.get(character, character).lower()[0])


_ASCII = np.array([_describe(chr(code)) for code in range(128)], np.int32)


@uncounted
def mix(hash_: np.uint64, value: np.uint64) -> np.uint64:
    product = (hash_ ^ np.uint64(value)) * np.uint64(0x9E3779B97F4A7C15)
    return product ^ (product >> np.uint64(29))


@uncounted
def _hash(characters: Ids, start: int, end: int) -> np.uint64:
    found = np.uint64(1)
    for at in range(start, end):
        found = mix(found, np.uint64(characters[at, 1]))
    return found


@uncounted
def _word_end(characters: Ids, start: int) -> int:
    """A full stop inside a word belongs to it, as in "U.S" and "3.5"."""
    end, count = start + 1, len(characters)
    while end < count:
        is_inner_stop = (
            characters[end, 1] == _STOP and end + 1 < count and characters[end + 1, 0] >= DIGIT
        )
        if characters[end, 0] < DIGIT and not is_inner_stop:
            break
        end += 1
    return end


@uncounted
def _shape(characters: Ids, start: int, end: int) -> tuple[np.uint64, int]:
    """A word's runs of kinds of character, hashed, and its case."""
    shape, uppers, lowers = np.uint64(end - start == 1), 0, 0
    for at in range(start, end):
        kind = characters[at, 0]
        uppers += kind == UPPER
        lowers += kind == LOWER
        if at < start + 2 or kind != characters[at - 2, 0] or kind != characters[at - 1, 0]:
            shape = mix(shape, np.uint64(kind))
    if uppers > (characters[start, 0] == UPPER):
        return shape, MIXED if lowers else CAPITALS
    return shape, int(characters[start, 0])


@kernel("Tuple((i8[:, ::1], u8[:, ::1], i4[::1], i4[::1]))(i4[:, ::1])")
def _split(characters: Ids) -> tuple[Offsets, Hashes, Ids, Ids]:
    length = len(characters)
    spans, opens = np.empty((length, 2), np.int64), np.empty(length, np.int32)
    count = start = 0
    at_opening = True
    while start < length:
        kind, code = characters[start, 0], characters[start, 1]
        end = _word_end(characters, start) if kind >= DIGIT else start + 1
        if kind != SPACE and not (kind == BREAK and at_opening):
            spans[count, 0], spans[count, 1], opens[count] = start, end, at_opening
            count += 1
            ends_sentence = code in (_STOP, _QUESTION, _EXCLAMATION)
            at_opening = kind == BREAK or ends_sentence or (at_opening and code == _QUOTE)
        start = end
    hashes, cases = np.empty((count, 6), np.uint64), np.empty(count, np.int32)
    for token in range(count):
        start, end = spans[token, 0], spans[token, 1]
        folded = _hash(characters, start, end)
        shape, case = _shape(characters, start, end)
        if characters[start, 1] == _HYPHEN and start and characters[start - 1, 0] == SPACE:
            folded = mix(folded, np.uint64(1))  # a dash
        hashes[token, FOLDED], hashes[token, SHAPE] = folded, folded if case == MARK else shape
        hashes[token, PREFIX] = _hash(characters, start, min(end, start + 3))
        hashes[token, SUFFIX_2] = _hash(characters, max(start, end - 2), end)
        hashes[token, SUFFIX_3] = _hash(characters, max(start, end - 3), end)
        hashes[token, SUFFIX_5] = _hash(characters, max(start, end - 5), end)
        cases[token] = case
    return spans[:count].copy(), hashes, cases, opens[:count].copy()
