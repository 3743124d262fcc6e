"""Small random inputs with every awkward shape, for comparing backends."""

from collections.abc import Sequence

import numpy as np

from dcabench.linking.corpus import Corpus
from dcabench.linking.data.text import TYPES
from dcabench.linking.features.documents import NO_CHOICE, Document, KnowledgeBase
from dcabench.linking.features.ragged import Floats, Ragged

_WORDS, _ENTITIES = 400, 60  # few, so that ids repeat

# Candidates per mention.
SHAPES = {
    "no_mentions": [],
    "one_mention": [6],
    "no_candidates": [0, 0],
    "one_candidate": [1, 1, 1],
    "ragged": [3, 0, 1, 17, 8, 2, 9, 0, 33, 5, 1, 4, 16, 7, 6, 2, 11, 3, 1, 12, 5],
}


def random_corpus(counts: Sequence[int], seed: int = 0, width: int = 37) -> Corpus:
    """One document with these candidate counts. Any other list may be empty, or hold id 0."""
    rng, n, slots = np.random.default_rng(seed), len(counts), sum(counts)

    def table(rows: int) -> Floats:
        vectors = rng.standard_normal((rows, width), np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        vectors[0] = 0
        return vectors

    def lists(rows: int, longest: int) -> Ragged:
        lengths = rng.integers(-longest // 4, longest + 1, rows).clip(0)
        return Ragged.from_lengths(lengths, rng.integers(_WORDS, size=lengths.sum()))

    neighbours = lists(_ENTITIES - 1, 130)
    kb = KnowledgeBase(
        word_vectors=table(_WORDS),
        entity_vectors=table(_ENTITIES),
        window_vectors=table(_WORDS),
        neighbours=Ragged.from_lengths([0, *neighbours.lengths], neighbours.ids),
        descriptions=lists(_ENTITIES, 12),
    )
    document = Document(
        name="generated",
        candidates=Ragged.from_lengths(counts, rng.integers(_ENTITIES, size=slots)),
        priors=rng.uniform(0.001, 1, slots).astype(np.float32),
        candidate_types=rng.integers(len(TYPES), size=slots, dtype=np.int32),
        mention_types=rng.integers(len(TYPES), size=n, dtype=np.int32),
        context=lists(n, 100),
        left=lists(n, 3),
        inside=lists(n, 3),
        right=lists(n, 3),
        gold=np.array([rng.integers(c) if c else NO_CHOICE for c in counts], np.int32),
    )
    return Corpus(kb, [document])
