"""Everything that a report says, apart from its figures."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import get_args

from dcabench.analysis.claims import gather, judge_claims
from dcabench.analysis.claims.verdicts import Outcome, Verdict
from dcabench.analysis.figures.catalogue import missing
from dcabench.analysis.findings.frontier import Budget, advise
from dcabench.analysis.findings.headlines import (
    Headline,
    global_share_sentences,
    run_headline,
    study_headline,
)
from dcabench.analysis.findings.highlights import Highlight, highlight_cautions, highlights
from dcabench.analysis.formatting import counted, one_line, study_label
from dcabench.analysis.latex import as_latex
from dcabench.analysis.page import conclusions
from dcabench.analysis.page.budgets import answers, choices_table
from dcabench.analysis.page.chooser import chooser_data
from dcabench.analysis.page.measurements import (
    accounts_table,
    has_failed,
    points_table,
    problem_tables,
    serving_table,
    sizes_table,
    slices_table,
    stage_groups_table,
)
from dcabench.analysis.page.origins import FEW, Origins, find_origins, overview
from dcabench.analysis.page.studies import setting_table, study_tables
from dcabench.analysis.setups import Setup, find_setups, joint_cautions
from dcabench.analysis.tables import Table, as_markdown
from dcabench.core.declarations import Claims
from dcabench.core.records import Run
from dcabench.core.studies import Study


@dataclass(frozen=True, slots=True, kw_only=True)
class Contents:
    setups: Sequence[Setup]  # those under load too
    studies: Sequence[Study]
    overview: str  # what was run
    headlines: list[Headline]
    highlights: list[Highlight]  # of many runs, in place of their headlines
    paper: Claims | None
    verdicts: list[tuple[Verdict, Table]]  # each with its evidence
    summary: Table  # of the verdicts
    chooser: dict[str, object] | None
    answers: list[str]
    cautions: list[str]
    brief_cautions: list[str]
    guides: list[Table]  # the choices and the crossovers
    tables: list[Table]
    problems: list[Table]
    notes: list[str]
    origins: Origins

    @property
    def many(self) -> bool:
        """Whether there are too many runs to show every headline and figure."""
        return len(self.origins) > FEW

    @property
    def highlight_cautions(self) -> list[str]:
        return highlight_cautions(self.highlights)

    @property
    def judged(self) -> bool:
        """Whether any claim was measured."""
        return any(verdict.outcome != "not measured" for verdict, _ in self.verdicts)

    @property
    def troubles(self) -> str:
        """How many measurements failed or have a warning. Empty if none."""
        records = [record for setup in self.setups for record in setup.records]
        failed = sum(map(has_failed, records))
        warned = sum(bool(record.warnings) for record in records if not has_failed(record))
        doubtful = f"{warned} {'is' if warned == 1 else 'are'} doubtful"
        parts = [f"{failed} failed"] * bool(failed) + [doubtful] * bool(warned)
        return f"Of {counted(len(records), 'measurement')}, {' and '.join(parts)}." * bool(parts)

    @property
    def tally(self) -> dict[str, int]:
        """How many claims have each outcome."""
        counts = Counter(verdict.outcome for verdict, _ in self.verdicts)
        return {outcome: counts[outcome] for outcome in get_args(Outcome) if counts[outcome]}

    def table_of(self, verdict: Verdict) -> Table | None:
        """The study's table that holds the models which decided an accuracy claim."""
        declared = self.paper.accuracy if self.paper else ()
        contrasts = [c for one in declared if one.key == verdict.claim.key for c in one.contrasts]
        name = "accuracy" if any(not (c.ours or c.theirs) for c in contrasts) else "ablations"
        variants = {variant for c in contrasts for variant in (c.ours, c.theirs)}
        for setting, words in (self.paper.ablations if self.paper else {}).items():
            if name == "ablations" and variants <= words.keys():
                name = setting_table(setting)
        own = (table for table in self.tables if any(s is verdict.source for s in table.sources))
        return next((table for table in own if table.name.startswith(name)), None)

    @property
    def every_table(self) -> list[Table]:
        evidence = (table for _, table in self.verdicts)
        return _filled([self.summary, *evidence, *self.guides, *self.tables, *self.problems])


def exports(table: Table) -> dict[str, bytes]:
    """A table's Markdown and LaTeX, by suffix."""
    return {"md": as_markdown(table).encode(), "tex": as_latex(table).encode()}


def compose(
    runs: Sequence[Run],
    studies: Sequence[Study],
    budget: Budget,
) -> Contents:
    facts = gather(runs, studies)
    setups, verdicts = facts.setups, judge_claims(facts)
    loaded = find_setups(runs, under_load=True)
    every = [*setups, *loaded]
    cautions = joint_cautions(every, studies)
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
            choices_table(f"choices{suffix}", label, choices, budget),
            conclusions.crossovers_table(f"crossovers{suffix}", label, own),
        ]
        tables.append(conclusions.growth_table(f"growth{suffix}", label, scalings))
    for suffix, setup in zip(_suffixes(setups), setups, strict=True):
        tables.append(sizes_table(f"sizes{suffix}", setup))
        tables.append(points_table(f"measurements{suffix}", setup))
        tables.append(accounts_table(f"accounts{suffix}", setup))
        guides.append(slices_table(f"slices{suffix}", setup))
        guides.append(stage_groups_table(f"global-inference{suffix}", setup))
    for suffix, setup in zip(_suffixes(loaded), loaded, strict=True):
        tables.append(serving_table(f"load{suffix}", setup))

    origins = find_origins(runs, setups, studies)
    sources: dict[str, Run | Study] = {setup.label: setup.run for setup in setups}
    sources |= {study_label(study, studies): study for study in studies}
    # The evidence on accuracy can be saved alone, so it repeats the studies' warnings.
    audited = joint_cautions([], studies, brief=True)
    about = {claim.key: audited for claim in (facts.paper.accuracy if facts.paper else ())}
    shares = [sentence for setup in setups for sentence in global_share_sentences(setup)]
    return Contents(
        setups=every,
        studies=studies,
        overview=overview(origins),
        headlines=[*map(run_headline, every), *(study_headline(s, studies) for s in studies)],
        highlights=list(highlights(every)) if len(origins) > FEW else [],
        paper=facts.paper,
        verdicts=[
            (v, conclusions.evidence_table(v, sources, about.get(v.claim.key, ())))
            for v in verdicts
        ],
        summary=conclusions.verdicts_table(verdicts, cautions),
        chooser=chooser_data(setups, origins, budget),
        answers=[*answers(advice, budget), *shares],
        cautions=cautions,
        brief_cautions=joint_cautions(every, studies, brief=True),
        guides=_filled(guides),
        tables=_filled(tables),
        problems=_filled(problem_tables(every)),
        notes=[*_unfinished(runs), *_merged(missing(runs), setups)],
        origins=origins,
    )


def _suffixes(items: Sequence[object]) -> list[str]:
    return [""] if len(items) == 1 else [f"-{number + 1}" for number in range(len(items))]


def _filled(tables: Iterable[Table]) -> list[Table]:
    return [table for table in tables if table.rows]


def _merged(notes: Sequence[str], setups: Sequence[Setup]) -> list[str]:
    """Say once what several runs lack for the same reason."""
    names: dict[str, list[str]] = defaultdict(list)
    for note in notes:
        name = next((s.name for s in setups if note.startswith(f"{s.name}: ")), "")
        names[note.removeprefix(f"{name}: ")] += filter(None, [name])
    return [
        f"{'Every run' if len(who) == len(setups) else ', '.join(who)}: {text}" if who else text
        for text, who in names.items()
    ]


def _unfinished(runs: Sequence[Run]) -> list[str]:
    return [
        one_line(f"{run.name}: only {done} of {counted(planned, 'measurement')} finished.")
        for run in runs
        if 0 < (done := len(run.records)) < (planned := len(run.manifest.points))
    ]
