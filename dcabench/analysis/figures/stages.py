"""Where each series' time goes, at the largest size."""

import zlib
from collections.abc import Collection, Sequence
from itertools import cycle
from typing import Any

from matplotlib.patheffects import withStroke

from dcabench.analysis.figures.close_ups import at_largest
from dcabench.analysis.figures.numbers import point_cells
from dcabench.analysis.figures.paper_sheet import open_sheet
from dcabench.analysis.figures.sheet import Chart
from dcabench.analysis.figures.styles import Styles, swatch
from dcabench.analysis.findings.stage_groups import global_share_sentences
from dcabench.analysis.formatting import SeriesKey, one_line, rounded, size_label, size_of
from dcabench.analysis.metrics import TIME
from dcabench.analysis.setups import Setup, descriptions
from dcabench.core.declarations import Stage
from dcabench.core.records import Record

_OTHER = "other"
# Light, so that dark text reads on them. For stages that the task does not declare.
_SPARE = ("#C2A5CF", "#DFC27D", "#A6DBA0", "#F4A582", "#B2ABD2", "#80CDC1", "#F1B6DA", "#BABABA")
_HATCHES = ("||||", "++++", "....", "----", "////", "\\" * 4, "xxxx", "oo")


def stage_colours(found: Collection[str], declared: Sequence[Stage]) -> dict[str, str]:
    """In the task's order. A stage's name picks its colour, so it is the same in every figure."""
    colours = {stage.name: stage.colour for stage in declared if stage.name in found}
    for name in found:
        if name not in colours and name != _OTHER:
            start = zlib.crc32(name.encode()) % len(_SPARE)
            free = (c for c in _SPARE[start:] + _SPARE[:start] if c not in colours.values())
            colours[name] = next(free, _SPARE[start])
    return colours | ({_OTHER: "#DDDDDD"} if _OTHER in found else {})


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
    panels, failures = at_largest(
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
