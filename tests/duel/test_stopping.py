import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcabench.duels.stopping import (
    FEWEST,
    LOOKS,
    PassTimes,
    is_settled,
    paired_ratio,
    pass_times,
    verdict,
)


def duels(factor, spread, shared=0.25):
    """Heavy-tailed noise for each pair of processes, and some luck that a whole duel shares."""
    random = np.random.default_rng(0)
    for _ in range(400):
        pairs, luck = [], random.normal(0, min(shared * spread, 0.005))
        while not is_settled(pairs, 3, out_of_time=False):
            pairs.append(PassTimes(1, factor * np.exp(luck + spread * random.standard_t(5))))
        change = paired_ratio(pairs, len(LOOKS))
        yield verdict(change, 3), len(pairs), change.low <= factor * np.exp(luck) <= change.high


@pytest.mark.parametrize("spread", [0.005, 0.015, 0.05])
def test_unchanged_code_raises_no_alarm_and_stopping_early_keeps_the_coverage(spread):
    verdicts, _, covered = zip(*duels(1, spread), strict=True)
    assert verdicts.count("regression") <= (0 if spread < 0.02 else 4)
    assert np.mean(covered) >= 0.95


@pytest.mark.parametrize(("factor", "expected"), [(1.05, "regression"), (1 / 1.05, "improvement")])
def test_five_percent_is_found_soon(factor, expected):
    verdicts, pairs, _ = zip(*duels(factor, 0.015), strict=True)
    assert verdicts.count(expected) >= 19 / 20 * len(verdicts)
    assert np.median(pairs) <= LOOKS[1]


def test_the_error_rates_hold_at_the_edges_where_pairs_are_independent():
    assert sum(found == "same" for found, _, _ in duels(1.03, 0.01, shared=0)) <= 10
    assert sum(found == "regression" for found, _, _ in duels(1.015, 0.01, shared=0)) <= 10


def test_one_disturbed_pair_hides_nothing():
    pairs = [PassTimes(1, new) for new in (1.04, 1.05, 1.06, 1.05, 0.7, 1.045, 1.055, 1.05)]
    assert verdict(paired_ratio(pairs, len(LOOKS)), 3) == "regression"


def test_running_out_of_time_ends_it_without_a_guess():
    pairs = [PassTimes(1, new) for new in (0.8, 1.1, 1.5)]
    assert not is_settled(pairs[: FEWEST - 1], 3, out_of_time=True)
    assert is_settled(pairs, 3, out_of_time=True)
    assert verdict(paired_ratio(pairs, len(LOOKS)), 3) == "unclear"


@given(st.integers(0, 1000), st.floats(0.5, 2))
def test_drift_order_and_interruptions_do_not_reach_the_ratio(seed, factor):
    random = np.random.default_rng(seed)
    seconds = random.lognormal(-7, 1, (9, 2, 4, 1)) * [1, factor]
    seconds[:, 0, :, 0] *= 1.3  # whichever goes first
    seconds[:, 1, :, 1] *= 1.3
    seconds[random.integers(9), 0, :, 1] *= 50
    times = pass_times(seconds)
    assert times.new / times.old == pytest.approx(factor)


def test_each_call_counts_by_its_time():
    seconds = np.broadcast_to([[1.0, 1.0], [1.0, 1.0], [8.0, 10.0]], (3, 2, 3, 2))
    assert pass_times(seconds) == pytest.approx((10, 12))
