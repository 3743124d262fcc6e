"""What the models know of mentions, without a parser: heads, classes, properties and words."""

import zlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dcabench.coref.data.documents import Corpus, Document, Floats, Ids, Indices
from dcabench.coref.data.lexicon import (
    ANIMATE,
    BOUNDARY,
    CLOSING,
    NOMINAL,
    OPENING,
    PLURAL,
    PRONOUN_TRAITS,
    PROPER,
    SINGULAR,
    STRAIGHT,
    UNKNOWN,
    Lexicon,
)
from dcabench.coref.models.layout import SLOTS, WORDS, rows_for
from dcabench.coref.models.settings import CentralizedSettings

_LINGUISTIC = np.array([[0.5, 0.5], [0.875, 0.125], [0.125, 0.875]], np.float32)  # by trait value
_ORACLE_PEAK = 3.5

_HALF = 1 << 24


class Mentions(NamedTuple):
    """Attributes of a document's mentions. Every field but the last has a row for each mention."""

    slots: Indices  # [n, 4]: the head, the first word, the word before and the word after
    classes: Indices
    traits: Indices  # [n, 3]: gender, number, animacy
    strings: Indices  # equal where the words are
    lengths: Indices
    stops: Indices
    sentences: Indices
    quoted: Indices
    marks: Indices  # quotation marks before the mention
    contents: Indices  # sorted: word * n + mention, for every word of every mention


def describe(document: Document, lexicon: Lexicon) -> Mentions:
    words, starts, stops = document.words, document.starts, document.stops
    lengths = stops - starts
    owners = np.repeat(np.arange(len(starts)), lengths)  # [all the mentions' tokens]
    firsts = np.cumsum(lengths) - lengths
    tokens = starts[owners] + np.arange(len(owners)) - firsts[owners]
    inside = words[tokens]

    cutting = (lexicon.cuts[inside] > 0) & (tokens > starts[owners])
    cuts = np.minimum.reduceat(np.where(cutting, tokens, stops[owners]), firsts)
    early = tokens < cuts[owners]
    eligible = early & (lexicon.wordlike[inside] > 0)
    places = np.maximum.reduceat(np.where(eligible, tokens, starts[owners]), firsts)
    heads = words[places]

    pronoun = (lengths == 1) & (lexicon.family[heads] != NOMINAL)
    proper = document.capitalised[places] > 0
    classes = np.where(pronoun, lexicon.family[heads], np.where(proper, PROPER, NOMINAL))
    gender = lexicon.gender[heads]
    gender = np.where(gender == UNKNOWN, lexicon.gender[words[starts]], gender)
    plural = np.logical_or.reduceat(early & (lexicon.joins[inside] > 0), firsts)
    plural |= (lexicon.animacy[heads] == ANIMATE) | (~proper & (lexicon.ends_in_s[heads] > 0))
    animacy = np.where(gender == UNKNOWN, lexicon.animacy[heads], ANIMATE)
    traits = np.stack([gender, np.where(plural, PLURAL, SINGULAR), animacy], axis=1)
    traits[pronoun] = PRONOUN_TRAITS[classes[pronoun]]

    same = document.sentences[1:] == document.sentences[:-1]
    before = np.append(BOUNDARY, np.where(same, words[:-1], BOUNDARY))[starts]
    after = np.append(np.where(same, words[1:], BOUNDARY), BOUNDARY)[stops - 1]
    seen: dict[bytes, int] = {}
    spans = zip(starts.tolist(), stops.tolist(), strict=True)
    strings = [seen.setdefault(words[start:stop].tobytes(), len(seen)) for start, stop in spans]
    # Shifted by one, so that a quotation mark that starts a mention is left out.
    quotes = np.append(CLOSING, lexicon.quote[words])
    fields = (
        np.stack([heads, words[starts], before, after], axis=1),
        classes,
        traits,
        strings,
        lengths,
        stops,
        document.sentences[starts],
        _quoted(quotes)[starts],
        np.cumsum(quotes > 0)[starts] - 1,
        np.sort(inside.astype(np.int64) * len(starts) + owners),
    )
    return Mentions(*(np.asarray(field, np.int64) for field in fields))


def _quoted(quotes: Indices) -> Indices:
    """Whether each token is in quotes. Curly marks open and close; straight ones toggle."""
    curly = (quotes == OPENING) | (quotes == CLOSING)
    last = np.maximum.accumulate(np.where(curly, np.arange(len(quotes)), 0))
    flips = np.cumsum(quotes == STRAIGHT)
    return np.asarray(((quotes[last] == OPENING) + flips - flips[last]) % 2)


def evidence(settings: CentralizedSettings, document: Document, traits: NDArray[Any]) -> Floats:
    """Each mention's distribution over each property's values: [n, m, k]."""
    if settings.evidence == "oracle":
        return _oracle(document, settings.properties, settings.k)
    return _LINGUISTIC.take(traits[:, : settings.properties], axis=0)


def likeliest(
    settings: CentralizedSettings, document: Document, traits: NDArray[Any]
) -> NDArray[np.int8]:
    """The value with the most evidence, or -1 where there is none: [n, m]."""
    if settings.evidence == "oracle":
        return np.asarray(evidence(settings, document, traits).argmax(axis=2), np.int8)
    return traits[:, : settings.properties].astype(np.int8) - np.int8(1)


def _oracle(document: Document, m: int, k: int) -> Floats:
    """Draw evidence from the gold labels: each entity gets values, seen by mentions with noise."""
    n, rng = document.mentions, np.random.default_rng(zlib.crc32(document.name.encode()))
    values = rng.integers(k, size=(n, m))[document.gold]
    draws = rng.standard_exponential((n, m, k), np.float32)  # normalised gammas are a Dirichlet
    peaks = rng.standard_gamma(_ORACLE_PEAK, (n, m, 1), np.float32)
    np.put_along_axis(draws, values[..., None], peaks, axis=2)
    return np.asarray(draws / np.einsum("nmk->nm", draws)[..., None])


def choose_vocabulary(data: Corpus, size: int, least_count: int) -> Floats:
    """Choose the words that are most often a mention's head, first word or neighbour: [size, 2].

    A checkpoint holds only float32, so a word is its key in two halves of 24 bits. Unused places
    hold zeros and come last.
    """
    keys = data.lexicon.keys
    counts = np.zeros(len(keys), np.int64)
    for document in data.documents:
        if document.mentions:
            np.add.at(counts, describe(document, data.lexicon).slots, 1)
    ranked = np.lexsort((keys, -counts))[: min(size, np.count_nonzero(counts >= least_count))]
    vocabulary = np.zeros((size, 2), np.float32)
    vocabulary[: len(ranked)] = np.stack(np.divmod(keys[ranked], _HALF), axis=1)
    return vocabulary


def used_rows(vocabulary: Floats) -> int:
    """The number of rows of a weight table that this vocabulary uses."""
    return rows_for(len(_keys(vocabulary)))


def word_rows(vocabulary: Floats, lexicon: Lexicon) -> Ids:
    """Each word's first row in the weight table."""
    places = {key: place for place, key in enumerate(_keys(vocabulary), 1)}
    found = np.array([places.get(key, 0) for key in lexicon.keys.tolist()])
    return np.asarray(WORDS + 2 * SLOTS * found, np.int32)


def _keys(vocabulary: Floats) -> list[int]:
    return [int(high) * _HALF + int(low) for high, low in vocabulary.tolist() if low]
