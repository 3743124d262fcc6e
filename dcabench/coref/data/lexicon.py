"""What the English word lists say about each word of a corpus."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

# A mention's class: one of the eight pronoun families, or one of these two.
PROPER, NOMINAL, CLASSES = 8, 9, 10
# Gender, number and animacy are each UNKNOWN or one of two values.
TRAITS, UNKNOWN = 3, 0
MALE, FEMALE = SINGULAR, PLURAL = ANIMATE, INANIMATE = 1, 2
OPENING, CLOSING, STRAIGHT = 1, 2, 3  # quotation marks
BOUNDARY = 0  # the word beyond either end of a sentence

# A family's place in this table is its class. With each: gender, number, animacy.
_FAMILIES = {
    "i me my mine myself": (UNKNOWN, SINGULAR, ANIMATE),
    "you your yours yourself yourselves thou thee thy thine thyself ye": (
        UNKNOWN,
        UNKNOWN,
        ANIMATE,
    ),
    "he him his himself": (MALE, SINGULAR, ANIMATE),
    "she her hers herself": (FEMALE, SINGULAR, ANIMATE),
    "it its itself": (UNKNOWN, SINGULAR, INANIMATE),
    "we us our ours ourselves": (UNKNOWN, PLURAL, ANIMATE),
    "they them their theirs themselves": (UNKNOWN, PLURAL, UNKNOWN),
    "here there": (UNKNOWN, SINGULAR, INANIMATE),
}
PRONOUN_TRAITS = np.array(list(_FAMILIES.values()), np.uint8)  # [family, trait]

_CUTS = "of in on at with from to for by who whom whose which that where , ; ( -lrb- -- —"
_MALE = "mr sir lord king man men boy father son brother husband uncle gentleman master"
_FEMALE = "mrs miss lady queen woman women girl mother daughter sister wife aunt madam mistress"
_PEOPLE = "men women children people folk"
_PLACES = (
    "house room home street road town city village country world land garden door hall church "
    "school sea river place"
)


class Lexicon(NamedTuple):
    """Attributes of words, as arrays indexed by word id."""

    family: Bytes  # a pronoun's class; NOMINAL for other words
    cuts: Bytes  # the head comes before this word
    wordlike: Bytes  # starts with a letter or a digit
    joins: Bytes  # "and"
    gender: Bytes
    animacy: Bytes  # as a head; ANIMATE marks the plurals for people
    ends_in_s: Bytes
    quote: Bytes
    keys: NDArray[np.int64]  # 48 bits that name the word in any corpus; never 0


def normalise(word: str) -> str:
    return word.lower().removesuffix(".") or word


def make_lexicon(words: Sequence[str]) -> Lexicon:
    """Look up the attributes of `words`, which must be normalised and distinct."""

    def listed(lists: dict[str, int], otherwise: int = 0) -> Bytes:
        values = {word: value for text, value in lists.items() for word in text.split()}
        return np.array([values.get(word, otherwise) for word in words], np.uint8)

    digests = (hashlib.blake2b(word.encode(), digest_size=6).digest() for word in words)
    return Lexicon(
        family=listed({text: family for family, text in enumerate(_FAMILIES)}, NOMINAL),
        cuts=listed({_CUTS: 1}),
        wordlike=np.array([word[:1].isalnum() for word in words], np.uint8),
        joins=listed({"and": 1}),
        gender=listed({_MALE: MALE, _FEMALE: FEMALE}),
        animacy=listed({_PEOPLE: ANIMATE, _PLACES: INANIMATE}),
        ends_in_s=np.array([word[-1:] == "s" and word[-2:] != "ss" for word in words], np.uint8),
        quote=listed({"“ ``": OPENING, "” ''": CLOSING, '"': STRAIGHT}),
        keys=np.array([int.from_bytes(digest) | 1 for digest in digests], np.int64),
    )
