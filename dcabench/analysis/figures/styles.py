"""How a series looks: a colour for its method, a line for its backend, a marker for its variant."""

import colorsys
import zlib
from collections.abc import Iterable
from typing import Any

from matplotlib.colors import to_hex

from dcabench.analysis.formatting import SeriesKey, ordered_series
from dcabench.core.interfaces import REFERENCE
from dcabench.core.records import Point

_OKABE_ITO = {
    "dca": "#0072B2",
    "deep-ed": "#E69F00",
    "ment-norm": "#009E73",
    "rel-norm": "#CC79A7",
    "local": "#56B4E9",
    "prior": "#000000",
    # Tasks never share a figure, so a method takes the colour of its counterpart.
    "centralized": "#0072B2",
    "decentralized": "#E69F00",
    "pairwise": "#56B4E9",
}
# Okabe and Ito's vermilion, then darker colours that stand apart from those above.
_SPARE = ("#D55E00", "#332288", "#882255", "#999933", "#777777", "#663300", "#9933CC", "#225522")
_LINES: dict[str, Any] = {"tuned": "-", REFERENCE: (0, (4, 2))}
_MARKERS = "s^Dv<>ph"
_FAILURE_MARKERS = {"oom": "X", "timeout": "P", "error": "*"}


class Styles:
    """Line2D properties for the series of `points`, the same in every figure of one drawing."""

    def __init__(self, points: Iterable[Point]) -> None:
        self.order = ordered_series(points)
        self._colours = _colours({series.method for series in self.order})
        backends = sorted({series.backend for series in self.order} - _LINES.keys())
        self._lines = _LINES | {
            name: (0, (5, 1.5) * bool(index) + (1, 1.5) * max(1, index))
            for index, name in enumerate(backends)
        }
        variants = sorted({series.variant for series in self.order} - {""})
        self._markers: dict[str, Any] = {"": "o"} | {
            name: _MARKERS[index] if index < len(_MARKERS) else (index - len(_MARKERS) + 3, 1, 0)
            for index, name in enumerate(variants)
        }

    def line(self, series: SeriesKey) -> dict[str, Any]:
        colour = self._colours[series.method]
        return {
            "color": colour,
            "linestyle": self._lines[series.backend],
            "linewidth": 1.4,
            "marker": self._markers[series.variant],
            "markersize": 4,
            "markerfacecolor": "white" if series.backend == REFERENCE else colour,
        }

    def dots(self, series: SeriesKey) -> dict[str, Any]:
        colour = self._colours[series.method]
        return self.line(series) | {
            "linestyle": "none",
            "markerfacecolor": colour,
            "markeredgewidth": 0,
            "alpha": 0.7,
        }

    def failure(self, series: SeriesKey, status: str) -> dict[str, Any]:
        marker = _FAILURE_MARKERS[status]
        return self.line(series) | {"linestyle": "none", "marker": marker, "markersize": 7}


def swatch(colour: Any) -> dict[str, Any]:
    """A legend entry for an area."""
    return {"color": colour, "linestyle": "none", "marker": "s", "markersize": 8, "mew": 0}


def _colours(methods: set[str]) -> dict[str, str]:
    """A plug-in's name picks its colour, which moves only if another plug-in already has it."""
    colours = dict(_OKABE_ITO)
    for method in sorted(methods - colours.keys()):
        code = zlib.crc32(method.encode())
        start = code % len(_SPARE)
        free = [c for c in _SPARE[start:] + _SPARE[:start] if c not in colours.values()]
        colours[method] = free[0] if free else to_hex(colorsys.hsv_to_rgb(code / 2**32, 0.7, 0.7))
    return colours
