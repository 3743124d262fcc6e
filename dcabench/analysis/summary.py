"""The table and the verdicts that close a sweep, in plain ASCII apart from users' own names."""

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby
from statistics import median

import pandas as pd

from dcabench.analysis.accounts import (
    FIRST_PASS,
    MODEL_MEMORY,
    P50,
    P99,
    PROCESSOR,
    TOTAL_MEMORY,
    accounts,
    price_note,
)
from dcabench.analysis.cautions import accuracy_cautions
from dcabench.analysis.claims import gather, judge_claims
from dcabench.analysis.energy import total_joules
from dcabench.analysis.findings.stage_groups import global_share_sentences
from dcabench.analysis.formatting import (
    FAILURES,
    MIB,
    SeriesKey,
    counted,
    distinct,
    mebibytes,
    one_line,
    ordered_series,
    rounded,
    size_label,
    size_of,
)
from dcabench.analysis.quantities import share_of_limit
from dcabench.analysis.ratio_columns import Cells, ratio_columns
from dcabench.analysis.setups import Setup, find_setups, unmetered_notes, unranked_notes
from dcabench.core.interfaces import IDS
from dcabench.core.records import Point, Record, Run
from dcabench.core.statistics import seconds_per_doc

_WIDTH = 99
_TIME, _INTERVAL = "ms/doc", "95% interval"
_OF_LIMIT, _ACCURACY = "of limit", "accuracy"
# The columns that give way, each to keep this much room for names. results.csv has them all.
_SPARE = {_OF_LIMIT: 40, _INTERVAL: 16}
_MEANINGS = {
    TOTAL_MEMORY.label: "the peak of all the method's processes, which a machine must provide.",
    MODEL_MEMORY.label: "the part that loading and warming up added.",
    P50.label: "the median call.",
    P99.label: "one call in 100 takes longer.",
    FIRST_PASS.label: "per document, the first time that a process sees them.",
    PROCESSOR.label: "per document, over all threads and processes.",
}
_REMEDIES = {
    "busy machine": "stop other programs",
    "wide interval": "raise --processes",
    "small batch": "raise --documents",
    "shared GPU": "its times and energy include others' work",
    "short energy window": "leave out --quick",
}


def closing_table(run: Run, price_per_hour: float | None = None) -> str:
    """Time, memory and speed-ups by size and series, then the full accounts; under 100 columns."""
    if not run.records:
        return "No point has finished."
    setups = find_setups([run])
    ratios, notes = ratio_columns(run, setups)
    cells = {record.point: _measurements(record) | ratios[record.point] for record in run.records}
    columns = _columns(cells)
    lines = _lay_out(run.records, cells, columns)

    largest = _largest(setups)
    more = {record.point: _accounts(record, price_per_hour) for record in largest}
    if _columns(more):
        if _OF_LIMIT not in columns:
            more = {
                point: row | {_OF_LIMIT: cells[point][_OF_LIMIT]} for point, row in more.items()
            }
        where = ", at each series' largest size" * (len(run.records) > len(largest))
        lines += ["", f"Full accounts{where}", *_lay_out(largest, more, _columns(more))[1:]]
        columns += _columns(more)
    if meanings := [f"{name}: {text}" for name, text in _MEANINGS.items() if name in columns]:
        notes.append(" ".join(meanings))
    if price_per_hour is not None:
        notes.append(f"{accounts()[-1].label}: {price_note(price_per_hour)}.")
    if _ACCURACY in columns:
        notes.append(f"{_ACCURACY}: {one_line(run.manifest.labels.accuracy)}.")
        notes += accuracy_cautions(run.records, brief=True)
    notes += [sentence for setup in setups for sentence in global_share_sentences(setup)]
    notes += [*unranked_notes(run.records), *unmetered_notes(run.records)]
    notes += _limit_notes(run.records) if _OF_LIMIT in columns else []
    notes += [*_energy_notes(run.records), *_warnings(run.records)]
    if waiting := len(run.manifest.points) - len(run.records):
        notes.append(f"Not finished: {waiting} of {counted(len(run.manifest.points), 'point')}.")
    footer = [
        line for note in notes for line in textwrap.wrap(note, _WIDTH, break_on_hyphens=False)
    ]
    return "\n".join([*lines, "", *footer]).strip("\n")


def closing_verdicts(run: Run) -> list[str]:
    """Lines for the claims that the run decides, if any; under 100 columns."""
    verdicts = judge_claims(gather([run]))
    decided = [one for one in verdicts if one.outcome in ("supported", "not supported")]
    if not decided:
        return []
    lines = ["", f"This run decides {len(decided)} of the paper's {len(verdicts)} claims"]
    for one in decided:
        heading = f"{one.claim.key:5}{one.outcome.capitalize()}: {one.claim.statement}"
        for indent, text in ((2, heading), (7, f"{one.finding} {one.note}")):
            lines += textwrap.wrap(
                " " * indent + text, _WIDTH, subsequent_indent=" " * 7, break_on_hyphens=False
            )
    return lines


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


def _accounts(record: Record, price_per_hour: float | None) -> dict[str, str]:
    row = {}
    for account in accounts(price_per_hour):
        if (value := account.shown(record)) is None:
            row[account.label] = ""
        elif account in (TOTAL_MEMORY, MODEL_MEMORY):
            row[account.label] = mebibytes(round(value * MIB))
        else:
            row[account.label] = rounded(value)
    return row


def _largest(setups: Sequence[Setup]) -> list[Record]:
    """Each series at the largest size that it finished."""
    found = {}
    for setup in setups:
        for record in sorted(setup.records, key=lambda record: size_of(record.point)):
            if record.status == "ok":
                found[setup, SeriesKey.of(record.point)] = record
    points = {record.point for record in found.values()}
    return [record for record in setups[0].run.records if record.point in points]


def _mebibytes(size: int | None) -> str:
    return "" if size is None else mebibytes(size)


def _widths(cells: Cells, names: Sequence[str]) -> dict[str, int]:
    return {n: max(len(n), *(len(row[n]) for row in cells.values())) + 2 for n in names}


def _columns(cells: Cells) -> list[str]:
    """Those that hold something, and fit."""
    names = list(dict.fromkeys(n for row in cells.values() for n in row))
    names = [name for name in names if any(row[name] for row in cells.values())]
    longest = max((len(SeriesKey.of(point).label) for point in cells), default=0)
    for name, room in _SPARE.items():
        if name in names and sum(_widths(cells, names).values()) + min(longest, room) > _WIDTH - 2:
            names.remove(name)
    while sum(_widths(cells, names).values()) > _WIDTH - 2:
        names.pop()
    return names


def _label(record: Record) -> str:
    return SeriesKey.of(record.point).label + " (unranked)" * bool(record.unranked)


def _lay_out(records: Sequence[Record], cells: Cells, columns: Sequence[str]) -> list[str]:
    """A block for each size. A name too long for its row goes above it."""
    widths, order = _widths(cells, columns), ordered_series(cells)
    longest = max(len(_label(record)) for record in records)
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
            label = _label(record)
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
    start = "" if point.input == IDS else f", from {point.input}"
    return one_line(
        f"{size_label(point)} ({point.task}, {point.workload}, {point.device}, "
        f"{counted(point.threads, 'thread')}, batch size {point.batch_size}{phase}{start})"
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
    kinds = Counter(notice.kind for record in records for notice in record.warnings)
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
