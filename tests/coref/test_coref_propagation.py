import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench.coref.checks import EXAMPLE_ANTECEDENTS, EXAMPLE_PHI, EXAMPLE_WEIGHTS
from dcabench.coref.models.reference import DecentralizedReference, propagate
from dcabench.coref.models.tuned import DecentralizedTuned

both = pytest.mark.parametrize("backend", [DecentralizedReference, DecentralizedTuned])
LINKS = ([1, 2, 2, 2], [1, 2, 1, 0])  # 2 -> 1, 3 -> 1, 3 -> 2, 3 NEW


def example(tree=False):
    antecedents, weights = EXAMPLE_ANTECEDENTS.copy(), EXAMPLE_WEIGHTS.copy()
    if tree:
        antecedents[2, 2], weights[2, 2] = -2, 0
    with np.errstate(divide="ignore"):
        return np.log(weights), antecedents, EXAMPLE_PHI


def enumerate_all(scores, antecedents, phi):
    """Z and both marginals for one property, from the definition."""
    (_, k, n), a, p = phi.shape, np.zeros(scores.shape), np.zeros(phi.shape)
    for columns in itertools.product(*(np.flatnonzero(row > -2) for row in antecedents)):
        chosen = antecedents[range(n), columns]
        for values in itertools.product(range(k), repeat=n):
            if all(j < 0 or values[i] == values[j] for i, j in enumerate(chosen)):
                weight = np.exp(scores[range(n), columns].sum()) * phi[0, values, range(n)].prod()
                a[range(n), columns] += weight
                p[0, values, range(n)] += weight
    return a[0].sum(), a / a[0].sum(), p / a[0].sum()


def beliefs(scores, antecedents, phi, rounds, damped=False):
    tensors = map(torch.tensor, (scores, antecedents, np.log(phi)))
    return [one.numpy() for one in propagate(*tensors, rounds, damped)]


@pytest.mark.parametrize(
    ("tree", "rounds", "expected", "value"),
    [
        (False, 1, [0.152542, 0.453988, 0.239264, 0.306748], 0.761791),
        (False, 5, [0.180120, 0.421506, 0.249208, 0.329286], 0.796351),
        (True, 2, [0.201794, 0, 0.470852, 0.529148], 0.627803),
    ],
)
@both
def test_worked_example(backend, tree, rounds, expected, value):
    assert backend.marginals(*example(tree), rounds)[LINKS] == pytest.approx(expected, abs=1e-6)
    assert beliefs(*example(tree), rounds)[1][0, 0, 2] == pytest.approx(value, abs=1e-6)


def test_worked_example_without_messages_and_exactly():
    assert beliefs(*example(), 0)[0][LINKS] == pytest.approx([1 / 2, 1 / 3, 1 / 2, 1 / 6])
    z, a, p = enumerate_all(*example())
    expected = [3.89, 0.161954, 0.426735, 0.269923, 0.303342, 0.767095]
    assert [z, *a[LINKS], p[0, 0, 2]] == pytest.approx(expected, abs=1e-6)


@settings(max_examples=40)
@given(st.integers(1, 5), st.integers(2, 3), st.integers(0, 2**32))
def test_marginals_on_trees_are_exact(n, k, seed):
    rng = np.random.default_rng(seed)
    links = [rng.integers(i) if i and rng.random() < 0.85 else -2 for i in range(n)]
    antecedents = np.stack([np.full(n, -1), links], axis=1)
    scores = np.where(antecedents > -2, rng.normal(0, 2, (n, 2)), -np.inf)
    phi = rng.lognormal(0, 1.5, (1, k, n))
    _, *exact = enumerate_all(scores, antecedents, phi)
    for found in (
        beliefs(scores, antecedents, phi, n),
        beliefs(scores, antecedents, phi, 80, True),
    ):
        for ours, theirs in zip(found, exact, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-12)
    tuned = DecentralizedTuned.marginals(scores.astype("f4"), antecedents, phi.astype("f4"), n)
    np.testing.assert_allclose(tuned, exact[0], atol=1e-5)


@both
def test_a_mention_that_thousands_pull_apart_does_not_underflow(backend):
    n = 2001
    antecedents = np.array([[-1, -2]] + [[-1, 0]] * (n - 1))
    scores = np.array([[0, -np.inf]] + [[0, 5]] * (n - 1), np.float32)
    phi = np.full((1, 2, n), 0.01, np.float32)
    phi[0, np.arange(n) % 2, np.arange(n)] = 1
    phi[0, :, 0] = 0.7, 0.3
    # The others cancel in pairs, so mention 0 keeps its own belief.
    linked = np.exp(5) * np.array([0.01, 1])
    odd = [0.7, 0.3] @ (linked / (linked + 1.01))
    found = backend.marginals(scores, antecedents, phi, 3)
    assert found[1, 1] == pytest.approx(odd, abs=0.01)


@both
def test_certain_links_between_opposite_mentions_stay_finite(backend):
    scores, antecedents, _ = example()
    phi = np.array([[[1, 1e-35, 1], [1e-35, 1, 1e-35]]], np.float32)
    found = backend.marginals(scores * 300 + np.float32([0, 900, 900]), antecedents, phi, 5)
    np.testing.assert_allclose(found.sum(axis=1), 1, atol=1e-6)
    assert found[1, 1] == pytest.approx(1)
