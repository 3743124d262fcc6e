"""Measures the same points from two sources, an old and a new, a pair at a time."""

import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import fields, replace

from dcabench.core.errors import UsageError
from dcabench.core.records import Point
from dcabench.core.statistics import paired_verdict, time_ratio
from dcabench.measure.engine import Engine
from dcabench.measure.measurement import Measurement
from dcabench.measure.options import PointOptions
from dcabench.measure.plan.job import Job
from dcabench.measure.plan.plan import make_plan
from dcabench.measure.pool import Pool
from dcabench.measure.timing.schedule import call_by_call
from dcabench.measure.timing.stopping import at_verdict, confidence
from dcabench.measure.versions import Source, check_imports
from dcabench.measure.workers.failures import Failure
from dcabench.measure.workers.server import import_method
from dcabench.meters.device import find_device

Pair = tuple[Measurement | None, Measurement | None]  # None: that source lacks the point
_BEYOND_LUCK = 20  # percent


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
        self,
        percent: float,
        max_time_s: float,
        pairs: int | None = None,
        *,
        memory: bool = True,
        confirmations: int = 1,
    ) -> Iterator[Pair]:
        """Measure each point until it is clear whether its time rose by `percent`.

        All forks of an interpreter share its luck, which can be worth a few percent. So a small
        regression must recur in new interpreters, `confirmations` times.
        """

        def take(old: Job, new: Job, memory: bool) -> tuple[Measurement, Measurement]:
            pair = Measurement.resume(old), Measurement.resume(new)
            engine = Engine(self._pool, call_by_call(max_time_s))
            engine.measure(pair, at_verdict(percent, max_time_s, pairs), memory=memory)
            _check_fair(*pair)
            return pair

        def verdict(old: Measurement, new: Measurement, percent: float = percent) -> str:
            change = time_ratio(new.record, old.record, confidence(pairs))
            return paired_verdict(change, percent) if change else "failed"

        for number, (old, new) in enumerate(self._jobs.values(), 1):
            if not (old and new):
                yield _unmeasured(old), _unmeasured(new)
                continue
            if self._options.progress:
                label = Measurement.resume(old).label
                print(f"{number} of {len(self._jobs)}: {label}", file=sys.stderr)
            pair = first = take(old, new, memory)
            if verdict(*pair) == "regression" != verdict(*pair, percent + _BEYOND_LUCK):
                verdicts: list[str] = []
                # One attempt more than needed, for an interval that is too wide.
                while len(verdicts) <= confirmations > verdicts.count("regression"):
                    self._pool.restart()
                    verdicts.append(verdict(*(pair := take(old, new, memory=False))))
                    if verdicts[-1] not in ("regression", "unclear"):
                        break
                for side, earlier in zip(pair, first, strict=True):
                    once = earlier.record  # what is measured only once
                    side.record = replace(side.record, memory=once.memory, import_s=once.import_s)
            yield pair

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


def _unmeasured(job: Job | None) -> Measurement | None:
    return Measurement.resume(job) if job else None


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
