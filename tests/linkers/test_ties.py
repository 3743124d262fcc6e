"""The tuned backends' savings on inputs at and near ties, where a loose bound would show."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench.core.interfaces import Runtime
from dcabench.dca import tuned
from dcabench.kernels import thread_pool
from dcabench.linking.conformance.generated import random_corpus
from dcabench.linking.nn.reference import most_relevant
from dcabench.registry import load_method

TUNED, REFERENCE = Runtime(backend="tuned"), Runtime(backend="reference")


def recurring(seed, width, mentions=40):
    """A document in which most mentions share their candidate list with another."""
    data = random_corpus([1, 2, 3, 5, 9, 14, 35, 40], seed, width)
    own = random_corpus([1] * mentions, seed).documents[0].context
    order = np.random.default_rng(seed).integers(8, size=mentions)
    return replace(data, documents=[replace(data.documents[0].select(order), context=own)])


def both(name, data, runtime=TUNED, **values):
    method = load_method(name)
    model = method.build(data, method.settings(**values), 0)
    return [method.load(model, data, one).link(data.documents[0]) for one in (runtime, REFERENCE)]


def assert_agree(one, other):
    np.testing.assert_allclose(one.scores, other.scores, atol=1e-4, rtol=1e-5)
    np.testing.assert_array_equal(one.choices, other.choices)


@pytest.mark.parametrize("name", ["local", "dca"])
@pytest.mark.parametrize("seed", range(4))
def test_backends_agree_at_width_1(name, seed):
    assert_agree(*both(name, recurring(seed, 1), context_top_k=7))


@pytest.mark.parametrize("name", ["local", "dca"])
@pytest.mark.parametrize("width", [1, 37, 300])
@pytest.mark.parametrize("seed", range(2))
def test_backends_agree_when_all_vectors_are_equal(name, width, seed):
    data = recurring(seed, width)
    kb, (document,) = data.kb, data.documents
    kb.word_vectors[1:] = kb.entity_vectors[1:] = kb.word_vectors[1].copy()
    document.priors[:], document.candidate_types[:] = 0.1, 0
    document.candidates.ids[document.candidates.ids == 0] = 1
    # With few neighbours, each choice changes the later scores.
    few = kb.neighbours.select(np.arange(len(kb.entity_vectors)), 3)[0]
    one, other = both(name, replace(data, kb=replace(kb, neighbours=few)))
    assert_agree(one, other)
    assert not one.choices.any()  # the first of equals


@settings(max_examples=25)
@given(
    seed=st.integers(0, 99),
    k=st.sampled_from([1, 7, 50]),
    limit=st.sampled_from([None, None, 3]),
    attention=st.sampled_from(["hard", "hard", "average"]),
)
def test_dca_cuts_where_float32_does_among_items_that_8_bits_cannot_tell_apart(
    seed, k, limit, attention
):
    data, rng = recurring(seed, 64), np.random.default_rng(seed)
    # Only dimension 0 selects. There, all items lie within about one 8-bit step, while
    # in the dimensions that score they differ widely, so that one wrong item shows.
    for table in (data.kb.word_vectors, data.kb.entity_vectors):
        table[1:, 0] = 0.1 + 1e-5 * rng.permutation(len(table) - 1)
    method = load_method("dca")
    values = {"history_top_k": k, "neighbour_top_k": k, "history_limit": limit}
    model = method.build(data, method.settings(attention=attention, **values), 0)
    for name in ("local", "history", "neighbour"):
        model.weights[f"w_{name}_select"][1:] *= 1e-7
    assert_agree(*(method.load(model, data, r).link(data.documents[0]) for r in (TUNED, REFERENCE)))


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("width", "scale"), [(3, 1), (17, 1e-25), (65, 1e22), (130, 1)])
def test_dca_agrees_on_vectors_of_any_length_and_diagonals_of_any_sign(
    width, scale, threads, monkeypatch
):
    monkeypatch.setattr(thread_pool, "_WORTH_A_THREAD", 1)
    data, rng, method = recurring(0, width), np.random.default_rng(0), load_method("dca")
    for table in (data.kb.word_vectors, data.kb.entity_vectors):
        table *= rng.choice([0, 0.01, 0.3, 1, 3], (len(table), 1))
    data.kb.word_vectors[:] *= scale
    model = method.build(data, method.settings(), 0)
    for name, undo in (("local", scale), ("history", 1), ("neighbour", scale)):
        for use in ("select", "score"):
            model.weights[f"w_{name}_{use}"] *= rng.choice([-1, 0.1, 3], width) / undo
    runtimes = (replace(TUNED, threads=threads), REFERENCE)
    assert_agree(*(method.load(model, data, r).link(data.documents[0]) for r in runtimes))


@pytest.mark.parametrize("limit", [None, 20])
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("room", [0, 120, 2**20])
def test_dca_agrees_however_many_recurring_lists_it_has_room_for(room, threads, limit, monkeypatch):
    monkeypatch.setattr(tuned, "_MOST_KEPT", room)
    monkeypatch.setattr(thread_pool, "_WORTH_A_THREAD", 1)
    runtime = replace(TUNED, threads=threads)
    assert_agree(*both("dca", recurring(0, 37, mentions=70), runtime, history_limit=limit))


@pytest.mark.parametrize("name", ["local", "dca"])
def test_nothing_from_one_call_reaches_the_next(name):
    data, method = recurring(0, 37), load_method(name)
    backend = method.load(method.build(data, method.settings(), 0), data, TUNED)
    backend.link(data.documents[0])
    data.kb.word_vectors[:] = recurring(1, 37).kb.word_vectors
    assert_agree(backend.link(data.documents[0]), both(name, data)[1])


@given(
    st.lists(st.sampled_from([-3.0, -0.0, 0.0, 1e-9, 0.5, 0.50000006, 1e9]), min_size=1), st.data()
)
def test_of_equally_relevant_items_the_lowest_ids_win(values, data):
    ids = [40_000 * one for one in data.draw(st.permutations(range(len(values))))]
    k = data.draw(st.integers(1, len(values)))
    expected = sorted(range(len(values)), key=lambda i: (-values[i], ids[i]))[:k]
    found = most_relevant(torch.tensor(values), torch.tensor(ids, dtype=torch.int32), k)
    assert set(found.tolist()) == set(expected)
