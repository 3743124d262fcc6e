"""Latency against the rate of arrivals: a panel for each size and number of workers."""

import math
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes

from dcabench.analysis.figures.curves import Panel, draw_panel
from dcabench.analysis.figures.scales import linear_x, log_x
from dcabench.analysis.figures.sheet import Chart, open_sheet, point_cells
from dcabench.analysis.figures.styles import Styles
from dcabench.analysis.findings.capacity import by_size
from dcabench.analysis.formatting import SeriesKey
from dcabench.analysis.metrics import MEAN_LATENCY, P99, THROUGHPUT, Metric
from dcabench.analysis.setups import Setup, descriptions
from dcabench.core.statistics import Estimate

_FAINT: dict[str, Any] = {"marker": ".", "markersize": 3, "linewidth": 0.9, "alpha": 0.45}
_CEILING: dict[str, Any] = {"linestyle": ":", "linewidth": 1.1}
_BUDGET: dict[str, Any] = {"color": "0.2", "linestyle": "-.", "linewidth": 0.8}


def draw_latency(setups: Sequence[Setup], styles: Styles) -> Chart | None:
    tails, means = _panels(setups, P99), _panels(setups, MEAN_LATENCY)
    if not any(panel.values for panel in means):
        return None
    titles, x_label = [panel.title for panel in tails], "Documents arriving each second"
    sheet = open_sheet(styles.look, titles, x_label, "Latency from arrival (ms)")
    records = [record for panel in tails for record in panel.records]
    rates = [rate for r in records for rate in (r.point.rate, THROUGHPUT.value(r)) if rate]
    budgets = [_budget(panel) for panel in tails]
    entries = styles.legend({SeriesKey.of(record.point) for record in records})
    for axes, tail, mean, budget in zip(sheet.panels, tails, means, budgets, strict=True):
        (linear_x if styles.look.linear else log_x)(axes, rates, whole=False)
        failures = draw_panel(axes, tail, [*tails, *means, *budgets], "rate", 0, styles)
        # The overloads of all series share an entry.
        entries |= {k: v for k, v in failures.items() if not k.endswith(": overloaded")}
        _draw_means_and_ceilings(axes, mean, styles)
        for value in budget.values.values():
            axes.axhline(value.value, **_BUDGET)
            entries[f"budget of {value.value:g} ms"] = _BUDGET
        sheet.rows += [
            point_cells(tail.setup, record)
            | {"rate": record.point.rate, "workers": record.point.workers, "status": record.status}
            | {metric.column: metric.value(record) for metric in (THROUGHPUT, MEAN_LATENCY, P99)}
            for record in tail.records
        ]
    remark = "Strong lines are the 99th percentile, and faint ones the mean."
    if overloaded := [record for record in records if record.status == "overloaded"]:
        marker = styles.failure(SeriesKey.of(overloaded[0].point), "overloaded")
        entries["overloaded"] = marker | {"color": "0.4", "markerfacecolor": "0.4"}
        entries["most answered"] = {"color": "0.4", **_CEILING}
    if any(record.status != "ok" for record in records):
        remark += " Grey strips are not to scale."
    return sheet.finish(entries, [remark, *descriptions(panel.setup for panel in tails)])


def _panels(setups: Sequence[Setup], metric: Metric) -> list[Panel]:
    return [
        Panel(
            setup, setup.title(size), "", own, {r.point: v for r in own if (v := metric.shown(r))}
        )
        for setup in setups
        for size, own in by_size(setup).items()
    ]


def _budget(panel: Panel) -> Panel:
    """The run's budget as a panel's one value, so that the axis makes room for it."""
    seconds = panel.setup.run.manifest.p99_budget_s
    values = {panel.records[0].point: Estimate(seconds * P99.unit.scale)} if seconds else {}
    return Panel(panel.setup, "", "", [], values)


def _draw_means_and_ceilings(axes: Axes, panel: Panel, styles: Styles) -> None:
    for series in styles.order:
        own = [record for record in panel.records if SeriesKey.of(record.point) == series]
        means = [panel.values.get(record.point, Estimate(math.nan)).value for record in own]
        style = styles.line(series)
        axes.plot([record.point.rate or 0 for record in own], means, **style | _FAINT)
        for record in own:
            if record.status == "overloaded" and (ceiling := THROUGHPUT.value(record)):
                axes.axvline(ceiling, color=style["color"], **_CEILING)
