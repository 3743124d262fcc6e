"""Two looks inside the largest size: each document's time, and memory during one call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from dcabench.analysis.figures.numbers import point_cells
from dcabench.analysis.figures.scales import log_limits, log_ticks, log_x, log_y
from dcabench.analysis.figures.sheet import Chart, Sheet
from dcabench.analysis.figures.styles import Styles
from dcabench.analysis.formatting import (
    FAILURES,
    MIB,
    SeriesKey,
    counted,
    one_line,
    size_label,
    size_of,
)
from dcabench.analysis.setups import Setup, descriptions
from dcabench.core.records import Record
from dcabench.core.statistics import seconds_per_call


@dataclass(frozen=True, slots=True)
class Panel:
    setup: Setup
    title: str
    records: list[Record]


def document_dots(record: Record) -> list[tuple[int, float]]:
    """Mentions and milliseconds, for the documents that logarithmic axes can show."""
    if record.point.batch_size != 1 or not (seconds := seconds_per_call(record)):
        return []
    pairs = zip(record.calls, seconds, strict=True)
    return [(call.mentions, time * 1e3) for call, time in pairs if call.mentions and time > 0]


def memory_trace(record: Record) -> list[tuple[float, int]]:
    return record.memory.trace if record.status == "ok" and record.memory else []


def draw_time_per_document(setups: Sequence[Setup], styles: Styles) -> Chart | None:
    panels, failures = at_largest(
        setups,
        document_dots,
        lambda record: (record.point.candidates,),
        lambda record: counted(record.point.candidates, "candidate"),
        styles,
    )
    if not panels:
        return None
    sheet = Sheet([p.title for p in panels], "Mentions in the document", "Time (ms)")
    dots = {(p.setup, r.point): document_dots(r) for p in panels for r in p.records}
    low, high = log_limits(time for found in dots.values() for _, time in found)
    entries = {series.model: styles.dots(series) for series in _present(panels, styles)}
    for axes, panel in zip(sheet.panels, panels, strict=True):
        log_x(axes, (mentions for found in dots.values() for mentions, _ in found))
        log_y(axes, low, high, log_ticks(low, high))
        for record in panel.records:
            series = SeriesKey.of(record.point)
            xs, ys = zip(*dots[panel.setup, record.point], strict=True)
            axes.plot(xs, ys, label=series.model, **styles.dots(series))
            cells = point_cells(panel.setup, record)
            sheet.rows += [
                cells | {"Mentions in the document": x, "Time (ms)": y}
                for x, y in zip(xs, ys, strict=True)
            ]
    remark = "One dot per document: the geometric mean of its time over worker processes."
    if any(not call.mentions for p in panels for r in p.records for call in r.calls):
        remark += " Documents with no mentions are left out."
    return sheet.finish(entries | failures, _caption(remark, panels))


def draw_memory_over_time(setups: Sequence[Setup], styles: Styles) -> Chart | None:
    panels, failures = at_largest(
        setups, memory_trace, lambda r: size_of(r.point), lambda r: size_label(r.point), styles
    )
    if not panels:
        return None
    sheet = Sheet([p.title for p in panels], "Time into the call (ms)", "Host memory (MiB)")
    entries = {series.label: styles.line(series) for series in _present(panels, styles)}
    for axes, panel in zip(sheet.panels, panels, strict=True):
        # The longest first, so that it does not cover the short ones.
        for record in sorted(panel.records, key=lambda r: memory_trace(r)[-1], reverse=True):
            series, trace = SeriesKey.of(record.point), memory_trace(record)
            xs, ys = [time * 1e3 for time, _ in trace], [size / MIB for _, size in trace]
            axes.plot(xs, ys, label=series.label, markevery=[-1], **styles.line(series))
            cells = point_cells(panel.setup, record)
            sheet.rows += [
                cells | {"Time into the call (ms)": x, "Host memory (MiB)": y}
                for x, y in zip(xs, ys, strict=True)
            ]
        axes.update_datalim([(0, 0), (0, 1)])  # so that a few KiB do not look like a surge
        axes.locator_params(nbins=5)
        axes.ticklabel_format(style="plain", useOffset=False)
    remark = (
        "Resident memory during the largest call, above its level at the start; "
        "a marker ends each call. Sampling can miss brief peaks."
    )
    if len(panels) > 1:
        remark += " Each panel has its own scales."
    return sheet.finish(entries | failures, _caption(remark, panels))


def at_largest(
    setups: Sequence[Setup],
    data: Callable[[Record], Sequence[object]],
    size: Callable[[Record], tuple[int, ...]],
    words: Callable[[Record], str],
    styles: Styles,
) -> tuple[list[Panel], dict[str, dict[str, Any]]]:
    """A panel per backend at the largest size that has data, and legend entries for failures."""
    panels, failures = [], {}
    for setup in setups:
        largest = next(filter(data, sorted(setup.records, key=size, reverse=True)), None)
        if largest is None:
            continue
        members = [record for record in setup.records if size(record) == size(largest)]
        members.sort(key=lambda record: styles.order.index(SeriesKey.of(record.point)))
        drawn = [record for record in members if data(record)]
        for backend in dict.fromkeys(series.backend for series in styles.order):
            if records := [r for r in drawn if setup.race(SeriesKey.of(r.point)) == backend]:
                title = setup.title(f"{one_line(backend)}\n{words(largest)}")
                panels.append(Panel(setup, title, records))
        for record in members:
            if record.status != "ok":
                series = SeriesKey.of(record.point)
                label = f"{series.label}: {FAILURES[record.status]}"
                if any(SeriesKey.of(other.point) == series for other in drawn):
                    label += " at some lengths"
                failures[setup.about(label)] = styles.failure(series, record.status)
    return panels, failures


def _present(panels: Sequence[Panel], styles: Styles) -> list[SeriesKey]:
    drawn = {SeriesKey.of(record.point) for panel in panels for record in panel.records}
    return [series for series in styles.order if series in drawn]


def _caption(remark: str, panels: Sequence[Panel]) -> list[str]:
    return [remark, *descriptions(panel.setup for panel in panels)]
