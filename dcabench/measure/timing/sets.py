"""Times one set of points: a worker for each, taking turns, with as many alive as fit."""

import itertools
import math
import os
import random
import time
from collections.abc import Callable, Collection, Generator, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import psutil

from dcabench.core.records import Notice
from dcabench.measure.answers import Judgement
from dcabench.measure.measurement import Measurement
from dcabench.measure.pool import Pool
from dcabench.measure.timing.sampler import Pauses
from dcabench.measure.timing.schedule import Block, Effort, form_blocks, spread_rounds
from dcabench.measure.timing.timed_point import Ready, TimedPoint
from dcabench.measure.workers.failures import Failure, WorkerFailedError, expect
from dcabench.measure.workers.limits import Limits, Needs, default_memory_limit, fit, processors
from dcabench.measure.workers.processes import Worker
from dcabench.meters.tree import with_load

Result = TypeVar("Result")
Outcome = tuple[Measurement, Failure | None]


@dataclass(eq=False, slots=True)
class _LiveWorker:
    """A point's worker, from its start until it has reported."""

    measurement: Measurement
    process: Worker
    effort: Effort
    overlapped: bool  # it may have started beside another
    costs_s: list[float] = field(default_factory=list)
    least_rounds: int = 0
    single_threaded: bool = False
    seconds: float = 0  # spent on it so far
    turns_s: float = 0  # the part of that in turns
    rounds: int = 0  # taken so far
    neighbours: set[Measurement] = field(default_factory=set)  # those that lived beside it

    @property
    def out_of_time(self) -> bool:
        """Whether it pauses for long, or has proved far slower than its first pass."""
        return self.turns_s > self.effort.pause_budget_s

    @property
    def size(self) -> Hashable:
        return self.measurement.job.selection


class SetTimer:
    def __init__(
        self, pool: Pool, effort: Effort, before: Callable[[Measurement], Failure | None]
    ) -> None:
        """`before` is told of each point that is to start, and may return a reason to skip it."""
        self._pool, self._effort, self._before = pool, effort, before
        self._memory_bytes, self._random = default_memory_limit(), random.Random()
        self._alive: list[_LiveWorker] = []
        self._starting: list[_LiveWorker] = []  # those of them that are not ready yet
        self._again: list[Measurement] = []  # to be tried with no other worker alive
        self._latest: dict[Hashable, Needs] = {}  # by series
        self._flops: dict[Hashable, float | Notice | None] = {}  # a method's backends share them
        self._set_id, self._minor = "", set[Measurement]()
        self._processors = _idlest_processors() if effort.pinned else []
        self._processor: int | None = None  # of the latest turn
        self._used_s = 0.0  # by the turns so far

    def run(
        self, points: Sequence[Measurement], set_id: str, minor: Collection[Measurement]
    ) -> Generator[Outcome, None, None]:
        """Yield each point once it has its timing, or has failed. `minor` ones get fewer turns."""
        self._set_id, self._minor = set_id, set(minor)
        sizes = [list(size) for _, size in itertools.groupby(points, lambda p: p.job.selection)]
        # The first set rises, so that a limit spares the larger points.
        if all(point.record.timings for point in points):
            sample = self._random.sample
            sizes = [sample(size, len(size)) for size in sample(sizes, len(sizes))]
        try:
            for size in sizes:
                if not self._fit(size):  # a size's points stay together if they can
                    yield from self._finish_group()
                for point in size:
                    if point.must_be_alone:
                        self._again.append(point)
                        continue
                    if not self._fit([point]):
                        yield from self._finish_group()
                    yield from self._start(point)
            yield from self._finish_group()
        finally:
            while self._alive:
                self._alive.pop().process.close()

    def _fit(self, coming: Sequence[Measurement]) -> bool:
        methods = {one.point.method for one in coming}
        alive = [worker.measurement for worker in self._alive]
        if any(one.needs and one.needs.listens and one.point.method in methods for one in alive):
            return False
        guesses = [one.needs or self._latest.get(one.series, Needs()).grown() for one in coming]
        return fit([one.needs or Needs() for one in alive], guesses, self._memory_bytes)

    def _start(self, point: Measurement) -> Iterator[Outcome]:
        """Have a point's worker load and make its first pass, beside another's if both may."""
        overlaps = self._may_overlap(point)
        yield from self._wait_for_starts(leaving=processors() - 1 if overlaps else 0)
        if failure := self._before(point):
            yield point, failure
            return
        effort = self._effort.minor() if point in self._minor else self._effort
        worker = _LiveWorker(point, self._pool.fork(point.job), effort, overlapped=overlaps)
        for other in self._alive:
            worker.neighbours.add(other.measurement)
            other.neighbours.add(point)
        self._alive.append(worker)
        self._starting.append(worker)
        pinned_to = self._processors[: point.point.threads + point.job.on_gpu]
        brief = effort.brief_warmup and point.warms_up_quickly
        worker.process.begin_hold(TimedPoint, (point.job, effort, pinned_to))
        request = point.costs_s, brief, self._on_gpu(worker)
        worker.process.begin_call(TimedPoint.first_pass, request)
        if not overlaps:
            yield from self._wait_for_starts()

    def _may_overlap(self, point: Measurement) -> bool:
        """Whether a point is known to start quickly, on one processor, and to bear company."""
        if not point.ran_with_same_method or self._pool.limits.seconds or self._effort.pinned:
            return False
        first = point.record.timings[0]
        quick = first.load_s + (first.first_pass_s or math.inf) < self._effort.long_pass_s / 2
        return quick and point.point.threads == 1 and not point.job.on_gpu

    def _wait_for_starts(self, leaving: int = 0) -> Iterator[Outcome]:
        while len(self._starting) > leaving:
            worker, start = self._starting.pop(0), time.monotonic()
            try:
                expect(worker.process.receive(self._pool.limits))
                ready = expect(worker.process.result(self._pool.limits))
            except WorkerFailedError as error:
                yield from self._fail(worker, error.failure)
            else:
                worker.seconds = time.monotonic() - start
                yield from self._started(worker, ready)

    def _started(self, worker: _LiveWorker, ready: Ready) -> Iterator[Outcome]:
        point, effort = worker.measurement, worker.effort
        worker.costs_s, worker.single_threaded = ready.costs_s, ready.single_threaded
        first_rounds = 0 if point.costs_s else effort.patient_rounds(ready.costs_s)
        worker.least_rounds = max(point.least_rounds, first_rounds)
        turns_s = max(effort.budget_s, sum(ready.costs_s))
        point.needs = replace(
            ready.needs or point.needs or Needs(), seconds=worker.seconds + turns_s
        )
        self._latest[point.series] = point.needs
        if ready.long:
            point.loads.append(ready.load)
            yield from self._report(worker, less_delays=worker.single_threaded)
        elif ready.has_background_activity or (ready.mostly_waits and not effort.pinned):
            # It would disturb the others; or a rate limit would recover during their turns.
            yield from self._wait_for_starts()
            yield from self._take_turns([worker])

    def _finish_group(self) -> Iterator[Outcome]:
        yield from self._wait_for_starts()
        yield from self._take_turns(list(self._alive))
        while self._again:
            yield from self._start(self._again.pop(0))
            yield from self._wait_for_starts()
            yield from self._take_turns(list(self._alive))

    def _take_turns(self, workers: list[_LiveWorker]) -> Iterator[Outcome]:
        # One clock for all: a method's wait for its own threads cannot be told from a delay.
        less_delays = all(worker.single_threaded for worker in workers)
        # Two versions of a method suffer alike from each other's turns.
        interrupted = len(workers) > 1 and not self._effort.pinned
        failures: list[Outcome] = []

        def has_unweighed_pause(worker: _LiveWorker) -> bool:
            pauses = self._pauses(worker, less_delays)
            return pauses.heavy and not (worker.out_of_time or (interrupted and pauses.recurring))

        def take_all() -> None:
            blocks = list(form_blocks(workers, self._random))
            for block in spread_rounds(blocks, self._random):
                failures.extend(self._round(block))
            for block in blocks:
                for _ in range(block.spare_rounds):
                    if not any(map(has_unweighed_pause, block.members)):
                        break
                    failures.extend(self._round(block))

        load = with_load(take_all, lambda: time.process_time() + self._used_s)[1]
        yield from failures
        for worker in workers:
            if worker not in self._alive:
                continue
            if interrupted and self._pauses(worker, less_delays).recurring:
                yield from self._start_again_alone(worker)
            else:
                worker.measurement.loads.append(load)
                yield from self._report(worker, less_delays=less_delays)

    def _round(self, block: Block[_LiveWorker]) -> Iterator[Outcome]:
        resting = [worker for worker in block.members if worker.out_of_time]
        for worker, part, parts in block.next_round():
            if worker in self._alive and worker not in resting:
                try:
                    turn = self._ask(worker, TimedPoint.turn, (part, parts, self._processor))
                except WorkerFailedError as error:
                    yield from self._fail(worker, error.failure)
                    continue
                self._processor = turn.processor
                self._used_s += turn.cpu_s
                worker.turns_s += turn.wall_s
                worker.rounds += part == 0

    def _pauses(self, worker: _LiveWorker, less_delays: bool) -> Pauses:
        found = worker.process.call(TimedPoint.pauses, less_delays)  # a Failure if it has ended
        return found if isinstance(found, Pauses) else Pauses([], 0)

    def _start_again_alone(self, worker: _LiveWorker) -> Iterator[Outcome]:
        """Time a method that pauses in one stretch. Its timers ran on during the others' turns."""
        point = worker.measurement
        try:
            self._judge(worker)  # a malformed answer gets no second try
        except WorkerFailedError as error:
            yield from self._fail(worker, error.failure)
            return
        self._leave(worker)
        point.must_be_alone, point.least_rounds = True, worker.rounds
        self._again.append(point)

    def _judge(self, worker: _LiveWorker) -> Judgement | None:
        point = worker.measurement
        if point.point.phase != "infer":
            return None
        return self._check(worker, TimedPoint.judge, next(iter(point.judgements), None))

    def _report(self, worker: _LiveWorker, *, less_delays: bool) -> Iterator[Outcome]:
        """Collect a worker's times, have it judge their answers, and end it."""
        point = worker.measurement
        try:
            found = self._ask(worker, TimedPoint.findings, (less_delays, self._on_gpu(worker)))
            judgement = self._judge(worker)
            model = point.job.source, point.point.method, point.point.variant, worker.size
            counts_flops = point.job.counts_flops and not self._effort.once  # it may run a backend
            if counts_flops and not point.record.timings and model not in self._flops:
                self._flops[model] = self._check(worker, TimedPoint.count_flops, None)
        except WorkerFailedError as error:
            yield from self._fail(worker, error.failure)
            return
        self._leave(worker)
        point.add_timing(found, self._set_id, judgement, first_pass=not worker.overlapped)
        if isinstance(flops := self._flops.get(model), Notice):
            point.add_notices(flops)
        elif flops is not None:
            point.record = replace(point.record, flops_per_doc=flops)
        point.needs = replace(point.needs or Needs(), seconds=worker.seconds)
        point.ran_with_same_method |= _has_twin(worker)
        yield point, None

    def _fail(self, worker: _LiveWorker, failure: Failure) -> Iterator[Outcome]:
        """Report a worker's failure, or try it again alone if others may have caused it."""
        point = worker.measurement
        no_room = worker.neighbours and failure.status == "oom"
        # A card may take only one process, and a method may hold a lock or a file.
        clash = _shared_its_card(worker) or _has_twin(worker)
        self._leave(worker)
        if (no_room or clash) and not failure.own_fault:
            point.must_be_alone = True
            self._again.append(point)
        else:
            yield point, failure

    def _ask(
        self,
        worker: _LiveWorker,
        request: Callable[[TimedPoint, Any], Result],
        argument: object,
        limits: Limits | None = None,
    ) -> Result:
        start = time.monotonic()
        result = worker.process.call(request, argument, limits or self._pool.limits)
        worker.seconds += time.monotonic() - start
        return expect(result)

    def _check(
        self, worker: _LiveWorker, request: Callable[[TimedPoint, Any], Result], argument: object
    ) -> Result:
        """Like `_ask`, but free of the user's limits: the reference backend may run too."""
        try:
            return self._ask(worker, request, argument, self._pool.lenient_limits)
        except WorkerFailedError as error:
            if error.failure.status == "error" or (
                worker.neighbours and not error.failure.own_fault
            ):
                raise
            detail = f"its answers could not be checked: {error.failure.detail}"
            raise WorkerFailedError(Failure("error", detail, own_fault=True)) from None

    def _leave(self, worker: _LiveWorker) -> None:
        worker.process.close()
        self._alive.remove(worker)

    def _on_gpu(self, worker: _LiveWorker) -> int:
        return sum(other is not worker and other.measurement.job.on_gpu for other in self._alive)


def _shared_its_card(worker: _LiveWorker) -> bool:
    return worker.measurement.job.on_gpu and any(one.job.on_gpu for one in worker.neighbours)


def _has_twin(worker: _LiveWorker) -> bool:
    """Whether a worker of the same method has lived beside it."""
    return any(one.point.method == worker.measurement.point.method for one in worker.neighbours)


def _idlest_processors() -> list[int]:
    """The processors, least busy first. Empty where a process cannot be pinned."""
    if not hasattr(os, "sched_getaffinity"):
        return []
    busy = dict(enumerate(psutil.cpu_percent(0.05, percpu=True)))
    return sorted(os.sched_getaffinity(0), key=lambda number: busy.get(number, 0))
