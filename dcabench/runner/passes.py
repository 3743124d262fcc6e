"""What a worker process does. Each public function runs in a process of its own."""

import math
import time
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from dcabench.core import stages
from dcabench.core.interfaces import REFERENCE
from dcabench.core.records import Energy, Point, Timing
from dcabench.core.scoring import bootstrap
from dcabench.meters import timing
from dcabench.meters.device import synchronizer
from dcabench.meters.load import Load, with_load
from dcabench.registry import is_bundled
from dcabench.runner import guards
from dcabench.runner.subject import Calls, Job, Subject, run_all

# The passes import these when they run, which keeps them out of the parent process.
METER_MODULES = ("dcabench.meters.energy", "dcabench.meters.matrix")
_OTHER = "other"
_STAGES_S = 5  # of a slower pass, only some calls are split into stages


@dataclass(frozen=True, slots=True, kw_only=True)
class Visit:
    """A point's timing worker. Once the clock has stopped, the first and last do other work."""

    job: Job
    first: bool
    last: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Findings:
    timing: Timing
    load: Load
    calls_s: list[float]  # every timed call
    may_remember: bool
    extra_threads: str | None
    fields: dict[str, Any] = field(default_factory=dict)  # of the point's Record


def admit(job: Job) -> None:
    """Raise UsageError if the weights or the settings do not suit the data."""
    subject = Subject(job)
    _ = subject.batches, subject.model
    if job.checkpoint is not None:
        job.checkpoint.model(subject.method, subject.data, job.settings)


def count_flops(job: Job) -> float | None:
    """Per document. The count is the same for every backend."""
    subject = Subject(job)
    flops = subject.method.flops(subject.model, subject.data)
    return None if flops is None else flops / len(subject.data.documents)


def rate_pass(point: Point) -> float:
    from dcabench.meters.matrix import matrix_rate

    return matrix_rate(point.device, point.threads)


def time_pass(visit: Visit) -> Findings:
    start, job = time.perf_counter(), visit.job
    subject = Subject(job)
    calls, synchronize = subject.load(), synchronizer(job.point.device)
    synchronize()
    load_s = time.perf_counter() - start
    effort = timing.QUICK if job.quick else timing.NORMAL
    timer = timing.Timer(calls, synchronize, subject.tree)
    timed, load = with_load(
        partial(timing.measure_time, timer, subject.largest, effort, load_s), subject.tree.cpu_s
    )
    metered = subject.tree.visible and not subject.unmetered
    extra_threads = guards.extra_threads(subject, calls, timed.usage)
    fields: dict[str, Any] = {}
    if visit.last:
        fields["energy"] = _energy(subject, calls)
    if visit.first:
        fields["calls"] = subject.sizes
        fields |= {"implementation": subject.implementation, "unmetered": subject.unmetered}
        if job.point.phase == "infer":
            step = math.ceil(sum(timed.timing.samples_s[0]) / _STAGES_S)
            fields["stage_shares"] = _stage_shares(job.point, calls[:: max(1, step)])
    return Findings(
        timing=timed.timing if metered else replace(timed.timing, cpu_s=None),
        load=load,
        calls_s=timed.calls_s,
        may_remember=job.point.phase == "infer" and guards.may_remember(timed.repeats),
        extra_threads=extra_threads,
        fields=fields,
    )


def _energy(subject: Subject, calls: Calls) -> Energy:
    from dcabench.meters.energy import measure_energy

    if subject.unmetered:
        return Energy(missing={"cpu": "unsupported: the method's work is done elsewhere"})
    job = subject.job
    return measure_energy(partial(run_all, calls), job.point.device, quick=job.quick)


def _stage_shares(point: Point, calls: Calls) -> dict[str, float]:
    if (
        point.device == "cpu"
        and point.backend != REFERENCE
        and min(point.threads, point.batch_size) > 1
    ):
        return {}  # the documents may go to other threads, whose laps nobody hears
    with stages.recording(synchronizer(point.device)) as seconds:
        for call in calls:
            call()
            stages.lap(_OTHER)
    if set(seconds) == {_OTHER}:
        return {}
    seconds[_OTHER] = seconds.pop(_OTHER)  # last
    return {stage: spent / sum(seconds.values()) for stage, spent in seconds.items()}


def needs_judging(job: Job) -> bool:
    return job.point.phase == "infer" and (job.scored or not _is_trusted(job.point))


def judge_pass(job: Job) -> dict[str, Any]:
    """Check the answers, and score them if the weights mean anything. Gives Record fields."""
    subject = Subject(job)
    given = subject.model, subject.data, subject.runtime
    tally = None if _is_trusted(job.point) else subject.method.check(*given)
    if job.scored and (scores := bootstrap(tally or subject.method.score(*given))):
        value, low, high = next(iter(scores.values()))
        return {
            "accuracy": value,
            "accuracy_interval": None if low is None else (low, high),
            "audit": job.workload.audit(job.selection),
        }
    return {}


def _is_trusted(point: Point) -> bool:
    """Our own references, which `verify` checks against the conformance cases."""
    return is_bundled(point.method) and (point.backend, point.device) == (REFERENCE, "cpu")
