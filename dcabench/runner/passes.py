"""What a worker process does. Each public function runs in a process of its own."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import psutil

from dcabench.checkpoints import Checkpoint
from dcabench.core import stages
from dcabench.core.interfaces import REFERENCE, Model, Runtime, Selection, Workload
from dcabench.core.records import Call, Memory, Point, Timing
from dcabench.core.scoring import bootstrap
from dcabench.meters import timing
from dcabench.meters.device import synchronizer
from dcabench.meters.load import Load, with_load
from dcabench.registry import is_bundled, load_method

# The passes import these when they run, which keeps them out of the parent process.
METER_MODULES = ("dcabench.meters.memory", "dcabench.meters.energy", "dcabench.meters.matrix")
_BUDGET_SHARE = 0.7  # the rest is for what a backend needs whatever its budget
_OTHER = "other"
_LATE = 0.99  # of a training: its early part may fit something else, such as a pruner

Calls = list[Callable[[], object]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    point: Point
    settings: Any
    workload: Workload
    selection: Selection
    training: Any = None  # for the train phase
    checkpoint: Checkpoint | None = None
    scored: bool = False  # whether its answers mean anything: it is trained, or need not be
    quick: bool = False
    memory_limit: int | None = None  # the user's own, from which backends take their budget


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
    fields: dict[str, Any] = field(default_factory=dict)  # of the point's Record


class _Subject:
    """A job's method, model and data, loaded."""

    def __init__(self, job: Job) -> None:
        self.job, point, size = job, job.point, job.point.batch_size
        self.method = load_method(point.method)
        self.data = job.workload.load(job.selection)
        if job.checkpoint is None:
            self.model = self.method.build(self.data, job.settings, job.selection.seed)
        else:
            self.model = Model(job.settings, job.checkpoint.weights)  # `admit` has checked them
        self.runtime = runtime_of(job, psutil.Process().memory_info().rss)
        self.implementation = ""
        documents = self.data.documents
        starts, handed = range(0, len(documents), size), documents
        if point.phase == "infer":
            handed = self.method.inputs(self.model, self.data, self.runtime)
        self.batches = [handed[at : at + size] for at in starts]
        self.sizes = [
            Call(
                documents=len(batch),
                mentions=sum(document.mentions for document in batch),
                candidates=sum(document.total_candidates for document in batch),
            )
            for batch in (documents[at : at + size] for at in starts)
        ]
        order = sorted(range(len(self.sizes)), key=lambda at: self.sizes[at].candidates)
        self.largest = order[-1]
        self.smallest = next((at for at in order if self.sizes[at].candidates), order[0])

    def calls(self) -> Calls:
        """One per batch, on a newly loaded backend."""
        if self.job.point.phase == "train":
            learner = self.method.learner(self.model, self.data, self.runtime, self.job.training)
            seed = self.job.selection.seed
            return [partial(learner.step, batch, seed, _LATE, 0.0) for batch in self.batches]
        answer = self.method.load(self.model, self.data, self.runtime)
        self.implementation = str(getattr(answer, "implementation", ""))
        return [partial(answer, batch) for batch in self.batches]


def runtime_of(job: Job, loaded_bytes: int) -> Runtime:
    """`loaded_bytes` is what the process holds before the method runs."""
    point = job.point
    runtime = Runtime(
        backend=point.backend, device=point.device, threads=point.threads, input=point.input
    )
    if job.memory_limit is None or point.device != "cpu":  # the limit is on the host's memory
        return runtime
    room = max(0, job.memory_limit - loaded_bytes)
    return replace(runtime, memory_budget_bytes=int(_BUDGET_SHARE * room))


def admit(job: Job) -> None:
    """Raise UsageError if the weights or the settings do not suit the data."""
    subject = _Subject(job)
    if job.checkpoint is not None:
        job.checkpoint.model(subject.method, subject.data, job.settings)


def count_flops(job: Job) -> float | None:
    """Per document. The count is the same for every backend."""
    subject = _Subject(job)
    flops = subject.method.flops(subject.model, subject.data)
    return None if flops is None else flops / len(subject.data.documents)


def rate_pass(point: Point) -> float:
    from dcabench.meters.matrix import matrix_rate

    return matrix_rate(point.device, point.threads)


def time_pass(visit: Visit) -> Findings:
    from dcabench.meters.energy import measure_energy

    start, job = time.perf_counter(), visit.job
    subject = _Subject(job)
    calls, synchronize = subject.calls(), synchronizer(job.point.device)
    synchronize()
    effort = timing.QUICK if job.quick else timing.NORMAL
    load_s = time.perf_counter() - start
    times, load = with_load(
        partial(timing.measure_time, calls, subject.largest, effort, synchronize, load_s)
    )
    fields: dict[str, Any] = {}
    if visit.last:
        fields["energy"] = measure_energy(partial(_run, calls), job.point.device, quick=job.quick)
    if visit.first:
        fields |= {"calls": subject.sizes, "implementation": subject.implementation}
        if job.point.phase == "infer":
            fields["stage_shares"] = _stage_shares(job.point, calls)
    return Findings(timing=times, load=load, fields=fields)


def memory_pass(job: Job) -> Memory:
    from dcabench.meters.memory import isolate_allocator, measure_memory

    isolate_allocator()
    subject = _Subject(job)
    # Warm up on a backend that is then dropped: the libraries' one-off costs are paid, but a
    # workspace that a backend keeps between calls still counts.
    calls = subject.calls()
    ends = {subject.sizes[at]: calls[at] for at in (subject.largest, subject.smallest)}
    _run(list(ends.values()))
    del ends
    calls = subject.calls()
    return measure_memory(partial(_run, calls), calls[subject.largest], job.point.device)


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
    subject = _Subject(job)
    given = subject.model, subject.data, subject.runtime
    if not _is_trusted(job.point):
        subject.method.check(*given)
    if job.scored and (scores := bootstrap(subject.method.score(*given))):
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


def _run(calls: Calls) -> None:
    for call in calls:
        call()
