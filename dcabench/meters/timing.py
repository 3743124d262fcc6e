"""Wall time of each call, and processor time of a pass, within one process."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean, median_low
from typing import NamedTuple

from dcabench.core.records import Timing
from dcabench.meters.tree import ProcessTree


@dataclass(frozen=True, slots=True, kw_only=True)
class Effort:
    """How long one process measures."""

    warmup_s: float
    sample_s: float  # passes are looped until a sample lasts this long
    samples: int  # at most; one is always taken
    budget_s: float  # no sample starts after this


NORMAL = Effort(warmup_s=0.05, sample_s=0.04, samples=3, budget_s=0.12)
QUICK = Effort(warmup_s=0.02, sample_s=0.02, samples=1, budget_s=0)
_LONG_CALL_S = 2
_LONG_PASS_S = 0.12


class Usage(NamedTuple):
    wall_s: float
    own_s: float  # processor time of this process,
    cpu_s: float  # and of its whole tree


class UsageMeter:
    """Counts from when it is made. Looking at the other processes falls outside that span."""

    def __init__(self, tree: ProcessTree) -> None:
        self._tree, self._others = tree, tree.others_cpu_s()
        self._wall, self._own = time.perf_counter(), time.process_time()

    def read(self) -> Usage:
        own, wall = time.process_time() - self._own, time.perf_counter() - self._wall
        return Usage(wall, own, own + max(0, self._tree.others_cpu_s() - self._others))


@dataclass(frozen=True, slots=True)
class Timer:
    """Times the calls of one loaded method."""

    calls: Sequence[Callable[[], object]]
    synchronize: Callable[[], None]
    tree: ProcessTree
    clock: Callable[[], float] = time.perf_counter

    def call(self, place: int) -> float:
        call, synchronize, clock = self.calls[place], self.synchronize, self.clock
        synchronize()
        start = clock()
        call()
        synchronize()
        return clock() - start

    def whole_pass(self) -> list[float]:
        return [self.call(place) for place in range(len(self.calls))]


@dataclass(frozen=True, slots=True, kw_only=True)
class Timed:
    timing: Timing
    usage: Usage  # while the samples were taken
    calls_s: list[float]  # every call of the samples
    repeats: list[tuple[float, float]]  # a call's seconds at first and later, in the order made


def measure_time(timer: Timer, largest: int, effort: Effort, load_s: float) -> Timed:
    """Make a first pass, from the costliest call on, then warm up and take samples."""
    places = range(len(timer.calls))
    first = {largest: timer.call(largest)}
    # The allocator only reuses large blocks after it has freed one.
    warmup_s = timer.call(largest) if first[largest] < _LONG_CALL_S else 0.0
    rest, spent = (place for place in places if place != largest), 0.0
    while spent < effort.warmup_s and (place := next(rest, None)) is not None:
        first[place] = timer.call(place)
        spent += first[place]
    cold, meter = list(first), UsageMeter(timer.tree)
    warm = {place: timer.call(place) for place in rest}
    first |= warm

    if len(warm) > 2 and median_low(warm.values()) * len(warm) >= _LONG_PASS_S:
        # One pass is all that there is time for, and most of this one was warm already.
        again = {place: timer.call(place) for place in cold}
        warmup_s += sum(first[place] for place in cold)
        whole = warm | again
        loops, passes = 1, [[whole[place] for place in places]]
    else:
        loops, spent = (1, 0) if min(first.values()) >= _LONG_PASS_S else _warm_up(timer, effort)
        warmup_s += sum(first.values()) + spent
        meter = UsageMeter(timer.tree)
        passes = _sample(timer, loops, effort)
        again = {place: min(one[place] for one in passes) for place in first}
    usage = meter.read()
    samples = [passes[at : at + loops] for at in range(0, len(passes), loops)]
    timing = Timing(
        load_s=load_s,
        warmup_s=warmup_s,
        loops=loops,
        samples_s=[[fmean(times) for times in zip(*sample, strict=True)] for sample in samples],
        first_pass_s=sum(first.values()),
        cpu_s=usage.cpu_s / len(passes),
    )
    return Timed(
        timing=timing,
        usage=usage,
        calls_s=[seconds for one in passes for seconds in one],
        repeats=[(first[place], seconds) for place, seconds in again.items()],
    )


def _warm_up(timer: Timer, effort: Effort) -> tuple[int, float]:
    """The passes that fill a sample, and the seconds that this took."""
    loops, spent = 1, 0.0
    while spent < effort.warmup_s:
        pass_s = 0.0
        for place in range(len(timer.calls)):
            pass_s += timer.call(place)
            if spent + pass_s >= effort.warmup_s:
                break
        else:
            loops = math.ceil(effort.sample_s / max(pass_s, 1e-7))
        spent += max(pass_s, 1e-7)
    return loops, spent


def _sample(timer: Timer, loops: int, effort: Effort) -> list[list[float]]:
    """[pass][call]. Whole passes: a repeated call would find its vectors in the cache."""
    passes: list[list[float]] = []
    start = timer.clock()
    for _ in range(effort.samples):
        passes += [timer.whole_pass() for _ in range(loops)]
        if timer.clock() - start >= effort.budget_s:
            break
    return passes
