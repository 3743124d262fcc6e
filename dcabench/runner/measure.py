"""Measures points, those of one size side by side."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Never, TypeVar

from dcabench.core.privacy import without_folders
from dcabench.core.records import Memory, Point, Record
from dcabench.core.settings import changed_names, stored_settings, without_private_settings
from dcabench.core.statistics import percentiles
from dcabench.meters.load import Load
from dcabench.runner import passes
from dcabench.runner.failures import Failure, too_large
from dcabench.runner.guards import remembering_pass
from dcabench.runner.limits import Limits
from dcabench.runner.memory_pass import memory_pass
from dcabench.runner.passes import Visit
from dcabench.runner.pool import Pool
from dcabench.runner.quality_warnings import quality_warnings
from dcabench.runner.series import Series
from dcabench.runner.subject import Job

if TYPE_CHECKING:
    from tqdm import tqdm

Result = TypeVar("Result")

_NOT_TRIED = "not tried"
_LIMITS_HIT = {"oom": "ran out of memory", "timeout": "timed out"}
_RATE_LASTS_S = 20  # a machine's speed drifts, so the matrix rate is taken again after this


def steps_per_point(processes: int) -> int:
    return processes + 1  # the memory pass


def blank_record(series: Series, point: Point, failure: Failure | None = None) -> Record:
    checkpoint = series.checkpoint.digest if series.checkpoint else None
    parts = [one for one in (series.settings, series.training) if one is not None]
    record = Record(
        point=point,
        status="ok",
        settings={key: value for part in parts for key, value in stored_settings(part).items()},
        changed_settings=[name for part in parts for name in changed_names(part)],
        diagnostic=series.diagnostic,
        checkpoint=checkpoint,
    )
    return _failed(record, failure) if failure else record


def _failed(record: Record, failure: Failure) -> Record:
    return replace(
        record, status=failure.status, detail=failure.detail, traceback=failure.traceback
    )


def _publishable(record: Record, series: Series) -> Record:
    """A method's own words may repeat a path or a credential that it was given."""

    def safe(text: str) -> str:
        for settings in (series.settings, series.training):
            text = without_private_settings(text, settings)
        return without_folders(text)

    return replace(
        record,
        detail=safe(record.detail),
        traceback=safe(record.traceback),
        implementation=safe(record.implementation),
        unmetered=safe(record.unmetered),
        warnings=[safe(warning) for warning in record.warnings],
    )


def _size(point: Point) -> str:
    mentions = "" if point.mentions is None else f"{point.mentions} mentions × "
    return f"{mentions}{point.candidates} candidates"


def _label(point: Point) -> str:
    return " ".join(filter(None, [point.method, point.variant, point.backend, _size(point)]))


class _Measurement:
    """One point's record as it fills."""

    def __init__(self, series: Series, job: Job, steps: int) -> None:
        self.series, self.job, self.steps_left = series, job, steps
        self.record = blank_record(series, job.point)
        self.loads: list[Load] = []
        self.calls_s: list[float] = []
        self.may_remember = False
        self.extra_threads: str | None = None

    def add(self, **fields: Any) -> None:
        self.record = replace(self.record, **fields)


class Bench:
    def __init__(
        self,
        pool: Pool,
        limits: Limits,
        processes: int,
        earlier: Iterable[Record],
        bar: "tqdm[Never]",
    ) -> None:
        self._pool, self._limits, self._processes, self._bar = pool, limits, processes, bar
        self._walls: list[Record] = []  # the points that hit a limit
        self._rates: dict[str, tuple[float, float | None]] = {}  # when and what, by device
        for record in earlier:
            self._note(record)

    def measure(self, jobs: Sequence[tuple[Series, Job]]) -> Iterator[Record]:
        """Yield each record as soon as it is final."""
        steps = steps_per_point(self._processes)
        points = [_Measurement(series, job, steps) for series, job in jobs]
        for one in points:
            if failure := one.series.broken or self._wall_before(one.job.point):
                yield self._finish(one, failure)
        # One process for each point in turn, from a moving start, so that drift hits all alike.
        for repeat in range(self._processes):
            start = repeat * len(points) // self._processes
            for one in points[start:] + points[:start]:
                if one.steps_left and (failure := self._time(one, repeat)):
                    yield self._finish(one, failure)
        counts: dict[tuple[str, str], float | Failure | None] = {}
        for one in points:
            if one.steps_left:
                yield self._finish(one, self._complete(one, counts))

    def _time(self, one: _Measurement, repeat: int) -> Failure | None:
        visit = Visit(job=one.job, first=repeat == 0, last=repeat == self._processes - 1)
        found = self._run(one, passes.time_pass, visit)
        if isinstance(found, Failure):
            return found
        one.add(timings=[*one.record.timings, found.timing], **found.fields)
        one.loads.append(found.load)
        one.calls_s += found.calls_s
        one.may_remember |= found.may_remember
        one.extra_threads = one.extra_threads or found.extra_threads
        one.steps_left -= 1
        self._bar.update()
        return self._judge(one) if visit.first and passes.needs_judging(one.job) else None

    def _judge(self, one: _Measurement) -> Failure | None:
        """Outside the user's limits, since the reference's needs are not this backend's."""
        found = self._run(one, passes.judge_pass, one.job, self._pool.lenient_limits())
        if not isinstance(found, Failure):
            one.add(**found)
            return None
        if found.status in _LIMITS_HIT:
            return Failure("error", f"its answers could not be checked: {found.detail}")
        return found

    def _complete(
        self, one: _Measurement, counts: dict[tuple[str, str], float | Failure | None]
    ) -> Failure | None:
        """Add all that needs the timings or follows them. A method's backends share `counts`."""
        memory = None if one.record.unmetered else self._memory(one)
        if isinstance(memory, Failure):
            return memory
        point, warnings = one.job.point, list(quality_warnings(one.record, one.loads))
        key = (point.method, point.variant)
        if one.series.counts_flops and key not in counts:
            counts[key] = self._pool.of(point.method).run(
                passes.count_flops, one.job, self._limits, modules=one.series.modules("cpu")
            )
        if isinstance(flops := counts.get(key), Failure):  # it may have run another backend
            warnings.append(f"no operation count: {flops.detail}")
            flops = None
        remembers = None
        if one.may_remember:
            remembers = self._run(one, remembering_pass, one.job, self._pool.lenient_limits())
        if isinstance(remembers, Failure):
            warnings.append(f"faster on repeats: checking why failed: {remembers.detail}")
        unranked = [found for found in (remembers, one.extra_threads) if isinstance(found, str)]
        one.add(
            memory=memory,
            latency_s=percentiles(one.calls_s),
            unranked=unranked,
            flops_per_doc=flops,
            matrix_flops_per_s=self._matrix_rate(point),
            warnings=unranked + warnings,
        )
        return None

    def _memory(self, one: _Measurement) -> Memory | Failure:
        job, limit = one.job, self._limits.memory_bytes
        imports = one.series.imports(job.point.device)
        harness = [memory_pass.__module__, "memory_profiler", type(job.workload).__module__]
        self._bar.set_postfix_str(_label(job.point), refresh=False)
        memory = self._pool.alone(imports, harness).run(
            memory_pass, (job, imports), self._limits, cuda=job.point.device != "cpu"
        )
        if isinstance(memory, Memory) and limit and (memory.total_bytes or 0) > limit:
            return too_large(limit)  # with its other processes, which no watch sees
        return memory

    def _matrix_rate(self, point: Point) -> float | None:
        known = self._rates.get(point.device)
        # A GPU's worker takes seconds to start.
        lasts_s = _RATE_LASTS_S * (1 if point.device == "cpu" else 30)
        if known is None or time.monotonic() - known[0] > lasts_s:
            if not (cuda := point.device != "cpu"):
                self._pool.shared.preload("torch")
            rate = self._pool.shared.run(passes.rate_pass, point, cuda=cuda)
            known = time.monotonic(), None if isinstance(rate, Failure) else rate
            self._rates[point.device] = known
        return known[1]

    def _run(
        self,
        one: _Measurement,
        function: Callable[[Any], Result],
        argument: object,
        limits: Limits | None = None,
    ) -> Result | Failure:
        point = one.job.point
        self._bar.set_postfix_str(_label(point), refresh=False)
        return self._pool.of(point.method).run(
            function,
            argument,
            limits or self._limits,
            cuda=point.device != "cpu",
            modules=one.series.modules(point.device),
        )

    def _finish(self, one: _Measurement, failure: Failure | None) -> Record:
        self._bar.update(one.steps_left)
        one.steps_left = 0
        if failure is None:
            return _publishable(one.record, one.series)
        trace = failure.traceback if failure.status == "error" else ""
        message = f"{_label(one.job.point)}: {failure.status}: {failure.detail}\n{trace}"
        self._bar.write(message.rstrip(), file=sys.stderr)
        record = _publishable(_failed(one.record, failure), one.series)
        self._note(record)
        return record

    def _note(self, record: Record) -> None:
        if record.status in _LIMITS_HIT and not record.detail.startswith(_NOT_TRIED):
            self._walls.append(record)

    def _wall_before(self, point: Point) -> Failure | None:
        """Why not to try this point: its series hit a limit at a size no larger on either axis."""
        for record in self._walls:
            wall = record.point
            if (
                replace(wall, candidates=point.candidates, mentions=point.mentions) == point
                and (wall.mentions is None) == (point.mentions is None)
                and wall.candidates <= point.candidates
                and (wall.mentions or 0) <= (point.mentions or 0)
            ):
                reason = f"this series {_LIMITS_HIT[record.status]} at {_size(wall)}"
                return Failure(record.status, f"{_NOT_TRIED}: {reason} ({record.detail})")
        return None
