from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench.core.errors import WrongAnswerError
from dcabench.core.interfaces import Runtime, Selection
from dcabench.kernels import thread_pool
from dcabench.linking.agreement import check_agreement, probe_document
from dcabench.linking.conformance.generated import SHAPES, random_corpus
from dcabench.linking.data.workloads.synthetic import open_synthetic
from dcabench.linking.features.documents import NO_CHOICE
from dcabench.linking.features.ragged import Ragged
from dcabench.registry import load_method

TUNED, REFERENCE = Runtime(backend="tuned"), Runtime(backend="reference")
TOP_K = st.sampled_from([1, 2, 7, 50])
ARRANGEMENT = {
    "prune": st.sampled_from([None, None, 1, 6]),
    "piece_length": st.sampled_from([None, None, 1, 7]),
}
LOCAL = ARRANGEMENT | {"context_top_k": TOP_K, "local_model": st.sampled_from(["attention", "cnn"])}
PROPAGATION = ARRANGEMENT | {
    "context_top_k": TOP_K,
    "iterations": st.integers(0, 10),
    "damping": st.sampled_from([0.3, 0.5, 1.0]),
    "beliefs": st.sampled_from(["log", "probability"]),
}
RELATIONS = PROPAGATION | {"pad_entity": st.booleans(), "relations": st.integers(1, 4)}
SETTINGS = {
    "prior": {},
    "local": LOCAL | {"use_prior": st.booleans()},
    "dca": LOCAL
    | {
        "hops": st.sampled_from([2, 2, 1, 0]),
        "attention": st.sampled_from(["hard", "soft", "average"]),
        "history_top_k": TOP_K,
        "neighbour_top_k": TOP_K,
        "neighbours_per_entity": st.sampled_from([100, 3, 0]),
        "history_limit": st.sampled_from([None, None, 0, 1, 5]),
        "order": st.sampled_from(["offset", "size", "random"]),
    },
    "deep-ed": PROPAGATION,
    "ment-norm": RELATIONS,
    "rel-norm": RELATIONS,
}


def built(name, data, **values):
    method = load_method(name)
    return method, method.build(data, method.settings(**values), 0)


@pytest.mark.parametrize("name", SETTINGS)
@settings(max_examples=60)
@given(
    draw=st.data(),
    counts=st.integers(0, 30).flatmap(
        lambda n: st.lists(st.integers(0, 19), min_size=n, max_size=n)
    ),
    width=st.sampled_from([3, 8, 16, 37]),
    seed=st.integers(0, 99),
)
def test_tuned_matches_reference_on_ragged_input(name, draw, counts, width, seed):
    data = random_corpus(counts, seed, width)
    method, model = built(name, data, **draw.draw(st.fixed_dictionaries(SETTINGS[name])))
    method.check_backend(model, data, TUNED)
    choices = method.load(model, data, TUNED).link(data.documents[0]).choices
    assert [choice == NO_CHOICE for choice in choices] == [count == 0 for count in counts]


@pytest.mark.parametrize("name", SETTINGS)
def test_threads_and_batches_change_no_answer(name, monkeypatch):
    monkeypatch.setattr(thread_pool, "_WORTH_A_THREAD", 1)
    data = open_synthetic().load(Selection(candidates=9, documents=5))
    method, model = built(name, data)
    alone = method.load(model, data, TUNED)(data.documents)
    threaded = method.load(model, data, replace(TUNED, threads=3))
    for predictions in (threaded(data.documents), map(threaded.link, data.documents)):
        for one, other in zip(alone, predictions, strict=True):
            np.testing.assert_allclose(other.scores, one.scores, atol=1e-4)


@pytest.mark.parametrize("runtime", [REFERENCE, TUNED])
@pytest.mark.parametrize("name", SETTINGS)
def test_a_mention_without_candidates_changes_no_score(name, runtime):
    data = random_corpus([4, 0, 2, 0, 5])
    method, model = built(name, data)
    backend, (document,) = method.load(model, data, runtime), data.documents
    without = document.select(np.array([0, 2, 4]))
    np.testing.assert_array_equal(backend.link(document).scores, backend.link(without).scores)


@pytest.mark.parametrize("runtime", [REFERENCE, TUNED])
def test_deep_ed_averages_a_context_whose_words_all_tie(runtime):
    data = random_corpus([3])
    document = replace(data.documents[0], context=Ragged.from_lists([[7] * 30]))
    method, model = built("deep-ed", data)
    local = method.load(model, data, runtime).link(document).terms["local_scores"]
    candidates = data.kb.entity_vectors[document.candidates.ids]
    expected = candidates @ (data.kb.word_vectors[7] * model.weights["w_local_score"])
    np.testing.assert_allclose(local, expected, atol=1e-5)


@pytest.mark.parametrize("name", ["local", "dca", "ment-norm"])
def test_backends_break_alike_the_ties_that_an_unknown_candidate_makes(name):
    data = random_corpus([2] * 12)
    data.documents[0].candidates.ids[::2] = 0  # half of all items now tie at 0, across the cut
    values = {"neighbour_top_k": 150} if name == "dca" else {}
    method, model = built(name, data, context_top_k=40, **values)
    one, other = (method.load(model, data, r).link(data.documents[0]) for r in (TUNED, REFERENCE))
    np.testing.assert_allclose(one.scores, other.scores, atol=1e-4)


class TestTheCheck:
    @pytest.fixture
    def check(self):
        def run(data, change, name="dca"):
            method, model = built(name, data)
            document = data.documents[0]
            prediction = change(method.load(model, data, REFERENCE), document)
            check_agreement(prediction, document, model, lambda m: method.load(m, data, REFERENCE))

        return run

    @pytest.mark.parametrize(
        ("field", "change", "message"),
        [
            ("scores", lambda scores: scores + 0.01, "differ from the reference"),
            ("scores", lambda scores: scores * np.nan, "not finite"),
            ("scores", lambda scores: scores[1:], "one score per candidate"),
            ("choices", lambda choices: choices * 0, "not its best candidate"),
        ],
    )
    def test_catches(self, check, field, change, message):
        def spoil(backend, document):
            prediction = backend.link(document)
            return prediction._replace(**{field: change(getattr(prediction, field))})

        with pytest.raises(WrongAnswerError, match=message):
            check(random_corpus(SHAPES["ragged"]), spoil)

    def test_allows_either_side_of_a_near_tie(self, check):
        data = random_corpus([2, 5, 5])
        method, model = built("dca", data)
        backend, (document,) = method.load(model, data, REFERENCE), data.documents

        def with_prior(log_prior):
            return replace(
                document, priors=np.r_[np.exp(log_prior), document.priors[1:]].astype("f4")
            )

        low, high = -40.0, 40.0  # bisect to the prior at which the first decision flips
        for _ in range(50):
            middle = (low + high) / 2
            low, high = (
                (middle, high) if backend.link(with_prior(middle)).choices[0] else (low, middle)
            )
        one, other = backend.link(with_prior(low)), backend.link(with_prior(high))
        assert np.abs(one.scores - other.scores).max() > 0.05
        check(replace(data, documents=[with_prior(low)]), lambda *_: other)

    def test_cuts_a_long_document_short(self):
        data = open_synthetic().load(Selection(candidates=35, mentions=1000, documents=1))
        assert 1000 < probe_document(data.documents).total_candidates <= 2000
