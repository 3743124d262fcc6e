"""A drawn figure in each file format. A format is rendered only when it is asked for."""

import atexit
import io
import re
import tempfile
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import matplotlib
from fontTools import subset
from matplotlib import font_manager

from dcabench.analysis.figures.sheet import Chart
from dcabench.analysis.tables import Table, as_csv

_METADATA: dict[str, dict[str, str | None]] = {
    "png": {"Software": "dcabench"},
    "pdf": {"Creator": "dcabench", "CreationDate": None},
    "svg": dict.fromkeys(["Creator", "Date", "Format", "Type"]),
}
_LATIN_FONT = "dcabench Latin"
# The PDF font type can be set in no other way.
_SETTINGS: dict[Any, Any] = {
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "dcabench",
    "text.parse_math": False,
    "font.family": [_LATIN_FONT, "sans-serif"],
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 9,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
}
# STIX comes with matplotlib, and matches the Times of most articles.
_PAPER: dict[Any, Any] = {
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "axes.linewidth": 0.6,
    "axes.labelpad": 2.5,
    "hatch.linewidth": 0.4,
    **{f"{axis}tick.major.{key}": 2.5 for axis in "xy" for key in ("size", "pad")},
    **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
}


def settings(*, paper: bool = False) -> AbstractContextManager[None]:
    """A context to draw and render in, which ignores a user's matplotlibrc."""
    _add_latin_font()
    defaults = {k: v for k, v in matplotlib.rcParamsDefault.items() if k != "backend"}
    return matplotlib.rc_context(defaults | _SETTINGS | (_PAPER if paper else {}))


@cache
def _add_latin_font() -> None:
    """Give matplotlib the Latin letters of DejaVu Sans as a font of their own.

    Each PDF embeds the letters that it uses. Picking them from the whole font, with its layout
    tables for every script, takes longer than drawing the figure.
    """
    options = subset.Options(legacy_kern=True, notdef_outline=True, name_IDs=["*"])
    options.drop_tables += ["FFTM", "GDEF", "GPOS", "GSUB", "MATH"]
    whole = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")
    folder = tempfile.TemporaryDirectory(prefix="dcabench-font-")
    atexit.register(folder.cleanup)
    file = Path(folder.name, "latin.ttf")
    with subset.load_font(whole, options, dontLoadGlyphNames=True) as font:
        subsetter = subset.Subsetter(options)
        subsetter.populate(unicodes=range(0x20, 0x100))
        subsetter.subset(font)
        for entry in font["name"].names:
            if entry.nameID in (1, 4, 16):  # the names of the family and the font
                entry.string = _LATIN_FONT
        font.save(file)
    font_manager.fontManager.addfont(file)


@dataclass(frozen=True)
class Picture:
    name: str  # the stem of its files
    title: str
    figure: Chart

    @cached_property
    def png(self) -> bytes:
        return self._render("png")

    @cached_property
    def pdf(self) -> bytes:
        return self._render("pdf")

    @cached_property
    def svg(self) -> bytes:
        """SVG whose words stay text. Its ids repeat in other pictures, so embed it as an image."""
        whole = self._render("svg").decode().replace(f"'{_LATIN_FONT}', ", "")
        return re.sub(r"<[^>]+>(?:\n *)?", _compact, whole[whole.index("<svg") :]).encode()

    @cached_property
    def csv(self) -> bytes:
        """The numbers that are drawn. Columns that hold nothing are left out."""
        rows = [{k: v for k, v in row.items() if v not in ("", None)} for row in self.figure.rows]
        order = dict.fromkeys(column for row in self.figure.rows for column in row)
        columns = [column for column in order if any(column in row for row in rows)]
        return as_csv(Table.of_values(rows, columns)).encode()

    @property
    def caption(self) -> bytes:
        """For a figure in the paper style, which draws none."""
        return f"{self.title}.\n{self.figure.caption}\n".encode()

    def _render(self, suffix: str) -> bytes:
        content = io.BytesIO()
        with settings(paper=self.figure.paper):
            self.figure.savefig(content, format=suffix, metadata=_METADATA[suffix])
        return content.getvalue()


def _compact(tag: re.Match[str]) -> str:
    """Shorten an SVG tag: no indentation or group name, and three decimals at most."""
    text = re.sub(r'^<g id="[^"]*"', "<g", " ".join(tag[0].split()))
    return re.sub(r"(\.\d{3})\d+", r"\1", text)
