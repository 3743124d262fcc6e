"""Vectors for data that has a link graph and no embeddings.

With A the symmetric adjacency matrix, D the degrees of A + I, S = D^-½ (A + I) D^-½ and G a seeded
Gaussian matrix, entity vectors are the unit rows of S² G. Their dot products estimate how much two
entities' two-step neighbourhoods overlap. A word's vector is a weighted mean of its entities'.

Axes: `e` entities, `w` words, `d` embedding width. Row 0 of each table is the unknown one.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dcabench.linking.data.text import Entity
from dcabench.linking.features.documents import KnowledgeBase
from dcabench.linking.features.ragged import Floats, Ragged

WIDTH = 300
SEED = 0
STEPS = 2  # on AIDA-A, more steps blur namesakes together, and a randomised SVD is no better
MAX_NEIGHBOURS = 100
DESCRIPTION_WORDS = 100


def link_graph(entities: Sequence[Entity]) -> tuple[Ragged, NDArray[np.float64]]:
    """The rows that each row links to, and its popularity. Rows follow the entities' order."""
    rows = {entity.id: row for row, entity in enumerate(entities, 1)}
    links = (
        [rows[to] for to in entity.links if to in rows and to != entity.id] for entity in entities
    )
    popularity = np.array([1, *(entity.popularity or 1 for entity in entities)], np.float64)
    return Ragged.from_lists([[], *links]), popularity


def build_kb(links: Ragged, words: Ragged, popularity: NDArray[np.float64]) -> KnowledgeBase:
    """Build a knowledge base from each entity's `links`, title `words` and positive popularity.

    Neighbours of equal popularity come by rising entity id.
    """
    entities = len(popularity)
    graph = _incidence(links, entities)
    graph = graph.maximum(graph.T)
    graph = graph - sparse.diags_array(graph.diagonal())  # subtraction also drops the zeros
    entity_vectors = _entity_vectors(graph)  # [e, d]

    weights = np.sqrt(popularity).astype(np.float32)[:, None]  # [e, 1]
    uses = _incidence(words, int(words.ids.max(initial=0)) + 1)  # [e, w]
    word_vectors = _unit_rows(uses.T @ (weights * entity_vectors))  # [w, e] @ [e, d] -> [w, d]

    # Linkers look neighbours up among the words, so entity i > 0 is also word w - 1 + i.
    table = np.concatenate([word_vectors, entity_vectors[1:]])  # [w + e - 1, d]
    neighbours = _most_popular(graph, popularity)
    return KnowledgeBase(
        word_vectors=table,
        entity_vectors=entity_vectors,
        window_vectors=table,
        neighbours=Ragged(neighbours.offsets, neighbours.ids + (len(word_vectors) - 1)),
        descriptions=describe_by_titles(words, neighbours),
    )


def describe_by_titles(words: Ragged, neighbours: Ragged) -> Ragged:
    """Describe each entity by its title and then its neighbours' titles, for want of articles."""
    everyone = np.arange(len(words.lengths))
    starts = neighbours.offsets[:-1]
    titles = words.select(np.insert(neighbours.ids, starts, everyone))[0]
    # Each entity's run of titles becomes one list.
    joined = Ragged(titles.offsets[neighbours.offsets + np.arange(len(everyone) + 1)], titles.ids)
    return joined.select(everyone, DESCRIPTION_WORDS)[0]


def count_matrix(lists: Ragged, columns: int) -> sparse.csr_array:
    """How often each list holds each id: [lists, columns]."""
    ones = np.ones(len(lists.ids), np.float32)
    shape = (len(lists.lengths), columns)
    return sparse.csr_array((ones, lists.ids, lists.offsets), shape=shape, copy=True)


def _incidence(lists: Ragged, columns: int) -> sparse.csr_array:
    """A 0/1 matrix [lists, columns] of the ids. Sorted indices fix the order of every sum."""
    matrix = count_matrix(lists, columns)
    matrix.sum_duplicates()
    matrix.data[:] = 1
    return matrix


def _entity_vectors(graph: sparse.csr_array) -> Floats:
    entities = graph.shape[0]
    looped = graph + sparse.eye_array(entities, dtype=np.float32)
    scale = sparse.diags_array(1 / np.sqrt(looped.sum(axis=1)))
    step = (scale @ looped @ scale).tocsr().sorted_indices()  # [e, e]
    vectors = np.random.default_rng(SEED).standard_normal((entities, WIDTH), dtype=np.float32)
    vectors[0] = 0
    for _ in range(STEPS):
        vectors = step @ vectors  # [e, e] @ [e, d] -> [e, d]
    return _unit_rows(vectors)


def _unit_rows(vectors: Floats) -> Floats:
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.ascontiguousarray(vectors / np.where(norms > 0, norms, 1), dtype=np.float32)


def _most_popular(graph: sparse.csr_array, popularity: NDArray[np.float64]) -> Ragged:
    sources, targets = graph.nonzero()
    order = np.lexsort((targets, -popularity[targets], sources))
    ranked = Ragged.from_lengths(np.bincount(sources, minlength=len(popularity)), targets[order])
    return ranked.select(np.arange(len(popularity)), MAX_NEIGHBOURS)[0]
