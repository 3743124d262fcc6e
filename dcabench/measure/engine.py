"""The one measuring engine. A sweep gives it all its points, and a duel two at a time."""

import sys
import uuid
from collections.abc import Collection, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Never

from tqdm import tqdm

from dcabench.core.records import NOT_TRIED, Notice, NoticeKind, Point, Record
from dcabench.measure.load.arrivals import Duration
from dcabench.measure.load.offer import offer
from dcabench.measure.measurement import Measurement, series_of, size_in_words
from dcabench.measure.memory import MemoryQueue
from dcabench.measure.pool import Pool
from dcabench.measure.timing.guards import matrix_rate_at, remembers_documents
from dcabench.measure.timing.schedule import Effort
from dcabench.measure.timing.sets import Outcome, SetTimer
from dcabench.measure.timing.stopping import Rule
from dcabench.measure.workers.failures import Failure
from dcabench.measure.workers.limits import short_of_memory

_BAR = "{percentage:3.0f}%|{bar:20}| {elapsed} spent, {remaining} left{postfix}"
_LIMITS_HIT = {"oom": "ran out of memory", "timeout": "timed out"}


def progress_bar(total: int, shown: bool) -> "tqdm[Never]":
    interval = 0.2 if sys.stderr.isatty() else 60
    return tqdm(
        total=total,
        bar_format=_BAR,
        smoothing=0.02,
        miniters=1,
        mininterval=interval,
        maxinterval=60,
        leave=False,
        disable=not shown,
    )


class Engine:
    def __init__(
        self,
        pool: Pool,
        effort: Effort,
        *,
        earlier: Iterable[Record] = (),
        bar: "tqdm[Never] | None" = None,
    ) -> None:
        """`earlier` are the run's finished points. `bar` counts workers; with it failures show."""
        self._pool, self._effort, self._bar = pool, effort, bar
        self._timer = SetTimer(pool, effort, self._begin_timing)
        self._being_timed: set[Measurement] = set()
        self._failed: list[tuple[object, Record]] = [
            (None, record) for record in earlier if record.status != "ok"
        ]
        self._checked: set[Measurement] = set()  # for a cache
        self._matrix_rates: dict[str, list[float]] = {}  # by device

    def measure(
        self,
        points: Sequence[Measurement],
        more: Rule,
        *,
        memory: bool = True,
        minor: Collection[Measurement] = (),
    ) -> None:
        """Measure and finish `points`, which come smallest size first.

        `more` chooses those that get another set of workers. `minor` ones get less time in each.
        """

        def going() -> list[Measurement]:
            return [point for point in points if not point.finished]

        for point in points:
            if point.job.broken:
                self._finish(point, point.job.broken)
        # A resumed sweep goes on with the sets that it began.
        begun = (timing.set_id for point in points for timing in point.record.timings)
        name = (next(begun, None) or uuid.uuid4().hex[:8]).partition("-")[0]

        self._time_set([point for point in going() if not point.record.timings], name, 0, minor)
        if memory and not self._effort.once:
            waiting = [point for point in going() if not point.record.memory]
            self._store(MemoryQueue(self._pool).run(waiting, self._skip_if_smaller_size_failed))
        self._check_for_caches(going())
        number = 0
        while due := more(going()):
            number = 1 + max(number, *map(_latest_set, due))
            self._pool.reseed((point.job for point in due), always=number == 1)
            self._time_set(due, name, number, minor)
        self._check_for_caches(going())
        for point in going():
            rate = self._matrix_rate(point.point) if point.record.flops_per_doc else None
            point.record = replace(point.record, matrix_flops_per_s=rate)
            self._finish(point)

    def measure_under_load(self, points: Sequence[Measurement], duration: Duration) -> None:
        """Measure and finish `points` one at a time, lowest rate first. The bar counts seconds."""
        for at, point in enumerate(points):
            failure = (
                point.job.broken
                or self._skip_if_lower_rate_failed(point)
                or self._skip_if_smaller_size_failed(point)
                or offer(self._pool, point, duration)
            )
            if failure is None or point.record.serving:
                self._check_for_caches([one for one in points[: at + 1] if one.record.serving])
            self._finish(point, failure)
            if short_of_memory():
                self._pool.close_memory_servers()
            if self._bar is not None:
                self._bar.update(duration.planned_s([point.point]))

    def _time_set(
        self, points: list[Measurement], name: str, number: int, minor: Collection[Measurement]
    ) -> None:
        """Time one more worker for each point, and judge its answers."""
        self._store(self._timer.run(points, f"{name}-{number}", minor))
        counted = [one.point for one in points if one.record.flops_per_doc and not one.job.on_gpu]
        if counted and number in (0, 2):
            self._take_matrix_rate(counted[0])

    def _begin_timing(self, point: Measurement) -> Failure | None:
        self._being_timed.add(point)
        return self._skip_if_smaller_size_failed(point)

    def _store(self, outcomes: Generator[Outcome, None, None]) -> None:
        uncounted = 0
        with closing(outcomes):
            for point, failure in outcomes:
                if failure:
                    self._finish(point, failure)
                else:
                    point.save()
                self._being_timed.discard(point)
                uncounted += 1
                # Points that took turns count together: the first alone would seem to take it all.
                if self._bar is not None and not self._being_timed:
                    self._bar.total = max(self._bar.total or 0, self._bar.n + uncounted)
                    self._bar.update(uncounted)
                    uncounted = 0

    def _finish(self, point: Measurement, failure: Failure | None = None) -> None:
        point.finish(failure)
        if failure is None:
            return
        is_new = all(record.detail != failure.detail for _, record in self._failed)
        if self._bar is not None and is_new and not failure.detail.startswith(NOT_TRIED):
            trace = failure.traceback if failure.status == "error" else ""
            message = f"{point.label}: {failure.status}: {failure.detail}\n{trace}"
            self._bar.write(message.rstrip(), file=sys.stderr)
        self._failed.append((point.job.source, point.record))

    def _skip_if_smaller_size_failed(self, measurement: Measurement) -> Failure | None:
        """Fail a point untried if its series hit a limit at a size no larger on either axis."""
        point = measurement.point
        if self._bar is not None:
            self._bar.set_postfix_str(measurement.label, refresh=False)
        for source, record in self._failed:
            other = record.point
            if (
                record.status in _LIMITS_HIT
                and not record.detail.startswith(NOT_TRIED)
                and (source, series_of(other)) == measurement.series
                and (other.rate or 0) <= (point.rate or 0)
                and (other.mentions is None) == (point.mentions is None)
                and other.candidates <= point.candidates
                and (other.mentions or 0) <= (point.mentions or 0)
            ):
                reason = f"this series {_LIMITS_HIT[record.status]} at {size_in_words(other)}"
                return Failure(record.status, f"{NOT_TRIED}: {reason} ({record.detail})")
        return None

    def _skip_if_lower_rate_failed(self, measurement: Measurement) -> Failure | None:
        point = measurement.point
        for _, record in self._failed:
            rate, tried = record.point.rate, not record.detail.startswith(NOT_TRIED)
            if (
                tried
                and rate
                and rate < (point.rate or 0)
                and record.point == replace(point, rate=rate)
            ):
                return Failure(record.status, f"{NOT_TRIED}: at {rate:g} a second, {record.detail}")
        return None

    def _check_for_caches(self, points: Sequence[Measurement]) -> None:
        for point in points:
            if point.may_remember and point not in self._checked:
                self._checked.add(point)
                if isinstance(found := self._pool.run(remembers_documents, point.job), Failure):
                    text = f"checking why failed: {found.detail}"
                    point.add_notices(Notice(NoticeKind.FASTER_ON_REPEATS, text))
                elif found:
                    point.add_notices(found)
        # A cache outside the worker, on disk or in a service, is already full at the next size.
        remembering: dict[object, Notice] = {}
        for point in points:
            if point.series in remembering:
                point.add_notices(remembering[point.series])
            for notice in point.record.notices:
                if notice.kind is NoticeKind.REMEMBERS_DOCUMENTS:
                    remembering[point.series] = notice

    def _matrix_rate(self, point: Point) -> float | None:
        """The device's best matrix rate: a busy moment can only lower it."""
        if point.device not in self._matrix_rates:
            self._take_matrix_rate(point)
        rates = self._matrix_rates[point.device]
        return max(rates) if rates else None

    def _take_matrix_rate(self, point: Point) -> None:
        rates = self._matrix_rates.setdefault(point.device, [])
        if self._effort.profiled:
            server, cuda = self._pool.server(), point.device != "cpu"
            if not isinstance(rate := server.run(matrix_rate_at, point, cuda=cuda), Failure):
                rates.append(rate)


def _latest_set(point: Measurement) -> int:
    return int((point.record.timings[-1].set_id or "").partition("-")[2])
