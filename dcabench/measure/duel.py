"""Measures the same points from two sources, an old and a new, a pair at a time."""

import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import fields

from dcabench.core.errors import UsageError
from dcabench.core.records import Point
from dcabench.measure.engine import Engine
from dcabench.measure.measurement import Measurement
from dcabench.measure.options import PointOptions
from dcabench.measure.plan.job import Job
from dcabench.measure.plan.plan import make_plan
from dcabench.measure.pool import Pool
from dcabench.measure.timing.schedule import call_by_call
from dcabench.measure.timing.stopping import at_verdict
from dcabench.measure.versions import Source, check_imports
from dcabench.measure.workers.failures import Failure
from dcabench.measure.workers.server import import_method
from dcabench.meters.device import find_device

Pair = tuple[Measurement | None, Measurement | None]  # None: that source lacks the point


class Duel:
    def __init__(self, old: Source, new: Source, options: PointOptions) -> None:
        """Plan both sides. Raise UsageError if they cannot be compared."""
        # A command's own options may be of a class that workers cannot import.
        options = PointOptions(**{f.name: getattr(options, f.name) for f in fields(PointOptions)})
        self._options, self._pool = options, Pool(options, sources=2)
        try:
            before, device, data = self._plan(old.against(new, "OLD"), None)
            after, _, new_data = self._plan(new.against(old, "NEW"), device)
            if data != new_data:
                raise _different_work("data hash")
            if not before.keys() & after.keys():
                raise _different_work("no point in common")
            self._jobs = {point: (before.get(point), after.get(point)) for point in before | after}
            self._pool.admit(jobs := [*before.values(), *after.values()])
            self._pool.preload(jobs)
        except BaseException:
            self.close()
            raise

    @property
    def points(self) -> list[Point]:
        return list(self._jobs)

    def measure(
        self, percent: float, max_time_s: float, pairs: int | None = None, *, memory: bool = True
    ) -> Iterator[Pair]:
        """Measure each point until it is clear whether its time rose by `percent`."""
        for number, jobs in enumerate(self._jobs.values(), 1):
            old, new = (Measurement.resume(job) if job else None for job in jobs)
            if old and new:
                if self._options.progress:
                    print(f"{number} of {len(self._jobs)}: {old.label}", file=sys.stderr)
                engine = Engine(self._pool, call_by_call(max_time_s))
                engine.measure([old, new], at_verdict(percent, max_time_s, pairs), memory=memory)
                _check_fair(old, new)
            yield old, new

    def close(self) -> None:
        self._pool.close()

    def _plan(self, source: Source, device: str | None) -> tuple[dict[Point, Job], str, str]:
        with closing(self._pool.new_server(source)) as server:
            request = self._options, source, device
            found = server.prepare(_plan_here, request, self._pool.lenient_limits)
        if isinstance(found, Failure):
            raise _refusal(source, found)
        return found


def _plan_here(
    request: tuple[PointOptions, Source, str | None],
) -> tuple[dict[Point, Job], str, str]:
    """In a source's own process, give its jobs, their device and the hash of their data.

    The request ends with the other source's device, if that has chosen one.
    """
    options, source, device = request

    def must_import(method: str) -> None:
        if failure := import_method(method):
            raise UsageError(f"{method} does not load: {failure.detail}")
        check_imports(source, method)

    plan = make_plan(options, must_import)
    if device is None:
        asked = options.device.replace("auto", "cuda")
        wanted = any(one.device(asked) != "cpu" for one in plan.series)
        device = find_device(options.device)[0] if wanted else "cpu"
    jobs = {job.point: job for job in plan.jobs(device, source=source)}
    return jobs, device, plan.workload.content_hash


def _check_fair(old: Measurement, new: Measurement) -> None:
    for side in (old, new):
        # Against an old side that does not run, anything would pass.
        if side.failure and (
            side.failure.refusal or (side is old and side.record.status == "error")
        ):
            assert side.job.source
            raise _refusal(side.job.source, side.failure)
    if old.record.calls and new.record.calls and old.record.calls != new.record.calls:
        raise _different_work("documents' sizes")


def _refusal(source: Source, failure: Failure) -> UsageError:
    cause = failure.refusal or f"it does not run: {failure.detail}"
    if source.holds_dcabench and ("does not load" in cause or not failure.refusal):
        cause += "; its dcabench may be too far from this one, so `compare` a sweep of each"
    return UsageError(" ".join(f"{source.label} ({source.name}): {cause}".split()))


def _different_work(cause: str) -> UsageError:
    return UsageError(
        f"the sides would do different work ({cause}); "
        "valid: two versions that read the same data and have a backend in common"
    )
