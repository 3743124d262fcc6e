from functools import partial

import pytest

from dcabench.meters.timing import Effort, Timer, measure_time
from dcabench.meters.tree import ProcessTree

EFFORT = Effort(warmup_s=0.05, sample_s=0.04, samples=3, budget_s=0.12)


class Device:
    """Work takes time only when it is waited for, and the very first call is slow."""

    def __init__(self):
        self.now, self.queued = 0.0, 0.0

    def submit(self, seconds):
        self.queued += seconds if self.now else 5.0

    def synchronize(self):
        self.now, self.queued = self.now + self.queued, 0.0

    def measure(self, *costs):
        calls = [partial(self.submit, cost) for cost in costs]
        timer = Timer(calls, self.synchronize, ProcessTree(), lambda: self.now)
        return measure_time(timer, 0, EFFORT, 0).timing


def test_short_calls_are_looped_and_the_first_call_is_left_out():
    timing = Device().measure(0.002, 0.001)
    assert timing.loops == 14
    assert timing.samples_s == [pytest.approx([0.002, 0.001])] * 3
    assert timing.warmup_s > 5
    assert timing.first_pass_s == pytest.approx(5.001)


def test_a_slow_pass_is_sampled_once():
    timing = Device().measure(2.0, 1.0)
    assert (timing.loops, timing.samples_s) == (1, [[2.0, 1.0]])


def test_a_long_first_pass_is_not_made_again():
    device = Device()
    timing = device.measure(4.0, *[1.0] * 20)
    assert (timing.samples_s, timing.first_pass_s) == ([[4.0, *[1.0] * 20]], 25)
    assert device.now == 25 + 4 + 1  # only the cold calls are repeated
