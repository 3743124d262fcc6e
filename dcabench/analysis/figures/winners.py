"""Who wins where, when both axes are swept: a map for each backend."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Rectangle

from dcabench.analysis.figures.sheet import Chart, open_sheet, point_cells
from dcabench.analysis.figures.styles import Styles, swatch
from dcabench.analysis.findings.crossovers import contenders, has_intervals, winner
from dcabench.analysis.formatting import SeriesKey, one_line, size_of
from dcabench.analysis.metrics import PEAK, Metric
from dcabench.analysis.setups import AXES, Setup, descriptions
from dcabench.core.records import Record

_Cells = dict[tuple[int, int], list[Record]]
_UNCLEAR = "0.88"
_MOST_TICKS = 10


def draw_winners(setups: Sequence[Setup], metric: Metric, styles: Styles) -> Chart | None:
    panels = []
    for setup in setups:
        backends: dict[str, _Cells] = defaultdict(lambda: defaultdict(list))
        for series in contenders(setup) if all(map(setup.sweeps, AXES)) else []:
            for record in setup.of(series):
                backends[setup.race(series)][size_of(record.point)].append(record)
        for backend, cells in backends.items():
            testable = metric is PEAK or has_intervals(setup)
            if testable and any(winner(records, metric) for records in cells.values()):
                panels.append((setup, setup.title(one_line(backend)), cells))
    if not panels:
        return None
    x_label, y_label = map(setups[0].axis_label, AXES)
    sheet = open_sheet(styles.look, [title for _, title, _ in panels], x_label, y_label)
    for axes, (setup, _, cells) in zip(sheet.panels, panels, strict=True):
        _draw(axes, cells, metric, styles)
        for records in cells.values():
            best, clear = winner(records, metric) or (None, False)
            label = "seconds_per_doc" if metric is not PEAK else "peak_bytes"
            sheet.rows += [
                point_cells(setup, r)
                | {"status": r.status, label: metric.value(r), "wins": clear and r is best}
                for r in records
            ]
    present = {series for setup, _, _ in panels for series in contenders(setup)}
    entries = {styles.model(s): _key(s, styles) for s in styles.order if s in present}
    remark = (
        f"The collective method with the least {metric.subject.lower()}. A number says how many "
        "times as much the runner-up takes. *: a method failed at this size."
    )
    caption = [remark, *descriptions(setup for setup, _, _ in panels)]
    return sheet.finish(entries | {"no clear winner": swatch(_UNCLEAR)}, caption)


def _key(series: SeriesKey, styles: Styles) -> dict[str, Any]:
    """In a paper each cell also holds its winner's marker, which can be read in grey."""
    if styles.look.paper:
        return styles.dots(series) | {
            "alpha": 1,
            "markersize": 4.5,
            "markeredgewidth": 0.6,
            "mec": "black",
        }
    return swatch(_shade(series, styles))


def _shade(series: SeriesKey, styles: Styles) -> tuple[float, float, float, float]:
    """The method's colour, light enough for black text, and lighter for each further variant."""
    variants = list(dict.fromkeys(s.variant for s in styles.order if s.method == series.method))
    strength = 0.65 * (1 - variants.index(series.variant) / (len(variants) + 0.5))
    return to_rgba(styles.line(series)["color"], strength)


def _draw(axes: Axes, cells: _Cells, metric: Metric, styles: Styles) -> None:
    columns, rows = (sorted({size[axis] for size in cells}) for axis in (0, 1))
    for (candidates, mentions), records in cells.items():
        x, y = float(columns.index(candidates)), rows.index(mentions)
        words = ""
        if found := winner(records, metric):
            best, clear = found
            colour = _shade(SeriesKey.of(best.point), styles) if clear else _UNCLEAR
            axes.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=colour, edgecolor="white"))
            if clear and max(len(columns), len(rows)) <= _MOST_TICKS:
                words = _margin(records, metric)
            if clear and styles.look.paper:
                axes.plot(x - 0.3 * bool(words), y, **_key(SeriesKey.of(best.point), styles))
                x += 0.12
        if words := words + "*" * any(record.status != "ok" for record in records):
            axes.text(x, y, words, ha="center", va="center", size=7)
    axes.grid(visible=False)
    axes.set(xlim=(-0.5, len(columns) - 0.5), ylim=(-0.5, len(rows) - 0.5))
    for line, sizes in ((axes.xaxis, columns), (axes.yaxis, rows)):
        step = -(-len(sizes) // _MOST_TICKS)
        line.set_ticks(range(0, len(sizes), step), [str(size) for size in sizes[::step]])


def _margin(records: Sequence[Record], metric: Metric) -> str:
    least, *others = sorted(c for record in records if (c := metric.value(record)) is not None)
    if not others:
        return ""
    step = max(map(PEAK.resolution, records))
    unresolved = metric is PEAK and least < step
    times = others[0] / (step if unresolved else least)
    return ">" * unresolved + (f"{times:.1f}" if times < 9.95 else f"{times:.0f}")
