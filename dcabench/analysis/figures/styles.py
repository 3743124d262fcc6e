"""How series look and what they are called.

A series has a colour for its method, a line for its backend and a marker for its variant. A paper
may be printed in grey, so there each model has a marker of its own.
"""

import colorsys
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from matplotlib.colors import to_hex

from dcabench.analysis.claims.verdicts import title
from dcabench.analysis.formatting import SeriesKey, given_title, one_line, ordered_series
from dcabench.analysis.setups import traits_by_method
from dcabench.core.declarations import ROLES, Claims
from dcabench.core.interfaces import REFERENCE
from dcabench.core.records import Record

# Okabe and Ito's vermilion, then darker colours that stand apart from the rest of their palette.
# None is grey, which is the frontier's.
_SPARE = ("#D55E00", "#332288", "#882255", "#999933", "#EE3377", "#663300", "#9933CC", "#225522")
_LINES: dict[str, Any] = {"tuned": "-", REFERENCE: (0, (4, 2))}
_MARKERS = "os^Dv<>pdh"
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
        self, records: Iterable[Record], look: Look = DEFAULT, claims: Claims | None = None
    ) -> None:
        records = list(records)
        self.look, self.claims = look, claims
        self._names = short_names(records, claims)
        self._titled = {SeriesKey.of(record.point) for record in records if given_title(record)}
        self.order = ordered_series(record.point for record in records)
        traits = traits_by_method(records)
        self._colours = _colours({method: own.colour for method, own in traits.items()})
        backends = sorted({series.backend for series in self.order} - _LINES.keys())
        self._lines = _LINES | {
            name: (0, (5, 1.5) * bool(index) + (1, 1.5) * max(1, index))
            for index, name in enumerate(backends)
        }
        # By role, so that the main methods keep their markers from one run to the next.
        self.ranks = {method: (*ROLES, "").index(own.role) for method, own in traits.items()}
        changed = {SeriesKey.of(r.point)[:2] for r in records if r.changed_settings}
        models = sorted({series[:2] for series in self.order}, key=lambda m: (m in changed, m))
        if look.paper:
            later = {m for i, m in enumerate(models) if any(m[0] == o[0] for o in models[:i])}
            models.sort(key=lambda model: (model in later, self.ranks[model[0]], model))
            self._markers = {model: _marker(index) for index, model in enumerate(models)}
        else:
            variants = sorted({"", *(variant for _, variant in models)})
            self._markers = {model: _marker(variants.index(model[1])) for model in models}

    def short(self, series: SeriesKey) -> str:
        """Its title, and its backend if the method has several here."""
        backends = {other.backend for other in self.order if other.method == series.method}
        return self._names[series] + one_line(f", {series.backend}") * (len(backends) > 1)

    def label(self, series: SeriesKey) -> str:
        return self.short(series) if self.look.paper or series in self._titled else series.label

    def model(self, series: SeriesKey) -> str:
        """Its name without the backend, for a panel that shows only one."""
        return self._names[series] if self.look.paper or series in self._titled else series.model

    def legend(self, shown: Collection[SeriesKey]) -> dict[str, dict[str, Any]]:
        """An entry for each series. A paper saves room: one for each model and each backend."""
        series = [one for one in self.order if one in shown]
        if not self.look.paper or len({one[:2] for one in series}) == len(series):
            return {self.label(one): self.line(one) for one in series}
        filled = {"linestyle": "none", "markerfacecolor": None}
        entries = {self.model(one): self.line(one) | filled for one in series}
        for one in series:
            face = "white" if one.backend == REFERENCE else "0.4"
            grey = {"color": "0.4", "marker": "8", "markerfacecolor": face}
            entries[one_line(one.backend)] = self.line(one) | grey
        return entries

    def line(self, series: SeriesKey) -> dict[str, Any]:
        colour = self._colours[series.method]
        return {
            "color": colour,
            "linestyle": self._lines[series.backend],
            "linewidth": 1.1 if self.look.paper else 1.4,
            "zorder": 2.4 - 0.1 * self.ranks[series.method],  # the one-pass method lies on top
            "marker": self._markers[series[:2]],
            "markersize": 4,
            "markerfacecolor": "white" if series.backend == REFERENCE else colour,
        }

    def dots(self, series: SeriesKey) -> dict[str, Any]:
        colour = self._colours[series.method]
        return self.line(series) | {
            "linestyle": "none",
            "markerfacecolor": colour,
            "markeredgewidth": 0,
            "markersize": 2.4 if self.look.paper else 3.2,
            "alpha": 0.4,
            "zorder": 1.9 - 0.1 * self.ranks[series.method],  # under every line
        }

    def failure(self, series: SeriesKey, status: str) -> dict[str, Any]:
        marker = _FAILURE_MARKERS[status]
        return self.line(series) | {"linestyle": "none", "marker": marker, "markersize": 7}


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


def system_title(claims: Claims | None, system: str) -> str:
    """The title of a study's system: the paper's, or else its name with capitals."""
    if claims and (system in claims.titles or system in claims.learners):
        return title(claims, system)
    return one_line(system.title() if system.islower() else system)


def short_names(records: Iterable[Record], claims: Claims | None) -> dict[SeriesKey, str]:
    """Each method's title with its changed settings, and no backend.

    Where that does not tell two models apart, their checkpoints' names do.
    """
    models: dict[tuple[str, str], Record] = {}
    found = set()
    for record in records:
        series = SeriesKey.of(record.point)
        found.add(series)
        if series[:2] not in models or record.status == "ok":  # a failure may hold no settings
            models[series[:2]] = record
    options = {model: _possible_names(record, claims) for model, record in models.items()}
    while True:
        uses = Counter(names[0] for names in options.values())
        clashing = [names for names in options.values() if uses[names[0]] > 1 and names[1:]]
        if not clashing:
            return {series: options[series[:2]][0] for series in found}
        for names in clashing:
            del names[0]


def _possible_names(record: Record, claims: Claims | None) -> list[str]:
    """A model's names, from the shortest to one that no other model has."""
    method, variant = record.point.method, record.point.variant
    name = record.traits.title or (claims.title(method) if claims else method)
    changes = {key: record.settings.get(key) for key in record.changed_settings}
    if given_title(record):  # its other settings only say how it runs
        changes = {}
    settings = ", ".join(f"{key}={_value(value)}" for key, value in changes.items())
    if record.diagnostic and "oracle" not in settings:
        settings = f"{settings}, oracle".removeprefix(", ")
    if claims and variant in claims.learners:
        labelled = _join(system_title(claims, variant), settings)
    else:
        labelled = _join(name, "" if variant == method else variant.removeprefix(f"{method}-"))
    return [_join(name, settings), labelled, SeriesKey.of(record.point).model]


def _value(value: object) -> str:
    """A setting's value, as `--set` takes it."""
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def _join(head: str, detail: str) -> str:
    # A value that is a word says enough without its key.
    detail = re.sub(r"\w+=(?!true|false|none)(?=[a-z])", "", detail)
    name = one_line(f"{head} ({detail})" if detail else head)
    if len(name) > _LONGEST:
        return f"{name[: _LONGEST // 2 - 1]}…{name[-_LONGEST // 2 :]}"
    return name
