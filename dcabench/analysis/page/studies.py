"""A study's tables: the systems at each candidate count, and the ablations."""

from collections.abc import Iterator, Sequence

from dcabench.analysis.findings.trials import (
    Arm,
    accuracy,
    arms,
    by_seed,
    lead,
    pairing,
    total_train_seconds,
)
from dcabench.analysis.formatting import counted, describe_study, file_stem, one_line, study_label
from dcabench.analysis.names import system_title
from dcabench.analysis.setups import study_cautions
from dcabench.analysis.tables import Cell, Row, Table, number
from dcabench.core.records import Labels
from dcabench.core.statistics import mean
from dcabench.core.studies import Study


def study_tables(study: Study, studies: Sequence[Study], suffix: str) -> Iterator[Table]:
    label, metric = study_label(study, studies).capitalize(), Labels().accuracy
    notes = [
        f"{describe_study(study)} Means over seeds; brackets hold 95% intervals.",
        *study_cautions(study, brief=True),
    ]
    rows = (_system(study, arm) for arm in arms(study) if not arm.variant)
    continued = dict.fromkeys((t.system, t.starts_from) for t in study.trials if t.starts_from)
    totals = [
        f"The training time of {a} includes that of {b}, from which it starts."
        for a, b in continued
    ]
    yield Table.of(f"accuracy{suffix}", f"{label}: {metric} (%)", rows, [*notes, *totals])
    variants = [arm for arm in arms(study) if arm.variant and by_seed(study, arm)]
    systems = dict.fromkeys(arm.system for arm in variants)
    grouped = (a for s in systems for a in (Arm(s), *variants) if a.system == s)
    rows = (_ablation(study, arm) for arm in grouped if by_seed(study, arm))
    paired = f"The change is against the system's default, {pairing([study])}."
    yield Table.of(f"ablations{suffix}", f"{label}: ablations", rows, [*notes, paired])
    for setting, words in (study.claims.ablations if study.claims else {}).items():
        varied = [system for system in systems if any(Arm(system, v) in variants for v in words)]
        rows = (
            {**_ablation(study, arm), "Variant": name}
            for system in varied
            for variant, name in words.items()
            if by_seed(study, arm := Arm(system, variant))
        )
        title = f"{label}: {metric} by {setting.replace('_', ' ')}"
        yield Table.of(setting_table(setting) + suffix, title, rows, [*notes, paired])


def setting_table(setting: str) -> str:
    """The name of one setting's table, whose rows have the words that its verdict uses."""
    return f"ablation-{file_stem(setting)}"


def _system(study: Study, arm: Arm) -> Row:
    counts = sorted({trial.candidates for trial in study.trials})
    seconds = list(
        by_seed(study, arm, read=lambda trial: total_train_seconds(study, trial) or 0).values()
    )
    timed = [one for one in seconds if one]
    return {
        "System": Cell(system_title(study.claims, arm.system), source=study),
        **{counted(n, "candidate"): number(accuracy(study, arm, n), 2) for n in counts},
        "Seeds": number(len(seconds), 0),
        "Training (CPU s)": number(mean(timed).value if timed else None),
    }


def _ablation(study: Study, arm: Arm) -> Row:
    change = lead(study, arm, Arm(arm.system)) if arm.variant else None
    return {
        "System": Cell(
            system_title(study.claims, arm.system), source=study, detail=one_line(arm.variant)
        ),
        "Variant": arm.variant or "default",
        f"{Labels().accuracy} (%)": number(accuracy(study, arm), 2),
        "Change (points)": number(change.points if change else None, 2),
        "Seeds": number(len(by_seed(study, arm)), 0),
    }
