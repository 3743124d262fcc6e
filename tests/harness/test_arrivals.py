"""The queue of arrivals, on a made-up clock."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import kstest

from dcabench.measure.load import arrivals
from dcabench.measure.load.arrivals import ANSWERED, ARRIVED, FREED, PLACE, STARTED, Queue
from dcabench.measure.load.offer import shortages


class MadeUpClock:
    def __init__(self, oversleep_s=0.0):
        self.time, self.oversleep_s = 0.0, oversleep_s

    def now(self):
        return self.time

    def sleep(self, seconds):
        self.time += seconds + self.oversleep_s


@pytest.fixture
def serve(tmp_path):
    """One worker's log, watched as the parent does. `cost` gives each call's seconds by number."""

    def run(rate, count, cost=lambda number: 0.01, seed=0, oversleep_s=0.0):
        queue = Queue.create(tmp_path / "queue", arrivals.schedule(rate, count, 1, seed))
        clock = MadeUpClock(oversleep_s)

        def call():
            clock.time += cost(len(queue.taken) - 1)

        def watch(*_):
            if queue.is_swamped(clock.time, rate, 1):
                queue.close()

        queue.serve([call], watch, 0, clock)
        return queue.taken.copy()

    return run


@settings(max_examples=30)
@given(st.floats(0.01, 1e5), st.integers(1, 20), st.integers(1, 20), st.integers(0, 2**32 - 1))
def test_a_schedule_has_its_rate_and_whole_passes(rate, passes, documents, seed):
    log = arrivals.schedule(rate, passes * documents, documents, seed)
    assert (np.diff(log[:, ARRIVED], prepend=0) > 0).all()
    assert log[-1, ARRIVED] == pytest.approx(len(log) / rate)
    assert (np.sort(log[:, PLACE].reshape(passes, documents)) == np.arange(documents)).all()


def test_arrivals_are_poisson():
    times = arrivals.schedule(50, 20_000, 10, seed=0)[:, ARRIVED]
    assert kstest(np.diff(times), "expon", args=(0, 1 / 50)).pvalue > 0.5
    each_second = np.bincount(times.astype(int))[:-1]
    assert each_second.var() == pytest.approx(50, rel=0.2)


@pytest.mark.parametrize("seed", range(10))
def test_a_fixed_cost_has_the_latency_of_queueing_theory(serve, seed):
    log = serve(50, 1500, seed=seed)
    assert arrivals.latencies_s(log).mean() == pytest.approx(0.015, rel=0.06)
    assert not arrivals.is_overloaded(log, 1)
    assert arrivals.throughput(log, overloaded=False) == pytest.approx(50, rel=0.01)
    assert not list(shortages(log, 0))


def test_a_pause_delays_all_that_arrive_during_it_and_is_no_overload(serve):
    log = serve(100, 1000, lambda number: 3 if number == 100 else 0.001)
    assert len(log) == 1000
    assert not arrivals.is_overloaded(log, 1)
    assert (arrivals.latencies_s(log) > 1).sum() > 150  # a closed loop would see one


@pytest.mark.parametrize(("rate", "most_s"), [(101, 11), (120, 13), (200, 5), (10_000, 2.1)])
def test_an_overload_ends_soon_and_gives_the_ceiling(serve, rate, most_s):
    log = serve(rate, 10 * rate)
    assert len(log) < 10 * rate or arrivals.is_overloaded(log, 1)
    assert log[-1, ANSWERED] < most_s
    assert arrivals.throughput(log, overloaded=True) == pytest.approx(100)


@pytest.mark.parametrize(("rate", "cost_s", "count"), [(90, 0.01, 900), (0.8, 1, 200)])
def test_a_long_queue_that_settles_is_no_overload(serve, rate, cost_s, count):
    for seed in range(10):
        log = serve(rate, count, lambda _: cost_s, seed)
        assert len(log) == count
        assert not arrivals.is_overloaded(log, 1)


def test_a_queue_inside_a_service_is_an_overload_too(serve):
    log = serve(110, 1100)
    log[:, arrivals.TAKEN], log[:, STARTED] = 0, log[:, ARRIVED]  # a connection was always free
    assert arrivals.is_overloaded(log, workers=256)


def test_a_late_generator_counts_in_the_latency_and_is_reported(serve):
    log = serve(10, 300, oversleep_s=0.02)
    assert arrivals.latencies_s(log).mean() > 0.025
    (said,) = shortages(log, 0)
    assert "the generator" in said
    assert "waited for one 50%" in next(shortages(serve(10, 300), starved_s=1.5))


def test_the_oldest_unanswered_call_is_found(tmp_path):
    queue = Queue.create(tmp_path / "queue", arrivals.schedule(10, 5, 1, 0))
    assert queue.longest_call_s(1) == 0
    queue.serve([lambda: None], lambda *_: None, 0, MadeUpClock())
    queue.taken[2, [ANSWERED, FREED]] = 0
    assert queue.longest_call_s(9) == queue.longest_call_s(9) == 9 - queue.taken[2, STARTED]


@pytest.mark.parametrize(("rate", "count"), [(1, 231), (10, 693), (640, 6468)])
def test_a_point_has_whole_passes_and_enough_for_a_p99(rate, count):
    assert arrivals.NORMAL.arrivals(rate, documents=231) == count
