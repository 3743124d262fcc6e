"""Wall time of each call, and processor time of a pass, within one process."""

import math
import operator
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, median_low
from typing import NamedTuple

from dcabench.core.records import Timing
from dcabench.meters.tree import ProcessTree


@dataclass(frozen=True, slots=True, kw_only=True)
class Effort:
    """How long one process measures."""

    budget_s: float  # for all its turns; it always takes one sample
    minor_budget_s: float  # the same, for a reference whose tuned backend is measured too
    long_pass_s: float  # from here on, the first pass is the only sample
    slow_call_s: float = 10  # from here on, no call is made more than three times in all
    warmup_s: float = 0.005  # at the start of each turn, to fill the caches again
    sample_s: float = 0.01  # passes are looped until a sample lasts this long
    turn_s: float = 0.25  # a longer pass is spread over several turns


NORMAL = Effort(budget_s=0.3, minor_budget_s=0.07, long_pass_s=5)
QUICK = Effort(budget_s=0.07, minor_budget_s=0.05, long_pass_s=1)
_LONG_CALL_S = 2
_COLD_S = 0.05  # of the first pass, after its first call
_LONGEST_WARMUP_S = 0.1  # a call this long loses little to cold caches
_MOST_KEPT_CALLS = 200  # of a turn, for the percentiles


class Usage(NamedTuple):
    wall_s: float
    own_s: float  # processor time of this process,
    cpu_s: float  # and of its whole tree


class UsageMeter:
    """Measures wall and processor time from its creation, less the time to read other processes."""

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


@dataclass(frozen=True, slots=True, kw_only=True)
class Timed:
    timing: Timing
    usage: Usage  # while the samples were taken
    calls_s: list[float]  # every call of the samples
    repeats: list[tuple[float, float]]  # a call's seconds at first and later, in the order made


class Sampler:
    """One process's measurement: a first pass, then turns, each after a warm-up of its own."""

    def __init__(self, timer: Timer, largest: int, effort: Effort) -> None:
        self._timer, self._largest, self._effort = timer, largest, effort
        self._places = range(len(timer.calls))
        self._first: dict[int, float] = {}  # seconds by place, in the order made
        self._again: dict[int, float] = {}  # the least of later ones
        self._samples: list[list[float]] = []
        self._calls_s: list[float] = []
        self._usage, self._spent_s = Usage(0, 0, 0), 0.0
        self.costs_s: list[float] = []  # of each call, roughly
        self.long = False  # the first pass has given the only sample

    @property
    def slow(self) -> bool:
        return self.long and max(self.costs_s) >= self._effort.slow_call_s

    @property
    def loops(self) -> int:
        return math.ceil(self._effort.sample_s / max(sum(self.costs_s), 1e-7))

    def first_pass(
        self,
        costs_s: list[float] | None = None,
        observe: Callable[[Callable[[], None]], None] = lambda run: run(),
        after_call: Callable[[int], None] = lambda place: None,
    ) -> None:
        """Make every call once, the largest first. `costs_s` are an earlier process's times.

        After a slow first call, `observe` is handed the pass, to take other measurements with it.
        """

        def make(places: Iterable[int]) -> list[float]:
            times = []
            for place in places:
                times.append(self._call(place))
                after_call(place)
            return times

        def sample() -> None:
            meter = UsageMeter(self._timer.tree)
            self.costs_s = make(self._places)
            self._usage = meter.read()

        (seconds,) = make([self._largest])
        if seconds >= self._effort.slow_call_s:
            observe(sample)
        else:
            known = costs_s if costs_s and sum(costs_s) < self._effort.long_pass_s else None
            if seconds < _LONG_CALL_S and not known:
                self._call(self._largest)  # the allocator reuses large blocks once it has freed one
            rest, spent = (place for place in self._places if place != self._largest), 0.0
            while spent < _COLD_S and (place := next(rest, None)) is not None:
                spent += sum(make([place]))
            cold, meter = list(self._first), UsageMeter(self._timer.tree)
            warm = make(rest)
            if len(warm) > 2 and median_low(warm) * len(warm) >= self._effort.long_pass_s:
                times = self._first | dict(zip(cold, make(cold), strict=True))
                self._usage, self.costs_s = meter.read(), [times[at] for at in self._places]
            elif known:
                self.costs_s = known
            elif self._gets_one_sample():
                self.costs_s = [self._again.get(at, self._first[at]) for at in self._places]
            else:  # what the first pass cost may have been compiling
                sample()
        self.long = sum(self.costs_s) >= self._effort.long_pass_s
        if self.long:
            self._samples, self._calls_s = [list(self.costs_s)], list(self.costs_s)
        else:
            self._usage = Usage(0, 0, 0)

    def turn(self, part: int = 0, parts: int = 1) -> None:
        """Time one of a pass's `parts`. All of them, in order, make a sample."""
        count, loops = len(self._places), self.loops
        places = self._places[part * count // parts : (part + 1) * count // parts]
        self._warm_up(places[0])
        meter = UsageMeter(self._timer.tree)
        # Whole passes: a repeated call would find its vectors in the cache.
        passes = [[self._call(place) for place in places] for _ in range(loops)]
        self._usage = Usage(*map(operator.add, self._usage, meter.read()))
        if part == 0:
            self._samples.append([])
        self._samples[-1] += map(fmean, zip(*passes, strict=True))
        for one in passes[: math.ceil(_MOST_KEPT_CALLS / count)]:
            self._calls_s += one

    def timed(self, load_s: float) -> Timed:
        loops = self.loops
        timing = Timing(
            load_s=load_s,
            warmup_s=self._spent_s - loops * sum(map(sum, self._samples)),
            loops=loops,
            samples_s=self._samples,
            first_pass_s=sum(self._first.values()),
            cpu_s=self._usage.cpu_s / (loops * len(self._samples)),
        )
        repeats = [
            (first, self._again[at]) for at, first in self._first.items() if at in self._again
        ]
        return Timed(timing=timing, usage=self._usage, calls_s=self._calls_s, repeats=repeats)

    def _gets_one_sample(self) -> bool:
        """Whether a pass of typical calls fills the budget, so better cost estimates are moot."""
        typical_s = median_low(self._first.values()) * len(self._places)
        whole_s = sum(self._first.values())
        short = whole_s < self._effort.long_pass_s
        return len(self._places) > 2 and typical_s >= self._effort.budget_s and short

    def _call(self, place: int) -> float:
        seconds = self._timer.call(place)
        self._spent_s += seconds
        if place in self._first:
            self._again[place] = min(seconds, self._again.get(place, math.inf))
        else:
            self._first[place] = seconds
        return seconds

    def _warm_up(self, start: int) -> None:
        """Make the calls that would have come before `start`, had no other worker run."""
        places: list[int] = []
        spent = 0.0
        while spent < self._effort.warmup_s:
            place = (start - 1 - len(places)) % len(self._places)
            if self.costs_s[place] > _LONGEST_WARMUP_S:
                break
            places.append(place)
            spent += max(self.costs_s[place], 1e-5)
        for place in reversed(places):
            self._call(place)
