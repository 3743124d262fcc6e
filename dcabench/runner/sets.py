"""Times one set of points: a worker for each, taking turns, with as many alive as fit."""

import random
import time
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from dcabench.core.records import Point
from dcabench.meters.timing import Effort
from dcabench.runner.failures import Failure, too_large
from dcabench.runner.limits import Limits, default_memory_limit
from dcabench.runner.live import LiveWorker
from dcabench.runner.measurement import Measurement
from dcabench.runner.pool import Pool
from dcabench.runner.room import Needs, fit
from dcabench.runner.timed_point import Findings, Ready, TimedPoint, Visit
from dcabench.runner.turns import Entrant, order_turns

Result = TypeVar("Result")
Outcome = tuple[Measurement, Findings | Failure]


@dataclass(eq=False, slots=True)
class _Seat:
    one: Measurement
    worker: LiveWorker
    seconds: float  # spent on it so far
    budget_s: float
    ready: Ready | None = None
    crowded: bool = False  # another worker has been alive beside it
    twinned: bool = False  # one of its own method has


class SetTimer:
    def __init__(
        self,
        pool: Pool,
        limits: Limits,
        effort: Effort,
        spared: Callable[[Point], Failure | None],
        show: Callable[[Measurement], None],
    ) -> None:
        """`spared` returns the reason to skip a point, if there is one."""
        self._pool, self._limits, self._effort = pool, limits, effort
        self._spared, self._show = spared, show
        self._memory_bytes = default_memory_limit()
        self._seats: list[_Seat] = []
        self._again: list[Measurement] = []  # to be tried with no other worker alive
        self._latest: dict[int, Needs] = {}  # by series
        self._minor: Collection[Point] = ()

    def run(
        self, sizes: Sequence[Sequence[Measurement]], minor: Collection[Point]
    ) -> Generator[Outcome, None, None]:
        """Yield each point's outcome as soon as it is known. `minor` points get fewer turns."""
        self._minor = minor
        try:
            for size in sizes:
                if not self._fit(size):  # a size's points stay together if they can
                    yield from self._take_turns()
                for one in size:
                    if not self._fit([one]):
                        yield from self._take_turns()
                    yield from self._start(one)
            yield from self._take_turns()
        finally:
            while self._seats:
                self._seats.pop().worker.close()

    def _fit(self, coming: Sequence[Measurement]) -> bool:
        alive = [
            (seat.one.point.method, seat.one.progress.needs or Needs()) for seat in self._seats
        ]
        methods = {one.point.method for one in coming}
        if any(needs.listens and method in methods for method, needs in alive):
            return False
        guesses = [
            one.progress.needs or self._latest.get(id(one.series), Needs()).grown()
            for one in coming
        ]
        return fit([needs for _, needs in alive], guesses, self._memory_bytes)

    def _start(self, one: Measurement) -> Iterator[Outcome]:
        if failure := self._spared(one.point):
            yield one, failure
            return
        self._show(one)
        start, device, effort = time.monotonic(), one.point.device, self._effort
        workers = self._pool.of(one.point.method)
        worker = workers.start(cuda=device != "cpu", modules=one.series.modules(device))
        if one.point in self._minor:
            effort = replace(effort, budget_s=effort.minor_budget_s)
        seat = _Seat(one, worker, 0, effort.budget_s)
        for other in self._seats:
            seat.crowded = other.crowded = True
            if other.one.point.method == one.point.method:
                seat.twinned = other.twinned = True
        self._seats.append(seat)
        visit = Visit(
            job=one.job, effort=effort, costs_s=one.progress.costs_s, companions=self._on_gpu(seat)
        )
        failure = worker.hold(TimedPoint, visit, self._limits)
        seat.seconds = time.monotonic() - start
        if failure:
            yield from self._fail(seat, failure)
            return
        ready = self._call(seat, TimedPoint.first_pass, None)
        if isinstance(ready, Failure):
            yield from self._fail(seat, ready)
            return
        seat.ready = ready
        turns_s = max(seat.budget_s, sum(ready.costs_s))
        needs = replace(ready.needs, seconds=seat.seconds + turns_s)
        one.progress.needs = self._latest[id(one.series)] = needs
        if ready.long:
            yield from self._conclude(seat)
        elif ready.restless:  # it would disturb the others
            yield from self._rounds([seat])

    def _take_turns(self) -> Iterator[Outcome]:
        yield from self._rounds(list(self._seats))
        while self._again:
            yield from self._start(self._again.pop(0))
            yield from self._rounds(list(self._seats))

    def _rounds(self, seats: list[_Seat]) -> Iterator[Outcome]:
        costs = [seat.ready.costs_s if seat.ready else [] for seat in seats]
        entrants = [
            Entrant(seat.one.job.selection, seat.budget_s, sum(costs_s), len(costs_s))
            for seat, costs_s in zip(seats, costs, strict=True)
        ]
        processor = None
        for at, part, parts in order_turns(entrants, self._effort, random.Random()):
            if (seat := seats[at]) in self._seats:
                found = self._call(seat, TimedPoint.turn, (part, parts, processor))
                if isinstance(found, Failure):
                    yield from self._fail(seat, found)
                else:
                    processor = found
        for seat in seats:
            if seat in self._seats:
                yield from self._conclude(seat)

    def _conclude(self, seat: _Seat) -> Iterator[Outcome]:
        self._show(seat.one)
        found = self._call(seat, TimedPoint.findings, self._on_gpu(seat))
        if isinstance(found, Failure):
            yield from self._fail(seat, found)
            return
        judgement = seat.worker.call(TimedPoint.judge, None, self._pool.lenient_limits())
        if isinstance(judgement, Failure) and judgement.status == "oom":
            judgement = None  # a worker of its own will have more room
        self._leave(seat)
        progress = seat.one.progress
        progress.needs = replace(progress.needs or Needs(), seconds=seat.seconds)
        yield seat.one, replace(found, judgement=judgement)

    def _fail(self, seat: _Seat, failure: Failure) -> Iterator[Outcome]:
        """Report a worker's failure, or retry it alone if others may have caused it."""
        own_limit = failure == too_large(self._limits.memory_bytes or 0)
        no_room = seat.crowded and failure.status == "oom" and not own_limit
        clash = seat.twinned and seat.worker.alive  # it raised, perhaps over a lock or a file
        self._leave(seat)
        if no_room or clash:
            self._again.append(seat.one)
        else:
            yield seat.one, failure

    def _call(
        self, seat: _Seat, request: Callable[[TimedPoint, Any], Result], argument: object
    ) -> Result | Failure:
        start = time.monotonic()
        result = seat.worker.call(request, argument, self._limits)
        seat.seconds += time.monotonic() - start
        return result

    def _leave(self, seat: _Seat) -> None:
        seat.worker.close()
        self._seats.remove(seat)

    def _on_gpu(self, seat: _Seat) -> int:
        return sum(other is not seat and other.one.point.device != "cpu" for other in self._seats)
