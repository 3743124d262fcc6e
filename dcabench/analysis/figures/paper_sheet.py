"""The page of a figure for one column of an article: a legend over the panels, and no caption."""

import math
import re
from collections.abc import Sequence

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.layout_engine import ConstrainedLayoutEngine

from dcabench.analysis.figures.look import Look
from dcabench.analysis.figures.sheet import Chart, Entries, Sheet, add_legend, dress, wrap
from dcabench.analysis.formatting import one_line

COLUMN, PAGE = 3.03, 9.0  # inches: the width of a column, and the height that leaves a caption room
_DPI = 400
_NARROW = 0.82  # the width of this style's letters over the default's
_LABEL_PT, _LEGEND_PT = 9, 8


class PaperSheet:
    def __init__(
        self, titles: Sequence[str], x_label: str, y_label: str, height: float | None = None
    ) -> None:
        """One panel for each title. `height` is a panel's, in inches."""
        count = len(titles)
        columns = 1 if count <= 3 or height else 2
        rows = math.ceil(count / columns)
        height = height or (1.7 if count == 1 else 1.3 if columns == 1 else 0.95)
        self._figure = figure = Chart(figsize=(COLUMN, 1), dpi=_DPI)
        figure.paper = True
        self.rows = figure.rows = []
        FigureCanvasAgg(figure)
        grid = figure.add_gridspec(rows, columns)
        self.panels = [dress(figure.add_subplot(grid[index])) for index in range(count)]
        y_label = wrap(y_label, (rows * height + 0.2) / _NARROW, _LABEL_PT)
        x_label = wrap(x_label, (COLUMN - 0.3) / _NARROW, _LABEL_PT)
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
            panel.set_title(wrap(f"{letter} {_unnumbered(title)}", room, 8), size=8, pad=3)
        self._height += rows * 0.14 * max(len(p.get_title().splitlines()) for p in self.panels)

    def finish(self, entries: Entries, caption: Sequence[str]) -> Chart:
        figure, height = self._figure, self._height
        figure.caption = "\n".join([*self._key, *caption])
        if entries:
            plain = {_unnumbered(label): style for label, style in entries.items()}
            look = {"handlelength": 2, "columnspacing": 1, "handletextpad": 0.4}
            legend = add_legend(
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
    """A paper's figure has the width of its column, whatever `width` asks for."""
    if look.paper:
        return PaperSheet(titles, x_label, y_label, height)
    return Sheet(titles, x_label, y_label, height, width)


def _unnumbered(text: str) -> str:
    return re.sub(r"^\(\d+\) ?", "", text)
