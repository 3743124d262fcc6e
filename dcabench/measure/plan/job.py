"""A point to measure: as the parent process hands it out, and as a worker loads it."""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import psutil

from dcabench.checkpoints import Checkpoint
from dcabench.core.declarations import Traits
from dcabench.core.interfaces import (
    DICTIONARY,
    INPUTS,
    Backend,
    Dataset,
    Model,
    NoSettings,
    Runtime,
    Selection,
    Workload,
)
from dcabench.core.processes import adopt_orphans
from dcabench.core.records import Call, Point, Record
from dcabench.measure.versions import Source, check_imports
from dcabench.measure.workers.failures import Failure, safe, withhold
from dcabench.measure.workers.server import Imports
from dcabench.meters.tree import ProcessTree, read_stat
from dcabench.registry import load_method

NO_BACKEND = "none"  # that of a plug-in which does not load
_BUDGET_SHARE = 0.7  # the rest is for what a backend needs whatever its budget
_LATE = 0.99  # of a training: its early part may fit something else, such as a pruner

Calls = Sequence[Callable[[], object]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Series:
    """One curve: a method with its weights and settings, on one backend."""

    method: str
    variant: str = ""
    backend: str = NO_BACKEND
    settings: Any = field(default_factory=NoSettings)
    training: Any = None
    checkpoint: Checkpoint | None = None
    traits: Traits = field(default_factory=Traits)
    diagnostic: bool = False
    scored: bool = False  # it has a checkpoint, or needs none
    code: Backend | None = None
    helpers: tuple[str, ...] = ()  # the modules that check its answers and count its operations
    counts_flops: bool = False
    input_kinds: tuple[str, ...] = INPUTS
    finds_mentions: bool = False
    detector: str = ""  # if the input is raw, and it does not
    broken: Failure | None = None

    @property
    def model(self) -> str:
        return " ".join(filter(None, [self.method, self.variant]))

    def device(self, chosen: str) -> str:
        """The device that this series runs on: `chosen`, or the CPU if its backend lacks that."""
        able = self.code is None or chosen.partition(":")[0] in self.code.devices
        return chosen if able else "cpu"

    def modules(self, device: str) -> list[str]:
        return [self.code.module(device), *self.helpers] if self.code else []

    def imports(self, device: str) -> Imports:
        """The modules that the method itself needs, without the harness or other backends."""
        if self.code is None:
            return Imports(self.method, (), ())
        own = [self.code.module(device)]
        modules = (kind.__module__ for kind in type(load_method(self.method)).__mro__[1:])
        bases = tuple(module for module in modules if module.startswith("dcabench."))
        # torch's optimisers import its compiler on first use, which takes seconds.
        return Imports(self.method, bases, (*own, *(["torch._dynamo"] if self.training else [])))


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    blank: Record  # all that is known before measuring
    selection: Selection
    # Its series and workload, pickled: their classes may be those of another source.
    contents: bytes
    source: Source | None  # None: this installation
    imports: Imports
    workload_module: str
    modules: list[str]  # its backend's, and those that check it and count its operations
    counts_flops: bool
    detector: str
    broken: Failure | None
    quick: bool
    memory_limit: int | None  # the user's own, from which backends take their budget

    @property
    def point(self) -> Point:
        return self.blank.point

    @property
    def on_gpu(self) -> bool:
        return self.point.device != "cpu"

    def runtime(self, loaded_bytes: int) -> Runtime:
        """`loaded_bytes` is what the process holds before the method runs."""
        point = self.point
        runtime = Runtime(
            backend=point.backend,
            device=point.device,
            threads=point.threads,
            input=point.input,
            detector=self.detector or DICTIONARY,
        )
        if self.memory_limit is None or self.on_gpu:  # the limit is on the host's memory
            return runtime
        room = max(0, self.memory_limit - loaded_bytes)
        return replace(runtime, memory_budget_bytes=int(_BUDGET_SHARE * room))

    def unpack(self) -> tuple[Series, Workload]:
        """Only for a process that imports from the job's source."""
        contents: tuple[Series, Workload] = pickle.loads(self.contents)
        return contents


class LoadedPoint:
    """A point's method, model and data in a worker. Each part is made when first needed."""

    def __init__(self, job: Job) -> None:
        adopt_orphans()
        self.job, self.tree = job, ProcessTree()
        self.series, self.workload = job.unpack()
        withhold(self.series.settings, self.series.training)
        self.method = load_method(job.point.method)
        self.data: Dataset = self.workload.load(job.selection)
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
        series = self.series
        if series.checkpoint is None:
            return self.method.build(self.data, series.settings, self.job.selection.seed)
        return Model(series.settings, series.checkpoint.weights)  # `admit` has checked them

    @property
    def weights_bytes(self) -> int:
        """The size of the checkpoint, which came with the job."""
        checkpoint = self.series.checkpoint
        return sum(one.nbytes for one in checkpoint.weights.values()) if checkpoint else 0

    @cached_property
    def runtime(self) -> Runtime:
        return self.job.runtime(psutil.Process().memory_info().rss)

    @cached_property
    def batches(self) -> list[Sequence[Any]]:
        if self.job.point.phase == "train":
            return self._batched(self.data.documents)
        return self._batched(self.method.inputs(self.model, self.data, self.runtime))

    def load(self) -> Calls:
        """Load a new backend, and return a call for each batch. It lives as long as the calls."""
        if self.job.point.phase == "train":
            learner = self.method.learner(self.model, self.data, self.runtime, self.series.training)
            seed = self.job.selection.seed
            return [partial(learner.step, batch, seed, _LATE, 0.0) for batch in self.batches]
        answer, realise = self.method.load(self.model, self.data, self.runtime), self.method.realise
        self._take_declarations(answer)

        def call(batch: Sequence[Any]) -> object:
            return realise(answer(batch))

        return [partial(call, batch) for batch in self.batches]

    def check_source(self) -> None:
        if self.job.source:
            check_imports(self.job.source, self.job.point.method)

    def _take_declarations(self, answer: object) -> None:
        """Take what the timed callable declares about itself."""
        self.implementation = safe(str(getattr(answer, "implementation", "")))
        self.unmetered = safe(str(getattr(answer, "unmetered", "") or ""))
        self.tree.named = pids = tuple(getattr(answer, "pids", ()))
        if not self.unmetered and not all(map(read_stat, pids)):
            self.unmetered = "a process that it names cannot be seen from here"

    def _batched(self, items: Sequence[Any]) -> list[Sequence[Any]]:
        size = self.job.point.batch_size
        return [items[at : at + size] for at in range(0, len(items), size)]


def admit(job: Job) -> bool:
    """Raise UsageError if the model does not suit the data. Say whether it has caches to fill."""
    loaded = LoadedPoint(job)
    _ = loaded.batches, loaded.model
    if checkpoint := loaded.series.checkpoint:
        checkpoint.model(loaded.method, loaded.data, loaded.series.settings)
    return loaded.method.has_caches(loaded.model, loaded.runtime)


def fill_caches(job: Job) -> None:
    """Let the method learn what it keeps on disk, so that no measured start-up includes that."""
    loaded = LoadedPoint(job)
    loaded.method.fill_caches(loaded.model, loaded.data, loaded.runtime)


def run_all(calls: Calls) -> None:
    for call in calls:
        call()
