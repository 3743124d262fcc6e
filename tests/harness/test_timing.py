from functools import partial

import pytest

from dcabench.meters.timing import NORMAL, Sampler, Timer
from dcabench.meters.tree import ProcessTree


class Device:
    """Work takes time only when it is waited for. The very first call is slower by `start_s`."""

    def __init__(self, *costs, start_s=5.0):
        self.now, self.queued, self.start_s, self.made, self.cold = 0.0, 0.0, start_s, [], set()
        calls = [partial(self.submit, place, cost) for place, cost in enumerate(costs)]
        timer = Timer(calls, self.synchronize, ProcessTree(), lambda: self.now)
        self.sampler = Sampler(timer, 0, NORMAL)
        self.sampler.first_pass()

    def submit(self, place, seconds):
        self.queued += seconds * (1 + (place in self.cold)) + (0 if self.made else self.start_s)
        self.made.append(place)
        self.cold.discard(place)

    def synchronize(self):
        self.now, self.queued = self.now + self.queued, 0.0

    @property
    def timing(self):
        return self.sampler.timed(0).timing


@pytest.mark.parametrize("start_s", [5, 50])
def test_short_calls_are_looped_however_slow_the_first_is(start_s):
    device = Device(0.002, 0.001, start_s=start_s)
    assert not device.sampler.long
    for _ in range(3):
        device.sampler.turn()
    timing = device.timing
    assert timing.loops == 4
    assert timing.samples_s == [pytest.approx([0.002, 0.001])] * 3
    assert timing.warmup_s == pytest.approx(device.now - 3 * 4 * 0.003)
    assert timing.first_pass_s == pytest.approx(start_s + 0.003)


def test_a_turn_is_not_charged_for_the_caches_that_others_emptied():
    device = Device(0.002, 0.001, 0.003)
    device.cold = {0, 1, 2}
    device.sampler.turn()
    assert device.timing.samples_s == [pytest.approx([0.002, 0.001, 0.003])]


def test_a_pass_in_parts_is_one_sample():
    costs = [0.06, 0.05, 0.04, 0.03, 0.02]
    device = Device(*costs)
    device.made.clear()
    for part in range(2):
        device.sampler.turn(part, 2)
    assert device.made == [4, 0, 1, 1, 2, 3, 4]  # each part after the call before it
    assert device.timing.samples_s == [pytest.approx(costs)]


def test_a_long_first_pass_is_not_made_again():
    device = Device(4.0, *[1.0] * 20, start_s=1)
    assert (device.sampler.long, device.sampler.slow) == (True, False)
    assert (device.timing.samples_s, device.timing.first_pass_s) == ([[4.0, *[1.0] * 20]], 25)
    assert device.now == 25 + 4 + 1  # only the cold calls are repeated


def test_a_slow_call_is_made_twice_and_timed_warm():
    device = Device(11.0, 3.0)
    assert (device.sampler.slow, device.made) == (True, [0, 0, 1])
    assert (device.timing.samples_s, device.timing.first_pass_s) == ([[11, 3]], 19)
