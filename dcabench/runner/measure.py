"""Measures points: a first set of timings, then checks and memory, then the other sets."""

import itertools
import math
import random
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Never, TypeVar

from dcabench.core.interfaces import REFERENCE
from dcabench.core.records import Memory, Notice, NoticeKind, Point, Record
from dcabench.core.statistics import percentiles, seconds_per_call
from dcabench.meters import timing
from dcabench.runner import margin, passes
from dcabench.runner.failures import Failure
from dcabench.runner.guards import remembering_pass
from dcabench.runner.limits import Limits
from dcabench.runner.measurement import Measurement, size_in_words
from dcabench.runner.memory_queue import MemoryQueue
from dcabench.runner.options import Options
from dcabench.runner.pool import Pool
from dcabench.runner.quality_warnings import quality_warnings
from dcabench.runner.sets import SetTimer
from dcabench.runner.timed_point import Findings

if TYPE_CHECKING:
    from tqdm import tqdm

Result = TypeVar("Result")

_NOT_TRIED = "not tried"
_LIMITS_HIT = {"oom": "ran out of memory", "timeout": "timed out"}
_MARGIN_TIME_S = 600  # without --max-time


def steps_per_point(processes: int) -> int:
    return processes + 1  # the memory pass


class Bench:
    def __init__(
        self,
        pool: Pool,
        limits: Limits,
        options: Options,
        earlier: Iterable[Record],
        bar: "tqdm[Never]",
    ) -> None:
        self._pool, self._limits, self._options, self._bar = pool, limits, options, bar
        self._effort = timing.QUICK if options.quick else timing.NORMAL
        self._timer = SetTimer(pool, limits, self._effort, self._wall_before, self._show)
        self._measures_on = bool(options.margin or options.max_time)
        self._walls: list[Record] = []  # the points that hit a limit
        self._remembering: dict[Point, str] = {}  # the warning, by series
        self._rates: dict[str, float] = {}  # by device
        self._counts: dict[object, float | Failure | None] = {}  # a method's backends share them
        self._steps: dict[Point, int] = {}  # those that the bar shows
        for record in earlier:
            self._note(record)

    def measure(self, points: Sequence[Measurement], started: float) -> None:
        """Measure `points`, which come smallest size first. `--max-time` runs from `started`."""
        options = self._options
        deadline = started + (options.max_time or math.inf)
        # A resumed sweep goes on with the sets that it began.
        begun = (one.set_id for point in points for one in point.record.timings)
        name = (next(begun, None) or uuid.uuid4().hex[:8]).partition("-")[0]
        tuned = {
            replace(p.point, backend=REFERENCE) for p in points if p.point.backend != REFERENCE
        }
        for one in points:
            self._advance(one)
            if one.series.broken:
                self._finish(one, one.series.broken)
        for number in range(options.processes):
            due = [p for p in points if not p.finished and len(p.record.timings) <= number]
            if number >= 2 and time.monotonic() + sum(map(_seconds, due)) > deadline:
                break
            self._time(due, name, number, minor=tuned)
            # A GPU's worker takes seconds to start, so its rate is taken only once.
            if on_cpu := [one.point for one in due if one.point.device == "cpu"]:
                self._take_rate(on_cpu[0])
            last = number + 1 == options.processes and not self._measures_on
            self._examine([p for p in points if not (p.finished or p.progress.completed)], last)
        if self._measures_on:
            self._narrow(points, name, started + (options.max_time or _MARGIN_TIME_S))
        for one in points:
            if not one.finished:
                self._finish(one)

    def _narrow(self, points: Sequence[Measurement], name: str, deadline: float) -> None:
        """Time further sets of the points whose ratios are least certain."""
        numbers = [(t.set_id or "").partition("-")[2] for p in points for t in p.record.timings]
        latest = max(map(int, numbers), default=0)
        for number in itertools.count(latest + 1):
            going = [one for one in points if not one.finished]
            seconds = {one.point: _seconds(one) for one in going}
            records, left = [one.record for one in going], deadline - time.monotonic()
            if not (chosen := margin.next_set(records, self._options.margin, seconds, left)):
                return
            self._bar.total = self._bar.n + len(chosen)
            self._time([one for one in going if one.point in chosen], name, number, minor=set())
            self._bar.update(len(chosen))

    def _time(self, points: list[Measurement], name: str, number: int, minor: set[Point]) -> None:
        by_size = itertools.groupby(points, lambda one: one.job.selection)
        sizes = [list(size) for _, size in by_size]
        if number:  # the first set rises, so that a limit spares the larger points
            sizes = [random.sample(size, len(size)) for size in random.sample(sizes, len(sizes))]
        with closing(self._timer.run(sizes, minor)) as results:
            for one, found in results:
                set_id = f"{name}-{number}"
                failure = found if isinstance(found, Failure) else self._take(one, found, set_id)
                self._advance(one, failure)

    def _take(self, one: Measurement, found: Findings, set_id: str) -> Failure | None:
        if isinstance(found.judgement, Failure):
            return _unchecked(found.judgement)
        progress = one.progress
        progress.loads += found.loads
        progress.calls_s += found.calls_s
        progress.may_remember |= found.may_remember
        progress.extra_threads = progress.extra_threads or found.extra_threads
        progress.slow |= found.slow
        progress.judged |= found.judgement is not None
        timings = [*one.record.timings, replace(found.timing, set_id=set_id)]
        progress.costs_s = seconds_per_call(replace(one.record, timings=timings))
        one.add(timings=timings, **found.fields, **found.judgement or {})
        return None

    def _judge(self, one: Measurement) -> Failure | None:
        """Check and score a point's answers, free of the user's limits: the reference runs too."""
        if one.progress.judged or not passes.needs_judging(one.job):
            return None
        found = self._run(one, passes.judge_pass)
        if isinstance(found, Failure):
            return _unchecked(found)
        one.progress.judged = True
        one.add(**found)
        return None

    def _examine(self, points: Sequence[Measurement], last: bool) -> None:
        """Do what is done only once for a point. After the `last` set, that finishes it."""

        def before(one: Measurement) -> Failure | None:
            self._show(one)
            return self._wall_before(one.point) or self._judge(one)

        with closing(MemoryQueue(self._pool, self._limits).run(points, before)) as results:
            for one, memory in results:
                if isinstance(memory, Failure):
                    self._finish(one, memory)
                    continue
                self._complete(one, memory)
                if last and not one.progress.may_remember:  # that check is timed, so it waits
                    self._finish(one)

    def _complete(self, one: Measurement, memory: Memory | None) -> None:
        """Store a point's memory and its operation count."""
        point, warnings = one.point, []
        key = (point.method, point.variant, one.job.selection)
        if one.series.counts_flops and key not in self._counts:
            self._counts[key] = self._pool.of(point.method).run(
                passes.count_flops, one.job, self._limits, modules=one.series.modules("cpu")
            )
        if isinstance(flops := self._counts.get(key), Failure):  # it may have run another backend
            warnings.append(f"no operation count: {flops.detail}")
            flops = None
        one.progress.completed = True
        one.add(memory=memory, flops_per_doc=flops, notices=_typed(warnings))
        self._advance(one)

    def _conclude(self, one: Measurement) -> None:
        """Add what needs all of a point's timings: warnings, percentiles and the matrix rate."""
        progress = one.progress
        warnings = [*quality_warnings(one.record, progress.loads), *map(str, one.record.notices)]
        remembers = self._run(one, remembering_pass) if progress.may_remember else None
        if isinstance(remembers, Failure):
            warnings.append(f"faster on repeats: checking why failed: {remembers.detail}")
        # A cache outside the worker, on disk or in a service, is already full at the next size.
        series = replace(one.point, candidates=0, mentions=None)
        if isinstance(remembers, str):
            self._remembering[series] = remembers
        remembers = self._remembering.get(series)
        unranked = [text for text in (remembers, progress.extra_threads) if isinstance(text, str)]
        progress.record = replace(
            one.record,
            matrix_flops_per_s=self._matrix_rate(one.point),
            latency_s=percentiles(progress.calls_s),
            notices=_typed(unranked + warnings),
        )

    def _matrix_rate(self, point: Point) -> float | None:
        if point.device not in self._rates:
            self._take_rate(point)
        return self._rates[point.device] or None

    def _take_rate(self, point: Point) -> None:
        """Measure the device's matrix rate, and keep the best: a busy moment can only lower it."""
        if not (cuda := point.device != "cpu"):
            self._pool.shared.preload("torch")
        rate = self._pool.shared.run(passes.rate_pass, point, cuda=cuda)
        best = self._rates.get(point.device, 0)
        self._rates[point.device] = best if isinstance(rate, Failure) else max(best, rate)

    def _run(self, one: Measurement, check: Callable[[Any], Result]) -> Result | Failure:
        self._show(one)
        device = one.point.device
        return self._pool.of(one.point.method).run(
            check,
            one.job,
            self._pool.lenient_limits(),
            cuda=device != "cpu",
            modules=one.series.modules(device),
        )

    def _show(self, one: Measurement) -> None:
        self._bar.set_postfix_str(one.label, refresh=False)

    def _advance(self, one: Measurement, failure: Failure | None = None) -> None:
        if failure:
            self._finish(one, failure)
        else:
            self._count(one, len(one.record.timings) + one.progress.completed)

    def _count(self, one: Measurement, steps: int) -> None:
        steps = min(steps, steps_per_point(self._options.processes))
        self._bar.update(steps - self._steps.get(one.point, 0))
        self._steps[one.point] = steps

    def _finish(self, one: Measurement, failure: Failure | None = None) -> None:
        if failure is None:
            self._conclude(one)
        else:
            trace = failure.traceback if failure.status == "error" else ""
            message = f"{one.label}: {failure.status}: {failure.detail}\n{trace}"
            self._bar.write(message.rstrip(), file=sys.stderr)
        self._note(one.finish(failure))
        self._count(one, steps_per_point(self._options.processes))

    def _note(self, record: Record) -> None:
        if record.status in _LIMITS_HIT and not record.detail.startswith(_NOT_TRIED):
            self._walls.append(record)

    def _wall_before(self, point: Point) -> Failure | None:
        """Fail a point untried if its series hit a limit at a size no larger on either axis."""
        for record in self._walls:
            wall = record.point
            if (
                replace(wall, candidates=point.candidates, mentions=point.mentions) == point
                and (wall.mentions is None) == (point.mentions is None)
                and wall.candidates <= point.candidates
                and (wall.mentions or 0) <= (point.mentions or 0)
            ):
                reason = f"this series {_LIMITS_HIT[record.status]} at {size_in_words(wall)}"
                return Failure(record.status, f"{_NOT_TRIED}: {reason} ({record.detail})")
        return None


def _seconds(one: Measurement) -> float:
    """The seconds that a point's latest worker took."""
    return one.progress.needs.seconds if one.progress.needs else 0.0


def _unchecked(failure: Failure) -> Failure:
    if failure.status in _LIMITS_HIT:
        return Failure("error", f"its answers could not be checked: {failure.detail}")
    return failure


def _typed(warnings: list[str]) -> list[Notice]:
    parts = (warning.partition(": ") for warning in warnings)
    return [Notice(NoticeKind(kind), text) for kind, _, text in parts]
