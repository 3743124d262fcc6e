"""A metric against candidates or mentions: a curve for each series, a panel for each setup."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.markers import CARETDOWN, CARETUP

from dcabench.analysis.figures.scales import linear_y, log_limits, log_ticks, log_y, plain, size_x
from dcabench.analysis.figures.sheet import Chart, estimate_cells, open_sheet, point_cells
from dcabench.analysis.figures.styles import Styles
from dcabench.analysis.formatting import FAILURES, SeriesKey, counted
from dcabench.analysis.metrics import Metric
from dcabench.analysis.setups import OTHER_AXIS, Setup, descriptions
from dcabench.core.records import Point, Record
from dcabench.core.statistics import Estimate

_CUT = "interval goes past the axis"


@dataclass(frozen=True, slots=True)
class Panel:
    setup: Setup
    title: str
    source: str
    records: list[Record]
    values: dict[Point, Estimate]


def draw_curves(setups: Sequence[Setup], metric: Metric, axis: str, styles: Styles) -> Chart | None:
    # A setup with a single size joins the others as dots, having no figure of its own.
    chosen = [s for s in setups if s.sweeps(axis) or not s.sweeps(OTHER_AXIS[axis])]
    panels = [panel for setup in chosen for panel in _panels(setup, metric, axis)]
    if not any(panel.values and panel.setup.sweeps(axis) for panel in panels):
        return None
    records = [record for panel in panels for record in panel.records]
    capped = axis == "candidates" and any(
        call.candidates < call.mentions * r.point.candidates for r in records for call in r.calls
    )
    x_label = setups[0].axis_label(axis) + (" (at most)" if capped else "")
    linear = styles.look.linear
    sheet = open_sheet(styles.look, [panel.title for panel in panels], x_label, metric.axis)

    floor = 0 if linear else metric.floor
    present = {SeriesKey.of(point) for panel in panels for point in panel.values}
    entries = styles.legend(present)
    for axes, panel in zip(sheet.panels, panels, strict=True):
        size_x(axes, (getattr(record.point, axis) for record in records), linear=linear)
        kin = [other for other in panels if other.source == panel.source]
        entries |= draw_panel(axes, panel, kin, axis, floor, styles)
        sheet.rows += [
            point_cells(panel.setup, record)
            | {"status": record.status, "source": panel.source}
            | estimate_cells(metric.axis, panel.values.get(record.point))
            for record in panel.records
            if record.point in panel.values or record.status != "ok"
        ]

    values = [value for panel in panels for value in panel.values.values()]
    remarks = [metric.meaning]
    if any(value.low is not None for value in values):
        remarks.append("Bands are 95% intervals.")
    if any(v.value < floor for v in values) or any(r.status != "ok" for r in records):
        remarks.append("Grey strips are not to scale.")
    return sheet.finish(entries, [" ".join(remarks), *descriptions(p.setup for p in panels)])


def _panels(setup: Setup, metric: Metric, axis: str) -> list[Panel]:
    """One for each source and each value of the other axis."""
    records = [r for r in setup.records if getattr(r.point, axis) is not None]
    values = {r.point: v for r in records if r.status == "ok" and (v := metric.shown(r))}
    sources = {r.point: metric.source(r) for r in records if r.point in values}
    other, panels = OTHER_AXIS[axis], []
    for source in dict.fromkeys(sources.values()):
        for size in sorted({getattr(r.point, other) for r in records}, key=lambda n: n or 0):
            members = [r for r in records if getattr(r.point, other) == size]
            own = {r.point: values[r.point] for r in members if sources.get(r.point) == source}
            if own or any(r.status != "ok" for r in members):
                words = "" if size is None else counted(size, other.removesuffix("s"))
                panels.append(Panel(setup, setup.title(words, source), source, members, own))
    return panels


def draw_panel(
    axes: Axes, panel: Panel, kin: Sequence[Panel], axis: str, floor: float, styles: Styles
) -> dict[str, dict[str, Any]]:
    """Draw on the scale that `kin` share, and return legend entries for its other marks."""
    if styles.look.linear:
        small, failed = dict[SeriesKey, float](), _linear_lanes(axes, kin, styles)
    else:
        small, failed = _lanes(axes, kin, floor, styles)
    entries: dict[str, dict[str, Any]] = {}
    for turn, series in enumerate(styles.order):
        members = [r for r in panel.records if SeriesKey.of(r.point) == series]
        members.sort(key=lambda record: getattr(record.point, axis))
        xs = [getattr(record.point, axis) for record in members]
        # NaN breaks the curve at a gap, so that it never passes through an unmeasured point.
        found = [panel.values.get(record.point, Estimate(math.nan)) for record in members]
        style = styles.line(series)
        if any(record.point in panel.values for record in members):
            ys = [small[series] if value.value < floor else value.value for value in found]
            axes.plot(xs, ys, label=series.label, markevery=_marked(ys, turn), **style)
        if any(value.low is not None for value in found):
            lows, highs = [v.low or math.nan for v in found], [v.high or math.nan for v in found]
            axes.fill_between(xs, lows, highs, color=style["color"], alpha=0.2, linewidth=0)
            # A lone point has no band.
            axes.vlines(xs, lows, highs, color=style["color"], alpha=0.6, linewidth=0.8)
            entries |= _mark_cuts(axes, xs, lows, highs, style["color"])
        for status, words in FAILURES.items():
            if places := [x for x, r in zip(xs, members, strict=True) if r.status == status]:
                label = f"{styles.label(series)}: {words}"
                entries[label] = styles.failure(series, status)
                axes.plot(places, [failed[series]] * len(places), label=label, **entries[label])
    return entries


def _mark_cuts(
    axes: Axes, xs: Sequence[float], lows: Sequence[float], highs: Sequence[float], colour: str
) -> dict[str, dict[str, Any]]:
    """Put an arrowhead where an interval leaves the panel, and return its legend entry."""
    bottom, top = axes.get_ylim()
    cuts = [(x, top, CARETUP) for x, high in zip(xs, highs, strict=True) if high > top]
    cuts += [(x, bottom, CARETDOWN) for x, low in zip(xs, lows, strict=True) if low < bottom]
    for x, y, marker in cuts:
        axes.plot(x, y, marker=marker, color=colour, label=_CUT, clip_on=False)
    return {_CUT: {"marker": CARETUP, "color": "0.4", "linestyle": "none"}} if cuts else {}


def _marked(ys: Sequence[float], turn: int) -> list[bool]:
    """Thin the markers of a dense curve, which would hide its dashes. Ends always keep theirs.

    Series take turns, so that curves which coincide still show their markers.
    """
    every, padded = math.ceil(len(ys) / 12), [math.nan, *ys, math.nan]
    return [
        (i + turn) % every == 0 or math.isnan(padded[i] + padded[i + 2]) for i in range(len(ys))
    ]


def _linear_lanes(axes: Axes, kin: Sequence[Panel], styles: Styles) -> dict[SeriesKey, float]:
    """Set the y axis, with a lane per series above the data for failures."""
    values = [value for panel in kin for value in panel.values.values()]
    high = 1.06 * max(min(v.high or v.value, 1.5 * v.value) for v in values) or 1
    linear_y(axes, high)
    failures = {SeriesKey.of(r.point) for panel in kin for r in panel.records if r.status != "ok"}
    if not failures:
        return {}
    lane = high * min(0.08, 0.6 / len(failures))
    top = high + lane * (len(failures) + 0.4)
    axes.axhspan(high, top, color="0.94", linewidth=0, zorder=0.6)
    ticks = [tick for tick in axes.get_yticks() if tick < high - 0.3 * lane]
    axes.set_yticks([*ticks, (high + top) / 2], [*map(plain, ticks), "failed"])
    axes.set_ylim(top=top)
    above = [series for series in reversed(styles.order) if series in failures]
    return {series: high + lane * (index + 0.7) for index, series in enumerate(above)}


def _lanes(
    axes: Axes, kin: Sequence[Panel], floor: float, styles: Styles
) -> tuple[dict[SeriesKey, float], dict[SeriesKey, float]]:
    """Set the y axis, with a lane per series below the data for tiny values, above for failures."""
    values = [
        (SeriesKey.of(point), value) for panel in kin for point, value in panel.values.items()
    ]
    tiny = {series for series, value in values if value.value < floor}
    failures = {SeriesKey.of(r.point) for panel in kin for r in panel.records if r.status != "ok"}
    # Two processes can give a huge interval, which should not flatten every curve.
    extent = [max(v.low or v.value, v.value / 3, floor) for _, v in values]
    extent += [max(min(v.high or v.value, v.value * 3), floor) for _, v in values]
    low, high = log_limits(extent)
    if tiny:
        low, high = floor, max(high, 12 * floor)
    lane = (high / low) ** min(0.065, 0.6 / (len(tiny) + len(failures) + 1))
    bottom = low / lane ** (len(tiny) + 1) if tiny else low
    top = high * lane ** (len(failures) + 0.4) if failures else high
    ticks = log_ticks(low * lane**0.3 if tiny else low, high / lane**0.3 if failures else high)
    log_y(axes, bottom, top, ticks)
    labels = {tick: plain(tick) for tick in ticks}
    for start, end, label in ((bottom, low, f"< {plain(floor)}"), (high, top, "failed")):
        if start < end:
            axes.axhspan(start, end, color="0.94", linewidth=0, zorder=0.6)
            labels[math.sqrt(start * end)] = label
    axes.set_yticks(list(labels), list(labels.values()))
    below = [series for series in styles.order if series in tiny]
    above = [series for series in reversed(styles.order) if series in failures]
    return (
        {series: low / lane ** (index + 1) for index, series in enumerate(below)},
        {series: high * lane ** (index + 0.7) for index, series in enumerate(above)},
    )
