"""A point as a worker holds it: the method, its model and data, and the calls to measure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import psutil

from dcabench.checkpoints import Checkpoint
from dcabench.core.interfaces import Dataset, Model, Runtime, Selection, Workload
from dcabench.core.processes import adopt_orphans
from dcabench.core.records import Call, Point
from dcabench.meters.tree import ProcessTree, read_stat
from dcabench.registry import load_method

_BUDGET_SHARE = 0.7  # the rest is for what a backend needs whatever its budget
_LATE = 0.99  # of a training: its early part may fit something else, such as a pruner

Calls = Sequence[Callable[[], object]]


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
    slow: bool = False  # its largest call is known to take too long to repeat
    memory_limit: int | None = None  # the user's own, from which backends take their budget


class Subject:
    """A point's method, model and data in a worker. Each part is made when first needed."""

    def __init__(self, job: Job) -> None:
        adopt_orphans()
        self.job, self.tree = job, ProcessTree()
        self.method = load_method(job.point.method)
        self.data: Dataset = job.workload.load(job.selection)
        self.implementation = self.unmetered = ""  # known once it is loaded
        self.sizes = [
            Call(
                documents=len(batch),
                mentions=sum(document.mentions for document in batch),
                candidates=sum(document.total_candidates for document in batch),
            )
            for batch in self._batched(self.data.documents)
        ]
        order = sorted(range(len(self.sizes)), key=lambda at: self.sizes[at].candidates)
        self.largest = order[-1]
        self.smallest = next((at for at in order if self.sizes[at].candidates), order[0])

    @cached_property
    def model(self) -> Model:
        job = self.job
        if job.checkpoint is None:
            return self.method.build(self.data, job.settings, job.selection.seed)
        return Model(job.settings, job.checkpoint.weights)  # `admit` has checked them

    @cached_property
    def runtime(self) -> Runtime:
        return runtime_of(self.job, psutil.Process().memory_info().rss)

    @cached_property
    def batches(self) -> list[Sequence[Any]]:
        if self.job.point.phase == "train":
            return self._batched(self.data.documents)
        return self._batched(self.method.inputs(self.model, self.data, self.runtime))

    def load(self) -> Calls:
        """Load a new backend, and return a call for each batch. It lives as long as the calls."""
        if self.job.point.phase == "train":
            learner = self.method.learner(self.model, self.data, self.runtime, self.job.training)
            seed = self.job.selection.seed
            return [partial(learner.step, batch, seed, _LATE, 0.0) for batch in self.batches]
        answer, realise = self.method.load(self.model, self.data, self.runtime), self.method.realise
        self.implementation = str(getattr(answer, "implementation", ""))
        self.unmetered = str(getattr(answer, "unmetered", "") or "")
        self.tree.named = pids = tuple(getattr(answer, "pids", ()))
        if not self.unmetered and not all(map(read_stat, pids)):
            self.unmetered = "a process that it names cannot be seen from here"

        def call(batch: Sequence[Any]) -> object:
            return realise(answer(batch))

        return [partial(call, batch) for batch in self.batches]

    def _batched(self, items: Sequence[Any]) -> list[Sequence[Any]]:
        size = self.job.point.batch_size
        return [items[at : at + size] for at in range(0, len(items), size)]


def runtime_of(job: Job, loaded_bytes: int) -> Runtime:
    """Make a job's Runtime. `loaded_bytes` is what the process holds before the method runs."""
    point = job.point
    runtime = Runtime(
        backend=point.backend, device=point.device, threads=point.threads, input=point.input
    )
    if job.memory_limit is None or point.device != "cpu":  # the limit is on the host's memory
        return runtime
    room = max(0, job.memory_limit - loaded_bytes)
    return replace(runtime, memory_budget_bytes=int(_BUDGET_SHARE * room))


def run_all(calls: Calls) -> None:
    for call in calls:
        call()
