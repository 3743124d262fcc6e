"""The table that closes a sweep, in plain ASCII apart from users' own names."""

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from statistics import median

import pandas as pd

from dcabench.analysis.cautions import accuracy_cautions
from dcabench.analysis.energy import total_joules
from dcabench.analysis.formatting import (
    FAILURES,
    MIB,
    SeriesKey,
    counted,
    distinct,
    one_line,
    ordered_series,
    rounded,
    size_label,
    size_of,
)
from dcabench.analysis.quantities import share_of_limit
from dcabench.core.interfaces import REFERENCE
from dcabench.core.records import Point, Record, Run
from dcabench.core.statistics import process_values, ratio, seconds_per_doc

_WIDTH = 99
_TIME, _INTERVAL, _VS_REFERENCE = "ms/doc", "95% interval", f"vs {REFERENCE}"
_OF_LIMIT, _ACCURACY = "of limit", "accuracy"
_REMEDIES = {
    "busy machine": "stop other programs",
    "wide interval": "raise --processes",
    "small batch": "raise --documents",
    "shared GPU": "its times and energy include others' work",
    "short energy window": "leave out --quick",
}


def closing_table(run: Run) -> str:
    """Time, memory, energy and speed-ups by size and series, in under 100 columns."""
    if not run.records:
        return "No point has finished."
    first = SeriesKey.of(run.manifest.points[0])
    vs_first = f"vs {first.model}" if len(first.model) <= 11 else "vs first"
    times = {record.point: process_values(record) for record in run.records}
    cells = {}
    for record in run.records:
        point = record.point
        rival = replace(point, method=first.method, variant=first.variant)
        cells[point] = _measurements(record) | {
            _VS_REFERENCE: _speed_up(times, point, replace(point, backend=REFERENCE)),
            vs_first: _speed_up(times, point, rival),
        }

    said = " ".join(row[name] for row in cells.values() for name in (_VS_REFERENCE, vs_first))
    notes = []
    if said.strip():
        notes.append('Ratios describe the row: "2.00x faster" means that it takes half the time.')
    if any(row[vs_first] for row in cells.values()):
        notes.append(f"{vs_first}: against {first.model} on the same backend and device.")
    if "tie" in said:
        notes.append("tie: the ratio's 95% interval includes 1; in brackets, the row's speed-up.")
    if "?" in said:
        notes.append("?: one process gives no interval, so the difference may be noise.")
    if any(row[_ACCURACY] for row in cells.values()):
        notes.append(f"{_ACCURACY}: {one_line(run.manifest.labels.accuracy)}.")
        notes += accuracy_cautions(run.records, brief=True)
    notes += [*_limit_notes(run.records), *_energy_notes(run.records), *_warnings(run.records)]
    if waiting := len(run.manifest.points) - len(run.records):
        notes.append(f"Not finished: {waiting} of {counted(len(run.manifest.points), 'point')}.")
    footer = [line for note in notes for line in textwrap.wrap(note, _WIDTH)]
    return "\n".join([*_lay_out(run.records, cells), "", *footer]).strip("\n")


def forecast_table(points: pd.DataFrame, limit_bytes: int) -> str:
    """The rows of a dry run."""
    shown = points[["method", "variant", "backend", "device", "candidates"]].copy()
    shown["mentions"] = points["mentions"].astype(object).fillna("own")
    sizes = [None if pd.isna(size) else size for size in points["estimated_memory_bytes"]]
    shown["estimated memory, MiB"] = [_mebibytes(size) or "unknown" for size in sizes]
    shown[""] = [
        "over the limit" if device == "cpu" and (size or 0) > limit_bytes else ""
        for size, device in zip(sizes, points["device"], strict=True)
    ]
    lines = shown.loc[:, (shown != "").any()].to_string(index=False).splitlines()
    note = (
        f"{counted(len(points), 'point')}; nothing was measured. Estimates are for the longest "
        "document, above the loaded model and data. "
        f"The memory limit is {limit_bytes / MIB:.0f} MiB."
    )
    return "\n".join([*map(str.rstrip, lines), "", *textwrap.wrap(note, _WIDTH)])


def _measurements(record: Record) -> dict[str, str]:
    time, memory = seconds_per_doc(record), record.memory if record.status == "ok" else None
    energy = total_joules(record).gross_per_doc
    interval, share = "", share_of_limit(record)
    if time and time.low is not None and time.high is not None:
        interval = f"{rounded(time.low * 1e3)}-{rounded(time.high * 1e3)}"
    return {
        _TIME: rounded(time.value * 1e3) if time else "",
        _INTERVAL: interval,
        "peak MiB": _mebibytes(memory.host_peak_bytes if memory else None),
        "GPU MiB": _mebibytes(memory.gpu_peak_bytes if memory else None),
        "J/doc": "" if energy is None else rounded(energy),
        _OF_LIMIT: "" if share is None else f"{share:.1%}",
        _ACCURACY: "" if record.accuracy is None else f"{record.accuracy:.3f}",
    }


def _mebibytes(size: int | None) -> str:
    if size is None:
        return ""
    return "<0.1" if size < MIB / 10 else f"{size / MIB:.1f}"


def _speed_up(times: Mapping[Point, list[float]], point: Point, rival: Point) -> str:
    if point == rival or not times[point] or not times.get(rival):
        return ""
    gain = ratio(times[rival], times[point])
    words = (
        f"{rounded(gain.value)}x faster"
        if gain.value >= 1
        else f"{rounded(1 / gain.value)}x slower"
    )
    if gain.low is None or gain.high is None:
        return f"{words}?"
    return f"tie ({rounded(gain.value)}x)" if gain.low <= 1 <= gain.high else words


def _lay_out(records: Sequence[Record], cells: Mapping[Point, Mapping[str, str]]) -> list[str]:
    """A block for each size. Empty columns go, and a name too long for its row goes above it."""
    filled = [name for name in cells[records[0].point] if any(r[name] for r in cells.values())]
    widths = {name: max(len(name), *(len(r[name]) for r in cells.values())) + 2 for name in filled}
    for name in (_OF_LIMIT, _INTERVAL):  # results.csv has them all
        if sum(widths.values()) > _WIDTH - 2:
            widths.pop(name, None)
    order = ordered_series(cells)
    longest = max(len(series.label) for series in order)
    room = max(0, min(longest, _WIDTH - 2 - sum(widths.values())))

    def line(label: str, row: Mapping[str, str]) -> str:
        return f"  {label:<{room}}{''.join(row[n].rjust(w) for n, w in widths.items())}".rstrip()

    def block(record: Record) -> tuple[tuple[int, int], str]:
        return size_of(record.point), _heading(record.point)

    lines = []
    ordered = sorted(records, key=lambda r: (block(r), order.index(SeriesKey.of(r.point))))
    for (_, heading), members in groupby(ordered, key=block):
        lines += ["", *textwrap.wrap(heading, _WIDTH)]
        if widths:
            lines.append(line("", {name: name for name in widths}))
        for record in members:
            label = SeriesKey.of(record.point).label
            if record.status == "ok":
                if len(label) > room:
                    lines += textwrap.wrap(f"  {label}", _WIDTH, subsequent_indent="  ")
                    label = ""
                lines.append(line(label, cells[record.point]))
            else:
                cause = ": ".join(filter(None, [FAILURES[record.status], one_line(record.detail)]))
                text = f"  {label:<{room}}  {cause}"
                lines += textwrap.wrap(text, _WIDTH, subsequent_indent=" " * 6, max_lines=4)
    return lines


def _heading(point: Point) -> str:
    phase = ", training" if point.phase == "train" else ""
    return one_line(
        f"{size_label(point)} ({point.task}, {point.workload}, {point.device}, "
        f"{counted(point.threads, 'thread')}, batch size {point.batch_size}{phase})"
    )


def _limit_notes(records: Sequence[Record]) -> list[str]:
    rates: dict[str, list[float]] = {}
    for record in records:
        if record.matrix_flops_per_s and share_of_limit(record) is not None:
            rates.setdefault(record.point.device, []).append(record.matrix_flops_per_s / 1e9)
    said = ", ".join(f"{rounded(median(own))} GFLOP/s on {device}" for device, own in rates.items())
    return [f"{_OF_LIMIT}: the row's operations per second over the matrix rate, {said}."] * bool(
        said
    )


def _warnings(records: Sequence[Record]) -> list[str]:
    kinds = Counter(text.partition(":")[0] for record in records for text in record.warnings)
    return [
        f"Warning: {one_line(kind)} at {counted(count, 'point')}; "
        f"{_REMEDIES.get(kind, 'see results.csv')}."
        for kind, count in kinds.items()
    ]


def _energy_notes(records: Sequence[Record]) -> list[str]:
    totals = [total_joules(record) for record in records if record.status == "ok"]
    sources = [total.source for total in totals if total.gross_per_doc is not None]
    reasons = [total.source for total in totals if total.gross_per_doc is None]
    notes = []
    if sources:
        caution = " Do not compare across sources." if len(set(sources)) > 1 else ""
        notes.append(f"J/doc includes idle power. Source: {distinct(sources)}.{caution}")
    if reasons:
        where = f" at {counted(len(reasons), 'point')}" if sources else ""
        notes.append(f"Energy was not measured{where}: {distinct(reasons)}")
    return notes
