"""What a reader must know wherever an accuracy is shown."""

from collections.abc import Iterable, Mapping, Sequence

from dcabench.analysis.formatting import counted, one_line, study_label
from dcabench.analysis.setups import Setup
from dcabench.core.audit_text import audit_lines
from dcabench.core.records import DIAGNOSTIC, Record
from dcabench.core.studies import Study


def accuracy_cautions(records: Iterable[Record], *, brief: bool = False) -> list[str]:
    """The cautions about the accuracies of one split's records. `brief` keeps every warning."""
    scored = [record for record in records if record.accuracy is not None]
    lines = audit_lines(*(record.audit for record in scored), brief=brief)
    return [*map(one_line, lines), *[DIAGNOSTIC] * any(record.diagnostic for record in scored)]


def study_cautions(study: Study, *, brief: bool = False) -> list[str]:
    most = max((trial.candidates for trial in study.trials), default=study.trained_candidates)
    lines = audit_lines(study.audit, brief=brief, where=f"at {counted(most, 'candidate')}")
    return list(map(one_line, lines))


def joint_cautions(
    setups: Iterable[Setup], studies: Sequence[Study] = (), *, brief: bool = False
) -> list[str]:
    """Merge the cautions of runs and studies. One that is not true of all names its sources."""
    found: Mapping[str, list[str]] = {
        setup.label: accuracy_cautions(setup.records, brief=brief) for setup in setups
    } | {study_label(study, studies): study_cautions(study, brief=brief) for study in studies}
    audited = [source for source, lines in found.items() if set(lines) - {DIAGNOSTIC}]
    joint = []
    for line in dict.fromkeys(line for lines in found.values() for line in lines):
        sources = [source for source, lines in found.items() if line in lines]
        general = line == DIAGNOSTIC or sources == audited
        joint.append(line if general else f"{'; '.join(sources)}: {line}")
    return joint
