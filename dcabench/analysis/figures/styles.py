"""How series look, in every run and style.

A method has its colour and marker, and a backend its line. A variant's marker is half filled.
"""

import colorsys
import itertools
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.colors import to_hex

from dcabench.analysis.formatting import SeriesKey, one_line, ordered_series
from dcabench.analysis.names import series_titles
from dcabench.analysis.setups import Setup, traits_by_method
from dcabench.core.declarations import ROLES
from dcabench.core.interfaces import REFERENCE
from dcabench.core.records import Record

# Okabe and Ito's vermilion, then darker colours that stand apart from the rest of their palette.
# None is grey, which is the frontier's.
_SPARE = ("#D55E00", "#332288", "#882255", "#999933", "#EE3377", "#663300", "#9933CC", "#225522")
_LINES: dict[str, Any] = {"tuned": "-", REFERENCE: (0, (4, 2))}
# A marker goes with a colour, so it too stays with its method. A paper may be printed in grey.
_PALETTE = ("#0072B2", "#E69F00", "#009E73", "#56B4E9", "#CC79A7", "#000000", *_SPARE)
_MARKERS = "os^Dvp<>dh"
_FAILURE_MARKERS = {"oom": "X", "timeout": "P", "error": "*", "overloaded": "x"}
_LONGEST = 34  # letters of a short name


@dataclass(frozen=True, slots=True)
class Look:
    """The choices that hold for every figure of one drawing."""

    paper: bool = False  # for one column of an article, which has its own captions
    linear: bool = False  # costs on a linear axis that starts at 0


DEFAULT = Look()


class Styles:
    """Names and Line2D properties for the series of `records`, alike in all of one drawing."""

    def __init__(
        self,
        records: Iterable[Record],
        look: Look = DEFAULT,
        names: Mapping[SeriesKey, str] | None = None,
    ) -> None:
        records = list(records)
        self.look = look
        self._names = names or series_titles(records, None)
        self.order = ordered_series(record.point for record in records)
        traits = traits_by_method(records)
        self._colours = _colours({method: own.colour for method, own in traits.items()})
        self._single = {method for method, own in traits.items() if own.single_backend}
        backends = sorted({series.backend for series in self.order} - _LINES.keys())
        self._lines = _LINES | {
            name: (0, (5, 1.5) * bool(index) + (1, 1.5) * max(1, index))
            for index, name in enumerate(backends)
        }
        self.ranks = {method: (*ROLES, "").index(own.role) for method, own in traits.items()}
        wanted = {}
        for series, name in self._names.items():
            method, colour = series.method, self._colours[series.method]
            detail = name.lower().removeprefix((traits[method].title or method).lower())
            start = _PALETTE.index(colour) if colour in _PALETTE else zlib.crc32(method.encode())
            shapes = len(_MARKERS if detail else _PALETTE)  # a star cannot be half filled
            wanted[name] = (start + zlib.crc32(detail.encode())) % shapes, bool(detail)
        self._markers = _markers(wanted)

    @classmethod
    def of(cls, setups: Sequence[Setup], look: Look = DEFAULT) -> "Styles":
        """With the names of the setups' tables. Where two of those differ, the fuller one holds."""
        names = sorted((pair for s in setups for pair in s.names.items()), key=lambda p: len(p[1]))
        return cls((record for setup in setups for record in setup.records), look, dict(names))

    def model(self, series: SeriesKey) -> str:
        """Its name without the backend, shortened unless it would then be taken for another."""
        short = Counter(map(_shortened, set(self._names.values())))
        name = self._names[series]
        return _shortened(name) if short[_shortened(name)] == 1 else name

    def label(self, series: SeriesKey) -> str:
        """Its name, and its backend if several are here, or if a tuned one is left out."""
        backends = {other.backend for other in self.order if other.method == series.method}
        untuned = series.backend == REFERENCE and series.method not in self._single
        telling = len(backends) > 1 or untuned
        return self.model(series) + one_line(f", {series.backend}") * telling

    def legend(self, shown: Collection[SeriesKey]) -> dict[str, dict[str, Any]]:
        """An entry for each series. A paper saves room: one for each model and each backend."""
        series = [one for one in self.order if one in shown]
        if not self.look.paper or len({one.backend for one in series}) == 1:
            return {self.label(one): self.line(one) for one in series}
        filled = {"linestyle": "none", "markerfacecolor": None, "markerfacecoloralt": "white"}
        entries = {self.model(one): self.line(one) | filled for one in series}
        for one in series:
            face = "white" if one.backend == REFERENCE else "0.4"
            grey = {"color": "0.4", "marker": "8", "fillstyle": "full", "markerfacecolor": face}
            entries[one_line(one.backend)] = self.line(one) | grey
        return entries

    def line(self, series: SeriesKey) -> dict[str, Any]:
        colour, plain = self._colours[series.method], series.backend == REFERENCE
        shape, halved = self._markers[self._names[series]]
        return {
            "color": colour,
            "linestyle": self._lines[series.backend],
            "linewidth": 1.1 if self.look.paper else 1.4,
            "zorder": 2.4 - 0.1 * self.ranks[series.method],  # the one-pass method lies on top
            "marker": _marker(shape),
            "markersize": 5 if halved else 4,
            "fillstyle": "left" if halved else "full",
            "markerfacecolor": "white" if plain else colour,
            "markerfacecoloralt": "0.6" if plain else "white",
        }

    def dots(self, series: SeriesKey) -> dict[str, Any]:
        colour = self._colours[series.method]
        return self.line(series) | {
            "linestyle": "none",
            "markerfacecolor": colour,
            "fillstyle": "full",
            "markeredgewidth": 0,
            "markersize": 2.4 if self.look.paper else 3.2,
            "alpha": 0.4,
            "zorder": 1.9 - 0.1 * self.ranks[series.method],  # under every line
        }

    def failure(self, series: SeriesKey, status: str) -> dict[str, Any]:
        marker = _FAILURE_MARKERS[status]
        return self.line(series) | {"linestyle": "none", "marker": marker, "markersize": 7}


def _shortened(name: str) -> str:
    half = _LONGEST // 2
    return f"{name[: half - 1]}…{name[-half:]}" if len(name) > _LONGEST else name


def _markers(wanted: Mapping[str, tuple[int, bool]]) -> dict[str, tuple[int, bool]]:
    """Each name's shape, and whether it is half filled. It moves only if another has the same."""
    owners = {marker: name for name, marker in sorted(wanted.items(), reverse=True)}
    for name in sorted(wanted.keys() - set(owners.values())):
        options = ((shape, wanted[name][1]) for shape in itertools.count())
        owners[next(marker for marker in options if marker not in owners)] = name
    return {name: marker for marker, name in owners.items()}


def _marker(index: int) -> Any:
    """Stars of ever more points follow the plain shapes."""
    return _MARKERS[index] if index < len(_MARKERS) else (index - len(_MARKERS) + 4, 1, 0)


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
