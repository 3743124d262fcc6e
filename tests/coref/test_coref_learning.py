import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench.core.interfaces import Runtime, Selection
from dcabench.coref import Centralized, Decentralized, Pairwise
from dcabench.coref.data.synthetic import Synthetic
from dcabench.coref.models.agreement import shaken
from dcabench.coref.models.features import choose_vocabulary, describe, word_rows
from dcabench.coref.models.learner import adagrad, supervision
from dcabench.coref.models.reference import link_scores
from dcabench.coref.models.settings import Training
from judging import scored

REFERENCE, TUNED = Runtime(backend="reference"), Runtime(backend="tuned")
COSTS = Training(false_link_cost=0.1, false_new_cost=3, wrong_link_cost=1)
each_method = pytest.mark.parametrize(
    "method", [Pairwise(), Centralized(), Decentralized()], ids=lambda one: type(one).__name__
)


def load(mentions, documents, candidates=10, **others):
    selection = Selection(mentions=mentions, documents=documents, candidates=candidates, **others)
    return Synthetic().load(selection)


def precise_learner(method, data, seed, **values):
    model = method.build(data, method.settings(vocabulary=8, least_count=1, **values), seed)
    model.weights["trained"][:] = 1
    learner = method.learner(shaken(model, seed), data, REFERENCE, COSTS)
    for name, value in learner.weights.items():
        learner.weights[name] = value.detach().double().requires_grad_()
    return learner


def assert_gradient(learner, loss, objective, names):
    """Against central differences of `objective`, along random directions."""
    loss.backward()
    for name, seed in itertools.product(names, range(2)):
        value, ends = learner.weights[name], []
        step = 1e-6 * torch.tensor(np.random.default_rng(seed).normal(size=value.shape))
        with torch.no_grad():
            for move in (step, -2 * step, step):
                value += move
                ends.append(float(objective()))
        expected = (ends[0] - ends[1]) / 2e-6
        assert float((value.grad * step).sum()) / 1e-6 == pytest.approx(expected, abs=1e-6)


@settings(max_examples=12)
@given(st.integers(2, 5), st.integers(2, 3), st.integers(0, 1000))
def test_decentralized_gradient_on_trees(n, k, seed):
    data = load(n, 1, candidates=1, seed=seed)
    values = {"evidence": "oracle", "properties": 1, "values": k, "rounds": n, "gamma": 1e3}
    learner = precise_learner(Decentralized(), data, seed, **values)
    (document,), reference = data.documents, learner.reference
    mentions = describe(document, data.lexicon)
    graph = reference.prune(document, reference.candidates(document, mentions))
    correct, costs = supervision(torch.tensor(document.gold), graph.antecedents, COSTS)
    q = reference.observe(document, mentions)[:, 0].double().numpy()

    def log_z(allowed):
        scores = (link_scores(learner.weights["scorer"], graph) + costs).numpy()
        phi = q @ np.exp(learner.weights["theta"][0].numpy() + np.eye(k))
        p, total = np.array(list(itertools.product(range(k), repeat=n))), 0.0
        for columns in itertools.product(*map(np.flatnonzero, allowed.numpy())):
            weights = phi[range(n), p].prod(axis=1) * math.exp(scores[range(n), columns].sum())
            for i, j in enumerate(graph.antecedents[range(n), columns].tolist()):
                weights *= 1 if j < 0 else k * (p[:, i] == p[:, j])
            total += weights.sum()
        return math.log(total)

    def objective():
        return log_z(graph.antecedents > -2) - log_z(correct)

    assert_gradient(learner, learner.loss(document, False), objective, ["scorer", "theta"])


@pytest.mark.parametrize(
    ("method", "names"),
    [(Pairwise(), ["pruner"]), (Pairwise(), ["scorer"]), (Centralized(), ["scorer", "shares"])],
)
def test_gradient_of_the_per_mention_objective(method, names):
    data = load(25, 1)
    learner = precise_learner(method, data, 0)

    def objective():
        return learner.loss(data.documents[0], of_pruner="pruner" in names)

    assert_gradient(learner, objective(), objective, names)
    assert all(learner.weights[name].grad.any() for name in names)


def test_the_three_errors_have_their_own_costs():
    gold = torch.tensor([0, 1, 0, 1])
    antecedents = torch.tensor([[-1, -2, -2], [-1, 0, -2], [-1, 1, 0], [-1, 2, -2]])
    correct, costs = supervision(gold, antecedents, COSTS)
    # The last mention lost its correct choice, so all that are left count.
    assert correct.tolist() == [[1, 0, 0], [1, 0, 0], [0, 0, 1], [1, 1, 0]]
    assert costs[antecedents > -2].tolist() == pytest.approx([0, 0, 0.1, 3, 1, 0, 3, 1])


def test_adagrad_shrinks_every_weight_and_stops_at_zero():
    weights, squares = torch.tensor([1.0, -1.0, 0.1, 0.0]), torch.tensor([7.0, 0.0, 0.0, 0.0])
    adagrad(weights, torch.tensor([3.0, 0, 0, -1]), squares, Training(rate=1, l1=0.5))
    assert weights.tolist() == pytest.approx([1 - 3 / 5 - 0.1, -0.5, 0, 0.25])
    assert squares.tolist() == [16, 0, 0, 1]


def run(learner, documents, steps):
    for step in steps:
        learner.step([documents[step % len(documents)]], 0, step / 24, 0)
    return learner


@each_method
def test_training_learns_and_resumes_exactly(method):
    data, dev = load(100, 12, split="train"), load(100, 3, split="dev")
    first = method.build(data, method.settings(vocabulary=64, least_count=10), 0)
    learner = method.learner(first, data, REFERENCE, Training())
    assert not learner.model().weights["pruner"].any()
    pruner = run(learner, data.documents, range(12)).model().weights
    assert (pruner["pruner"].any(), pruner["scorer"].any()) == (True, False)

    run(learner, data.documents, range(12, 22))
    resumed = method.learner(learner.model(), data, REFERENCE, Training())
    resumed.restore(learner.moments())
    ours, theirs = (run(one, data.documents, range(22, 24)).model() for one in (learner, resumed))
    np.testing.assert_equal(ours.weights, theirs.weights)
    np.testing.assert_equal(ours.weights["pruner"], pruner["pruner"])
    assert all(value.any() for value in ours.weights.values())
    before, after = (scored(method, one, dev, TUNED)["conll_f1"] for one in (first, ours))
    assert after > max(before + 0.15, 0.65)


def test_a_word_has_the_same_row_in_every_corpus():
    one, other = load(200, 1, split="train"), load(200, 1, split="dev")
    vocabulary = choose_vocabulary(one, size=500, least_count=5)
    ours, theirs = (
        dict(zip(d.lexicon.keys, word_rows(vocabulary, d.lexicon), strict=True))
        for d in (one, other)
    )
    shared = ours.keys() & theirs.keys()
    assert all(ours[key] == theirs[key] for key in shared)
    assert len({ours[key] for key in shared}) > 10
    counts = np.bincount(describe(one.documents[0], one.lexicon).slots.ravel())
    assert len(set(ours.values())) == 1 + (counts >= 5).sum()
