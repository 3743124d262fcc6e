"""The layout of the table of feature weights, which both backends read.

A feature is a row. A column says what it is joined with: for a link nothing, the mention's class,
or both classes; for NEW nothing, or the mention's class.
"""

import numpy as np

from dcabench.coref.data.lexicon import CLASSES, TRAITS

RECIPE = 1  # raise it with any change to what a weight means

FAR, MOST_MARKS = 64, 5
BUCKETS = np.digitize(np.arange(FAR + 1), [1, 2, 3, 4, 5, 8, 16, 32, FAR]).astype(np.uint8)
SHARES = 5  # of an entity's members with a value: none counted, none, up to half, most, all

# Rows. Each name is the first of a run of them.
BIAS = 0
LENGTH = BIAS + 1
ANTECEDENT_LENGTH = LENGTH + 10
MENTION_DISTANCE = ANTECEDENT_LENGTH + 10
SENTENCE_DISTANCE = MENTION_DISTANCE + 10
QUOTES = SENTENCE_DISTANCE + 10  # [mention quoted, antecedent quoted, marks between]
# No and yes for: same string, same head, head in the antecedent, its head in the mention, nested.
TESTS = QUOTES + 4 * (MOST_MARKS + 1)
TRAIT_PAIRS = TESTS + 5 * 2  # [trait, the mention's, the antecedent's]
WORDS = TRAIT_PAIRS + TRAITS * 9  # [word, mention or antecedent, slot]; word 0 is RARE
SLOTS = 4  # head, first word, word before, word after

# Columns.
LINK = 0
LINK_BY_CLASS = LINK + 1
LINK_BY_CLASSES = LINK_BY_CLASS + CLASSES
START = LINK_BY_CLASSES + CLASSES * CLASSES  # of a new entity
START_BY_CLASS = START + 1
COLUMNS = START_BY_CLASS + CLASSES


def rows_for(words: int) -> int:
    """The height of a table that knows this many words beside RARE."""
    return WORDS + (1 + words) * 2 * SLOTS
