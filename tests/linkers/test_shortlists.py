"""Leaving out the pair scores that can win no maximum changes no belief."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench.core.interfaces import Model, Runtime, Selection
from dcabench.kernels import thread_pool
from dcabench.kernels.products import whole_vectors
from dcabench.linking.conformance.case import BUNDLED
from dcabench.linking.conformance.checks import verify
from dcabench.linking.conformance.generated import random_corpus
from dcabench.linking.data.workloads.synthetic import open_synthetic
from dcabench.linking.features.ragged import Ragged
from dcabench.registry import load_method, load_task
from dcabench_baselines.lbp import propagation, shortlist_kernels
from dcabench_baselines.lbp.reference import max_product

TUNED, REFERENCE = Runtime(backend="tuned"), Runtime(backend="reference")
NAMES = ["deep-ed", "ment-norm"]


@pytest.fixture(scope="class")
def always():
    """Shortlists, even where the whole table would be quicker."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(propagation, "_WORTH_SHORTLISTS", 0)
        patch.setattr(propagation, "_MOST_OF_TABLE", math.inf)
        yield


def load(name, data, runtime=TUNED, **values):
    """With the weights from which training starts, whose shortlists leave out the most."""
    method = load_method(name)
    chosen = method.settings(**values)
    return method.load(Model(chosen, method.starting_weights(data, chosen, 0)), data, runtime)


def link(name, data, runtime=TUNED, **values):
    return load(name, data, runtime, **values).link(data.documents[0])


def assert_agree(one, other):
    np.testing.assert_allclose(one.scores, other.scores, atol=1e-4, rtol=1e-5)
    np.testing.assert_array_equal(one.choices, other.choices)


def recurring(seed, width):
    """Most of its 30 mentions share their candidate list, but not their context, with another."""
    data = random_corpus([1, 2, 2, 3, 5, 9, 9, 14, 35, 40], seed, width)
    own = random_corpus([1] * 30, seed).documents[0].context
    order = np.random.default_rng(seed).integers(10, size=30)
    return replace(data, documents=[replace(data.documents[0].select(order), context=own)])


def compare(ids, vectors, unary, diagonals, mixture, iterations, damping, threads=1):
    """With the reference in float64, for candidates [n, c]. A mixture brings Ment-Norm's cavity."""
    (n, c), cavity = ids.shape, mixture is not None
    graph = propagation.Graph(Ragged.from_padded(ids), vectors)
    scores = [unary.ravel(), whole_vectors(diagonals), *[mixture] * cavity]
    found = graph.log_beliefs(
        *(np.float32(one) for one in scores),
        iterations=iterations,
        damping=damping,
        cavity=cavity,
        pool=thread_pool.ThreadPool(threads),
    )
    folded = (mixture if cavity else np.ones((n, n, 1))) @ diagonals
    pairs = np.einsum("jbd,jid,iad->jbia", vectors[ids], folded, vectors[ids])
    inputs = map(torch.from_numpy, (unary, pairs, np.ones((n, c), bool)))
    expected = max_product(*inputs, iterations, damping, cavity=cavity).log_softmax(dim=1)
    np.testing.assert_allclose(found, expected.ravel(), atol=2e-5, rtol=1e-5)


@pytest.mark.usefixtures("always")
class TestAnswers:
    @pytest.mark.parametrize("cavity", [False, True])
    @pytest.mark.parametrize("share", [0.9, 0.999, 1 - 1e-7, 1, 1 + 1e-7, 1.001])
    def test_a_candidate_that_trails_by_about_its_reach(self, share, cavity):
        """Opposite vectors meet the bound exactly: each runner-up can gain 2 * 0.1 * 3 * 3."""
        vectors, ids = np.float32([[3, 0], [-3, 0]]), np.array([[0, 1], [1, 0], [0, 1]])
        unary = np.tile([0, -1.8 * share], (3, 1))
        mixture = (1 - np.eye(3))[:, :, None] if cavity else None
        compare(ids, vectors, unary, np.array([[0.1, 0]]), mixture, 1, 1.0)

    def test_a_candidate_that_trails_only_because_of_the_receivers_message(self):
        vectors, ids = np.float32([[1], [-1]]), np.array([[0, 1], [0, 1]])
        unary, mixture = np.array([[0, -0.5], [0, -9]]), (1 - np.eye(2))[:, :, None]
        compare(ids, vectors, unary, np.array([[1.0]]), mixture, 2, 1.0)

    def test_a_receiver_with_longer_vectors_than_its_senders(self):
        vectors, ids = np.float32([[1], [-1], [9], [-9]]), np.array([[0, 1], [2, 3]])
        unary, mixture = np.array([[0, -1.0], [0, -1.0]]), (1 - np.eye(2))[:, :, None]
        compare(ids, vectors, unary, np.array([[0.1]]), mixture, 1, 1.0)

    @settings(max_examples=150)
    @given(
        seed=st.integers(0, 9999),
        n=st.integers(1, 19),
        c=st.integers(1, 9),
        width=st.sampled_from([1, 2, 17]),
        relations=st.integers(0, 3),
        spread=st.sampled_from([0, 1e-6, 0.1, 1]),
        damping=st.sampled_from([0.3, 1.0]),
        threads=st.sampled_from([1, 3]),
    )
    def test_gaps_as_large_as_the_pair_scores(
        self, seed, n, c, width, relations, spread, damping, threads
    ):
        rng = np.random.default_rng(seed)
        vectors = rng.uniform(-1, 1, (40, width)).astype(np.float32)
        ids = rng.integers(40, size=(n, c))[rng.integers(n, size=n)]
        diagonals = rng.uniform(-1, 1, (max(1, relations), width)) / n / width**0.5
        mixture = rng.random((n, n, relations)) ** 4
        mixture = (mixture + mixture.transpose(1, 0, 2)) * (1 - np.eye(n))[:, :, None]
        unary = spread * rng.standard_normal((n, c))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(thread_pool, "_WORTH_A_THREAD", 1)
            mixture = mixture if relations else None
            compare(ids, vectors, unary, diagonals, mixture, 5, damping, threads)

    @pytest.mark.parametrize("name", NAMES)
    def test_the_conformance_cases(self, name):
        cases = sorted(BUNDLED.glob(f"{name.replace('-', '_')}*.npz"))
        verdicts = verify({name: load_method(name)}, cases, "tuned", "cpu", None)
        assert [verdict.status for verdict in verdicts] == ["pass"] * len(cases) != []

    @pytest.mark.parametrize("name", NAMES)
    @pytest.mark.parametrize("seed", range(3))
    def test_ragged_lists_that_recur(self, name, seed):
        data = recurring(seed, 37)
        assert_agree(link(name, data), link(name, data, REFERENCE))


@pytest.mark.parametrize("shortlists", [0, math.inf])
@pytest.mark.parametrize("name", [*NAMES, "rel-norm"])
@pytest.mark.parametrize(("width", "equal"), [(1, False), (1, True), (37, True), (300, True)])
def test_backends_agree_at_width_1_and_on_equal_vectors(
    width, equal, name, shortlists, monkeypatch
):
    monkeypatch.setattr(propagation, "_WORTH_SHORTLISTS", shortlists)
    monkeypatch.setattr(propagation, "_MOST_OF_TABLE", math.inf)
    for seed in range(3):
        data = recurring(seed, width)
        if equal:
            kb, (document,) = data.kb, data.documents
            kb.word_vectors[1:] = kb.entity_vectors[1:] = kb.word_vectors[1].copy()
            document.priors[:] = 0.1
            document.candidates.ids[document.candidates.ids == 0] = 1
        assert_agree(link(name, data), link(name, data, REFERENCE))


@pytest.fixture
def rows(monkeypatch):
    """How many rows each call of the kernel has filled."""
    counts, fill = [], shortlist_kernels.fill_rows
    monkeypatch.setattr(
        shortlist_kernels, "fill_rows", lambda *a: (counts.append(len(a[-2])), fill(*a))
    )
    return counts


@pytest.fixture(scope="module")
def long():
    return open_synthetic().load(Selection(candidates=12, mentions=120, documents=1))


@pytest.mark.parametrize("name", NAMES)
def test_a_long_document_needs_few_rows_and_needs_them_in_every_call(name, long, rows):
    backend = load(name, long)
    assert_agree(backend.link(long.documents[0]), link(name, long, REFERENCE))
    first = rows.copy()
    assert 0 < sum(first) < 12 * 120 / 3
    backend.link(long.documents[0])
    assert rows == first * 2


def test_a_long_pad_vector_does_not_lengthen_the_first_shortlists(long, rows):
    backend, counts = load("ment-norm", long, iterations=1), []
    for length in (0, 100):
        backend.weights["pad_entity_vector"][:] = length
        backend.link(long.documents[0])
        counts.append(rows.pop())
    assert counts[0] == counts[1]


def test_slow_shortlists_serve_only_if_the_whole_table_does_not_fit(long, rows, monkeypatch):
    monkeypatch.setattr(propagation, "_MOST_OF_TABLE", 1e-3)
    expected = link("ment-norm", long)
    assert not rows
    runtime = replace(TUNED, memory_budget_bytes=4 * 2**20)
    assert_agree(link("ment-norm", long, runtime), expected)
    assert rows


def test_rows_that_outgrow_the_budget_give_way_to_the_whole_table(long, rows, monkeypatch):
    monkeypatch.setattr(propagation, "_HEADROOM", 1)
    expected, filled = link("ment-norm", long), len(rows)
    seen = set()
    for mebibytes in (0.5, 1.5, 3.5, 9):
        rows.clear()
        runtime = replace(TUNED, memory_budget_bytes=int(mebibytes * 2**20))
        assert_agree(link("ment-norm", long, runtime), expected)
        seen.add(len(rows))
    assert seen == {0, 1, filled}  # before the first round, after it, and never


def pair_scores(name, data, monkeypatch):
    """How many pair scores an untrained model computes in a pass."""
    counts = []
    fill, whole = shortlist_kernels.fill_rows, propagation.Graph._by_whole_table

    def fill_rows(*arguments):
        *_, new, table = arguments
        counts.append(len(new) * table.shape[1])
        fill(*arguments)

    def by_whole_table(graph, job, echo):
        counts.append(len(job.unary) ** 2 // 2)
        return whole(graph, job, echo)

    monkeypatch.setattr(shortlist_kernels, "fill_rows", fill_rows)
    monkeypatch.setattr(propagation.Graph, "_by_whole_table", by_whole_table)
    method = load_method(name)
    method.load(method.build(data, method.settings(), 0), data, TUNED)(data.documents)
    return sum(counts)


# The counts are those of `dcabench train --method NAME --workload ...` with its defaults.
@pytest.mark.parametrize(
    ("name", "mentions", "trained"), [("deep-ed", 100, 3_053_120), ("ment-norm", None, 3_923_624)]
)
def test_untrained_models_work_as_much_as_trained_ones(name, mentions, trained, monkeypatch):
    data = open_synthetic().load(Selection(candidates=35, mentions=mentions))
    assert pair_scores(name, data, monkeypatch) == pytest.approx(trained, rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "trained"), [("deep-ed", 8_262_138), ("ment-norm", 17_115_580)])
def test_untrained_models_work_as_much_on_aida(name, trained, aida_path, monkeypatch):
    data = load_task("linking").open(f"aida:{aida_path}").load(Selection(candidates=35))
    assert pair_scores(name, data, monkeypatch) == pytest.approx(trained, rel=0.1)


@pytest.mark.parametrize("name", NAMES)
def test_training_starts_from_plain_cosines(name, long):
    method = load_method(name)
    start = method.starting_weights(long, method.settings(), 0)
    diagonals = [value for key, value in start.items() if key.startswith("w_")]
    assert np.concatenate(diagonals, axis=None) == pytest.approx(1, abs=0.1)
