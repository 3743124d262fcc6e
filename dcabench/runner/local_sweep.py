"""A sweep on the machine that measures it."""

import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Never

from tqdm import tqdm

from dcabench import store
from dcabench.core.declarations import Traits
from dcabench.core.errors import UsageError
from dcabench.core.interfaces import Selection
from dcabench.core.records import Manifest
from dcabench.meters.machine import describe_machine
from dcabench.registry import load_method, load_task
from dcabench.runner import passes
from dcabench.runner.devices import find_device
from dcabench.runner.failures import Failure
from dcabench.runner.limits import Limits, default_memory_limit
from dcabench.runner.measure import Bench, steps_per_point
from dcabench.runner.measurement import Measurement
from dcabench.runner.plan import Plan
from dcabench.runner.pool import Pool, import_method
from dcabench.runner.resume import conditions
from dcabench.runner.series import Series

_BAR = "{percentage:3.0f}%|{bar:20}| {elapsed} spent, {remaining} left{postfix}"


def progress_bar(total: int, shown: bool) -> "tqdm[Never]":
    interval = 0.2 if sys.stderr.isatty() else 15
    return tqdm(
        total=total, bar_format=_BAR, smoothing=0.02, mininterval=interval, disable=not shown
    )


def _traits(series: Series) -> Traits:
    if series.broken:
        return Traits()
    try:
        method = load_method(series.method)
        declared = Traits.of(method)
        title = method.title_for(series.settings) or declared.title
        return replace(declared, title=title, needs_training=method.needs_training(series.settings))
    except ValueError as error:
        raise UsageError(f"method {series.method!r} has a {error}") from None


class LocalSweep:
    def __init__(self, plan: Plan, pool: Pool) -> None:
        self._plan, self._pool, options = plan, pool, plan.options
        self._started = time.monotonic()
        self._limits = Limits(
            seconds=options.timeout, memory_bytes=options.memory_limit or default_memory_limit()
        )
        self._traits = {(one.method, one.variant): _traits(one) for one in plan.series}
        self._device, self._gpu = find_device(options.device, pool.shared)

    def describe(self) -> Manifest:
        plan, options = self._plan, self._plan.options
        task = load_task(options.task)
        return Manifest(
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            command=options.command(plan.public_settings),
            workload=plan.workload.name,
            split=options.split,
            workload_hash=plan.workload.content_hash,
            seed=options.seed,
            points=[job.point for _, job in plan.all_jobs(self._device)],
            machine=describe_machine(self._gpu),
            labels=task.labels,
            stages=list(getattr(task, "stages", ())),
            claims=getattr(task, "claims", None),
            conditions=conditions(plan) | {"--device": self._device},
            timeout_s=options.timeout,
            memory_limit_bytes=self._limits.memory_bytes,
        )

    def admit(self) -> None:
        """Raise UsageError if a model does not suit the data. Other faults fail only points."""
        jobs = self._plan.jobs(self._plan.selections[0], self._device)
        models = {(one.method, one.variant): job for one, job in jobs if not one.broken}
        for method in dict.fromkeys(method for method, _ in models):
            workers, limits = self._pool.of(method), self._pool.import_limits
            for module in ("dcabench.runner.passes", type(self._plan.workload).__module__):
                workers.preload(module)
            workers.prepare(import_method, method, limits)
        for (method, _), job in models.items():
            failure = self._pool.of(method).run(passes.admit, job, self._pool.lenient_limits())
            if isinstance(failure, Failure) and failure.refusal:
                raise UsageError(failure.refusal)

    def preload(self) -> dict[str, float]:
        """Import all that workers will need, and return the seconds that each backend took."""
        seconds: dict[str, float] = {}
        done = set()
        for series in self._plan.series:
            if series.broken:
                continue
            workers, device = self._pool.of(series.method), series.device(self._device)
            # A GPU's workers import for themselves. Forks only count operations for them.
            for module in series.modules("cpu") if device == "cpu" else series.helpers:
                if (workers, module) not in done:
                    done.add((workers, module))
                    taken = workers.preload(module, self._pool.import_limits)
                    if taken is not None and module in series.own_modules("cpu"):
                        seconds.setdefault(module, round(taken, 3))
        return seconds

    def measure(self, folder: Path, selections: Sequence[Selection], progress: bool) -> None:
        """Measure the points of these sizes that `folder` lacks, storing all work as it is done."""
        earlier, options = store.load_run(folder).records, self._plan.options
        done = {record.point for record in earlier}
        points = [
            Measurement(series, job, folder, self._traits[series.method, series.variant])
            for selection in selections
            for series, job in self._plan.jobs(selection, self._device)
            if job.point not in done
        ]
        with progress_bar(len(points) * steps_per_point(options.processes), progress) as bar:
            Bench(self._pool, self._limits, options, earlier, bar).measure(points, self._started)
            bar.set_postfix_str("", refresh=False)
