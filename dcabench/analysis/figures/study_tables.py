"""A study's tables for a paper: the systems' accuracy, and a table for each ablated setting."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dcabench.analysis.cautions import study_cautions
from dcabench.analysis.figures.names import system_title
from dcabench.analysis.figures.numbers import estimate_cells
from dcabench.analysis.findings.trials import Arm, accuracy, arms, by_seed
from dcabench.analysis.formatting import counted, describe_study
from dcabench.analysis.latex import latex_table
from dcabench.analysis.tables import Table, as_csv
from dcabench.core.records import Labels
from dcabench.core.statistics import Estimate
from dcabench.core.studies import Study

_METRIC = f"{Labels().accuracy} (%)"


@dataclass(frozen=True, slots=True)
class StudyTable:
    name: str  # the stem of its files
    title: str
    study: Study
    heading: str  # of the column that names the rows
    rows: dict[str, dict[str, tuple[Arm, int]]]  # each cell's arm and candidate count

    @property
    def latex(self) -> str:
        columns = list(dict.fromkeys(column for cells in self.rows.values() for column in cells))
        body = [
            [row, *(_text(accuracy(self.study, *cells[column])) for column in columns)]
            for row, cells in self.rows.items()
        ]
        notes = [
            f"{describe_study(self.study)} Means over seeds, with 95% intervals.",
            *study_cautions(self.study, brief=True),
        ]
        kinds = ["short", *["number"] * len(columns)]
        return latex_table(self.title, [self.heading, *columns], body, kinds, notes)

    @property
    def csv(self) -> str:
        rows = [
            {self.heading: row, "system": arm.system, "variant": arm.variant, "candidates": count}
            | estimate_cells(_METRIC, value)
            | {f"seed {seed}": one for seed, one in by_seed(self.study, arm, count).items()}
            for row, cells in self.rows.items()
            for arm, count in cells.values()
            if (value := accuracy(self.study, arm, count))
        ]
        return as_csv(Table.of_values(rows))


def study_tables(studies: Sequence[Study]) -> Iterator[StudyTable]:
    for number, study in enumerate(studies, start=1):
        suffix = f"-{number}" * (len(studies) > 1)
        if study.trials:
            yield _systems(study, f"table_accuracy{suffix}")
        yield from _ablations(study, suffix)


def _systems(study: Study, name: str) -> StudyTable:
    """The defaults, and then each variant that is not the learners' alone: another local model."""
    claims, found = study.claims, arms(study)
    learners = claims.learners if claims else {}
    words = {v: w for own in (claims.ablations if claims else {}).values() for v, w in own.items()}
    counts = sorted({trial.candidates for trial in study.trials})
    rows = {}
    for variant in dict.fromkeys(["", *(a.variant for a in found if a.system not in learners)]):
        detail = f" ({words.get(variant, variant)})" if variant else ""
        for arm in (arm for arm in found if arm.variant == variant):
            cells = {counted(count, "candidate"): (arm, count) for count in counts}
            rows[system_title(claims, arm.system) + detail] = cells
    return StudyTable(name, _METRIC, study, "Method", rows)


def _ablations(study: Study, suffix: str) -> Iterator[StudyTable]:
    if (claims := study.claims) is None:
        return
    count = study.trained_candidates
    learners = [system for system in claims.learners if by_seed(study, Arm(system))]
    for setting, variants in claims.ablations.items():
        rows = {
            words: {system_title(claims, one): (Arm(one, variant), count) for one in learners}
            for variant, words in variants.items()
            if any(by_seed(study, Arm(one, variant)) for one in learners)
        }
        if len(rows) > 1:
            subject = setting.replace("_", " ")
            title = f"{_METRIC} by {subject}, at {counted(count, 'candidate')}"
            # A stored name must not lead out of the folder.
            stem = "".join(letter if letter.isalnum() else "_" for letter in setting)
            yield StudyTable(f"table_{stem}{suffix}", title, study, subject.capitalize(), rows)


def _text(mean: Estimate | None) -> str:
    if mean is None:
        return ""
    margin = (mean.high or mean.value) - mean.value  # none for one seed, or with nothing to learn
    return f"{mean.value:.2f}" + f" ± {margin:.2f}" * (margin > 1e-9)
