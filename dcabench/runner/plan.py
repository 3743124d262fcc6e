"""From options to the list of points."""

from collections.abc import Iterator
from dataclasses import dataclass

from dcabench.checkpoints import load_checkpoint
from dcabench.core.interfaces import Selection, Workload
from dcabench.core.records import Point
from dcabench.registry import load_task
from dcabench.runner.options import Options
from dcabench.runner.passes import Job
from dcabench.runner.pool import Pool
from dcabench.runner.series import Series, plan_series


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    """Every series at every size. Only the device is left to the machine that measures."""

    options: Options
    workload: Workload
    series: list[Series]
    selections: list[Selection]  # none comes after a larger one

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
    """Raises UsageError for whatever can be found wrong without loading the documents."""
    broken = {name: failure for name in options.methods if (failure := pool.try_import(name))}
    series = plan_series(options, [load_checkpoint(path) for path in options.checkpoints], broken)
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
    return Plan(options=options, workload=workload, series=series, selections=selections)
