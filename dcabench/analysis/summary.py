"""The table that closes a sweep, in plain ASCII apart from users' own names."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from dcabench.analysis.energy import total_joules
from dcabench.analysis.statistics import process_values, ratio, seconds_per_doc
from dcabench.analysis.wording import (
    FAILURES,
    MIB,
    Series,
    counted,
    distinct,
    one_line,
    ordered_series,
    rounded,
    size_label,
    size_of,
)
from dcabench.core.interfaces import REFERENCE
from dcabench.core.records import Point, Record, Run

_WIDTH = 99
_TIME, _INTERVAL, _VS_REFERENCE = "ms/doc", "95% interval", f"vs {REFERENCE}"


def closing_table(run: Run) -> str:
    """Time, memory, energy and speed-ups by size and series, in under 100 columns."""
    if not run.records:
        return "No point has finished."
    first = Series.of(run.manifest.points[0])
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
    notes += _energy_notes(run.records)
    if waiting := len(run.manifest.points) - len(run.records):
        notes.append(f"Not finished: {waiting} of {counted(len(run.manifest.points), 'point')}.")
    footer = [line for note in notes for line in textwrap.wrap(note, _WIDTH)]
    return "\n".join([*_lay_out(run.records, cells), "", *footer]).strip("\n")


def _measurements(record: Record) -> dict[str, str]:
    time, memory = seconds_per_doc(record), record.memory if record.status == "ok" else None
    energy = total_joules(record).gross_per_doc
    interval = ""
    if time and time.low is not None and time.high is not None:
        interval = f"{rounded(time.low * 1e3)}-{rounded(time.high * 1e3)}"
    return {
        _TIME: rounded(time.value * 1e3) if time else "",
        _INTERVAL: interval,
        "peak MiB": _mebibytes(memory.host_peak_bytes if memory else None),
        "GPU MiB": _mebibytes(memory.gpu_peak_bytes if memory else None),
        "J/doc": "" if energy is None else rounded(energy),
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
    order = ordered_series(cells)
    longest = max(len(series.label) for series in order)
    room = max(0, min(longest, _WIDTH - 2 - sum(widths.values())))

    def line(label: str, row: Mapping[str, str]) -> str:
        return f"  {label:<{room}}{''.join(row[n].rjust(w) for n, w in widths.items())}".rstrip()

    def block(record: Record) -> tuple[tuple[int, int], str]:
        return size_of(record.point), _heading(record.point)

    lines = []
    ordered = sorted(records, key=lambda r: (block(r), order.index(Series.of(r.point))))
    for (_, heading), members in groupby(ordered, key=block):
        lines += ["", *textwrap.wrap(heading, _WIDTH)]
        if widths:
            lines.append(line("", {name: name for name in widths}))
        for record in members:
            label = Series.of(record.point).label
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
    return one_line(
        f"{size_label(point)} ({point.task}, {point.workload}, {point.device}, "
        f"{counted(point.threads, 'thread')}, batch size {point.batch_size})"
    )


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
