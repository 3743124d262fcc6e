from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench.core.interfaces import Runtime, Selection
from dcabench.linking.conformance.generated import random_corpus
from dcabench.linking.data.workloads.synthetic import open_synthetic
from dcabench.linking.nn.learner import episode_reward
from dcabench.linking.nn.training import Training
from dcabench.registry import load_method
from dcabench.training.session import make_recipe, train
from judging import scored

REFERENCE, TUNED = Runtime(backend="reference"), Runtime(backend="tuned")


def learner_of(name, data, preset=None, **values):
    recipe = make_recipe(name, values, preset, None)
    model = recipe.method.build(data, recipe.settings, 0)
    return recipe.method.learner(model, data, REFERENCE, recipe.training), model


@pytest.mark.slow
def test_global_beats_local_and_local_beats_the_prior(tmp_path):
    """From a scorer that knows nothing, so that it is the training that wins."""
    workload = open_synthetic()
    data = workload.load(Selection(candidates=5, documents=60))
    prior = load_method("prior")
    accuracy = {"prior": scored(prior, prior.build(data, None, 0), data, TUNED)["accuracy"]}
    for name, values in (("local", {}), ("dca", {"hops": 1}), ("deep-ed", {}), ("ment-norm", {})):
        recipe = make_recipe(name, values | {"epochs": 1, "rate": 0.01}, None, None)
        build = recipe.method.build

        def ignorant(*arguments, build=build):
            model = build(*arguments)
            model.weights["mlp_w2"][:] = 0
            return model

        recipe.method.build = ignorant
        stored = train(recipe, workload, Selection(candidates=5, documents=100), tmp_path / name)
        model = stored.model(recipe.method, data, recipe.settings)
        accuracy[name] = scored(recipe.method, model, data, TUNED)["accuracy"]
    assert accuracy["local"] > accuracy["prior"] + 0.05
    assert (
        min(accuracy["dca"], accuracy["deep-ed"], accuracy["ment-norm"]) > accuracy["local"] + 0.03
    )


@settings(max_examples=25)
@given(
    counts=st.lists(st.integers(1, 9), min_size=1, max_size=12),
    seed=st.integers(0, 99),
    attention=st.sampled_from(["hard", "soft", "average"]),
    hops=st.sampled_from([2, 1, 0]),
    limit=st.sampled_from([None, 0, 2]),
)
def test_replaying_its_own_choices_gives_dca_its_own_scores(counts, seed, attention, hops, limit):
    data, method = random_corpus(counts, seed), load_method("dca")
    chosen = method.settings(attention=attention, hops=hops, history_limit=limit)
    backend = method.load(method.build(data, chosen, 0), data, REFERENCE)
    (document,) = data.documents
    choices, scores, _ = backend.infer(document)
    replayed = backend.replay(document, choices)["scores"].numpy()[document.candidates.mask()]
    np.testing.assert_allclose(replayed, scores, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("local", {}),
        ("local", {"local_model": "cnn"}),
        ("dca", {}),
        ("dca", {"loss": "margin", "margin": 10}),
        ("deep-ed", {}),
        ("ment-norm", {}),
        ("rel-norm", {}),
    ],
)
def test_gradients_match_finite_differences(name, values):
    data = random_corpus([3, 5, 2, 4], seed=1, width=8)
    learner, _ = learner_of(name, data, **values)
    backend, (document,) = learner.backend, data.documents
    document = replace(document, priors=document.priors.astype(float))
    for key, table in vars(backend).items():
        if isinstance(table, torch.Tensor):
            setattr(backend, key, table.double())
    backend.kb = replace(backend.kb, entity_vectors=backend.kb.entity_vectors.astype(float))
    backend.weights = {k: v.detach().double().requires_grad_() for k, v in backend.weights.items()}
    generator = torch.Generator().manual_seed(0)
    learner.loss(document, None).backward()
    for key, weight in backend.weights.items():
        step = 1e-7 * torch.randn(weight.shape, generator=generator).double()
        losses = []
        for sign in (1, -1):
            backend.weights[key] = weight + sign * step
            losses.append(learner.loss(document, None).item())
        backend.weights[key] = weight
        expected = float((weight.grad * step).sum())
        assert (losses[0] - losses[1]) / 2 == pytest.approx(expected, rel=1e-3, abs=1e-13), key


@pytest.mark.parametrize("baseline", [True, False])
def test_reinforce_raises_the_reward(baseline):
    data = random_corpus([3, 3, 3, 3], seed=2, width=8)
    (document,) = data.documents
    learner, model = learner_of(
        "dca", data, loss="reinforce", baseline=baseline, rate=0.01, diagonal_boost=10
    )

    def reward(model):
        choices = load_method("dca").load(model, data, TUNED).link(document).choices
        return episode_reward(choices, document.gold)

    assert reward(model) <= -0.5
    for step in range(100):
        learner.step([document], step, 0, 0)
    assert reward(learner.model()) >= -0.25


def test_the_papers_preset_limits_the_scorers_norm():
    data = random_corpus([3, 4])
    learner, model = learner_of("dca", data, "paper")
    assert np.linalg.norm(model.weights["mlp_w1"]) > 4
    learner.step(data.documents, 0, 0, 0)
    assert np.linalg.norm(learner.model().weights["mlp_w1"]) == pytest.approx(4, rel=1e-5)


@pytest.mark.parametrize("name", ["dca", "ment-norm"])
def test_dropout_follows_the_seed(name):
    data = random_corpus([3, 4, 5])
    losses = [
        learner_of(name, data, dropout=0.5)[0].step(data.documents, seed, 0, 0)
        for seed in (0, 0, 1)
    ]
    assert losses[0] == losses[1] != losses[2]


def test_a_document_without_gold_changes_nothing():
    data = random_corpus([3, 0, 4])
    document = replace(data.documents[0], gold=np.array([-1, -1, -2], np.int32))
    learner, model = learner_of("dca", data)
    assert learner.step([document], 0, 0, 0) == 0
    np.testing.assert_equal(learner.model().weights, model.weights)


def test_rate_schedules():
    assert Training(rate=1).rate_at(0.75, 0.99) == 0.25
    threshold = Training(rate=1, schedule="threshold", late_rate=0.1)
    assert [threshold.rate_at(0.5, best) for best in (0.92, 0.93)] == [1, 0.1]
