"""Accuracy against time, memory, a counter or money, with the frontier marked."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import pts_to_poststep
from matplotlib.collections import LineCollection

from dcabench.analysis.figures.labels import Label, label_points
from dcabench.analysis.figures.scales import linear_x, log_x, plain
from dcabench.analysis.figures.sheet import Chart, estimate_cells, open_sheet, point_cells
from dcabench.analysis.figures.styles import Styles
from dcabench.analysis.findings.frontier import frontier
from dcabench.analysis.formatting import FAILURES, SeriesKey, counted, distinct, one_line
from dcabench.analysis.metrics import ACCURACY, COST, PEAK, TOTAL_MEMORY, Metric, price_notes
from dcabench.analysis.setups import Setup, descriptions, joint_cautions, unmetered_notes
from dcabench.core.records import Point, Record

_CROWDED = 7  # series, from which a legend alone is hard to follow
_ERROR_TICKS = (0.1, 0.2, 0.5, 1, 2, 3, 4, 5, 6, 7, 8, 10, 15, 20, 25, 30, 40, 50, 70, 100)
_STRETCHED = " The accuracy axis is logarithmic in the error, which spreads the best points."
# Broad and pale, so that it cannot be taken for a series, even in grey.
_FRONTIER: dict[str, Any] = {
    "color": "0.84",
    "linewidth": 3,
    "markeredgecolor": "0.35",
    "markeredgewidth": 0.7,
    "marker": "o",
    "markersize": 8.5,
    "markerfacecolor": "none",
}
_BARS: dict[str, Any] = {"linewidth": 0.6, "alpha": 0.45, "zorder": 1.85}
_REMARKS = {
    PEAK: " Peaks under the meter's resolution are drawn at it.",
    TOTAL_MEMORY: (
        " Total memory is the peak of all the method's processes on the host, model included."
    ),
}


class _Step(NamedTuple):
    """A point's place on a curve through the values of one setting."""

    setting: str
    value: float


def draw_tradeoff(setups: Sequence[Setup], cost: Metric, styles: Styles) -> Chart | None:
    panels, failures = [], {}
    absent: list[str] = []
    for setup in setups:
        rated = [record for record in setup.records if record.accuracy is not None]
        scored = [record for record in rated if _cost(cost, record) is not None]
        for mentions in dict.fromkeys(record.point.mentions for record in scored):
            title = setup.title("" if mentions is None else counted(mentions, "mention"))
            panels.append((setup, title, [r for r in scored if r.point.mentions == mentions]))
        lacking = [record for record in rated if scored and _cost(cost, record) is None]
        absent += map(setup.about, unmetered_notes(lacking, setup.series))
        for record in setup.records:
            if scored and record.status != "ok":
                series = SeriesKey.of(record.point)
                label = (
                    f"{styles.label(series)}: {FAILURES[record.status]} at some sizes, not drawn"
                )
                failures[setup.about(label)] = styles.failure(series, record.status)
    if not any(_cost(cost, record) for *_, found in panels for record in found):
        return None
    steps = {point: step for *_, found in panels for point, step in _steps(found).items()}
    every = [record for setup in setups for record in setup.records]
    curves = {r.point: SeriesKey.of(_joined(r, steps.get(r.point)).point) for r in every}
    joined = [
        replace(s, records=[_joined(r, steps.get(r.point)) for r in s.records]) for s in setups
    ]
    styles = Styles.of(joined, styles.look)
    y_label = f"{one_line(setups[0].labels.accuracy)} (%)"
    look, shown = styles.look, {curves[r.point] for *_, found in panels for r in found}
    # A paper's legend names each model once, whatever its backends.
    count = len({series.model for series in shown} if look.paper else shown)
    crowded = len(panels) == 1 and count >= _CROWDED
    titles = [title for _, title, _ in panels]
    height, width = (3 if look.paper else 4.8, 5.9) if crowded else (None, None)
    sheet = open_sheet(look, titles, cost.axis, y_label, height, width)
    stretched = crowded and _stretch(sheet.panels[0], panels[0][2])
    if stretched and look.paper:  # there is no caption to say so
        sheet.panels[0].set_ylabel(f"{y_label}, logarithmic in the error")
    entries: dict[str, dict[str, Any]] = {}
    labellers = []
    for axes, (setup, _, records) in zip(sheet.panels, panels, strict=True):
        bars = {record.point: _bars(record, cost) for record in records}
        amounts = [*_places(records, cost)[0], *(x for b in bars.values() for x in b[..., 0].flat)]
        labels, paths = [], []
        if look.linear or not all(amounts):  # what is free has no place on a logarithmic axis
            linear_x(axes, [max(amounts) or 1], whole=False)
        else:
            log_x(axes, amounts, whole=False)
        for series in styles.order:
            members = [record for record in records if curves[record.point] == series]
            if members:
                members.sort(key=lambda r: (r.point.candidates, steps.get(r.point, ())))
                mark = " (unranked)" * any(record.unranked for record in members)
                style: dict[str, Any] = styles.line(series) | {"linewidth": 0.9}
                entries[styles.label(series) + mark] = style
                xs, ys = _places(members, cost)
                axes.plot(xs, ys, label=series.label, **style)
                lines = [bar for record in members for bar in bars[record.point]]
                axes.add_collection(LineCollection(lines, color=style["color"], **_BARS))
                if crowded:
                    name = styles.label(series) + mark
                    labels.append(Label(name, (xs[-1], ys[-1]), style["color"]))
                if members[0].point in steps:
                    paths.append(np.transpose([xs, ys]))
                for record, x, y in zip(members, xs, ys, strict=True):
                    if step := steps.get(record.point):
                        labels.append(Label(f"{step.value:g}", (x, y), style["color"]))
        front = frontier(records, partial(_cost, cost))
        _mark_frontier(axes, front, cost, numbered=setup.sweeps("candidates"))
        if labels:
            labellers.append(partial(_label, axes, labels, paths, records, front, cost))
        for record in records:
            sheet.rows.append(
                point_cells(setup, record)
                | {cost.axis: _cost(cost, record)}
                | estimate_cells(y_label, ACCURACY.shown(record))
                | {"frontier": record in front, "unranked": distinct(record.unranked)}
            )
    if crowded:  # every series has its name beside it
        entries = {}
    elif look.paper and not any(record.unranked for *_, found in panels for record in found):
        entries = styles.legend(shown)
    entries |= {} if crowded else {"frontier": _FRONTIER}
    drawn = list(dict.fromkeys(setup for setup, _, _ in panels))
    if any(setup.sweeps("candidates") for setup in drawn):
        remark = (
            "A series joins its candidate counts. Nothing cheaper is as accurate as a ringed "
            "point, whose number is its candidate count."
        )
    else:
        counts = distinct(counted(setup.point.candidates, "candidate") for setup in drawn)
        remark = f"At {counts}. Nothing cheaper is as accurate as a ringed point."
    remark += " Bars are 95% intervals; an accuracy's is over documents."
    if steps:
        settings = distinct(step.setting for step in steps.values())
        remark += f" A line joins a method's values of {settings}, which stand beside the points."
    if cost is COST:
        remark = " ".join([remark, *price_notes(every)])
    remarks = " ".join(
        [
            remark + _REMARKS.get(cost, "") + _STRETCHED * stretched,
            *joint_cautions(drawn, brief=True),
        ]
    )
    caption = [remarks, *absent, *descriptions(drawn)]
    figure = sheet.finish(entries | failures, caption)
    for labeller in labellers:  # once the panels have their size
        labeller(7.5 if look.paper else 7)
    return figure


def _steps(records: Sequence[Record]) -> dict[Point, _Step]:
    """Join the points that differ only in one numeric setting: the one with the most values.

    Where the candidates vary too, lines join those instead.
    """
    if len({record.point.candidates for record in records}) > 1:
        return {}
    curves: dict[tuple[str, Point], dict[Point, _Step]] = defaultdict(dict)
    for record in records:
        for setting, value in record.settings.items():
            if isinstance(value, int | float) and not isinstance(value, bool):
                step = _Step(setting, value)
                curves[setting, _joined(record, step).point][record.point] = step
    found: dict[Point, _Step] = {}
    for curve in sorted(curves.values(), key=len, reverse=True):
        if len(curve) > 1 and not curve.keys() & found.keys():
            found |= curve
    return found


def _joined(record: Record, step: _Step | None) -> Record:
    """The record as one of its curve, whose name leaves out the setting that varies along it."""
    if step is None:
        return record
    variant = re.sub(rf"(^| ){re.escape(step.setting)}=\S+", "", record.point.variant).strip()
    changed = [setting for setting in record.changed_settings if setting != step.setting]
    return replace(record, point=replace(record.point, variant=variant), changed_settings=changed)


def _label(
    axes: Axes,
    labels: Sequence[Label],
    paths: Sequence[np.ndarray],
    records: Sequence[Record],
    front: Sequence[Record],
    cost: Metric,
    points: float,
) -> None:
    markers = list(zip(*_places(records, cost), strict=True))
    stairs = pts_to_poststep(*_places(front, cost)).T if front else np.empty((0, 2))
    bars = [bar for record in records for bar in _bars(record, cost)]
    label_points(axes, labels, markers, [stairs, *bars, *paths], points)


def _stretch(axes: Axes, records: Sequence[Record]) -> bool:
    """Spread the accurate points, if a weak one would squeeze them together."""
    errors = [100 * (1 - (record.accuracy or 0)) for record in records]
    ends = [100 * (1 - end) for record in records for end in record.accuracy_interval or ()]
    least, most = min(errors + ends) / 1.1, min(max(errors + ends) * 1.1, 100)
    if least < 0.1 or max(errors) < 2.5 * min(errors):
        return False
    # Matplotlib also transforms places beyond the limits.
    scale = (lambda y: -np.log(np.maximum(100 - y, 1e-3))), (lambda y: 100 - np.exp(-y))
    axes.set_yscale("function", functions=scale)
    ticks = [100 - error for error in _ERROR_TICKS if least <= error <= most]
    axes.set_yticks(ticks, [plain(tick) for tick in ticks])
    axes.set_ylim(100 - most, 100 - least)
    return True


def _cost(metric: Metric, record: Record) -> float | None:
    """The cost in the unit shown, and no less than the meter resolves, to suit a log axis."""
    value = metric.value(record)
    return None if value is None else max(value, metric.resolution(record)) * metric.unit.scale


def _places(records: Sequence[Record], cost: Metric) -> tuple[list[float], list[float]]:
    return [_cost(cost, r) or 0 for r in records], [100 * (r.accuracy or 0) for r in records]


def _bars(record: Record, cost: Metric) -> np.ndarray:
    """The ends of a point's intervals of accuracy and of cost, where it has them: [bars, 2, 2]."""
    ((x,), (y,)), amount, bars = _places([record], cost), cost.shown(record), []
    if record.accuracy_interval:
        bars.append([(x, 100 * end) for end in record.accuracy_interval])
    if amount and amount.low is not None and amount.high is not None:
        bars.append([(amount.low, y), (amount.high, y)])
    return np.array(bars).reshape(-1, 2, 2)


def _mark_frontier(axes: Axes, front: Sequence[Record], cost: Metric, *, numbered: bool) -> None:
    xs, ys = _places(front, cost)
    axes.plot(xs, ys, label="frontier", drawstyle="steps-post", zorder=1.8, **_FRONTIER)
    axes.autoscale_view()
    to_fraction, last = axes.transScale + axes.transLimits, np.full(2, math.inf)
    for record, x, y in reversed(list(zip(front, xs, ys, strict=True))):
        # Of points that nearly coincide, only the most accurate gets its number.
        place = to_fraction.transform((x, y))
        if numbered and (last - place).max() > 0.06:
            last = place
            count = str(record.point.candidates)
            axes.annotate(count, (x, y), (-4, 5), textcoords="offset points", ha="right", size=7)
