"""How a series looks: a colour for its method, a line for its backend, a marker for its variant."""

import colorsys
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

from matplotlib.colors import to_hex

from dcabench.analysis.formatting import SeriesKey, ordered_series
from dcabench.analysis.setups import traits_by_method
from dcabench.core.interfaces import REFERENCE
from dcabench.core.records import Record

# Okabe and Ito's vermilion, then darker colours that stand apart from the rest of their palette.
_SPARE = ("#D55E00", "#332288", "#882255", "#999933", "#777777", "#663300", "#9933CC", "#225522")
_LINES: dict[str, Any] = {"tuned": "-", REFERENCE: (0, (4, 2))}
_MARKERS = "s^Dv<>ph"
_FAILURE_MARKERS = {"oom": "X", "timeout": "P", "error": "*"}


class Styles:
    """Line2D properties for the series of `records`, the same in every figure of one drawing."""

    def __init__(self, records: Iterable[Record]) -> None:
        records = list(records)
        self.order = ordered_series(record.point for record in records)
        traits = traits_by_method(records)
        self._colours = _colours({method: own.colour for method, own in traits.items()})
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


def _colours(declared: Mapping[str, str]) -> dict[str, str]:
    """Without a colour of its own, a method's name picks one, which moves only if it is taken."""
    colours: dict[str, str] = {}
    for method, colour in sorted(declared.items()):
        if colour and colour.upper() not in colours.values():
            colours[method] = colour.upper()
    for method in sorted(declared.keys() - colours.keys()):
        code = zlib.crc32(method.encode())
        start = code % len(_SPARE)
        free = [c for c in _SPARE[start:] + _SPARE[:start] if c not in colours.values()]
        colours[method] = free[0] if free else to_hex(colorsys.hsv_to_rgb(code / 2**32, 0.7, 0.7))
    return colours
