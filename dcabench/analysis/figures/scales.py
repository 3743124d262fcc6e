"""Axis limits, and ticks that read as plain numbers."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator


def log_limits(values: Iterable[float]) -> tuple[float, float]:
    """A margin round the values, and a span wide enough to hold two round ticks."""
    ordered = sorted(values)
    span = ordered[-1] / ordered[0]
    margin = max(span**0.05, math.sqrt(3 / span))
    return ordered[0] / margin, ordered[-1] * margin


def log_ticks(low: float, high: float) -> list[float]:
    """As many round values as stay readable."""
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for steps in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        ticks = [t for d in decades for step in steps if low <= (t := step * 10.0**d) <= high]
        if len(ticks) <= (5 if len(steps) > 3 else 8):
            break
    return ticks


def plain(value: float) -> str:
    return np.format_float_positional(value, precision=6, fractional=False, trim="-")


def log_y(panel: Axes, low: float, high: float, ticks: Sequence[float]) -> None:
    panel.set_yscale("log")
    panel.set_yticks(ticks, [plain(tick) for tick in ticks])
    panel.yaxis.set_minor_locator(NullLocator())
    panel.set_ylim(low, high)


def linear_ticks(high: float, most: int = 7, *, whole: bool = False) -> list[float]:
    """Round values from 0 to `high`."""
    locator = MaxNLocator(most, integer=whole, steps=[1, 2, 5, 10])
    return [float(tick) for tick in locator.tick_values(0, high) if 0 <= tick <= high]


def linear_y(panel: Axes, high: float) -> None:
    ticks = linear_ticks(high)
    panel.set_yticks(ticks, [plain(tick) for tick in ticks])
    panel.set_ylim(-0.03 * high, high)  # a marker at 0 stays whole


def linear_x(panel: Axes, values: Iterable[float], *, whole: bool = True) -> None:
    high = 1.05 * max(values)
    ticks = linear_ticks(high, _room(panel), whole=whole)
    panel.set_xticks(ticks, [plain(tick) for tick in ticks])
    panel.set_xlim(-0.03 * high, high)


def _room(panel: Axes) -> int:
    """The number of labels that fit under a panel."""
    grid = panel.get_gridspec()  # only a paper's panels have one, and side by side they are narrow
    return 4 if grid and grid.ncols > 1 else 7


def log_x(panel: Axes, values: Iterable[float], *, whole: bool = True) -> None:
    low, high = log_limits(values)
    ticks = [tick for tick in log_ticks(low, high) if tick.is_integer() or not whole]
    ticks = ticks[:: math.ceil(len(ticks) / (_room(panel) + 1)) or 1]
    panel.set_xscale("log")
    panel.set_xticks(ticks, [plain(tick) for tick in ticks])
    panel.xaxis.set_minor_locator(NullLocator())
    panel.set_xlim(low, high)


def size_x(panel: Axes, sizes: Iterable[int], *, linear: bool = False) -> None:
    """Linear for an even sweep or when asked, logarithmic for one that grows by a factor."""
    values = sorted(set(sizes))
    low, high = values[0], values[-1]
    steps = np.diff(values)
    if not linear and low > 0 and high >= 8 * low and steps.max() >= 3 * steps.min():
        log_x(panel, values)
        places = np.log(values)
    else:
        margin = 0.05 * (high - low)
        panel.set_xlim(low - margin, high + margin)
        panel.xaxis.set_major_locator(
            MaxNLocator(min(_room(panel), 7), integer=True, steps=[1, 2, 5, 10])
        )
        panel.ticklabel_format(axis="x", style="plain", useOffset=False)
        places = np.array(values, dtype=float)
    if np.diff(places).min() >= np.ptp(places) / (
        _room(panel) + 1
    ):  # room for a tick at every size
        panel.set_xticks(values, [str(value) for value in values])
