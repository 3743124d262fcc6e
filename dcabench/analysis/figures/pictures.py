"""A drawn figure in each file format. A format is rendered only when it is asked for."""

import io
import re
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import matplotlib

from dcabench.analysis.figures.sheet import Chart
from dcabench.analysis.tables import Table, as_csv

_METADATA: dict[str, dict[str, str | None]] = {
    "png": {"Software": "dcabench"},
    "pdf": {"Creator": "dcabench", "CreationDate": None},
    "svg": dict.fromkeys(["Creator", "Date", "Format", "Type"]),
}
# The PDF font type can be set in no other way.
_SETTINGS: dict[Any, Any] = {
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "dcabench",
    "text.parse_math": False,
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
    """To draw and render under. They start from the defaults, whatever a user's matplotlibrc."""
    defaults = {k: v for k, v in matplotlib.rcParamsDefault.items() if k != "backend"}
    return matplotlib.rc_context(defaults | _SETTINGS | (_PAPER if paper else {}))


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
        """Its words stay text. Its ids repeat in other pictures, so embed it as an image."""
        whole = self._render("svg").decode()
        return re.sub(r"<[^>]+>(?:\n *)?", _compact, whole[whole.index("<svg") :]).encode()

    @cached_property
    def csv(self) -> bytes:
        """The numbers that are drawn. Columns that hold nothing are left out."""
        rows = [{k: v for k, v in row.items() if v not in ("", None)} for row in self.figure.rows]
        order = dict.fromkeys(column for row in self.figure.rows for column in row)
        columns = [column for column in order if any(column in row for row in rows)]
        return as_csv(Table.of_values(rows, columns)).encode()

    def _render(self, suffix: str) -> bytes:
        content = io.BytesIO()
        with settings(paper=self.figure.paper):
            self.figure.savefig(content, format=suffix, metadata=_METADATA[suffix])
        return content.getvalue()


def _compact(tag: re.Match[str]) -> str:
    """Without indentation and the names of groups, and to a thousandth of a point."""
    text = re.sub(r'^<g id="[^"]*"', "<g", " ".join(tag[0].split()))
    return re.sub(r"(\.\d{3})\d+", r"\1", text)
