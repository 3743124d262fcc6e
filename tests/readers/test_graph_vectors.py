import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench.linking.features.graph_vectors import SEED, WIDTH, build_kb
from dcabench.linking.features.ragged import Ragged

WORDS = 4


def unit(rows):
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)


@st.composite
def graphs(draw):
    count = draw(st.integers(1, 7))

    def each(values):
        return draw(st.lists(values, min_size=count, max_size=count))

    links = [[], *each(st.lists(st.integers(1, count), max_size=4))]
    words = [[], *each(st.lists(st.integers(1, WORDS), max_size=3))]
    words[1].append(WORDS)
    return links, words, np.array([1.0, *each(st.integers(1, 3))])


@settings(max_examples=40)
@given(graphs())
def test_the_recipe_matches_dense_arithmetic(graph):
    links, words, popularity = graph
    kb = build_kb(Ragged.from_lists(links), Ragged.from_lists(words), popularity)

    count = len(popularity)
    looped, uses = np.eye(count), np.zeros((WORDS + 1, count))
    for entity in range(count):
        looped[entity, links[entity]] = looped[links[entity], entity] = 1
        uses[words[entity], entity] = np.sqrt(popularity[entity])
    step = looped / np.sqrt(np.outer(looped.sum(axis=1), looped.sum(axis=1)))
    noise = np.random.default_rng(SEED).standard_normal((count, WIDTH), dtype=np.float32)
    noise[0] = 0
    entities = unit(step @ step @ noise)

    assert np.allclose(kb.entity_vectors, entities, atol=1e-6)
    assert np.allclose(kb.word_vectors, [*unit(uses @ entities), *entities[1:]], atol=1e-6)
    assert kb.window_vectors is kb.word_vectors
    for entity in range(count):
        linked = [other for other in range(count) if looped[entity, other] and other != entity]
        linked.sort(key=lambda other: -popularity[other])
        assert (kb.neighbours.row(entity) - WORDS).tolist() == linked
        described = [word for other in (entity, *linked) for word in words[other]]
        assert kb.descriptions.row(entity).tolist() == described


def test_a_hub_keeps_its_hundred_most_popular_neighbours():
    links = Ragged.from_lists([[], *[[1]] * 150])
    kb = build_kb(
        links, Ragged.from_lists([[], *[[e] for e in range(1, 151)]]), np.arange(1.0, 152)
    )
    assert (kb.neighbours.row(1) - 150).tolist() == [*range(150, 50, -1)]
    assert kb.descriptions.row(1).tolist() == [1, *range(150, 51, -1)]
