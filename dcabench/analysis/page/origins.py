"""What was run, on which machine, and by which command."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from dcabench.analysis.energy import on_gpu
from dcabench.analysis.formatting import counted, listed, one_line, ordered_series, study_label
from dcabench.analysis.names import series_titles, system_title
from dcabench.analysis.setups import AXES, Setup, traits_by_method
from dcabench.core.records import Machine, Run
from dcabench.core.studies import Study

FEW = 2  # runs and studies, of which a page shows everything
_NO_MACHINE = "a machine that was not recorded"


@dataclass(frozen=True, slots=True, kw_only=True)
class Origin:
    """Where a run or a study came from, and how to repeat it."""

    source: Run | Study
    anchor: str
    name: str
    summary: str  # what was run, in one sentence
    facts: dict[str, str]
    commands: list[str]


class Origins(list[Origin]):
    def of(self, source: Run | Study) -> Origin:
        return next(origin for origin in self if origin.source is source)


def find_origins(runs: Sequence[Run], setups: Sequence[Setup], studies: Sequence[Study]) -> Origins:
    return Origins(
        [
            *(_run(run, number, setups) for number, run in enumerate(runs, start=1)),
            *(_study(study, number, studies) for number, study in enumerate(studies, start=1)),
        ]
    )


def overview(origins: Origins) -> str:
    """What was run, on what data and on which machines."""
    runs = [origin.source for origin in origins if isinstance(origin.source, Run)]
    studies = [origin.source for origin in origins if isinstance(origin.source, Study)]
    parts = [counted(len(runs), "timed run")] * bool(runs)
    if studies:
        parts.append(f"{len(studies)} accuracy {'study' if len(studies) == 1 else 'studies'}")
    data = [*(run.manifest.workload for run in runs), *(study.workload for study in studies)]
    machines = [*map(_hardware, runs), *(_machine(study.machine) for study in studies)]
    kinds = list(dict.fromkeys(machines))
    if len(kinds) > 1:
        kinds = [f"{kind} ({machines.count(kind)} of them)" for kind in kinds]
    records = [record for run in runs for record in run.records]
    tasks = _listed(run.manifest.labels.task.lower() for run in runs)
    many = f"{' and '.join(parts)}{f' ({tasks})' * bool(runs)}, on {_listed(data)} data."
    what = many if len(origins) > FEW else " ".join(origin.summary for origin in origins)
    no_gpu = " Nothing was timed on a GPU." * (bool(records) and not any(map(on_gpu, records)))
    return one_line(f"{what} Run on {'; '.join(kinds)}.{no_gpu}")


def _listed(words: Iterable[str]) -> str:
    return listed(dict.fromkeys(words)) or "nothing"


def _machine(machine: Machine | None) -> str:
    if machine is None:
        return _NO_MACHINE
    memory = f"{machine.memory_bytes / 2**30:.1f} GiB"
    return f"{machine.cpu}, {counted(machine.cores, 'core')}, {memory}"


def _hardware(run: Run) -> str:
    machine = run.manifest.machine
    gpu = f"{machine.gpu or 'a GPU'} with " * any(map(on_gpu, run.records))
    return gpu + _machine(machine)


def _machine_facts(machine: Machine | None) -> dict[str, str]:
    if machine is None:
        return {"Machine": "not recorded"}
    software = ", ".join(f"{name} {version}" for name, version in machine.versions.items())
    return {"Machine": _machine(machine), "GPU": machine.gpu or "", "Software": software}


def _run_summary(run: Run) -> str:
    manifest, points = run.manifest, run.manifest.points
    sizes = []
    for axis in AXES:
        if values := sorted({getattr(point, axis) for point in points} - {None}):
            span = f"{values[0]} to " * (len(values) > 1)
            sizes.append(span + counted(values[-1], axis.removesuffix("s")))
    trained = any(record.checkpoint for record in run.records)
    weights = "partly trained" if any(record.untrained for record in run.records) else "trained"
    names = series_titles(run.records, manifest.claims)
    models = (names.get(series, series.model) for series in ordered_series(points))
    return one_line(
        f"{manifest.labels.task} with {_listed(models)}, "
        f"on {manifest.workload} data ({manifest.split} split)"
        f"{f', at {_listed(sizes)}' * bool(sizes)}"
        f"{', timing training' * any(point.phase == 'train' for point in points)}"
        f"{', under load' * any(point.rate for point in points)}"
        f"{f', with {weights} weights' * trained}."
    )


def _run(run: Run, number: int, setups: Sequence[Setup]) -> Origin:
    manifest = run.manifest
    weights = dict.fromkeys(
        f"{record.point.method} {record.checkpoint}" for record in run.records if record.checkpoint
    )
    untrained = dict.fromkeys(record.point.method for record in run.records if record.untrained)
    if untrained:
        weights[f"{_listed(untrained)} untrained, from seed {manifest.seed}"] = None
    methods = (
        f"{method} ({words})"
        for method, own in traits_by_method(run.records).items()
        if (words := ", ".join(filter(None, [own.title, own.role])))
    )
    names = [setup.name for setup in setups if setup.run is run]
    facts = {
        "Shown as": "; ".join(names) * (len(names) > 1),
        **_machine_facts(manifest.machine),
        "Data": f"{manifest.workload} ({manifest.split}), hash {manifest.workload_hash}",
        "Methods": "; ".join(methods),
        "Weights": "; ".join(weights) or "no checkpoint",
        "Started": manifest.started,
    }
    return Origin(
        source=run,
        anchor=f"run-{number}",
        name=names[0] if len(names) == 1 and names[0] else one_line(run.name),
        summary=_run_summary(run),
        facts={name: text for name, text in facts.items() if text},
        commands=[manifest.command, *manifest.extensions],
    )


def _study(study: Study, number: int, studies: Sequence[Study]) -> Origin:
    seeds = sorted({trial.seed for trial in study.trials})
    facts = {
        **_machine_facts(study.machine),
        "Data": f"{study.workload} ({study.split}), hash {study.workload_hash}",
        "Seeds": ", ".join(map(str, seeds)),
    }
    systems = (system_title(study.claims, trial.system) for trial in study.trials)
    summary = (
        f"Accuracy of {_listed(systems)} on {study.workload} data "
        f"({study.split} split), trained from {counted(len(seeds), 'seed')} at "
        f"{counted(study.trained_candidates, 'candidate')}."
    )
    return Origin(
        source=study,
        anchor=f"study-{number}",
        name=study_label(study, studies),
        summary=one_line(summary),
        facts={name: text for name, text in facts.items() if text},
        commands=[study.command],
    )
