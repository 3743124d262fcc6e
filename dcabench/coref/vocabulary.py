"""The words that have weights of their own.

A checkpoint holds only float32, so it names each word by its key, in two halves of 24 bits. Unused
places hold zeros and come last.
"""

import numpy as np

from dcabench.coref.documents import Corpus, Floats, Ids
from dcabench.coref.layout import SLOTS, WORDS, rows_for
from dcabench.coref.lexicon import Lexicon
from dcabench.coref.mentions import describe

_HALF = 1 << 24


def choose_vocabulary(data: Corpus, size: int, least_count: int) -> Floats:
    """Choose the words that are most often a mention's head, first word or neighbour: [size, 2]."""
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
