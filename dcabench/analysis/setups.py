"""Which points may be compared or share a panel, their captions, and cautions about accuracy."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from dcabench.analysis.energy import on_gpu
from dcabench.analysis.formatting import (
    SeriesKey,
    counted,
    distinct,
    listed,
    one_line,
    size_label,
    size_of,
    study_label,
    warning_kinds,
)
from dcabench.analysis.names import series_titles, typed_names, with_backend
from dcabench.core.audit_text import audit_lines
from dcabench.core.declarations import Traits
from dcabench.core.interfaces import IDS, TUNED
from dcabench.core.records import DIAGNOSTIC, Labels, Point, Record, Run, Scalar
from dcabench.core.statistics import documents
from dcabench.core.studies import Study

AXES = ("candidates", "mentions")
OTHER_AXIS = {"candidates": "mentions", "mentions": "candidates"}
_NAMED_DOUBTS = 3  # more are only counted
_PHASES = {"infer": "inference", "train": "training"}


@dataclass(frozen=True, eq=False)
class Setup:
    """The points of one run that differ only in series, size and load."""

    name: str  # empty when it is the only setup
    run: Run
    records: list[Record]
    typed: bool = False  # for a terminal, which names methods as commands and results.csv do

    @cached_property
    def names(self) -> dict[SeriesKey, str]:
        """Each series' name, without its backend."""
        if self.typed:
            return typed_names(self.records)
        return series_titles(self.records, self.run.manifest.claims)

    def model(self, record: Record) -> str:
        return self.names[SeriesKey.of(record.point)]

    def series(self, record: Record) -> str:
        """A record's model and backend."""
        return with_backend(self.model(record), record.point.backend)

    @property
    def data(self) -> str:
        return one_line(self.run.manifest.workload)

    @cached_property
    def ranked(self) -> list[Record]:
        """The records that may enter a ranking, a ratio or a verdict."""
        return [record for record in self.records if not record.unranked]

    @cached_property
    def traits(self) -> dict[str, Traits]:
        return traits_by_method(self.records)

    @property
    def point(self) -> Point:
        """The first point, from which to read the fields that all the points share."""
        return self.records[0].point

    @property
    def labels(self) -> Labels:
        return self.run.manifest.labels

    @property
    def training(self) -> bool:
        return self.point.phase == "train"

    @property
    def label(self) -> str:
        return self.name or one_line(self.run.name)

    @property
    def hardware(self) -> str:
        machine = self.run.manifest.machine
        if on_gpu(self.records[0]):
            return one_line(f"{machine.gpu or 'GPU'} ({self.point.device}) with {machine.cpu}")
        return one_line(machine.cpu)

    @property
    def description(self) -> str:
        point = self.point
        data = [f"{self.data} ({point.task}, {self.run.manifest.split})"]
        if counts := sorted({documents(record) for record in self.records} - {0}):
            span = f"{counts[0]} to " if len(counts) > 1 else ""
            data.append(span + counted(counts[-1], "document"))
        workload = one_line(f"Workload: {', '.join(data)}, batch size {point.batch_size}.")
        phase = " Training: one update on each batch." if self.training else ""
        start = "" if point.input == IDS else one_line(f"Timed from {point.input}.")
        machine = f"{self.hardware}, {counted(point.threads, 'thread')}."
        lines = [machine, f"{workload}{phase} {start}".strip(), *once_notes(self.records)]
        return "\n".join([*lines, *unranked_notes(self.records, self.series)])

    def title(self, *parts: str) -> str:
        phase = "training" if self.training and not self.name.endswith("training") else ""
        return "\n".join(filter(None, [self.name, ", ".join(filter(None, [phase, *parts]))]))

    def about(self, text: str) -> str:
        return f"{self.name}: {text}" if self.name else text

    def axis_label(self, axis: str) -> str:
        return one_line(self.labels.candidates) if axis == "candidates" else "Mentions per document"

    def sweeps(self, axis: str) -> bool:
        return len({getattr(record.point, axis) for record in self.records} - {None}) > 1

    def of(self, series: SeriesKey) -> list[Record]:
        """A series' ranked records, by rising size."""
        members = (record for record in self.ranked if SeriesKey.of(record.point) == series)
        return sorted(members, key=lambda record: size_of(record.point))

    def race(self, series: SeriesKey) -> str:
        """The backend to compare a series on. A method with only one meets the others' best."""
        if not self.traits[series.method].single_backend:
            return series.backend
        points = [record.point for record in self.records]
        others = [p.backend for p in points if not self.traits[p.method].single_backend]
        return TUNED if TUNED in others else (others or [points[0].backend])[0]

    def changes(self, series: SeriesKey) -> dict[str, Scalar]:
        """A series' settings that `--set` or a checkpoint moved from their defaults."""
        record = self.of(series)[0]
        return {name: record.settings.get(name) for name in record.changed_settings}

    def matched(self, records: Iterable[Record], rival: SeriesKey) -> list[tuple[Record, Record]]:
        """Each record with the rival's of the same size, where there is one."""
        others = {size_of(record.point): record for record in self.of(rival)}
        return [(r, others[size]) for r in records if (size := size_of(r.point)) in others]

    def curves(self, axis: str, series: SeriesKey) -> list["Curve"]:
        """A series' curves along `axis`, one for each value of the other axis, rising."""
        groups: dict[int | None, list[Record]] = defaultdict(list)
        for record in self.of(series):
            if getattr(record.point, axis) is not None:
                groups[getattr(record.point, OTHER_AXIS[axis])].append(record)
        ordered = sorted(groups.items(), key=lambda item: item[0] or 0)
        return [Curve(self, series, axis, n, found) for n, found in ordered if len(found) > 1]


@dataclass(frozen=True, slots=True)
class Curve:
    """A series along one axis."""

    setup: Setup
    series: SeriesKey
    axis: str
    fixed: int | None  # the other axis; None where documents keep their own lengths
    records: list[Record]  # by rising size

    @property
    def held(self) -> str:
        if self.fixed is None:
            return "own lengths"
        return counted(self.fixed, OTHER_AXIS[self.axis].removesuffix("s"))


def find_setups(runs: Sequence[Run], *, under_load: bool = False) -> list[Setup]:
    """Points under load have setups of their own, which no fit, ranking or claim ever sees."""
    groups: list[tuple[Run, str, list[Record]]] = []
    for run in runs:
        alike: dict[tuple[str, ...], list[Record]] = defaultdict(list)
        for record in (one for one in run.records if bool(one.point.rate) == under_load):
            p = record.point
            threads, batch = counted(p.threads, "thread"), f"batch size {p.batch_size}"
            timed = f"from {p.input}", _PHASES[p.phase]
            alike[p.task, p.workload, p.device, threads, batch, *timed].append(record)
        for key, records in alike.items():
            telling = [word for i, word in enumerate(key) if any(k[i] != word for k in alike)]
            name = ", ".join([run.name, *telling] if len(runs) > 1 else telling)
            groups.append((run, one_line(name), records))
    # The number tells apart runs whose folders have the same name.
    return [
        Setup(f"({number}) {name}" if len(groups) > 1 else "", run, records)
        for number, (run, name, records) in enumerate(groups, start=1)
    ]


def traits_by_method(records: Iterable[Record]) -> dict[str, Traits]:
    """Each method's traits, from its first record that has any: a dead cluster job's has none."""
    found: dict[str, Traits] = {}
    for record in records:
        if found.get(record.point.method, Traits()) == Traits():
            found[record.point.method] = record.traits
    return found


def _label(record: Record) -> str:
    return SeriesKey.of(record.point).label


def unranked_notes(records: Iterable[Record], name: Callable[[Record], str] = _label) -> list[str]:
    """Say why each unranked series is left out."""
    return _reasons("Not ranked", {name(r): distinct(r.unranked) for r in records if r.unranked})


def once_notes(records: Iterable[Record]) -> list[str]:
    if not any(record.once for record in records):
        return []
    return [
        "Each point got each document once, so its time includes warming up and has no interval. "
        "Memory, energy, caches and varying answers were not measured."
    ]


def unmetered_notes(records: Iterable[Record], name: Callable[[Record], str] = _label) -> list[str]:
    return _reasons("Not metered", {name(r): one_line(r.unmetered) for r in records if r.unmetered})


def doubt_notes(setup: Setup) -> list[str]:
    """Say which measurements have a warning, and of what kind."""
    if not (doubtful := [record for record in setup.records if record.warnings]):
        return []
    if len(doubtful) <= _NAMED_DOUBTS:
        which = "; ".join(f"{setup.series(r)} at {size_label(r.point)}" for r in doubtful)
    else:
        names = listed(dict.fromkeys(map(setup.series, doubtful)))
        which = f"{len(doubtful)} of {len(setup.records)} measurements, of {names}"
    return [f"Doubtful ({warning_kinds(w for r in doubtful for w in r.warnings)}): {which}."]


def _reasons(opening: str, by_series: Mapping[str, str]) -> list[str]:
    """One size's reason stands for its series, and series with the same reason share a sentence."""
    labels: dict[str, list[str]] = defaultdict(list)
    for label, reason in by_series.items():
        labels[reason.rstrip(".")].append(label)
    return [f"{opening}, {listed(own)}: {reason}." for reason, own in labels.items()]


def old_ratio_notes(records: Iterable[Record]) -> list[str]:
    """Say why the ratios of a run in format 1 are not the quotients of its times."""
    if all(record.time_definition != "trimmed mean" for record in records):
        return []
    return ["In this older run a ratio is the median over turns, not the quotient of the times."]


def descriptions(setups: Iterable[Setup]) -> list[str]:
    """Describe each setup's machine, workload and warnings: a caption's closing lines."""
    return [
        setup.about("\n".join([setup.description, *doubt_notes(setup)]))
        for setup in dict.fromkeys(setups)
    ]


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
