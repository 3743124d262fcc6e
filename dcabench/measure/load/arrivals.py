"""When documents arrive, the queue from which workers take them, and what its log shows.

No process generates the load. The whole schedule is drawn beforehand, and a free worker takes the
next arrival and sleeps until it is due. That is a first-come, first-served queue whose arrivals
cannot be held up by slow answers, and it leaves every processor to the method.
"""

import fcntl
import math
import mmap
import os
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dcabench.core.records import Point
from dcabench.meters.clock import Clock

Log = NDArray[np.float64]  # [arrivals, columns], in seconds from the start; 0 until it happens

# PLACE is the document's. Its worker became free at TAKEN, and free again at FREED.
ARRIVED, PLACE, TAKEN, STARTED, ANSWERED, FREED = _COLUMNS = range(6)
_NEXT, _CLOSED = range(2)  # in a row before the log

MOST_ARRIVALS = 500_000
_FOR_P99 = 200  # the fewest that give a 99th percentile
_SWAMPED_S = 2  # a shorter wait never ends a point
# At full use a queue wanders by about the root of the arrivals. This many times that is a trend.
_BEYOND_CHANCE = 4
_GROWTH = 0.03  # of a point's duration: latency that rises by more has not settled


@dataclass(frozen=True, slots=True, kw_only=True)
class Duration:
    """How long documents arrive: until there are `wanted`, within two bounds."""

    least_s: float
    most_s: float
    wanted: int
    stretch: float = 1  # a factor on the result
    needs_p99: bool = False  # then `most_s` gives way

    def seconds(self, rate: float) -> float:
        return self.stretch * min(max(self.wanted / rate, self.least_s), self.most_s)

    def planned_s(self, points: Iterable[Point]) -> int:
        """Roughly how long these points take, if none is overloaded."""
        return sum(math.ceil(self.seconds(point.rate)) for point in points if point.rate)

    def arrivals(self, rate: float, documents: int) -> int:
        """The number of arrivals: whole passes, so that every rate gets the same mix."""
        count = min(round(rate * self.seconds(rate)), MOST_ARRIVALS)
        return documents * math.ceil(max(count, _FOR_P99 if self.needs_p99 else 1) / documents)


NORMAL = Duration(least_s=10, most_s=60, wanted=500)
QUICK = Duration(least_s=2, most_s=20, wanted=_FOR_P99)


def schedule(rate: float, count: int, documents: int, seed: int) -> Log:
    """A log with only the arrivals: Poisson, with the documents shuffled anew for each pass.

    The gaps are the exponential distribution's quantiles in random order. The rate is then exact,
    and the mean latency has about a third of the variance that independent draws give it.
    """
    random, log = np.random.default_rng(seed), np.zeros((count, len(_COLUMNS)))
    gaps = -np.log1p(-(np.arange(count) + 0.5) / count)
    log[:, ARRIVED] = np.cumsum(random.permutation(gaps)) / (gaps.mean() * rate)
    passes = np.tile(np.arange(documents), (count // documents, 1))
    log[:, PLACE] = random.permuted(passes, axis=1).ravel()
    return log


class Queue:
    """A log in a file that the parent and all the workers map."""

    def __init__(self, path: Path) -> None:
        self._file = os.open(path, os.O_RDWR)  # its own, or the lock would be shared too
        weakref.finalize(self, os.close, self._file)
        cells = memoryview(mmap.mmap(self._file, 0)).cast("d")
        self._state, self._cells = cells[: len(_COLUMNS)], cells[len(_COLUMNS) :]
        self._log = np.asarray(self._cells).reshape(-1, len(_COLUMNS))
        self._answered = 0  # all arrivals before this one are known to be

    @classmethod
    def create(cls, path: Path, log: Log) -> "Queue":
        path.write_bytes(bytes(log[0].nbytes) + log.tobytes())
        return cls(path)

    @property
    def taken(self) -> Log:
        """The rows of the arrivals that workers have taken."""
        return self._log[: int(self._state[_NEXT])]

    def close(self) -> None:
        """Let no worker take a further arrival."""
        self._state[_CLOSED] = 1

    def serve(
        self,
        calls: Sequence[Callable[[], object]],
        keep: Callable[[int, object], None],
        start: float,
        clock: Clock,
    ) -> list[int]:
        """Answer arrivals until none is left, and return their numbers.

        The schedule begins when the clock reads `start`. `keep` gets each place and its answers.
        """
        cells, served, free = self._cells, [], 0.0
        while (number := self._take()) is not None:
            row = number * len(_COLUMNS)
            place = int(cells[row + PLACE])
            if (early := start + cells[row + ARRIVED] - clock.now()) > 0:
                clock.sleep(early)
            cells[row + TAKEN], cells[row + STARTED] = free, clock.now() - start
            answers = calls[place]()
            cells[row + ANSWERED] = clock.now() - start
            keep(place, answers)
            served.append(number)
            cells[row + FREED] = free = clock.now() - start
        return served

    def longest_call_s(self, now: float) -> float:
        """How long the oldest of the calls in progress has run."""
        rows = self.taken[self._answered :]
        (unanswered,) = (rows[:, ANSWERED] == 0).nonzero()
        self._answered += int(unanswered[0]) if len(unanswered) else len(rows)
        started = rows[unanswered, STARTED]
        return now - float(started[started > 0].min(initial=now))

    def is_swamped(self, now: float, rate: float, workers: int) -> bool:
        """Whether the queue has grown by more than chance or a single pause could explain."""
        taken = self.taken
        if len(taken) == len(self._log):
            return False
        wait = now - self._log[len(taken), ARRIVED]
        if wait < _SWAMPED_S or rate * wait < _BEYOND_CHANCE * math.sqrt(rate * now):
            return False
        usual = np.sort(_busy_s(taken[taken[:, FREED] > 0]))[:-workers]
        return bool(len(usual) and rate * usual.mean() > workers)

    def _take(self) -> int | None:
        fcntl.flock(self._file, fcntl.LOCK_EX)
        number = int(self._state[_NEXT])
        if left := number < len(self._log) and not self._state[_CLOSED]:
            self._state[_NEXT] = number + 1
        fcntl.flock(self._file, fcntl.LOCK_UN)
        return number if left else None


def latencies_s(log: Log) -> NDArray[np.float64]:
    """From each arrival to its answer, however late a worker came to it."""
    return log[:, ANSWERED] - log[:, ARRIVED]


def lateness_s(log: Log) -> NDArray[np.float64]:
    """How long each arrival waited although its worker was free. That is the generator's fault."""
    return log[:, STARTED] - _due(log)


def is_overloaded(log: Log, workers: int) -> bool:
    """Whether a whole schedule brought more work than the workers had time for.

    The queue may also grow inside a service that has connections to spare.
    """
    duration = float(log[-1, ARRIVED])
    if _busy_s(log).sum() >= workers * duration:
        return True
    latencies, quarter = latencies_s(log), math.ceil(len(log) / 4)
    growth = np.median(latencies[-quarter:]) - np.median(latencies[:quarter])
    return bool(growth > duration * max(_GROWTH, 1 / math.sqrt(len(log))))


def throughput(log: Log, *, overloaded: bool) -> float:
    """Documents answered a second. If `overloaded`, while any was there: that is the ceiling."""
    ends = np.maximum.accumulate(log[:, ANSWERED])
    idle = np.maximum(0, log[:, ARRIVED] - np.append(0, ends[:-1])).sum() if overloaded else 0
    return float(len(log) / (ends[-1] - idle))


def _due(log: Log) -> NDArray[np.float64]:
    return np.maximum(log[:, ARRIVED], log[:, TAKEN])


def _busy_s(log: Log) -> NDArray[np.float64]:
    return log[:, FREED] - _due(log)
