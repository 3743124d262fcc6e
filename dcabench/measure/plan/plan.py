"""Turns a command's options into a job for each point."""

import itertools
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from dcabench.checkpoints import Checkpoint, load_checkpoint
from dcabench.core.interfaces import IDS, INPUTS, RAW, TEXT, Selection, Workload
from dcabench.core.options import cannot_read, public_detector
from dcabench.core.records import Point, Record
from dcabench.core.settings import changed_names, stored_settings
from dcabench.measure.options import Offered, PointOptions
from dcabench.measure.plan.job import Job, Series
from dcabench.measure.plan.series import plan_series, with_detectors
from dcabench.measure.versions import Source
from dcabench.measure.workers.failures import Failure
from dcabench.registry import load_method, load_task

Asked = TypeVar("Asked", bound=PointOptions)


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan(Generic[Asked]):
    """Every series at every size. The measuring machine chooses the device."""

    options: Asked  # with the task's defaults filled in
    task: str
    workload: Workload
    series: list[Series]
    selections: list[Selection]  # none comes after a larger one
    command: str  # repeats it, and is fit to publish

    @property
    def notes(self) -> list[str]:
        """Messages that say where the plan departs from what was asked."""
        asked = self.options.backends
        return [
            f"{method} has only the backend {backend}, so that one is measured."
            for method, backend in {s.method: s.backend for s in self.series if s.code}.items()
            if asked and backend not in asked
        ]

    def jobs(
        self, device: str, sizes: Sequence[Selection] | None = None, source: Source | None = None
    ) -> list[Job]:
        """The jobs of these sizes, or of all, the smallest first."""
        packed = [pickle.dumps((series, self.workload)) for series in self.series]
        return [
            Job(
                blank=self._blank(series, selection, series.device(device), load),
                selection=selection,
                contents=contents,
                source=source,
                imports=series.imports(series.device(device)),
                workload_module=type(self.workload).__module__,
                modules=series.modules(series.device(device)),
                # The operations of finding mentions are not counted.
                counts_flops=series.counts_flops and self.options.input != RAW,
                detector=series.detector,
                broken=series.broken,
                quick=self.options.quick,
                memory_limit=self.options.memory_limit,
            )
            for selection in (self.selections if sizes is None else sizes)
            for load in self.options.loads
            for series, contents in zip(self.series, packed, strict=True)
        ]

    def memory_estimates(self, device: str) -> dict[Point, int | None]:
        """Guess each point's bytes for its longest document, above the model and data."""
        longest, trained = 0, [one for one in self.series if one.checkpoint]
        methods = {one.method: load_method(one.method) for one in self.series if not one.broken}
        if self.options.mentions is None or trained:
            data = self.workload.load(replace(self.selections[0], candidates=1))
            longest = max(document.mentions for document in data.documents)
            for one in trained:
                assert one.checkpoint
                one.checkpoint.model(methods[one.method], data, one.settings)  # as a sweep would
        estimates: dict[Point, int | None] = {}
        for job, series in zip(self.jobs(device), itertools.cycle(self.series)):
            point, estimate = job.point, None
            if point.method in methods and point.phase == "infer":
                size = point.mentions or longest, point.candidates
                runtime = job.runtime(loaded_bytes=0)
                estimate = methods[point.method].memory_estimate(series.settings, *size, runtime)
            estimates[point] = estimate and estimate * (point.workers or 1)
        return estimates

    def _blank(self, series: Series, selection: Selection, device: str, load: Offered) -> Record:
        options = self.options
        point = Point(
            task=self.task,
            method=series.method,
            variant=series.variant,
            backend=series.backend,
            device=device,
            threads=options.threads,
            batch_size=options.batch_size,
            workload=self.workload.name,
            candidates=selection.candidates,
            mentions=selection.mentions,
            rate=load.rate,
            workers=load.workers,
            phase="train" if options.phase == "train" else "infer",
            input=options.input if options.input in series.input_kinds else IDS,
        )
        parts = [one for one in (series.settings, series.training) if one is not None]
        return Record(
            point=point,
            status="ok",
            traits=series.traits,
            settings={k: value for part in parts for k, value in stored_settings(part).items()},
            changed_settings=[name for part in parts for name in changed_names(part)],
            diagnostic=series.diagnostic,
            checkpoint=series.checkpoint.digest if series.checkpoint else None,
            detector=public_detector(series.detector),
        )


def make_plan(options: Asked, try_import: Callable[[str], Failure | None]) -> Plan[Asked]:
    """Raise UsageError for any fault that shows without loading the documents.

    `try_import` returns the failure of a method that does not load.
    """
    checkpoints = [load_checkpoint(path) for path in options.checkpoint]
    task = options.task or (checkpoints[0].origin.task if checkpoints else "linking")
    options = _with_defaults(options, task, checkpoints)
    broken = {name: failure for name in options.methods or () if (failure := try_import(name))}
    series, public_settings = plan_series(options, checkpoints, broken)
    options = replace(options, input=_choose_input(options, series))
    if options.input == RAW:
        series = with_detectors(series, options)
    workload = load_task(task).open(options.workload)
    lengths: list[int | None] = [*options.mentions] if options.mentions else [None]
    selections = [
        Selection(
            candidates=candidates,
            mentions=length,
            documents=options.documents,
            split=options.split,
            seed=options.seed,
        )
        for length in lengths
        for candidates in options.candidates or ()
    ]
    workload.validate(selections[-1])  # the largest
    return Plan(
        options=options,
        task=task,
        workload=workload,
        series=series,
        selections=selections,
        command=replace(options, settings=public_settings).command("python -m dcabench.sweep"),
    )


def _with_defaults(options: Asked, task: str, checkpoints: Sequence[Checkpoint]) -> Asked:
    usual = load_task(task)
    swept = options.sweeps_candidates and options.mentions is None
    defaults: dict[str, object] = {
        "task": task,
        "methods": options.methods
        or [one.method_name() for one in checkpoints]
        or usual.default_methods,
        "candidates": options.candidates
        or (usual.swept_candidates if swept else usual.usual_candidates),
    }
    return replace(options, **defaults)  # type: ignore[arg-type]  # they are parsed again


def _choose_input(options: PointOptions, series: list[Series]) -> str:
    """Choose the timed calls' input: as asked, or else the earliest that any series needs."""
    if options.phase == "train":
        return IDS
    needed = max((one.input_kinds[0] for one in series), key=INPUTS.index)
    chosen = options.input or needed
    for one in series:
        # Beside linkers of text, one that reads only ids keeps them, and is shown apart.
        if chosen not in one.input_kinds and (options.input or chosen != TEXT):
            raise cannot_read(one.model, one.input_kinds)
    return chosen
