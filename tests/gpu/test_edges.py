"""Inputs chosen to reach each branch and loop of the kernels, small enough for the interpreter."""

from dataclasses import replace

import numpy as np
import pytest

from dcabench.core import stages
from dcabench.linking.features.ragged import Ragged
from gpu.support import NAMES, check_batch, corpus, loaded

RAGGED = [[3, 0, 17], [], [50, 1, 33, 70], [2]]
PROPAGATING = ["deep-ed", "ment-norm", "rel-norm"]


def with_lists(data, **lists):
    changes = {name: Ragged.from_lists(rows) for name, rows in lists.items()}
    return replace(data, documents=[replace(data.documents[0], **changes)])


@pytest.mark.parametrize("name", NAMES)
def test_a_ragged_batch(name, device):
    values = {"iterations": 2} if name in PROPAGATING else {}
    check_batch(name, corpus(RAGGED), device, **values)


@pytest.mark.parametrize("limit", [None, 2])
def test_sets_larger_than_a_block(limit, device, monkeypatch):
    if loaded("prior", corpus([[1]]), device).fused:
        monkeypatch.setattr("dcabench.dca.gpu.fused._BLOCK", 32)
        monkeypatch.setattr("dcabench.dca.gpu.fused._MOST_TILES", 1)
    data = corpus([[2] * 6], seed=3)
    data.documents[0].candidates.ids[8:10] = data.documents[0].candidates.ids[:2]  # a recurrence
    check_batch("dca", data, device, history_limit=limit, history_top_k=2)


def test_contexts_that_are_long_empty_or_tied(device):
    contexts = [list(range(1, 300)), [], [7] * 30, [7, 8] * 20, [5, 6]]
    data = with_lists(corpus([[3] * 5]), context=contexts)
    check_batch("local", data, device, context_top_k=5)
    check_batch("deep-ed", data, device, iterations=0)


@pytest.mark.parametrize("name", ["dca", "ment-norm"])
def test_a_batch_without_any_word(name, device):
    none = [[], []]
    data = with_lists(corpus([[2, 3]]), context=none, left=none, inside=none, right=none)
    check_batch(
        name, data, device, **({"local_model": "cnn"} if name == "dca" else {"iterations": 1})
    )


def test_the_ties_that_an_unknown_candidate_makes(device):
    data = corpus([[2] * 3])
    data.documents[0].candidates.ids[::2] = 0
    check_batch("dca", data, device, context_top_k=40, neighbour_top_k=60)


def test_of_equally_relevant_items_the_lowest_ids_win(device, monkeypatch):
    """At width 1, with candidates +1 and -1, the words +1 and -1 all tie but score differently."""
    if loaded("prior", corpus([[1]]), device).fused:
        monkeypatch.setattr("dcabench.dca.gpu.fused._BLOCK", 32)
    data = corpus([[2] * 3], width=1)
    data.kb.entity_vectors[1:] = np.resize([1, -1], (59, 1))
    data.documents[0].candidates.ids[:] = np.arange(1, 7)
    words = np.random.default_rng(0).integers(1, 20, 140).tolist()  # repeats, over two blocks
    data = with_lists(data, context=[words, words[:20], words[:8]])
    check_batch("dca", data, device, context_top_k=7, history_top_k=1, neighbour_top_k=9)


@pytest.mark.parametrize("name", ["local", "dca"])
def test_of_equal_candidates_the_first_wins(name, device):
    data = corpus([[5, 35, 9, 14, 3]], seed=2, width=37)
    kb, (document,) = data.kb, data.documents
    kb.entity_vectors[:] = kb.entity_vectors[1].copy()
    document.priors[:], document.candidate_types[:] = 0.1, 0
    assert not loaded(name, data, device).link(document).choices.any()


@pytest.mark.parametrize("budget", [1, 30_000])
def test_a_table_that_does_not_fit_is_recomputed(budget, device):
    data, values = corpus([[30, 40, 35, 45]]), {"iterations": 2, "context_top_k": 99}
    check_batch("rel-norm", data, device, budget, **values)


@pytest.mark.parametrize("budget", [None, 1, 40_000])
def test_deep_ed_shares_lists_that_recur(budget, device):
    data = corpus([[30, 2, 45, 2, 1, 40, 40]])
    orders = [[2, 0, 1, 2, 5, 3, 0, 2, 6, 1], [4, 4], [1, 3, 0]]
    documents = [data.documents[0].select(np.array(order)) for order in orders]
    contexts = Ragged.from_lists([[word, word + 1] for word in range(1, 21, 2)])
    documents[0] = replace(documents[0], context=contexts)  # twins then differ in their beliefs
    check_batch("deep-ed", replace(data, documents=documents), device, budget, iterations=2)


def test_one_mention_alone_keeps_its_local_scores_for_probabilities(device):
    data = corpus([[4], [2, 3]])
    check_batch("ment-norm", data, device, pad_entity=False, beliefs="probability", iterations=1)


def test_pruning_pieces_and_orders(device):
    check_batch("dca", corpus([[9, 2, 7], [8]]), device, prune=5, piece_length=2, order="size")


@pytest.mark.parametrize(
    ("name", "values", "names"),
    [
        ("dca", {}, {"local scores", "history", "scorer"}),
        ("deep-ed", {"iterations": 1}, {"local scores", "pair table", "messages", "scorer"}),
    ],
)
def test_a_call_marks_its_stages_and_leaves_nothing_behind(name, values, names, device):
    data = corpus([[2, 3], [4, 1]])
    backend = loaded(name, data, device, **values)
    with stages.recording() as seconds:
        first = backend.link(data.documents[0])
    assert set(seconds) == names
    scores = first.scores.copy()
    backend.link(data.documents[1])
    np.testing.assert_array_equal(first.scores, scores)
    np.testing.assert_array_equal(backend.link(data.documents[0]).scores, scores)
