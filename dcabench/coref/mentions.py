"""Each mention's head, class, gender, number and animacy, found without a parser."""

from typing import NamedTuple

import numpy as np

from dcabench.coref.documents import Document, Indices
from dcabench.coref.layout import (
    ANIMATE,
    BOUNDARY,
    CLOSING,
    NOMINAL,
    OPENING,
    PLURAL,
    PROPER,
    SINGULAR,
    STRAIGHT,
    UNKNOWN,
)
from dcabench.coref.lexicon import PRONOUN_TRAITS, Lexicon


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
