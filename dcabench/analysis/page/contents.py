"""Everything that a report says, apart from its figures."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from dcabench.analysis.cautions import joint_cautions
from dcabench.analysis.claims import gather, judge_claims
from dcabench.analysis.claims.verdicts import Verdict
from dcabench.analysis.figures.catalogue import missing
from dcabench.analysis.findings.frontier import Budget, advise
from dcabench.analysis.findings.stage_groups import global_share_sentences
from dcabench.analysis.formatting import counted, one_line, study_label
from dcabench.analysis.page import conclusions
from dcabench.analysis.page.budgets import answers, choices_table
from dcabench.analysis.page.measurements import (
    accounts_table,
    points_table,
    problem_tables,
    stage_groups_table,
)
from dcabench.analysis.page.studies import study_tables
from dcabench.analysis.page.tables import Table
from dcabench.analysis.setups import Setup, traits_by_method
from dcabench.core.declarations import Claims
from dcabench.core.records import Run
from dcabench.core.studies import Study


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a run or a study came from, and how to repeat it."""

    name: str
    facts: dict[str, str]
    commands: list[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Contents:
    setups: Sequence[Setup]
    studies: Sequence[Study]
    paper: Claims | None
    verdicts: list[tuple[Verdict, Table]]  # each with its evidence
    summary: Table  # of the verdicts
    answers: list[str]
    cautions: list[str]
    brief_cautions: list[str]
    guides: list[Table]  # the choices and the crossovers
    tables: list[Table]
    problems: list[Table]
    notes: list[str]
    origins: list[Origin]

    def exports(self) -> dict[str, str]:
        """Every table's Markdown and LaTeX, by file name."""
        evidence = (table for _, table in self.verdicts)
        tables = _filled([self.summary, *evidence, *self.guides, *self.tables, *self.problems])
        return {name: text for table in tables for name, text in table.exports().items()}


def compose(
    runs: Sequence[Run],
    studies: Sequence[Study],
    budget: Budget,
    price_per_hour: float | None = None,
) -> Contents:
    facts = gather(runs, studies)
    setups, verdicts = facts.setups, judge_claims(facts)
    cautions = joint_cautions(setups, studies)
    advice = [one for setup in setups if not setup.training for one in advise(setup, budget)]

    guides: list[Table] = []
    tables: list[Table] = []
    for suffix, study in zip(_suffixes(studies), studies, strict=True):
        tables += study_tables(study, studies, suffix)
    tasks = {setup.point.task: setup.labels.task for setup in setups}
    for suffix, (task, label) in zip(_suffixes(list(tasks)), tasks.items(), strict=True):
        own = [setup for setup in setups if setup.point.task == task]
        scalings = (scaling for scaling in facts.scalings if scaling.curve.setup in own)
        choices = [one for one in advice if one.setup in own]
        guides += [
            choices_table(f"choices{suffix}", label, choices, budget, price_per_hour),
            conclusions.crossovers_table(f"crossovers{suffix}", label, own),
        ]
        tables.append(conclusions.growth_table(f"growth{suffix}", label, scalings))
    for suffix, setup in zip(_suffixes(setups), setups, strict=True):
        tables.append(points_table(f"measurements{suffix}", setup))
        tables.append(accounts_table(f"accounts{suffix}", setup, price_per_hour))
        guides.append(stage_groups_table(f"global-inference{suffix}", setup))

    several = len(setups) + len(studies) > 1
    # The evidence on accuracy can be saved alone, so it repeats the studies' warnings.
    audited = joint_cautions([], studies, brief=True)
    about = {claim.key: audited for claim in (facts.paper.accuracy if facts.paper else ())}
    shares = [sentence for setup in setups for sentence in global_share_sentences(setup)]
    return Contents(
        setups=setups,
        studies=studies,
        paper=facts.paper,
        verdicts=[
            (v, conclusions.evidence_table(v, several, about.get(v.claim.key, ())))
            for v in verdicts
        ],
        summary=conclusions.verdicts_table(verdicts, cautions),
        answers=[*answers(advice, budget, price_per_hour), *shares],
        cautions=cautions,
        brief_cautions=joint_cautions(setups, studies, brief=True),
        guides=_filled(guides),
        tables=_filled(tables),
        problems=_filled(problem_tables(setups)),
        notes=[*_unfinished(runs), *missing(runs)],
        origins=[*(_run(run, setups) for run in runs), *(_study(s, studies) for s in studies)],
    )


def _suffixes(items: Sequence[object]) -> list[str]:
    return [""] if len(items) == 1 else [f"-{number + 1}" for number in range(len(items))]


def _filled(tables: Iterable[Table]) -> list[Table]:
    return [table for table in tables if table.rows]


def _unfinished(runs: Sequence[Run]) -> list[str]:
    return [
        one_line(f"{run.name}: only {done} of {counted(planned, 'point')} finished.")
        for run in runs
        if 0 < (done := len(run.records)) < (planned := len(run.manifest.points))
    ]


def _run(run: Run, setups: Sequence[Setup]) -> Origin:
    manifest, machine = run.manifest, run.manifest.machine
    memory = f"{machine.memory_bytes / 2**30:.1f} GiB"
    weights = dict.fromkeys(
        f"{record.point.method} {record.checkpoint}" for record in run.records if record.checkpoint
    )
    methods = (
        f"{method} ({words})"
        for method, own in traits_by_method(run.records).items()
        if (words := ", ".join(filter(None, [own.title, own.role])))
    )
    facts = {
        "Setups": "; ".join(setup.name for setup in setups if setup.run is run),
        "Machine": f"{machine.cpu}, {counted(machine.cores, 'core')}, {memory}",
        "GPU": machine.gpu or "",
        "Software": ", ".join(f"{name} {version}" for name, version in machine.versions.items()),
        "Workload": f"{manifest.workload} ({manifest.split}), hash {manifest.workload_hash}",
        "Methods": "; ".join(methods),
        "Weights": ", ".join(weights) or f"untrained, from seed {manifest.seed}",
        "Started": manifest.started,
    }
    given = {name: text for name, text in facts.items() if text}
    return Origin(one_line(run.name), given, [manifest.command, *manifest.extensions])


def _study(study: Study, studies: Sequence[Study]) -> Origin:
    facts = {
        "Workload": f"{study.workload} ({study.split}), hash {study.workload_hash}",
        "Seeds": ", ".join(map(str, sorted({trial.seed for trial in study.trials}))),
    }
    return Origin(study_label(study, studies), facts, [study.command])
