import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcabench.coref.data.conll import read_conll
from dcabench.coref.scoring import count, metrics

partitions = st.dictionaries(st.integers(0, 11), st.integers(0, 4))


def groups(entities):
    return [{m for m in entities if entities[m] == one} for one in set(entities.values())]


def test_official_cases(scorer_cases):
    def read(name):
        ((_, text),) = read_conll(scorer_cases / "cases" / name)
        return {span[:2]: span.entity for span in text.spans}

    cases = json.loads((scorer_cases / "expected.json").read_text())
    assert len(cases) == 36
    names = {"muc": "muc", "bcub": "b_cubed", "ceafe": "ceaf_e"}
    sides = ("recall", "precision")
    for name, case in cases.items():
        counts = count(read(case["key"]), read(case["response"]))
        expected = [case[m][f"{s}_{part}"] for m in names for s in sides for part in ("num", "den")]
        assert counts == pytest.approx(expected, abs=1e-9), name
        found = metrics(np.array(counts))
        for (theirs, ours), side in itertools.product(names.items(), sides):
            assert found[f"{ours}_{side}"] == pytest.approx(case[theirs][side], abs=1e-9), name


def test_by_hand():
    """{a b c} {d} against {a b} {c d}."""
    counts = count({"a": 0, "b": 0, "c": 0, "d": 1}, {"a": 5, "b": 5, "c": 6, "d": 6})
    assert counts == pytest.approx([1, 2, 1, 2, 8 / 3, 4, 3, 4, 22 / 15, 2, 22 / 15, 2])
    found = metrics(np.array(counts))
    assert next(iter(found)) == "conll_f1"
    assert found["conll_f1"] == pytest.approx((1 / 2 + 12 / 17 + 11 / 15) / 3)


@given(partitions, partitions)
def test_ceaf_finds_the_best_alignment(key, response):
    few, many = sorted((groups(key), groups(response)), key=len)
    best = max(
        sum(2 * len(a & b) / (len(a) + len(b)) for a, b in zip(few, chosen, strict=True))
        for chosen in itertools.permutations(many, len(few))
    )
    assert count(key, response)[8] == pytest.approx(best)


@given(partitions, partitions)
def test_precision_is_recall_with_the_sides_swapped(key, response):
    ours, theirs = (np.reshape(count(*p), (3, 2, 2)) for p in ((key, response), (response, key)))
    np.testing.assert_allclose(ours, theirs[:, ::-1])


def test_metrics_take_many_sums_at_once_and_zero_over_zero_is_zero():
    sums = np.array([count({1: 0, 2: 0}, {1: 3, 2: 3}), count({1: 0}, {1: 0}), count({}, {})])
    assert metrics(sums)["conll_f1"] == pytest.approx([1, 2 / 3, 0])
