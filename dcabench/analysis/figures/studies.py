"""A study's figures (order of decisions, length of history) and its tables for a paper."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import Any

from matplotlib.axes import Axes

from dcabench.analysis.figures.sheet import Chart, estimate_cells, open_sheet
from dcabench.analysis.figures.styles import DEFAULT, Look
from dcabench.analysis.findings.trials import (
    Arm,
    accuracy,
    arms,
    by_seed,
    history_limits,
)
from dcabench.analysis.formatting import counted, describe_study, file_stem
from dcabench.analysis.names import system_title
from dcabench.analysis.setups import study_cautions
from dcabench.analysis.tables import Cell, Row, Table
from dcabench.core.records import Labels
from dcabench.core.statistics import Estimate
from dcabench.core.studies import Study

_MARKERS = "os^Dv"
_Places = dict[str, dict[str, str]]  # for each learner, a variant by tick label
_ACCURACY = f"{Labels().accuracy} (%)"


def _learners(study: Study) -> dict[str, dict[str, Any]]:
    """The style of each system that learns."""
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
    sheet = open_sheet(look, titles, x_label, _ACCURACY)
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
            entries[system_title(study.claims, system)] = style
            shift = 0.16 * (index - (len(series) - 1) / 2)
            _plot(axes, study, {x + shift: arm for x, arm in found.items()}, style)
            for x, arm in found.items():
                cells: dict[str, object] = {"study": title, "system": system, x_label: ticks[x]}
                cells |= estimate_cells(_ACCURACY, accuracy(study, arm))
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


def study_tables(studies: Sequence[Study]) -> Iterator[tuple[Table, Table]]:
    """Yield each table for a paper, with a table of its numbers for every seed."""
    for number, study in enumerate(studies, start=1):
        suffix = f"-{number}" * (len(studies) > 1)
        if study.trials:
            yield _systems(study, f"table_accuracy{suffix}")
        yield from _ablations(study, suffix)


def _systems(study: Study, name: str) -> tuple[Table, Table]:
    """Accuracy of each system with its defaults, and then with each other local model."""
    claims, found = study.claims, arms(study)
    learners = claims.learners if claims else {}
    words = {v: w for own in (claims.ablations if claims else {}).values() for v, w in own.items()}
    counts = sorted({trial.candidates for trial in study.trials})
    rows = {}
    for variant in dict.fromkeys(["", *(a.variant for a in found if a.system not in learners)]):
        detail = f" ({words.get(variant, variant)})" if variant else ""
        for arm in (arm for arm in found if arm.variant == variant):
            cells = {counted(count, "candidate"): (arm, count) for count in counts}
            rows[system_title(claims, arm.system) + detail] = cells
    return _tables(name, _ACCURACY, study, "Method", rows)


def _ablations(study: Study, suffix: str) -> Iterator[tuple[Table, Table]]:
    if (claims := study.claims) is None:
        return
    count = study.trained_candidates
    for setting, variants in claims.ablations.items():
        learners = [
            system
            for system in claims.learners
            if sum(bool(by_seed(study, Arm(system, variant))) for variant in variants) > 1
        ]
        rows = {
            words: {system_title(claims, one): (Arm(one, variant), count) for one in learners}
            for variant, words in variants.items()
            if any(by_seed(study, Arm(one, variant)) for one in learners)
        }
        if len(rows) > 1:
            subject = setting.replace("_", " ")
            title = f"{_ACCURACY} by {subject}, at {counted(count, 'candidate')}"
            yield _tables(
                f"table_{file_stem(setting)}{suffix}", title, study, subject.capitalize(), rows
            )


def _tables(
    name: str,
    title: str,
    study: Study,
    heading: str,
    grid: dict[str, dict[str, tuple[Arm, int]]],
) -> tuple[Table, Table]:
    """`grid` gives each cell's arm and candidate count. `heading` is that of the rows' names."""
    rows: list[Row] = [
        {heading: row} | {column: _cell(accuracy(study, *cell)) for column, cell in cells.items()}
        for row, cells in grid.items()
    ]
    notes = [
        f"{describe_study(study)} Means over seeds, with 95% intervals.",
        *study_cautions(study, brief=True),
    ]
    numbers = [
        {heading: row, "system": arm.system, "variant": arm.variant, "candidates": count}
        | estimate_cells(_ACCURACY, value)
        | {f"seed {seed}": one for seed, one in by_seed(study, arm, count).items()}
        for row, cells in grid.items()
        for arm, count in cells.values()
        if (value := accuracy(study, arm, count))
    ]
    return Table.of(name, title, rows, notes), Table.of_values(numbers)


def _cell(mean: Estimate | None) -> Cell:
    if mean is None:
        return Cell()
    margin = (mean.high or mean.value) - mean.value  # none for one seed, or with nothing to learn
    return Cell(f"{mean.value:.2f}" + (f" ± {margin:.2f}" if margin > 1e-9 else ""), mean.value)
