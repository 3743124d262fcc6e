"""A sweep on the machine that measures it, be that the user's or a node of a cluster."""

import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from dcabench import store
from dcabench.core.interfaces import REFERENCE, Selection
from dcabench.core.records import Manifest
from dcabench.measure.engine import Engine, progress_bar
from dcabench.measure.load import arrivals
from dcabench.measure.measurement import Measurement
from dcabench.measure.options import SweepOptions
from dcabench.measure.plan.plan import Plan
from dcabench.measure.pool import Pool
from dcabench.measure.resume import conditions
from dcabench.measure.timing import schedule
from dcabench.measure.timing.stopping import at_margin
from dcabench.meters.machine import describe_machine
from dcabench.registry import load_task


class LocalSweep:
    def __init__(self, plan: Plan[SweepOptions], pool: Pool, folder: Path) -> None:
        self._plan, self._pool, self._folder = plan, pool, folder
        self._started = time.monotonic()
        self._device, self._gpu = pool.find_device()

    def describe(self) -> Manifest:
        """Return the run's manifest. Raise UsageError if a model does not suit the data."""
        plan, options, jobs = self._plan, self._plan.options, self._plan.jobs(self._device)
        self._pool.admit(jobs)
        task = load_task(plan.task)
        return Manifest(
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            command=plan.command,
            workload=plan.workload.name,
            split=options.split,
            workload_hash=plan.workload.content_hash,
            seed=options.seed,
            points=[job.point for job in jobs],
            machine=describe_machine(self._gpu),
            labels=task.labels.timed_from(options.input),
            stages=list(getattr(task, "stages", ())),
            terms=list(getattr(task, "terms", ())),
            claims=getattr(task, "claims", None),
            conditions=conditions(plan) | {"--device": self._device},
            timeout_s=options.timeout,
            memory_limit_bytes=self._pool.limits.memory_bytes,
            p99_budget_s=options.p99,
        )

    def preload(self) -> dict[str, float]:
        """Import all that workers will need, and return the seconds that each backend took."""
        if self._plan.options.progress:
            print("Loading the backends; the first run also compiles them.", file=sys.stderr)
        return self._pool.preload(self._plan.jobs(self._device, self._plan.selections[:1]))

    def measure(self, sizes: Sequence[Selection] | None = None) -> None:
        """Measure the points of these sizes, or of all, that the folder lacks."""
        options, earlier = self._plan.options, store.load_run(self._folder).records
        done = {record.point for record in earlier}
        jobs = [job for job in self._plan.jobs(self._device, sizes) if job.point not in done]
        points = [Measurement.resume(job, self._folder) for job in jobs]
        effort = schedule.QUICK if options.quick else schedule.NORMAL
        if options.rate:
            duration = _duration(self._plan)
            seconds = duration.planned_s(job.point for job in jobs)
            with progress_bar(seconds, options.progress) as bar:
                engine = Engine(self._pool, effort, earlier=earlier, bar=bar)
                engine.measure_under_load(points, duration)
            return
        each = options.processes + (not options.once)  # and one for the memory
        workers = sum(each - len(one.record.timings) for one in points)
        effort = schedule.ONCE if options.once else effort
        rule = at_margin(options.processes, options.margin, options.max_time, self._started)
        # A margin covers the ratios to the references too.
        minor = [] if options.margin or options.max_time else _shadowed_references(points)
        with progress_bar(workers, options.progress) as bar:
            Engine(self._pool, effort, earlier=earlier, bar=bar).measure(points, rule, minor=minor)


def _duration(plan: Plan[SweepOptions]) -> arrivals.Duration:
    """How long each point is under load. `--max-time` is shared among all that are planned."""
    options = plan.options
    usual = arrivals.QUICK if options.quick else arrivals.NORMAL
    if not options.max_time:
        return replace(usual, needs_p99=bool(options.p99))
    curves = len(plan.series) * len(plan.selections)
    usual_s = curves * sum(usual.seconds(load.rate) for load in options.loads if load.rate)
    return replace(usual, stretch=options.max_time / usual_s)


def _shadowed_references(points: Sequence[Measurement]) -> list[Measurement]:
    """The references whose other backend is measured too. The contest is between those others."""
    others = (one.point for one in points if one.point.backend != REFERENCE)
    shadowed = {replace(point, backend=REFERENCE) for point in others}
    return [one for one in points if one.point in shadowed]
