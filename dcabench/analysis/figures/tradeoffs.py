"""Accuracy against time or memory, with the frontier marked."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dcabench.analysis.cautions import accuracy_cautions
from dcabench.analysis.figures.scales import log_x
from dcabench.analysis.figures.sheet import Sheet
from dcabench.analysis.figures.styles import Styles
from dcabench.analysis.findings.crossovers import SPEED
from dcabench.analysis.findings.frontier import frontier
from dcabench.analysis.formatting import FAILURES, MIB, SeriesKey, counted, one_line
from dcabench.analysis.quantities import peak_bytes, resolution
from dcabench.analysis.setups import Setup, descriptions
from dcabench.core.records import Record

_FRONTIER: dict[str, Any] = {
    "color": "0.45",
    "linewidth": 0.8,
    "marker": "o",
    "markersize": 8.5,
    "markerfacecolor": "none",
}


@dataclass(frozen=True, slots=True)
class Cost:
    name: str
    label: str
    read: Callable[[Record], float | None]
    remark: str = ""


def _milliseconds(record: Record) -> float | None:
    seconds = SPEED.cost(record)
    return None if seconds is None else seconds * 1e3


def _mebibytes(record: Record) -> float | None:
    peak = peak_bytes(record)
    return None if peak is None else max(peak, resolution(record)) / MIB


COSTS = (
    Cost("time", "Time per document (ms)", _milliseconds),
    Cost(
        "memory",
        "Peak memory of the device (MiB)",
        _mebibytes,
        " Peaks under the meter's resolution are drawn at it.",
    ),
)


def draw_tradeoff(setups: Sequence[Setup], cost: Cost, styles: Styles) -> Figure | None:
    panels, failures = [], {}
    for setup in setups:
        scored = [r for r in setup.records if r.accuracy is not None and cost.read(r)]
        for mentions in dict.fromkeys(record.point.mentions for record in scored):
            title = setup.title("" if mentions is None else counted(mentions, "mention"))
            panels.append((setup, title, [r for r in scored if r.point.mentions == mentions]))
        for record in setup.records:
            if scored and record.status != "ok":
                series = SeriesKey.of(record.point)
                label = f"{series.label}: {FAILURES[record.status]} at some sizes, not drawn"
                failures[setup.about(label)] = styles.failure(series, record.status)
    if not panels:
        return None
    y_label = f"{one_line(setups[0].labels.accuracy)} (%)"
    sheet = Sheet([title for _, title, _ in panels], cost.label, y_label)
    entries: dict[str, dict[str, Any]] = {}
    for axes, (_, _, records) in zip(sheet.panels, panels, strict=True):
        log_x(axes, (cost.read(record) or 0 for record in records), whole=False)
        for series in styles.order:
            members = [record for record in records if SeriesKey.of(record.point) == series]
            if members:
                members.sort(key=lambda record: record.point.candidates)
                entries[series.label] = styles.line(series) | {"linewidth": 0.9}
                axes.plot(*_places(members, cost), label=series.label, **entries[series.label])
        _mark(axes, frontier(records, cost.read), cost)
    remarks = [
        "A series joins its candidate counts. Nothing cheaper is as accurate as a ringed point; "
        "its number is the candidate count, and its bar the 95% interval over documents."
        + cost.remark,
        *accuracy_cautions((r for _, _, records in panels for r in records), brief=True),
    ]
    caption = [" ".join(remarks), *descriptions(setup for setup, _, _ in panels)]
    return sheet.finish(entries | {"frontier": _FRONTIER} | failures, caption)


def _places(records: Sequence[Record], cost: Cost) -> tuple[list[float], list[float]]:
    return [cost.read(r) or 0 for r in records], [100 * (r.accuracy or 0) for r in records]


def _mark(axes: Axes, front: Sequence[Record], cost: Cost) -> None:
    xs, ys = _places(front, cost)
    axes.plot(xs, ys, label="frontier", drawstyle="steps-post", zorder=1.8, **_FRONTIER)
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    last = math.inf, math.inf
    for record, x, y in reversed(list(zip(front, xs, ys, strict=True))):
        if interval := record.accuracy_interval:
            axes.vlines(x, 100 * interval[0], 100 * interval[1], color="0.7", lw=0.7, zorder=1.7)
        # Of points that nearly coincide, only the most accurate gets its number.
        if last[0] / x > (right / left) ** 0.06 or last[1] - y > 0.06 * (top - bottom):
            last = x, y
            count = str(record.point.candidates)
            axes.annotate(count, (x, y), (-4, 5), textcoords="offset points", ha="right", size=7)
