"""How a cost grows with a size: cost = overhead + factor * size ** exponent, or exponentially.

A slope on logarithmic axes would understate the exponent wherever a fixed overhead matters. For a
given exponent the model is linear, so it is solved exactly for each one on a grid.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from dcabench.core.statistics import Estimate

Law = Literal["too few points", "flat", "polynomial", "exponential", "undecided"]
Floats = NDArray[np.float64]

FEWEST_POINTS = 4  # one more than the model has parameters
_LEAST_SPAN = 2  # of the largest size over the smallest
_FLAT = 1.1  # of the largest cost over the smallest
_EXPONENTS = np.arange(1, 301) / 50
_RATES = np.geomspace(0.01, 40, 3000)  # the exponential term's log growth over the whole range
_LEAST_NOISE = 0.005  # the grids alone leave misfits of nearly this size
_DRAWS = 400
_WIDEST = 3  # an exponent with a wider interval would be a guess


@dataclass(frozen=True, slots=True)
class Growth:
    law: Law
    points: int
    exponent: Estimate | None = None  # none if flat or exponential, or if noise hides it
    overhead: float | None = None  # its share of the cost at the largest size


def fit_growth(
    costs: Mapping[float, Sequence[float]],
    speeds: Mapping[float, float] | None = None,
    *,
    paired: bool = False,
) -> Growth:
    """From positive costs by size, with a value for each independent measurement.

    `paired` values come set by set, so what moves a whole set is no noise. Where sizes were timed
    apart, a drift in the machine's `speeds` bends a curve in a way that repeats cannot reveal.
    The speeds are noisy too, so a finding must hold both ways.
    """
    growth = _fit(costs, paired)
    if speeds:
        steady = _fit({size: [v * speeds[size] for v in costs[size]] for size in costs})
        growth = _common(growth, steady)
    return Growth(growth.law, growth.points) if growth.law == "exponential" else growth


def trend(costs: Mapping[int, Sequence[float]]) -> Callable[[Floats], Floats] | None:
    """A power law through each size's geometric mean, to draw. None for too few sizes.

    It is fitted to logarithms, as relative errors would pull it under widely scattered costs.
    """
    from scipy.optimize import least_squares  # late: a slow import that only paper figures need

    if len(costs) < FEWEST_POINTS:
        return None
    largest = max(costs)
    logs = np.array([np.log(values).mean() for values in costs.values()])  # [n]
    sizes = np.array(list(costs)) / largest

    def shape(sizes: Floats, overhead: float, exponent: float) -> Floats:
        return overhead + sizes**exponent

    def misfit(guess: Floats) -> Floats:
        gaps = logs - np.log(shape(sizes, np.exp(guess[0]), guess[1]))
        return np.asarray(gaps - gaps.mean())  # the mean gives the factor

    best = least_squares(misfit, [-2, 1], bounds=([-30, 0], [10, _EXPONENTS[-1]])).x
    overhead, exponent = np.exp(best[0]), best[1]
    factor = np.exp(np.mean(logs - np.log(shape(sizes, overhead, exponent))))
    return lambda sizes: factor * shape(sizes / largest, overhead, exponent)


def _common(first: Growth, second: Growth) -> Growth:
    """The first, with no more certainty than both allow."""
    law = first.law if first.law == second.law else "undecided"
    if not first.exponent or not second.exponent:
        return Growth(law, first.points)
    ends = [end for one in (first.exponent, second.exponent) for end in (one.low, one.high)]
    low, *_, high = sorted(end for end in ends if end is not None)
    if high - low > _WIDEST:
        return Growth(law, first.points)
    return replace(first, law=law, exponent=Estimate(first.exponent.value, low, high))


def _fit(costs: Mapping[float, Sequence[float]], paired: bool = False) -> Growth:
    count = len(costs)
    if count < FEWEST_POINTS or max(costs) < _LEAST_SPAN * min(costs):
        return Growth("too few points", count)
    sizes = np.array(sorted(costs), dtype=float) / max(costs)  # [n]
    logs = [np.log(costs[size]) for size in sorted(costs)]
    means = np.exp([values.mean() for values in logs])  # [n]
    means /= means.max()
    if means.min() * _FLAT >= 1:
        return Growth("flat", count)

    powers = sizes[:, None] ** _EXPONENTS  # [n, k]
    (index,), (overhead,), (factor,), (misfit,) = _best(means[None], powers)
    if factor == 0:  # it falls
        return Growth("undecided", count)
    scatter = _scatter(logs, paired)
    law = _law(sizes, means, misfit, scatter)

    # A parametric bootstrap. Each draw has its own noise level, since that is an estimate too.
    variance, freedom = _noise(misfit, count, *scatter)
    random = np.random.default_rng(0)
    levels = np.sqrt(variance * freedom / random.chisquare(freedom, (_DRAWS, 1)))
    errors = np.minimum(levels, 3) * random.standard_normal((_DRAWS, count))  # [draws, n]
    indices, _, factors, _ = _best((overhead + factor * powers[:, index]) * np.exp(errors), powers)
    low, high = np.percentile(np.where(factors > 0, _EXPONENTS[indices], 0), [2.5, 97.5])
    if high - low > _WIDEST:
        return Growth(law, count)
    value = float(_EXPONENTS[index])
    exponent = Estimate(value, min(float(low), value), max(float(high), value))
    return Growth(law, count, exponent, float(overhead / (overhead + factor)))


def _law(sizes: Floats, means: Floats, power_misfit: float, scatter: tuple[float, int]) -> Law:
    """The family that fits better, if by more than noise explains. Each has three parameters."""
    places = (sizes - 1) / (1 - sizes[0])  # [n], from -1 to 0
    exponential = _best(means[None], np.exp(places[:, None] * _RATES))[3][0]
    # A linear plus a quadratic term is not one power, and must not pass for exponential.
    terms = np.vander(sizes, 3) / means[:, None]  # [n, 3]
    quadratic = np.sum((terms @ np.linalg.lstsq(terms, np.ones(len(sizes)))[0] - 1) ** 2)
    polynomial = min(power_misfit, quadratic)
    variance, freedom = _noise(min(polynomial, exponential), len(sizes), *scatter)
    if abs(polynomial - exponential) <= variance * stdtrit(freedom, 0.975) ** 2:
        return "undecided"
    return "polynomial" if polynomial < exponential else "exponential"


def _scatter(logs: Sequence[Floats], paired: bool) -> tuple[float, int]:
    """The repeats' squared errors, on the scale of a mean, and their degrees of freedom."""
    repeats = sum(len(values) - 1 for values in logs)
    if paired:
        repeats -= len(logs[0]) - 1
        logs = list(np.array(logs) - np.mean(logs, axis=0))  # [n, sets]
    return sum(float(values.var()) for values in logs), repeats


def _noise(misfit: float, points: int, scatter: float, repeats: int) -> tuple[float, int]:
    """The variance of a point's logarithm about the model, and its degrees of freedom."""
    spare = points - 3
    # Repeats say nothing of a misfit that is clearly larger than their scatter.
    if not repeats or misfit / spare > 4 * scatter / repeats:
        return max(misfit / spare, _LEAST_NOISE**2), spare
    return max((misfit + scatter) / (spare + repeats), _LEAST_NOISE**2), spare + repeats


def _best(costs: Floats, shapes: Floats) -> tuple[NDArray[np.intp], Floats, Floats, Floats]:
    """Fit overhead + factor * shape, neither negative, for the least squared relative error.

    For each row of `costs` [rows, n], the best column of `shapes` [n, k] and its overhead, factor
    and squared error.
    """
    inverse = 1 / costs
    weights = inverse**2
    w, y = weights.sum(axis=1, keepdims=True), inverse.sum(axis=1, keepdims=True)  # [rows, 1]
    x, xx, xy = weights @ shapes, weights @ shapes**2, inverse @ shapes  # [rows, k]
    factor = np.maximum(w * xy - x * y, 0) / np.maximum(w * xx - x * x, 1e-14 * w * xx)
    factor = np.where(factor * x > y, xy / xx, factor)  # the overhead would be negative
    overhead = np.maximum(y - factor * x, 0) / w
    misfit = np.maximum(costs.shape[1] - overhead * y - factor * xy, 0)
    best = misfit.argmin(axis=1)
    chosen = np.arange(len(costs)), best
    return best, overhead[chosen], factor[chosen], misfit[chosen]
