"""A study's figures: the order of decisions, and the length of the history."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dcabench.analysis.cautions import workload_cautions
from dcabench.analysis.figures.sheet import Sheet
from dcabench.analysis.findings.trials import (
    LEARNERS,
    ORDERS,
    Arm,
    accuracy,
    by_seed,
    history_limits,
)
from dcabench.analysis.formatting import describe_study
from dcabench.core.records import Labels
from dcabench.core.studies import Study

_STYLES: dict[str, dict[str, Any]] = {
    "dca-sl": {"color": "#0072B2", "marker": "o", "markersize": 5},
    "dca-rl": {"color": "#D55E00", "marker": "s", "markersize": 5},
}
_Places = dict[str, dict[str, str]]  # for each learner, a variant by tick label


def draw_orders(studies: Sequence[Study]) -> Figure | None:
    """Figure 3 of the paper."""
    places = {learner: {words: name for name, words in ORDERS.items()} for learner in LEARNERS}
    panels = [(study, list(ORDERS.values()), places) for study in studies]
    return _draw(panels, "Order of the decisions", "none")


def draw_history(studies: Sequence[Study]) -> Figure | None:
    """Figure 4a of the paper."""
    panels = []
    for study in studies:
        limits = {learner: history_limits(study, learner) for learner in LEARNERS}
        ticks = [*map(str, sorted({n for found in limits.values() for n in found})), "all"]
        places = {
            learner: {str(n): arm.variant for n, arm in found.items()} | {"all": ""}
            for learner, found in limits.items()
        }
        panels.append((study, ticks, places))
    return _draw(panels, "Earlier decisions remembered (not to scale)", "-")


def _draw(
    panels: Sequence[tuple[Study, list[str], _Places]], x_label: str, line: str
) -> Figure | None:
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
    sheet = Sheet(titles, x_label, f"{Labels().accuracy} (%)")
    entries = {}
    caption = ["Means over seeds with 95% intervals; each faint dot is one seed."]
    for axes, title, (study, ticks, series) in zip(sheet.panels, titles, shown, strict=True):
        axes.set_xticks(range(len(ticks)), ticks)
        axes.set_xlim(-0.5, len(ticks) - 0.5)
        axes.ticklabel_format(axis="y", useOffset=False)
        for index, found in enumerate(series):
            system = next(iter(found.values())).system
            entries[system] = _STYLES[system] | {"linestyle": line}
            shift = 0.16 * (index - (len(series) - 1) / 2)
            _plot(axes, study, {x + shift: arm for x, arm in found.items()}, entries[system])
        words = [title, describe_study(study), *workload_cautions(study.workload)[:1]]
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
