from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench.core.interfaces import Runtime
from dcabench.core.scoring import metrics
from dcabench.linking.answers import tally
from dcabench.linking.backend import PRUNED, Prediction
from dcabench.linking.conformance.generated import random_corpus
from dcabench.linking.features.documents import MISSED, NO_CHOICE
from dcabench.registry import load_method

BACKENDS = pytest.mark.parametrize("backend", ["reference", "tuned"])


def loaded(name, data, backend, **values):
    method = load_method(name)
    model = method.build(data, method.settings(**values), 0)
    return method.load(model, data, Runtime(backend=backend))


@BACKENDS
@settings(max_examples=20)
@given(counts=st.lists(st.integers(0, 15), min_size=1, max_size=6), seed=st.integers(0, 99))
def test_pruning_keeps_the_best_fits_and_then_the_highest_priors(backend, counts, seed):
    data = random_corpus(counts, seed)
    (document,), kb = data.documents, data.kb
    scores = loaded("local", data, backend, prune=5, prune_by_context=2).link(document).scores
    for t, start in enumerate(document.candidates.offsets[:-1]):
        before = document.words_before[t]
        near = document.context.row(t)[max(0, before - 25) : before + 25]
        context = kb.word_vectors[near].sum(axis=0, dtype=float)
        fits = [np.float32(kb.entity_vectors[e] @ context) for e in document.candidates.row(t)]
        kept = sorted(range(counts[t]), key=lambda a: -fits[a])[:2]
        by_prior = sorted(range(counts[t]), key=lambda a: -document.priors[start + a])
        kept += [a for a in by_prior if a not in kept][:3]
        assert sorted(kept) == list(np.flatnonzero(scores[start : start + counts[t]] != PRUNED))


@BACKENDS
@pytest.mark.parametrize("name", ["dca", "ment-norm"])
def test_pieces_are_linked_as_documents_of_their_own(name, backend):
    data = random_corpus([3, 4, 2, 5, 3])
    (document,), whole = data.documents, loaded(name, data, backend)
    parts = [whole.link(document.select(np.array(rows))) for rows in ([0, 1], [2, 3], [4])]
    cut = loaded(name, data, backend, piece_length=2).link(document)
    np.testing.assert_array_equal(cut.scores, np.concatenate([part.scores for part in parts]))


@BACKENDS
def test_size_order_links_the_fewest_candidates_first(backend):
    data, order = random_corpus([5, 2, 9, 2, 1]), np.array([4, 1, 3, 0, 2])
    (document,) = data.documents
    expected = loaded("dca", data, backend).link(document.select(order))
    found = loaded("dca", data, backend, order="size").link(document)
    np.testing.assert_array_equal(found.choices[order], expected.choices)
    slots = document.candidates.select(order)[1]
    np.testing.assert_array_equal(found.scores[slots], expected.scores)


@BACKENDS
def test_a_history_limit_hides_all_but_the_latest_decisions(backend):
    data = random_corpus([1] * 29 + [6])  # forced decisions, so a part repeats the whole's
    (document,) = data.documents
    limited = loaded("dca", data, backend, history_limit=3).link(document).scores[-6:]
    free = loaded("dca", data, backend)
    expected = free.link(document.select(np.arange(26, 30))).scores[-6:]
    np.testing.assert_allclose(limited, expected, atol=1e-5)
    assert np.abs(limited - free.link(document).scores[-6:]).max() > 0.01


def test_metrics_on_a_worked_example():
    data = random_corpus([2, 2, 0, 2, 2])
    document = replace(data.documents[0], gold=np.array([0, 1, MISSED, NO_CHOICE, 1], np.int32))
    document.candidates.ids[:] = range(1, 9)
    scores = np.array([1, 0, 1, PRUNED, 1, 0, 0, 1], np.float32)
    prediction = Prediction(np.array([0, 0, NO_CHOICE, 0, 1]), scores)
    assert metrics(tally(replace(data, documents=[document]), [prediction])) == pytest.approx(
        {
            "accuracy": 2 / 4,
            "micro_f1": 2 / (3 / 2 + 4 / 2),
            "gold_recall": 2 / 4,
            "unknown_answers": 0,
        }
    )
