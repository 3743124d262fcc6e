"""Where global inference pays: each method's gain in accuracy, slice by slice."""

from collections.abc import Sequence
from typing import Any

from dcabench.analysis.figures.sheet import Chart, estimate_cells, open_sheet, point_cells
from dcabench.analysis.figures.styles import Styles
from dcabench.analysis.findings.slices import slice_gaps
from dcabench.analysis.formatting import SeriesKey, one_line
from dcabench.analysis.setups import Setup, descriptions, joint_cautions

_GAIN = "Gain (points)"
_NAME_ROOM, _ROW = 0.2, 0.07  # inches of a slice's band: for its name, and for each method


def draw_slices(setups: Sequence[Setup], styles: Styles) -> Chart | None:
    panels = [found for found in map(slice_gaps, setups) if found and len(found.sizes) > 1]
    if not panels:
        return None
    titles = [found.setup.title(f"against {found.name(found.baseline)}") for found in panels]
    height = max(len(found.sizes) * (_NAME_ROOM + _ROW * len(found.gaps)) for found in panels)
    sheet, entries = open_sheet(styles.look, titles, _GAIN, "", height), {}
    for axes, found in zip(sheet.panels, panels, strict=True):
        rows = {name: row for row, name in enumerate(found.sizes)}
        axes.set(yticks=[], ylim=(len(rows), 0))
        axes.axvline(0, color="0.3", linewidth=0.8)
        for name, row in rows.items():
            axes.axhspan(row, row + 1, color="0.5", alpha=0.08 * (row % 2), linewidth=0)
            axes.annotate(
                one_line(f"{name} ({found.sizes[name]:,})"),
                (0, row),
                (3, -2),
                xycoords=axes.get_yaxis_transform(),
                textcoords="offset points",
                va="top",
                size=7.5,
                bbox={"color": "white", "alpha": 0.7, "pad": 0.5, "linewidth": 0},
            )
        for place, (record, gaps) in enumerate(found.gaps):
            series = SeriesKey.of(record.point)
            style: dict[str, Any] = styles.line(series) | {"linestyle": "none"}
            entries[styles.model(series)] = style
            offset = (_NAME_ROOM + _ROW * place) / (_NAME_ROOM + _ROW * len(found.gaps))
            for name, gap in gaps.items():
                axes.plot(gap.value, rows[name] + offset, **style)
                if gap.low is not None and gap.high is not None:
                    axes.hlines(rows[name] + offset, gap.low, gap.high, style["color"], lw=1.1)
                sheet.rows.append(
                    point_cells(found.setup, record)
                    | {"against": found.name(found.baseline), "slice": name}
                    | {"slice_mentions": found.sizes[name]}
                    | estimate_cells(_GAIN, gap)
                )
    drawn = [found.setup for found in panels]
    remarks = [*dict.fromkeys(found.caption for found in panels), "Brackets count mentions."]
    caption = [" ".join([*remarks, *joint_cautions(drawn, brief=True)]), *descriptions(drawn)]
    return sheet.finish(entries, caption)
