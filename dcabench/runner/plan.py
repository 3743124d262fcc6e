"""Turns a sweep's options into its list of points."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from dcabench.checkpoints import load_checkpoint
from dcabench.core.errors import UsageError
from dcabench.core.interfaces import IDS, TEXT, Selection, Workload
from dcabench.core.records import Point
from dcabench.registry import load_task
from dcabench.runner.options import Options
from dcabench.runner.pool import Pool
from dcabench.runner.series import Series, plan_series
from dcabench.runner.subject import Job


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    """A sweep's plan: every series at every size. The measuring machine chooses the device."""

    options: Options
    workload: Workload
    series: list[Series]
    selections: list[Selection]  # none comes after a larger one
    public_settings: dict[str, str]  # `--set`, fit to publish

    @property
    def notes(self) -> list[str]:
        """Messages that say where the plan departs from what was asked."""
        asked = self.options.backends
        return [
            f"{method} has only the backend {backend}, so that one is measured."
            for method, backend in {s.method: s.backend for s in self.series if s.code}.items()
            if asked and backend not in asked
        ]

    def jobs(self, selection: Selection, device: str) -> list[tuple[Series, Job]]:
        return [(series, self._job(series, selection, device)) for series in self.series]

    def all_jobs(self, device: str) -> Iterator[tuple[Series, Job]]:
        for selection in self.selections:
            yield from self.jobs(selection, device)

    def _job(self, series: Series, selection: Selection, device: str) -> Job:
        options = self.options
        point = Point(
            task=options.task,
            method=series.method,
            variant=series.variant,
            backend=series.backend,
            device=series.device(device),
            threads=options.threads,
            batch_size=options.batch_size,
            workload=self.workload.name,
            candidates=selection.candidates,
            mentions=selection.mentions,
            phase="train" if options.phase == "train" else "infer",
            input=IDS if options.input == IDS or TEXT not in series.input_kinds else TEXT,
        )
        return Job(
            point=point,
            settings=series.settings,
            workload=self.workload,
            selection=selection,
            training=series.training,
            checkpoint=series.checkpoint,
            scored=series.scored,
            quick=options.quick,
            memory_limit=options.memory_limit,
        )


def make_plan(options: Options, pool: Pool) -> Plan:
    """Plan a sweep. Raise UsageError for any fault that shows without loading the documents."""
    broken = {name: failure for name in options.methods if (failure := pool.try_import(name))}
    checkpoints = [load_checkpoint(path) for path in options.checkpoints]
    series, public_settings = plan_series(options, checkpoints, broken)
    options = replace(options, input=_choose_input(options, series))
    workload = load_task(options.task).open(options.workload)
    mentions: list[int | None] = [*options.mentions] if options.mentions else [None]
    selections = [
        Selection(
            candidates=candidates,
            mentions=length,
            documents=options.documents,
            split=options.split,
            seed=options.seed,
        )
        for length in mentions
        for candidates in options.candidates
    ]
    workload.validate(selections[-1])  # the largest
    return Plan(
        options=options,
        workload=workload,
        series=series,
        selections=selections,
        public_settings=public_settings,
    )


def _choose_input(options: Options, series: list[Series]) -> str:
    """Choose the timed calls' input: as asked, or else text if any series needs it, or else ids."""
    if options.phase == "train":
        return IDS
    if options.input is None:
        return IDS if all(IDS in one.input_kinds for one in series) else TEXT
    for one in series:
        if options.input not in one.input_kinds:
            kind = one.input_kinds[0]
            raise UsageError(f"{one.model} reads only {kind}; valid: --input {kind}")
    return options.input
