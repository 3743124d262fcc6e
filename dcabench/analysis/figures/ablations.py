"""A study's figures: the order of decisions, and the length of the history."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

from matplotlib.axes import Axes

from dcabench.analysis.cautions import study_cautions
from dcabench.analysis.figures.look import DEFAULT, Look
from dcabench.analysis.figures.names import system_title
from dcabench.analysis.figures.numbers import estimate_cells
from dcabench.analysis.figures.paper_sheet import open_sheet
from dcabench.analysis.figures.sheet import Chart
from dcabench.analysis.findings.trials import (
    Arm,
    accuracy,
    by_seed,
    history_limits,
)
from dcabench.analysis.formatting import describe_study
from dcabench.core.records import Labels
from dcabench.core.studies import Study

_MARKERS = "os^Dv"
_Places = dict[str, dict[str, str]]  # for each learner, a variant by tick label


def _learners(study: Study) -> dict[str, dict[str, Any]]:
    """The style of each."""
    colours = study.claims.learners if study.claims else {}
    return {
        system: {"color": colour, "marker": marker, "markersize": 5}
        for (system, colour), marker in zip(colours.items(), cycle(_MARKERS))
    }


def draw_orders(studies: Sequence[Study], look: Look = DEFAULT) -> Chart | None:
    panels = []
    for study in studies:
        orders = (
            {words: name for name, words in study.claims.orders.items()} if study.claims else {}
        )
        panels.append((study, list(orders), dict.fromkeys(_learners(study), orders)))
    return _draw(panels, "Order of the decisions", "none", look)


def draw_history(studies: Sequence[Study], look: Look = DEFAULT) -> Chart | None:
    panels = []
    for study in studies:
        limits = {learner: history_limits(study, learner) for learner in _learners(study)}
        ticks = [*map(str, sorted({n for found in limits.values() for n in found})), "all"]
        places = {
            learner: {str(n): arm.variant for n, arm in found.items()} | {"all": ""}
            for learner, found in limits.items()
        }
        panels.append((study, ticks, places))
    return _draw(panels, "Earlier decisions remembered (not to scale)", "-", look)


def _draw(
    panels: Sequence[tuple[Study, list[str], _Places]], x_label: str, line: str, look: Look
) -> Chart | None:
    shown = []
    for study, ticks, places in panels:
        arms = [
            {ticks.index(t): arm for t, v in found.items() if by_seed(study, arm := Arm(name, v))}
            for name, found in places.items()
        ]
        if series := [found for found in arms if len(found) > 1]:
            shown.append((study, ticks, series))
    if not shown:
        return None
    titles = [f"({number})" if len(shown) > 1 else "" for number in range(1, len(shown) + 1)]
    y_label = f"{Labels().accuracy} (%)"
    sheet = open_sheet(look, titles, x_label, y_label)
    entries = {}
    caption = ["Means over seeds with 95% intervals; each faint dot is one seed."]
    for axes, title, (study, ticks, series) in zip(sheet.panels, titles, shown, strict=True):
        axes.set_xticks(range(len(ticks)), ticks)
        axes.set_xlim(-0.5, len(ticks) - 0.5)
        axes.ticklabel_format(axis="y", useOffset=False)
        for index, found in enumerate(series):
            system = next(iter(found.values())).system
            style = _learners(study)[system] | {"linestyle": line}
            if look.paper:
                style |= {"markersize": 4, "linewidth": 1.1, "mfc": "white" if index % 2 else None}
            entries[system_title(study.claims, system) if look.paper else system] = style
            shift = 0.16 * (index - (len(series) - 1) / 2)
            _plot(axes, study, {x + shift: arm for x, arm in found.items()}, style)
            for x, arm in found.items():
                cells: dict[str, object] = {"study": title, "system": system, x_label: ticks[x]}
                cells |= estimate_cells(y_label, accuracy(study, arm))
                sheet.rows.append(cells | {f"seed {s}": v for s, v in by_seed(study, arm).items()})
        words = [title, describe_study(study), *study_cautions(study, brief=True)]
        caption.append(" ".join(words).strip())
    return sheet.finish(entries, caption)


def _plot(axes: Axes, study: Study, arms: dict[float, Arm], style: dict[str, Any]) -> None:
    means = {}
    for x, arm in arms.items():
        seeds = list(by_seed(study, arm).values())
        axes.plot([x + 0.05] * len(seeds), seeds, ".", color=style["color"], alpha=0.35, mew=0)
        if mean := accuracy(study, arm):
            means[x] = mean.value
            if mean.low is not None and mean.high is not None:
                axes.vlines(x, mean.low, mean.high, color=style["color"], linewidth=1)
    axes.plot(list(means), list(means.values()), label=arm.system, **style)
