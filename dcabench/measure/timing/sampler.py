"""One worker's timed calls: a first pass, then turns, and the mean time that they come to."""

import math
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from statistics import median_low

import numpy as np
from numpy.typing import NDArray

from dcabench.core import stages
from dcabench.core.counters import CountLog
from dcabench.core.records import Timing
from dcabench.measure.timing.schedule import LONGEST_WARMUP_S, Effort
from dcabench.meters.timing import Stopwatch

OTHER_STAGE = "other"

_PLACE, _PURPOSE, _WALL, _CPU, _DELAY = _COLUMNS = range(5)  # of the log of calls
_FIRST_PASS, _WARM_UP, _TIMED = range(3)  # the purposes
_LONG_CALL_S = 2
_COLD_S = 0.05  # of the first pass, after its first call
_MOST_KEPT_CALLS = 2000  # for the percentiles
# A pause is a call this many times slower than usual, and by this long. Cold caches cost less.
_PAUSE_FACTOR, _LEAST_PAUSE_S = 3, 0.005
PAUSE_SHARE = 0.1  # of the time measured: the most that one pause should weigh


@dataclass(frozen=True, slots=True)
class Pauses:
    seconds: list[float]  # of each
    total_s: float  # of all the calls among which they came

    @property
    def heavy(self) -> bool:
        """Whether one pause more or less would move the mean much."""
        return max(self.seconds, default=0) > PAUSE_SHARE * self.total_s

    @property
    def recurring(self) -> bool:
        """Whether they matter even without the longest, which may have been an accident."""
        return sum(sorted(self.seconds)[:-1]) > PAUSE_SHARE / 2 * self.total_s


@dataclass(frozen=True, slots=True)
class Samples:
    timing: Timing
    calls_s: list[float]  # single timed calls
    pauses: Pauses


class Sampler:
    def __init__(
        self,
        calls: Sequence[Callable[[], object]],
        stopwatch: Stopwatch,
        effort: Effort,
        keep: Callable[[int, object], None] = lambda place, answers: None,
    ) -> None:
        """`keep` is given each call's place in a pass and its answers, outside the clock."""
        self._calls, self._stopwatch, self._effort, self._keep = calls, stopwatch, effort, keep
        self._places = range(len(calls))
        # A row for each call. Flat, to give the garbage collector no work.
        self._log = array("d")
        self._stages: dict[int, dict[str, float]] = {}  # by row
        self._counts = CountLog()  # likewise
        self.stage_timer: Callable[[], None] | None = None  # if set, it ends each stage's work
        self.costs_s: list[float] = []  # of each call, roughly
        self._usual_s: NDArray[np.float64] = np.zeros(0)  # likewise, and free of pauses
        self.long = False  # the first pass has given the only sample

    @property
    def slow(self) -> bool:
        return self.long and max(self.costs_s) >= self._effort.slow_call_s

    def first_call(self, place: int) -> float:
        return self._call(place, _FIRST_PASS)

    def whole_pass(self) -> None:
        self._make(self._places)

    def first_pass(self, largest: int, known_s: list[float] | None, *, brief: bool) -> None:
        """After `first_call`, make the other calls, and as many again as `settle` needs.

        `known_s` are an earlier worker's costs. With those, a `brief` pass only warms up.
        """
        effort = self._effort
        if known_s and sum(known_s) >= effort.long_pass_s:
            known_s = None
        if self._rows()[0, _WALL] < _LONG_CALL_S and not known_s:
            self._make([largest])  # the allocator reuses large blocks once it has freed one
        rest, cold, spent = (at for at in self._places if at != largest), [largest], 0.0
        while spent < _COLD_S and (place := next(rest, None)) is not None:
            spent += sum(self._make([place]))
            cold.append(place)
        warm = [] if known_s and brief else self._make(rest)
        usual_s = median_low(warm) * len(warm) if len(warm) > 2 else 0
        if usual_s >= effort.long_pass_s:
            self._make(cold)
        elif known_s:
            self.costs_s = known_s
        elif usual_s < effort.budget_s or self._rows()[:, _WALL].sum() >= effort.long_pass_s:
            self.whole_pass()  # what the first cost may have been compiling

    def settle(self) -> None:
        """End the first pass. If it was long, each call's latest time becomes the only sample."""
        rows, least = self._rows(), np.full(len(self._places), np.inf)
        np.minimum.at(least, rows[:, _PLACE].astype(int), rows[:, _WALL] - rows[:, _DELAY])
        # An earlier worker's cost may hold a pause, if that fell on one call in every turn.
        self._usual_s = np.minimum(least, self.costs_s or np.inf)
        if self.costs_s:
            return
        self.costs_s = least.tolist()
        self.long = sum(self.costs_s) >= self._effort.long_pass_s
        if self.long:
            for row in {place: row for row, place in enumerate(rows[:, _PLACE].tolist())}.values():
                self._log[len(_COLUMNS) * row + _PURPOSE] = _TIMED

    def turn(self, part: int = 0, parts: int = 1) -> None:
        """Time one of a pass's `parts`. All of them, in order, make a sample."""
        count = len(self._places)
        places = self._places[part * count // parts : (part + 1) * count // parts]
        for place in self._leading_to(places[0]):
            self._call(place, _WARM_UP)
        # Whole passes: a repeated call would find its vectors in the cache.
        for _ in range(self._effort.loops(sum(self.costs_s))):
            for place in places:
                self._call(place, _TIMED)

    def pauses(self, *, less_delays: bool) -> Pauses:
        _, seconds, paused = self._turns(less_delays)
        return Pauses(paused[paused > 0].tolist(), float(seconds.sum()))

    def samples(self, load_s: float, *, less_delays: bool) -> Samples:
        """The worker's times. `less_delays` leaves out what was the machine's doing."""
        every = self._rows()
        rows, seconds, pauses = self._turns(less_delays)
        timed, count = rows[:, _PURPOSE] == _TIMED, len(self._places)
        loops = self._effort.loops(sum(self.costs_s))
        by_place = seconds[timed][np.argsort(rows[timed, _PLACE], kind="stable")]
        samples = by_place.reshape(count, -1, loops).mean(axis=2).T  # [samples, calls]
        first = self.first_calls()
        whole = (every[first, _PURPOSE] == _FIRST_PASS).all() or self.long
        counts = self._counts.sums((every[:, _PURPOSE] == _TIMED).nonzero()[0].tolist())
        timing = Timing(
            load_s=load_s,
            warmup_s=float(every[every[:, _PURPOSE] != _TIMED, _WALL].sum()),
            loops=loops,
            samples_s=samples.tolist(),
            first_pass_s=float((every[first, _WALL] - less_delays * every[first, _DELAY]).sum())
            if whole
            else None,
            cpu_s=float(rows[timed, _CPU].mean() * count),
            pause_correction_s=float((pauses.mean() - pauses[timed].mean()) * count),
            delay_s=float(less_delays * rows[timed, _DELAY].sum()),
            counts={name: total / (len(samples) * loops) for name, total in counts.items()},
        )
        kept = np.random.default_rng(0).permutation(seconds[timed])[:_MOST_KEPT_CALLS]
        return Samples(timing, kept.tolist(), self.pauses(less_delays=less_delays))

    def usage(self) -> tuple[float, float, float]:
        """Wall seconds, processor seconds and delays: of the turns, or else of the first pass."""
        rows = self._rows()
        if not self.long and (in_turns := rows[:, _PURPOSE] != _FIRST_PASS).any():
            rows = rows[in_turns]
        wall, cpu, delay = rows[:, _WALL:].sum(axis=0).tolist()
        return wall, cpu, delay

    def first_calls(self) -> list[int]:
        """The number, among all calls made, of each place's first."""
        return list(np.unique(self._rows()[:, _PLACE], return_index=True)[1].tolist())

    def timed_passes(self) -> list[list[int]]:
        """The numbers, among all calls made, of each timed pass's calls."""
        rows = self._rows()
        (timed,) = (rows[:, _PURPOSE] == _TIMED).nonzero()
        by_place = timed[np.argsort(rows[timed, _PLACE], kind="stable")]
        return list(by_place.reshape(len(self._places), -1).T.tolist())

    def repeats(self) -> list[tuple[float, float]]:
        """The seconds of each repeated call at first and at best later, in the order made."""
        first: dict[float, float] = {}
        later: dict[float, float] = {}
        for place, seconds in self._rows()[:, [_PLACE, _WALL]].tolist():
            if place in first:
                later[place] = min(seconds, later.get(place, math.inf))
            else:
                first[place] = seconds
        return [(seconds, later[place]) for place, seconds in first.items() if place in later]

    def stage_seconds(self) -> dict[str, float] | None:
        """The timed calls' seconds by stage, or None unless all of them were split."""
        total = Counter[str]()
        for row in (self._rows()[:, _PURPOSE] == _TIMED).nonzero()[0].tolist():
            if row not in self._stages:
                return None
            total.update(self._stages[row])
        return dict(total)

    def _rows(self) -> NDArray[np.float64]:
        return np.array(self._log).reshape(-1, len(_COLUMNS))

    def _make(self, places: Iterable[int]) -> list[float]:
        return [self._call(place, _FIRST_PASS) for place in places]

    def _call(self, place: int, purpose: int) -> float:
        row = len(self._log) // len(_COLUMNS)
        with (
            self._counts.recording(row),
            stages.recording(self.stage_timer) if self.stage_timer else nullcontext() as laps,
        ):
            answers, taken = self._stopwatch.time(self._calls[place])
            if laps is not None:
                stages.lap(OTHER_STAGE)
                self._stages[row] = laps
        self._log.extend((place, purpose, *taken))
        self._keep(place, answers)
        return taken.wall_s

    def _leading_to(self, start: int) -> list[int]:
        """The calls that would have come before `start`, had no other worker run."""
        places: list[int] = []
        spent = 0.0
        while spent < self._effort.warmup_s:
            place = (start - 1 - len(places)) % len(self._places)
            if self.costs_s[place] > LONGEST_WARMUP_S:
                break
            places.append(place)
            spent += max(self.costs_s[place], 1e-5)
        return places[::-1]

    def _turns(self, less_delays: bool) -> tuple[NDArray[np.float64], ...]:
        """For the calls after the first pass: their rows, their seconds, and the part paused."""
        rows = self._rows()
        rows = rows[rows[:, _PURPOSE] != _FIRST_PASS]
        seconds = rows[:, _WALL] - less_delays * rows[:, _DELAY]
        usual = self._usual_s[rows[:, _PLACE].astype(int)]
        paused = seconds > _PAUSE_FACTOR * usual + _LEAST_PAUSE_S
        return rows, seconds, np.where(paused, seconds - usual, 0)
