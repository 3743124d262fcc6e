"""The largest size in detail: each document's time, memory during a call, and time by stage."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke

from dcabench.analysis.figures.scales import linear_x, linear_y, log_limits, log_ticks, log_x, log_y
from dcabench.analysis.figures.sheet import Chart, open_sheet, point_cells
from dcabench.analysis.figures.styles import Styles, swatch
from dcabench.analysis.findings.growth import trend
from dcabench.analysis.findings.headlines import global_share_sentences
from dcabench.analysis.formatting import (
    FAILURES,
    MIB,
    SeriesKey,
    counted,
    one_line,
    rounded,
    size_label,
    size_of,
)
from dcabench.analysis.metrics import TIME
from dcabench.analysis.setups import Setup, descriptions
from dcabench.core.declarations import Stage
from dcabench.core.records import Record
from dcabench.core.statistics import seconds_per_call

_DASHES = ("-", (0, (4, 1.2)), (0, (1.2, 1)), (0, (5, 1, 1, 1)))
_FEW = 40  # a series with fewer dots has them drawn bolder
_OTHER = "other"
# Light, so that dark text reads on them. For stages that the task does not declare.
_SPARE = ("#C2A5CF", "#DFC27D", "#A6DBA0", "#F4A582", "#B2ABD2", "#80CDC1", "#F1B6DA", "#BABABA")
_HATCHES = ("||||", "++++", "....", "----", "////", "\\" * 4, "xxxx", "oo")


@dataclass(frozen=True, slots=True)
class _Panel:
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
    panels, failures = _at_largest(
        setups,
        document_dots,
        lambda record: (record.point.candidates,),
        lambda record: counted(record.point.candidates, "candidate"),
        styles,
    )
    if not panels:
        return None
    titles, height = (
        [p.title for p in panels],
        2.1 if styles.look.paper and not panels[1:] else None,
    )
    sheet = open_sheet(styles.look, titles, "Mentions in the document", "Time (ms)", height)
    dots = {(p.setup, r.point): document_dots(r) for p in panels for r in p.records}
    lengths, times = zip(*(dot for found in dots.values() for dot in found), strict=True)
    entries = {styles.model(s): _trend_style(s, styles) for s in _present(panels, styles)}
    for axes, panel in zip(sheet.panels, panels, strict=True):
        if styles.look.linear:
            linear_x(axes, lengths)
            linear_y(axes, 1.06 * max(times))
        else:
            low, high = log_limits(times)
            log_x(axes, lengths)
            log_y(axes, low, high, log_ticks(low, high))
        for record in panel.records:
            found = dots[panel.setup, record.point]
            fitted = _scatter(axes, SeriesKey.of(record.point), found, styles)
            cells = point_cells(panel.setup, record)
            sheet.rows += [
                cells | {"Mentions in the document": x, "Time (ms)": y, "Trend (ms)": fitted.get(x)}
                for x, y in found
            ]
    remark = "One dot per document: its median time, as a geometric mean over worker processes."
    if any(row["Trend (ms)"] for row in sheet.rows):
        remark += " Each line is the best fit of an overhead plus a power of the mentions."
    if any(not call.mentions for p in panels for r in p.records for call in r.calls):
        remark += " Documents with no mentions are left out."
    return sheet.finish(entries | failures, _caption(remark, panels))


def _trend_style(series: SeriesKey, styles: Styles) -> dict[str, Any]:
    """Each backend has a panel, so dashes are free to tell the models apart."""
    order = sorted(styles.order, key=lambda one: styles.ranks[one.method])
    index = list(dict.fromkeys(one.model for one in order)).index(series.model)
    line = styles.line(series)
    return line | {"linestyle": _DASHES[index % len(_DASHES)], "markerfacecolor": line["color"]}


def _scatter(
    axes: Axes, series: SeriesKey, dots: Sequence[tuple[int, float]], styles: Styles
) -> dict[int, float]:
    """Draw a series' dots and their trend, and return the trend at each length.

    All lines lie over all dots, and the one-pass method's over the others'.
    """
    xs, ys = zip(*dots, strict=True)
    by_length = defaultdict(list)
    for length, time in dots:
        by_length[length].append(time)
    lengths, fit = sorted(by_length), trend(by_length)
    bolder: dict[str, Any] = {"alpha": 0.8, "markersize": 4} if len(dots) < _FEW or not fit else {}
    axes.plot(xs, ys, label=series.model, **styles.dots(series) | bolder)
    if fit is None:
        return {}
    grid = (np.linspace if styles.look.linear else np.geomspace)(lengths[0], lengths[-1], 61)
    style = _trend_style(series, styles)
    rim = withStroke(linewidth=style["linewidth"] + 0.9, foreground="white")
    axes.plot(
        grid,
        fit(grid),
        label=f"{series.model} trend",
        markevery=[-1],
        path_effects=[] if bolder else [rim],
        **style,
    )
    return dict(zip(lengths, fit(np.array(lengths, dtype=float)).tolist(), strict=True))


def draw_memory_over_time(setups: Sequence[Setup], styles: Styles) -> Chart | None:
    panels, failures = _at_largest(
        setups, memory_trace, lambda r: size_of(r.point), lambda r: size_label(r.point), styles
    )
    if not panels:
        return None
    sheet = open_sheet(
        styles.look, [p.title for p in panels], "Time into the call (ms)", "Host memory (MiB)"
    )
    entries = styles.legend(_present(panels, styles))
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


def _at_largest(
    setups: Sequence[Setup],
    data: Callable[[Record], Sequence[object]],
    size: Callable[[Record], tuple[int, ...]],
    words: Callable[[Record], str],
    styles: Styles,
) -> tuple[list[_Panel], dict[str, dict[str, Any]]]:
    """Return a panel per backend at the largest size with data, and the failures' legend."""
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
                panels.append(_Panel(setup, title, records))
        for record in members:
            if record.status != "ok":
                series = SeriesKey.of(record.point)
                label = f"{styles.label(series)}: {FAILURES[record.status]}"
                if any(SeriesKey.of(other.point) == series for other in drawn):
                    label += " at some lengths"
                failures[setup.about(label)] = styles.failure(series, record.status)
    return panels, failures


def _present(panels: Sequence[_Panel], styles: Styles) -> list[SeriesKey]:
    drawn = {SeriesKey.of(record.point) for panel in panels for record in panel.records}
    return [series for series in styles.order if series in drawn]


def _caption(remark: str, panels: Sequence[_Panel]) -> list[str]:
    return [remark, *descriptions(panel.setup for panel in panels)]


def stage_colours(found: Collection[str], declared: Sequence[Stage]) -> dict[str, str]:
    """In the task's order. A stage's name picks its colour, so it is the same in every figure."""
    colours = {stage.name: stage.colour for stage in declared if stage.name in found}
    for name in found:
        if name not in colours and name != _OTHER:
            start = zlib.crc32(name.encode()) % len(_SPARE)
            free = (c for c in _SPARE[start:] + _SPARE[:start] if c not in colours.values())
            colours[name] = next(free, _SPARE[start])
    return colours | ({_OTHER: "#AAAAAA"} if _OTHER in found else {})


def _fills(colours: dict[str, str], declared: Sequence[Stage]) -> dict[str, dict[str, Any]]:
    """For a paper: in grey the colours look alike, so each stage has a hatch too."""
    names = dict.fromkeys([*(stage.name for stage in declared), *colours])
    hatches = dict(zip(names, cycle(_HATCHES))) | {_OTHER: ""}
    return {
        name: {"facecolor": colour, "hatch": hatches[name], "edgecolor": "0.3", "linewidth": 0.4}
        for name, colour in colours.items()
    }


def _shares(record: Record) -> list[tuple[str, float]]:
    return list(record.stage_shares.items()) if TIME.value(record) else []


def draw_stages(setups: Sequence[Setup], styles: Styles) -> Chart | None:
    panels, failures = _at_largest(
        setups, _shares, lambda r: size_of(r.point), lambda r: size_label(r.point), styles
    )
    if not panels:
        return None
    found = dict.fromkeys(stage for p in panels for r in p.records for stage in r.stage_shares)
    declared = max((setup.run.manifest.stages or [] for setup in setups), key=len)
    colours = stage_colours(found, declared)
    rows = max(len(panel.records) for panel in panels)
    paper, titles = styles.look.paper, [panel.title for panel in panels]
    fills = _fills(colours, declared) if paper else {k: {"color": v} for k, v in colours.items()}
    halo = [withStroke(linewidth=2.5, foreground="white")] if paper else []
    height = (0.31 if paper else 0.45) * rows
    sheet = open_sheet(styles.look, titles, "Share of the time (%)", "", height)
    for axes, panel in zip(sheet.panels, panels, strict=True):
        axes.set(xlim=(0, 100), ylim=(rows - 0.6, -0.7), yticks=[])
        axes.grid(visible=False)
        axes.spines["left"].set_visible(False)
        for row, record in enumerate(panel.records):
            total = rounded(1e3 * (TIME.value(record) or 0))
            name = styles.model(SeriesKey.of(record.point)) + " (unranked)" * bool(record.unranked)
            axes.text(0, row - 0.29, f"{name}: {total} ms", size=8)
            sheet.rows.append(
                point_cells(panel.setup, record)
                | {"Time per document (ms)": 1e3 * (TIME.value(record) or 0)}
                | {f"Share of {k} (%)": 100 * v for k, v in record.stage_shares.items()}
            )
            left = 0.0
            for stage, fill in fills.items():
                if width := 100 * record.stage_shares.get(stage, 0):
                    axes.barh(row, width, 0.42, left, label=stage, **fill)
                    if width >= 8:
                        middle = left + width / 2
                        text = axes.text(
                            middle, row, f"{width:.0f}", ha="center", va="center_baseline"
                        )
                        text.set(size=7, path_effects=halo)
                    left += width
    entries = {one_line(k): fills[k] if paper else swatch(v) for k, v in colours.items()}
    remark = "Totals are per document. Shares come from a separate pass and have no interval."
    shares = dict.fromkeys(text for p in panels for text in global_share_sentences(p.setup))
    return sheet.finish(
        entries | failures, [remark, *shares, *descriptions(p.setup for p in panels)]
    )
