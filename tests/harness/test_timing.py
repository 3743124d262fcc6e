"""One worker's timing, on a made-up clock; and the real stopwatch."""

import os
import subprocess
import sys
import time
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcabench.measure.timing.sampler import Sampler
from dcabench.measure.timing.schedule import NORMAL
from dcabench.meters.timing import CallTime, Stopwatch


class Machine:
    """The very first call is slower by `start_s`, and every `period`-th by `pause_s`."""

    def __init__(self, *costs, start_s=5.0, period=1, pause_s=0.0, known=None):
        self.now, self.made, self.cold, self.delay_s = 0.0, [], set(), 0.0
        self.start_s, self.period, self.pause_s = start_s, period, pause_s
        calls = [partial(self.work, place, cost) for place, cost in enumerate(costs)]
        self.sampler = Sampler(calls, self, NORMAL)
        if self.sampler.first_call(0) < NORMAL.slow_call_s:
            self.sampler.first_pass(0, known, brief=True)
        else:
            self.sampler.whole_pass()
        self.sampler.settle()

    def work(self, place, seconds):
        seconds = seconds * (1 + (place in self.cold)) + (0 if self.made else self.start_s)
        self.made.append(place)
        self.cold.discard(place)
        return seconds + self.pause_s * (len(self.made) % self.period == 0)

    def time(self, call):
        seconds = call()
        self.now += seconds + self.delay_s
        return None, CallTime(seconds + self.delay_s, seconds, self.delay_s)

    def timing(self, less_delays=True):
        return self.sampler.samples(0, less_delays=less_delays).timing


@pytest.mark.parametrize("start_s", [5, 50])
def test_short_calls_are_looped_however_slow_the_first_is(start_s):
    machine = Machine(0.002, 0.001, start_s=start_s)
    assert not machine.sampler.long
    for _ in range(3):
        machine.sampler.turn()
    timing = machine.timing()
    assert timing.loops == 4
    assert timing.samples_s == [pytest.approx([0.002, 0.001])] * 3
    assert timing.warmup_s == pytest.approx(machine.now - 3 * 4 * 0.003)
    assert timing.first_pass_s == pytest.approx(start_s + 0.001 + 0.002)


def test_a_turn_is_not_charged_for_the_caches_that_others_emptied():
    machine = Machine(0.002, 0.001, 0.003)
    machine.cold = {0, 1, 2}
    machine.sampler.turn()
    assert machine.timing().samples_s == [pytest.approx([0.002, 0.001, 0.003])]
    assert machine.timing().pause_correction_s == 0


def test_a_pass_in_parts_is_one_sample():
    costs = [0.06, 0.05, 0.04, 0.03, 0.02]
    machine = Machine(*costs)
    machine.made.clear()
    for part in range(2):
        machine.sampler.turn(part, 2)
    assert machine.made == [4, 0, 1, 1, 2, 3, 4]  # each part after the call before it
    assert machine.timing().samples_s == [pytest.approx(costs)]


def test_a_long_first_pass_is_not_made_again():
    machine = Machine(4.0, *[1.0] * 20, start_s=1)
    assert (machine.sampler.long, machine.sampler.slow) == (True, False)
    timing = machine.timing()
    assert (timing.samples_s, timing.first_pass_s) == ([[4.0, *[1.0] * 20]], 25)
    assert machine.now == 25 + 4 + 1  # only the cold calls are repeated


def test_a_slow_call_is_made_twice_and_timed_warm():
    machine = Machine(11.0, 3.0)
    assert (machine.sampler.slow, machine.made) == (True, [0, 0, 1])
    assert (machine.timing().samples_s, machine.timing().first_pass_s) == ([[11, 3]], 19)


def test_a_brief_first_pass_is_not_reported_as_one():
    machine = Machine(*[0.04] * 10, start_s=0, known=[0.04] * 10)
    assert machine.made == [0, 1, 2]
    machine.sampler.turn()
    assert machine.timing().first_pass_s is None


@given(st.integers(5, 150), st.sampled_from([0.02, 0.1, 0.25]), st.sampled_from([1, 7, 10]))
def test_the_time_is_a_plain_loop_s_wherever_in_the_turns_the_pauses_fall(period, pause_s, calls):
    machine = Machine(*[0.001] * calls, start_s=0, period=period, pause_s=pause_s)
    for _ in range(20):
        machine.sampler.turn()
    while machine.sampler.pauses(less_delays=True).heavy:
        machine.sampler.turn()
    timing = machine.timing()
    pass_s = sum(map(sum, timing.samples_s)) / len(timing.samples_s) + timing.pause_correction_s
    assert pass_s / calls == pytest.approx(0.001 + pause_s / period, rel=0.15)


def test_delays_are_left_out_only_when_asked():
    machine = Machine(0.02, 0.01)
    machine.delay_s = 0.5
    machine.sampler.turn()
    assert machine.timing().samples_s == [pytest.approx([0.02, 0.01])]
    assert machine.timing().delay_s == 1
    assert machine.timing(less_delays=False).samples_s == [pytest.approx([0.52, 0.51])]


def compute(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass


def test_the_stopwatch_waits_for_the_device_and_counts_a_sleep_as_the_method_s():
    queued = []
    watch = Stopwatch(lambda: time.sleep(queued.pop() if queued else 0))
    _, taken = watch.time(lambda: queued.append(0.05))
    assert taken.wall_s - taken.delay_s >= 0.049


@pytest.mark.skipif(not os.access("/proc/thread-self/schedstat", os.R_OK), reason="needs Linux")
def test_the_stopwatch_knows_what_another_program_took():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    rival = "print(flush=True)\nwhile True: pass"
    with subprocess.Popen([sys.executable, "-c", rival], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            _, taken = Stopwatch(lambda: None).time(partial(compute, 0.1))
        finally:
            process.kill()
            os.sched_setaffinity(0, allowed)
    assert taken.delay_s > 0.02
    assert taken.wall_s - taken.delay_s == pytest.approx(taken.cpu_s, rel=0.25)
