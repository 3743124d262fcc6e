"""Where each series' time goes, at the largest size."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from dcabench.analysis.figures.close_ups import at_largest
from dcabench.analysis.figures.sheet import Sheet
from dcabench.analysis.figures.styles import Styles, swatch
from dcabench.analysis.findings.crossovers import SPEED
from dcabench.analysis.formatting import SeriesKey, one_line, rounded, size_label, size_of
from dcabench.analysis.setups import Setup, descriptions
from dcabench.core.records import Record

# Paul Tol's light scheme: dark text reads on it, and no method has these colours.
_COLOURS = ("#77AADD", "#EE8866", "#EEDD88", "#44BB99", "#FFAABB", "#99DDFF", "#BBCC33", "#DDDDDD")


def _shares(record: Record) -> list[tuple[str, float]]:
    return list(record.stage_shares.items()) if SPEED.cost(record) else []


def draw_stages(setups: Sequence[Setup], styles: Styles) -> Figure | None:
    panels, failures = at_largest(
        setups, _shares, lambda r: size_of(r.point), lambda r: size_label(r.point), styles
    )
    if not panels:
        return None
    found = dict.fromkeys(stage for p in panels for r in p.records for stage in r.stage_shares)
    stages = sorted(found, key=lambda stage: stage == "other")
    colours = {stage: _COLOURS[index % len(_COLOURS)] for index, stage in enumerate(stages)}
    rows = max(len(panel.records) for panel in panels)
    sheet = Sheet([p.title for p in panels], "Share of the time (%)", "", height=0.45 * rows)
    for axes, panel in zip(sheet.panels, panels, strict=True):
        axes.set(xlim=(0, 100), ylim=(rows - 0.6, -0.7), yticks=[])
        axes.grid(visible=False)
        axes.spines["left"].set_visible(False)
        for row, record in enumerate(panel.records):
            total = rounded(1e3 * (SPEED.cost(record) or 0))
            axes.text(0, row - 0.29, f"{SeriesKey.of(record.point).model}: {total} ms", size=8)
            left = 0.0
            for stage, colour in colours.items():
                if width := 100 * record.stage_shares.get(stage, 0):
                    axes.barh(row, width, 0.42, left, color=colour, label=stage)
                    if width >= 8:
                        middle = left + width / 2
                        axes.text(middle, row, f"{width:.0f}", ha="center", va="center", size=7)
                    left += width
    entries = {one_line(stage): swatch(colour) for stage, colour in colours.items()}
    remark = "Totals are per document. Shares come from a separate pass and have no interval."
    return sheet.finish(entries | failures, [remark, *descriptions(p.setup for p in panels)])
