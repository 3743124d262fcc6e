"""The layout of a figure, and the rows of numbers that it shows.

`Sheet` is the default style: panels, the legend under them, and the caption under that. It is laid
out in inches, because a layout engine would draw everything twice more. `PaperSheet` fills one
column of an article, with the legend over the panels and no caption.
"""

import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from dcabench.analysis.figures.styles import Look
from dcabench.analysis.formatting import one_line
from dcabench.analysis.setups import Setup
from dcabench.core.records import Record
from dcabench.core.statistics import Estimate

Entries = Mapping[str, Mapping[str, Any]]  # a legend: Line2D properties, or a Patch's with "hatch"

_LEFT, _RIGHT, _UNDER, _EDGE = 0.72, 0.14, 0.52, 0.1
_TITLE_PT, _LEGEND_PT, _CAPTION_PT = 9, 8, 7
_SIZES = {1: (5.5, 2.9), 2: (7.0, 2.4), 3: (9.0, 2.1)}  # width and panel height, by columns
_DPI, _PAPER_DPI = 200, 400
COLUMN, PAGE = 3.03, 9.0  # inches: the width of a column, and the height that leaves a caption room
_NARROW = 0.82  # the width of this style's letters over the default's
_LABEL_PT = 9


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
        self._figure = Chart(figsize=(self._width, 1), dpi=_DPI)
        self.rows = self._figure.rows = []
        FigureCanvasAgg(self._figure)
        self.panels: list[Axes] = []
        for title in titles:
            panel = self._figure.add_axes((0, 0, 1, 1), xlabel=x_label, ylabel=y_label)
            # With y given, matplotlib skips its slow search for a free place.
            panel.set_title(_wrap(title, self._panel_width, _TITLE_PT), size=_TITLE_PT, y=1)
            self.panels.append(_style_panel(panel))

    def finish(self, entries: Entries, caption: Sequence[str]) -> Chart:
        figure, width = self._figure, self._width
        words = _wrap("\n".join(caption), width - 2 * _EDGE, _CAPTION_PT)
        inches = figure.dpi_scale_trans
        text = figure.text(
            _EDGE, _EDGE, words, transform=inches, size=_CAPTION_PT, color="0.25", va="bottom"
        )
        bottom = 2 * _EDGE + text.get_window_extent().height / figure.dpi
        if entries:
            legend = _add_legend(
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
            legend.set_bbox_to_anchor((width / 2, bottom), inches)
            bottom += legend.get_window_extent().height / figure.dpi + _EDGE / 2
        title_lines = max(len(panel.get_title().splitlines()) for panel in self.panels)
        row_height = _UNDER + self._panel_height + 0.14 + 0.16 * title_lines
        rows = math.ceil(len(self.panels) / self._columns)
        height = bottom + rows * row_height

        figure.set_size_inches(width, height)
        for index, panel in enumerate(self.panels):
            row, column = divmod(index, self._columns)
            x = column * width / self._columns + _LEFT
            y = bottom + (rows - 1 - row) * row_height + _UNDER
            panel.set_position(
                (x / width, y / height, self._panel_width / width, self._panel_height / height)
            )
        return figure


def _style_panel(panel: Axes) -> Axes:
    panel.spines[["top", "right"]].set_visible(False)
    panel.grid(color="0.9", linewidth=0.6)
    panel.set_axisbelow(True)
    return panel


def _add_legend(figure: Figure, entries: Entries, inches: float, rows: int, **look: Any) -> Legend:
    """Add a legend with the fewest rows, from `rows` on, that fit this width."""
    handles = [Patch(**s) if "hatch" in s else Line2D([], [], **s) for s in entries.values()]
    while True:
        columns = math.ceil(len(handles) / rows)
        legend = figure.legend(
            handles, ["-"] * len(handles), ncols=columns, frameon=False, borderpad=0, **look
        )
        # Set afterwards, since matplotlib may hide a label that starts with an underscore.
        for text, label in zip(legend.get_texts(), entries, strict=True):
            text.set_text(_wrap(label, inches - 0.6, look["fontsize"]))
        if columns == 1 or legend.get_window_extent().width / figure.dpi <= inches:
            return legend
        legend.remove()
        rows = max(rows + 1, math.ceil(len(handles) / (columns - 1)))


def _wrap(text: str, inches: float, points: float) -> str:
    letters = int(inches * 72 / (0.56 * points))  # a letter of DejaVu Sans is about 0.56 em wide
    lines = text.splitlines()
    return "\n".join(textwrap.fill(line, letters, break_on_hyphens=False) for line in lines)


class PaperSheet:
    def __init__(
        self, titles: Sequence[str], x_label: str, y_label: str, height: float | None = None
    ) -> None:
        """One panel for each title. `height` is a panel's, in inches."""
        count = len(titles)
        columns = 1 if count <= 3 or height else 2
        rows = math.ceil(count / columns)
        height = height or (1.7 if count == 1 else 1.3 if columns == 1 else 0.95)
        self._figure = figure = Chart(figsize=(COLUMN, 1), dpi=_PAPER_DPI)
        figure.paper = True
        self.rows = figure.rows = []
        FigureCanvasAgg(figure)
        grid = figure.add_gridspec(rows, columns)
        self.panels = [_style_panel(figure.add_subplot(grid[index])) for index in range(count)]
        y_label = _wrap(y_label, (rows * height + 0.2) / _NARROW, _LABEL_PT)
        x_label = _wrap(x_label, (COLUMN - 0.3) / _NARROW, _LABEL_PT)
        self._height = rows * (height + 0.2) + 0.05 + 0.15 * len(x_label.splitlines())

        whole = [one_line(title.replace("\n", ", ")) for title in titles]
        if count == 1:
            self.panels[0].set(xlabel=x_label, ylabel=y_label)
            self._key = [f"{title}." for title in whole if title]
            return
        figure.supxlabel(x_label, size=_LABEL_PT)
        if y_label:
            figure.supylabel(y_label, size=_LABEL_PT)
        letters = [f"({chr(ord('a') + index % 26) * (1 + index // 26)})" for index in range(count)]
        self._key = [f"Panel {a}: {title}." for a, title in zip(letters, whole, strict=True)]
        for panel, letter, title in zip(self.panels, letters, whole, strict=True):
            room = (COLUMN / columns - 0.35) / _NARROW
            panel.set_title(_wrap(f"{letter} {_unnumbered(title)}", room, 8), size=8, pad=3)
        self._height += rows * 0.14 * max(len(p.get_title().splitlines()) for p in self.panels)

    def finish(self, entries: Entries, caption: Sequence[str]) -> Chart:
        figure, height = self._figure, self._height
        figure.caption = "\n".join([*self._key, *caption])
        if entries:
            plain = {_unnumbered(label): style for label, style in entries.items()}
            look = {"handlelength": 2, "columnspacing": 1, "handletextpad": 0.4}
            legend = _add_legend(
                figure,
                plain,
                COLUMN - 0.08,
                rows=1,
                loc="outside upper center",
                fontsize=_LEGEND_PT,
                labelspacing=0.25,
                borderaxespad=0.2,
                **look,
            )
            height += legend.get_window_extent().height / figure.dpi + 0.06
        figure.set_size_inches(COLUMN, height)
        # Once, so that every file format has the same layout.
        ConstrainedLayoutEngine(w_pad=0.03, h_pad=0.03).execute(figure)
        return figure


def open_sheet(
    look: Look,
    titles: Sequence[str],
    x_label: str,
    y_label: str,
    height: float | None = None,
    width: float | None = None,
) -> Sheet | PaperSheet:
    """Start a figure in this style. A paper's is one column wide, whatever `width` asks for."""
    if look.paper:
        return PaperSheet(titles, x_label, y_label, height)
    return Sheet(titles, x_label, y_label, height, width)


def _unnumbered(text: str) -> str:
    return re.sub(r"^\(\d+\) ?", "", text)


def point_cells(setup: Setup, record: Record) -> dict[str, object]:
    """The CSV cells that identify a point, under the names of `results.csv`."""
    point = record.point
    names = "method", "variant", "backend", "candidates", "mentions"
    return {"setup": setup.name} | {name: getattr(point, name) for name in names}


def estimate_cells(label: str, value: Estimate | None) -> dict[str, object]:
    numbers = (value.value, value.low, value.high) if value else (None, None, None)
    return dict(zip((label, "95% low", "95% high"), numbers, strict=True))
