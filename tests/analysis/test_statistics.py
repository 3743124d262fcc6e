import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dcabench.core.statistics import (
    Estimate,
    estimate,
    ratio,
    seconds_per_call,
    seconds_per_doc,
)
from made_up_runs import make_record

times = st.lists(st.floats(1e-6, 1e3), min_size=2, max_size=6)


def test_in_the_oldest_records_each_process_counts_once_by_its_median():
    record = make_record(seconds=[(1, 2, 900), (8,)], time_definition="median")
    assert seconds_per_doc(record).value == pytest.approx(4)
    assert seconds_per_call(record) == pytest.approx([2, 6])


def test_one_process_has_no_interval_however_many_samples():
    assert seconds_per_doc(make_record(seconds=[(1, 2, 3)])) == Estimate(2)
    assert ratio([4.0], [1.0, 4.0]) == Estimate(pytest.approx(2))


def test_a_failed_point_has_no_time_even_with_samples():
    record = make_record(status="error")
    assert seconds_per_doc(record) is None
    assert seconds_per_call(record) == []


def test_intervals_agree_with_scipy():
    a, b = [1.0, 1.3, 1.1], [2.0, 2.9, 2.2, 4.0]
    one, two = estimate(a), ratio(a, b)
    student = stats.ttest_1samp(np.log(a), 0).confidence_interval()
    welch = stats.ttest_ind(np.log(a), np.log(b), equal_var=False).confidence_interval()
    assert [one.low, one.high, two.low, two.high] == pytest.approx(np.exp([*student, *welch]))


@pytest.mark.parametrize(("processes", "samples"), [(3, 1), (3, 3), (5, 2)])
def test_coverage_is_95_percent_when_processes_differ(processes, samples):
    random, hits, trials = np.random.default_rng(1), 0, 2000
    for _ in range(trials):
        logs = random.normal(0, 0.1, (processes, 1)) + random.normal(0, 0.02, (processes, samples))
        found = seconds_per_doc(make_record(seconds=0.01 * np.exp(logs)))
        hits += found.low <= 0.01 <= found.high
    assert 0.935 < hits / trials < 0.965  # three standard errors


def test_equal_methods_rarely_differ_even_with_unequal_noise():
    random = np.random.default_rng(2)
    found = [ratio(random.lognormal(0, 0.2, 4), random.lognormal(0, 0.05, 3)) for _ in range(2000)]
    assert 0.93 < np.mean([r.low <= 1 <= r.high for r in found]) < 0.975


@given(times, times)
def test_a_ratio_turned_over_is_its_reciprocal(a, b):
    there, back = ratio(a, b), ratio(b, a)
    assert 0 < there.low <= there.value <= there.high < math.inf
    assert there.value == pytest.approx(estimate(a).value / estimate(b).value)
    assert there.low * back.high == pytest.approx(1)
