"""The tables of what runs measured, and of what went wrong."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from dcabench.analysis.comparison import speed_up
from dcabench.analysis.energy import energy_notes
from dcabench.analysis.findings.capacity import LOAD_NOTE, UNDER_LOAD, load_curves
from dcabench.analysis.findings.headlines import staged_records
from dcabench.analysis.findings.slices import slice_gaps
from dcabench.analysis.formatting import (
    FAILURES,
    SeriesKey,
    counted,
    one_line,
    ordered_series,
    size_label,
    size_of,
)
from dcabench.analysis.metrics import (
    ACCURACY,
    ENERGY,
    GPU_PEAK,
    HOST_PEAK,
    MATRIX_SHARE,
    OPERATIONS,
    PEAK,
    TIME,
    UNKNOWN_ANSWERS,
    Metric,
    counters,
    group_share,
    other_metrics,
    price_notes,
)
from dcabench.analysis.setups import (
    AXES,
    Setup,
    accuracy_cautions,
    old_ratio_notes,
    unmetered_notes,
)
from dcabench.analysis.tables import Cell, Row, Table, number
from dcabench.core.declarations import GLOBAL_INFERENCE, TRANSFORMER
from dcabench.core.records import Record
from dcabench.core.rivals import Yardsticks, first_method, yardsticks
from dcabench.core.statistics import documents

COST_NOTE = (
    "Brackets hold 95% intervals. Peak memory is above the loaded model and data: the GPU's for "
    "a GPU, and otherwise the host's, whose resolution is about 128 KiB."
)
_IN_POINTS_TABLE = (
    ACCURACY,
    UNKNOWN_ANSWERS,
    TIME,
    HOST_PEAK,
    GPU_PEAK,
    ENERGY,
    OPERATIONS,
    MATRIX_SHARE,
)


def identity(setup: Setup, record: Record, named: bool = True) -> dict[str, Cell | str]:
    """The columns that say what was measured. Without `named`, the table's title names the run."""
    point = record.point
    return {
        "Setup": Cell(setup.name * named, source=setup.run),
        "Method": Cell(
            setup.model(record) + " (unranked)" * bool(record.unranked),
            warnings=record.warnings,
            detail=one_line(f"{point.backend}, {size_label(point)}"),
        ),
        "Backend": point.backend,
        "Candidates": number(point.candidates, 0),
        "Mentions": number(point.mentions, 0),
        "Workers": number(point.workers, 0),
        "Rate": Cell(f"{point.rate:g}", point.rate) if point.rate else Cell(),
    }


def mean_sizes(record: Record) -> tuple[float | None, float | None]:
    """Mentions per document and candidates per mention. A mention may have fewer than the limit."""
    if not (mentions := sum(call.mentions for call in record.calls)):
        return None, None
    return mentions / documents(record), sum(call.candidates for call in record.calls) / mentions


def real_sizes(record: Record) -> dict[str, Cell | str]:
    mentions, candidates = mean_sizes(record)
    return {"Mean mentions": number(mentions, 1), "Real candidates": number(candidates, 1)}


def metric_cells(record: Record, metrics: Iterable[Metric]) -> dict[str, Cell | str]:
    """A cell for each metric, under its heading."""
    cells: dict[str, Cell | str] = {}
    for metric in metrics:
        cell = number(metric.shown(record), metric.unit.decimals)
        if cell.low is None:
            cell = replace(cell, text=metric.text(metric.value(record)))
        cells[metric.heading or metric.axis] = cell
    return cells


def costs(setup: Setup, record: Record) -> dict[str, Cell | str]:
    accuracy = {f"{setup.labels.accuracy} (%)": number(ACCURACY.shown(record), 2)}
    return {**accuracy, **metric_cells(record, [UNKNOWN_ANSWERS, TIME, PEAK])}


def points_table(name: str, setup: Setup) -> Table:
    done = [record for record in setup.records if record.status == "ok"]
    rows = [
        identity(setup, record, False)
        | costs(setup, record)
        | metric_cells(record, [ENERGY, OPERATIONS])
        | {MATRIX_SHARE.heading: number((share := MATRIX_SHARE.shown(record)) and share.value)}
        | {"Implementation": record.implementation}
        | real_sizes(record)
        for record in done
    ]
    notes = [
        setup.description,
        COST_NOTE,
        *unmetered_notes(done, setup.series),
        *energy_notes(done),
    ]
    notes += accuracy_cautions(done, brief=True)
    return Table.of(name, f"Measurements: {setup.label}", rows, notes)


def sizes_table(name: str, setup: Setup) -> Table:
    """Methods by size, small enough for a paper. Empty for a single size."""
    if not any(map(setup.sweeps, AXES)):
        return Table.of(name, "", [])
    axis, other = AXES if setup.sweeps("candidates") else reversed(AXES)
    order = ordered_series(record.point for record in setup.records)
    records = sorted(
        setup.records, key=lambda r: (order.index(SeriesKey.of(r.point)), size_of(r.point))
    )
    several = len({series.backend for series in order}) > 1
    rows: dict[tuple[object, ...], dict[str, Cell | str]] = {}
    for metric in (TIME, PEAK, ACCURACY):
        for record in records if any(map(metric.estimate, records)) else []:
            held = getattr(record.point, other)
            method = setup.series(record) if several else setup.model(record)
            labels: dict[str, Cell | str] = {
                "Method": Cell(method + " (unranked)" * bool(record.unranked), source=setup.run),
                "Unit": f"{setup.labels.accuracy} (%)" if metric is ACCURACY else metric.short,
                other.capitalize(): number(held if setup.sweeps(other) else None, 0),
            }
            cell = Cell(FAILURES.get(record.status, ""))
            if shown := metric.shown(record):
                cell = Cell(
                    metric.text(metric.value(record)), shown.value, warnings=record.warnings
                )
            row = rows.setdefault((metric, SeriesKey.of(record.point), held), labels)
            row[str(getattr(record.point, axis) or "own")] = cell
    notes = [setup.description, *accuracy_cautions(records, brief=True)]
    fixed = None if setup.sweeps(other) else getattr(setup.point, other)
    at = f", at {counted(fixed, other.removesuffix('s'))}" if fixed else ""
    return Table.of(name, f"Methods by {axis}{at}: {setup.label}", rows.values(), notes)


def accounts_table(name: str, setup: Setup) -> Table:
    """Every metric that `points_table` lacks. Empty for a run that has none of them."""
    done = [record for record in setup.records if record.status == "ok"]
    metrics, against = other_metrics(done, _IN_POINTS_TABLE), yardsticks(setup.run.records)
    if not any(metric.estimate(record) for record in done for metric in metrics):
        return Table.of(name, "", [])
    leader = SeriesKey.of(first_method(setup.run.records))
    first, rows = setup.names.get(leader, leader.model), []
    for record in done:
        fastest = against.get(record.point, Yardsticks()).fastest_first
        times = speed_up(fastest, record) if fastest else None
        ratio: Row = {f"Time over {leader.model}'s best": number(times)}
        rows.append({**identity(setup, record, False), **ratio, **metric_cells(record, metrics)})
    notes = [
        setup.description,
        f"The ratio is against {first} on its fastest backend, with a 95% interval. Total "
        "memory is the peak of all the method's processes on the host, and model memory the part "
        "that loading and warming up added. Percentiles are over calls, and empty where too few "
        "calls support them. CPU time covers all threads and processes.",
        *old_ratio_notes(done),
        *price_notes(done),
        *unmetered_notes(done, setup.series),
    ]
    return Table.of(name, f"Total memory and latency: {setup.label}", rows, notes)


def slices_table(name: str, setup: Setup) -> Table:
    """Empty unless two methods were scored by document."""
    if (found := slice_gaps(setup)) is None:
        return Table.of(name, "", [])
    rows = (
        {"Slice": Cell(one_line(part), source=setup.run), "Mentions": number(size, 0)}
        | {found.name(record): number(gaps.get(part), 2) for record, gaps in found.gaps}
        for part, size in found.sizes.items()
    )
    notes = [found.caption, *accuracy_cautions([found.baseline], brief=True)]
    return Table.of(name, f"Differences in accuracy: {setup.label}", rows, notes)


def stage_groups_table(name: str, setup: Setup) -> Table:
    """Empty unless a transformer runs."""
    manifest, rows = setup.run.manifest, []
    for record in staged_records(setup):
        milliseconds = 1e3 * (TIME.value(record) or 0)
        reading, joint = (group_share(manifest, record, g) for g in (TRANSFORMER, GLOBAL_INFERENCE))
        shares: Row = {
            "ms per document": number(milliseconds),
            "Transformer (%)": number(reading and 100 * reading, 1),
            "Global inference (%)": number(joint and 100 * joint, 1),
            "Global inference (ms)": number(joint and milliseconds * joint),
        }
        rows.append({**identity(setup, record, False), **shares})
    notes = ["Each method at its largest size. Shares come from a separate pass, with no interval."]
    for group in (TRANSFORMER, GLOBAL_INFERENCE):
        stages = ", ".join(stage.name for stage in manifest.stages or () if stage.group == group)
        notes[0] += f" {group.capitalize()}: {stages}."
    return Table.of(name, f"The share of global inference: {setup.label}", rows, notes)


def serving_table(name: str, setup: Setup) -> Table:
    """The points under load that were tried."""
    tried = [record for _, records in load_curves(setup) for record in records]
    rows = [
        identity(setup, record, False)
        | metric_cells(record, [*UNDER_LOAD, *counters(tried)])
        | {"Outcome": FAILURES.get(record.status, "")}
        for record in tried
    ]
    notes = [
        setup.description,
        LOAD_NOTE,
        *price_notes(tried),
        *unmetered_notes(tried, setup.series),
    ]
    notes += accuracy_cautions(tried, brief=True)
    return Table.of(name, f"Under load: {setup.label}", rows, notes)


def has_failed(record: Record) -> bool:
    """An overload is a finding, and no fault."""
    return record.status not in ("ok", "overloaded")


def problem_tables(setups: Sequence[Setup]) -> Iterator[Table]:
    records = [(setup, record) for setup in setups for record in setup.records]
    failures = (
        identity(setup, record) | {"Outcome": FAILURES[record.status], "Cause": record.detail}
        for setup, record in records
        if has_failed(record)
    )
    yield Table.of("failures", "Failed measurements", failures)
    warnings = (
        identity(setup, record) | {"Warning": warning}
        for setup, record in records
        for warning in map(str, record.warnings)
    )
    yield Table.of("warnings", "Warnings", warnings)
