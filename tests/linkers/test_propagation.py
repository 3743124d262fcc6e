"""Undamped max-product is exact on a tree: its beliefs are the max-marginals."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

from dcabench.kernels.products import whole_vectors
from dcabench.kernels.thread_pool import ALONE
from dcabench.linking.features.ragged import Ragged
from dcabench_baselines.lbp.propagation import Graph
from dcabench_baselines.lbp.reference import max_product

WIDTH = 5


class Tree:
    def __init__(self, counts, seed):
        rng, n = np.random.default_rng(seed), len(counts)
        self.nodes = Ragged.from_lengths(counts, np.arange(sum(counts)))
        self.vectors = rng.standard_normal((sum(counts), WIDTH), np.float32)
        self.unary = rng.standard_normal(sum(counts), np.float32)
        self.edges = np.zeros((n, n), np.float32)
        for child in range(1, n):
            parent = rng.integers(child)
            self.edges[child, parent] = self.edges[parent, child] = rng.uniform(0.2, 1)
        owners = np.repeat(np.arange(n), counts)
        self.pairs = self.vectors @ self.vectors.T * self.edges[np.ix_(owners, owners)]

    def exhaustive(self):
        best = np.full(len(self.unary), -np.inf)
        rows = [self.nodes.row(i) for i in range(len(self.edges))]
        for slots in map(list, itertools.product(*rows)):
            score = self.unary[slots].sum() + self.pairs[np.ix_(slots, slots)].sum() / 2
            best[slots] = np.maximum(best[slots], score)
        return np.concatenate([log_softmax(best[row]) for row in rows])

    def reference(self, iterations):
        mask = self.nodes.mask()
        slots = np.zeros(mask.shape, int)
        slots[mask] = self.nodes.ids
        inputs = (self.unary[slots], self.pairs[slots][:, :, slots], mask)
        logits = max_product(*map(torch.from_numpy, inputs), iterations, 1.0, cavity=True)
        return logits.log_softmax(dim=1).numpy()[mask]

    def tuned(self, iterations, **more):
        graph = Graph(self.nodes, self.vectors)
        mixture = self.edges[np.ix_(graph.order, graph.order)][:, :, None].copy()
        diagonal = whole_vectors(np.ones(WIDTH))
        options = {"iterations": iterations, "damping": 1.0, "cavity": True, "pool": ALONE}
        return graph.log_beliefs(self.unary, diagonal, mixture, **options, **more)


@pytest.mark.parametrize("backend", [Tree.reference, Tree.tuned])
@given(counts=st.lists(st.integers(1, 4), min_size=1, max_size=5), seed=st.integers(0, 999))
def test_beliefs_on_a_tree_equal_exhaustive_search(backend, counts, seed):
    tree = Tree(counts, seed)
    np.testing.assert_allclose(backend(tree, len(counts)), tree.exhaustive(), atol=1e-4)


@pytest.mark.parametrize("backend", [Tree.reference, Tree.tuned])
def test_messages_have_to_travel(backend):
    tree = Tree([2] * 11, seed=1)
    np.testing.assert_allclose(backend(tree, 11), tree.exhaustive(), atol=1e-4)
    assert np.abs(backend(tree, 1) - tree.exhaustive()).max() > 0.1


@pytest.mark.parametrize("budget", [0, 40_000])
def test_recomputing_the_table_changes_nothing(budget):
    tree = Tree([3, 9, 1, 12, 7] * 5, seed=0)
    np.testing.assert_array_equal(tree.tuned(4, budget_bytes=budget), tree.tuned(4))
