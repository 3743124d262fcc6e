"""The page of a figure: panels, the legend under them, and the caption under that.

The layout is worked out in inches, because a layout engine would draw everything twice more.
"""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

Entries = Mapping[str, Mapping[str, Any]]  # a legend: Line2D properties, or a Patch's with "hatch"

_LEFT, _RIGHT, _UNDER, _EDGE = 0.72, 0.14, 0.52, 0.1
_TITLE_PT, _LEGEND_PT, _CAPTION_PT = 9, 8, 7
_SIZES = {1: (5.5, 2.9), 2: (7.0, 2.4), 3: (9.0, 2.1)}  # width and panel height, by columns
DPI = 200


class Chart(Figure):
    """A figure that keeps the numbers which it shows."""

    rows: list[dict[str, object]]
    paper = False  # in the style for papers
    caption = ""  # for a paper, where it is not drawn


class Sheet:
    def __init__(
        self,
        titles: Sequence[str],
        x_label: str,
        y_label: str,
        height: float | None = None,
        width: float | None = None,
    ) -> None:
        """One panel for each title. `height` is a panel's and `width` the page's, in inches."""
        self._columns = 2 if len(titles) == 4 else min(len(titles), 3)
        usual_width, usual_height = _SIZES[self._columns]
        self._width = width or usual_width
        self._panel_height = height or usual_height
        self._panel_width = self._width / self._columns - _LEFT - _RIGHT
        self._figure = Chart(figsize=(self._width, 1), dpi=DPI)
        self.rows = self._figure.rows = []
        FigureCanvasAgg(self._figure)
        self.panels: list[Axes] = []
        for title in titles:
            panel = self._figure.add_axes((0, 0, 1, 1), xlabel=x_label, ylabel=y_label)
            # With y given, matplotlib skips its slow search for a free place.
            panel.set_title(wrap(title, self._panel_width, _TITLE_PT), size=_TITLE_PT, y=1)
            self.panels.append(dress(panel))

    def finish(self, entries: Entries, caption: Sequence[str]) -> Chart:
        figure, width = self._figure, self._width
        legend = add_legend(
            figure,
            entries,
            width - 2 * _EDGE,
            rows=1 if len(entries) <= 3 else 2,  # so that backends pair up
            loc="lower center",
            fontsize=_LEGEND_PT,
            handlelength=3,
            columnspacing=1.4,
            borderaxespad=0,
        )
        words = wrap("\n".join(caption), width - 2 * _EDGE, _CAPTION_PT)
        inches = figure.dpi_scale_trans
        text = figure.text(
            _EDGE, _EDGE, words, transform=inches, size=_CAPTION_PT, color="0.25", va="bottom"
        )
        legend_bottom = 2 * _EDGE + text.get_window_extent().height / figure.dpi
        bottom = legend_bottom + legend.get_window_extent().height / figure.dpi + _EDGE / 2
        title_lines = max(len(panel.get_title().splitlines()) for panel in self.panels)
        row_height = _UNDER + self._panel_height + 0.14 + 0.16 * title_lines
        rows = math.ceil(len(self.panels) / self._columns)
        height = bottom + rows * row_height

        figure.set_size_inches(width, height)
        legend.set_bbox_to_anchor((0.5, legend_bottom / height))
        for index, panel in enumerate(self.panels):
            row, column = divmod(index, self._columns)
            x = column * width / self._columns + _LEFT
            y = bottom + (rows - 1 - row) * row_height + _UNDER
            panel.set_position(
                (x / width, y / height, self._panel_width / width, self._panel_height / height)
            )
        return figure


def dress(panel: Axes) -> Axes:
    panel.spines[["top", "right"]].set_visible(False)
    panel.grid(color="0.9", linewidth=0.6)
    panel.set_axisbelow(True)
    return panel


def add_legend(figure: Figure, entries: Entries, inches: float, rows: int, **look: Any) -> Legend:
    """With the fewest rows, from `rows` on, that fit this width."""
    handles = [Patch(**s) if "hatch" in s else Line2D([], [], **s) for s in entries.values()]
    while True:
        columns = math.ceil(len(handles) / rows)
        legend = figure.legend(
            handles, ["-"] * len(handles), ncols=columns, frameon=False, borderpad=0, **look
        )
        # Set afterwards, since matplotlib may hide a label that starts with an underscore.
        for text, label in zip(legend.get_texts(), entries, strict=True):
            text.set_text(wrap(label, inches - 0.6, look["fontsize"]))
        if columns == 1 or legend.get_window_extent().width / figure.dpi <= inches:
            return legend
        legend.remove()
        rows = max(rows + 1, math.ceil(len(handles) / (columns - 1)))


def wrap(text: str, inches: float, points: float) -> str:
    letters = int(inches * 72 / (0.56 * points))  # a letter of DejaVu Sans is about 0.56 em wide
    lines = text.splitlines()
    return "\n".join(textwrap.fill(line, letters, break_on_hyphens=False) for line in lines)
