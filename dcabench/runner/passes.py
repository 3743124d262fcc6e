"""What a worker process does. Each function runs in a process of its own."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from dcabench.core.interfaces import Runtime, Selection, Workload
from dcabench.core.records import Call, Energy, Memory, Point, Timing
from dcabench.meters import timing
from dcabench.meters.device import synchronizer
from dcabench.registry import load_method

# The passes import these when they run, which keeps them out of the parent process.
METER_MODULES = ("dcabench.meters.memory", "dcabench.meters.energy")


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    point: Point
    settings: Any
    workload: Workload
    selection: Selection
    quick: bool = False
    timeout: float | None = None  # for each worker


@dataclass(frozen=True, slots=True, kw_only=True)
class Survey:
    calls: list[Call]
    flops_per_doc: float | None


class _Subject:
    """A job's method, model and data, loaded."""

    def __init__(self, job: Job) -> None:
        point, size = job.point, job.point.batch_size
        self.method = load_method(point.method)
        self.data = job.workload.load(job.selection)
        self.model = self.method.build(self.data, job.settings, job.selection.seed)
        self.runtime = Runtime(backend=point.backend, device=point.device, threads=point.threads)
        documents = self.data.documents
        self.batches = [documents[at : at + size] for at in range(0, len(documents), size)]
        self.sizes = [
            Call(
                documents=len(batch),
                mentions=sum(document.mentions for document in batch),
                candidates=sum(document.total_candidates for document in batch),
            )
            for batch in self.batches
        ]
        order = sorted(range(len(self.sizes)), key=lambda at: self.sizes[at].candidates)
        self.largest = order[-1]
        self.smallest = next((at for at in order if self.sizes[at].candidates), order[0])

    def calls(self) -> list[Callable[[], object]]:
        """One per batch, on a newly loaded backend."""
        answer = self.method.load(self.model, self.data, self.runtime)
        return [partial(answer, batch) for batch in self.batches]


def survey(job: Job) -> Survey:
    """Size up the work, which is the same for every backend."""
    subject = _Subject(job)
    flops = subject.method.flops(subject.model, subject.data)
    per_doc = None if flops is None else flops / len(subject.data.documents)
    return Survey(calls=subject.sizes, flops_per_doc=per_doc)


def check(job: Job) -> None:
    subject = _Subject(job)
    subject.method.check(subject.model, subject.data, subject.runtime)


def time_pass(job: Job) -> Timing:
    start = time.perf_counter()
    subject = _Subject(job)
    calls, synchronize = subject.calls(), synchronizer(job.point.device)
    synchronize()
    effort = timing.QUICK if job.quick else timing.NORMAL
    load_s = time.perf_counter() - start
    return timing.measure_time(calls, subject.largest, effort, synchronize, load_s)


def memory_pass(job: Job) -> Memory:
    from dcabench.meters.memory import isolate_allocator, measure_memory

    isolate_allocator()
    subject = _Subject(job)
    # Warm up on a backend that is then dropped: the libraries' one-off costs are paid, but a
    # workspace that a backend keeps between calls still counts.
    calls = subject.calls()
    _run([calls[subject.largest], calls[subject.smallest]])
    calls = subject.calls()
    return measure_memory(partial(_run, calls), calls[subject.largest], job.point.device)


def energy_pass(job: Job) -> Energy:
    from dcabench.meters.energy import measure_energy

    calls = _Subject(job).calls()
    _run(calls)
    return measure_energy(partial(_run, calls), job.point.device, quick=job.quick)


def _run(calls: list[Callable[[], object]]) -> None:
    for call in calls:
        call()
