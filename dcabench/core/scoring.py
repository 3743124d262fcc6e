"""Turns scoring counts for each document into metrics with intervals."""

from typing import NamedTuple

import numpy as np

from dcabench.core.interfaces import Tally

_RESAMPLES = 2000


class Score(NamedTuple):
    value: float
    low: float | None = None  # one document gives no interval
    high: float | None = None


def metrics(tally: Tally) -> dict[str, float]:
    """Compute a tally's metrics, the headline first. Empty if there are no gold labels."""
    with np.errstate(invalid="ignore", divide="ignore"):
        values = {name: float(value) for name, value in tally.metrics(tally.counts.sum(0)).items()}
    return values if np.isfinite(next(iter(values.values()))) else {}


def bootstrap(tally: Tally) -> dict[str, Score]:
    """Compute a tally's metrics with 95% bootstrap percentile intervals.

    Whole documents are resampled, because errors cluster within them.
    """
    values, count = metrics(tally), len(tally.counts)
    if not values or count < 2:
        return {name: Score(value) for name, value in values.items()}
    rng = np.random.default_rng(0)
    sums = [tally.counts[rng.integers(count, size=count)].sum(axis=0) for _ in range(_RESAMPLES)]
    with np.errstate(invalid="ignore", divide="ignore"):
        draws = tally.metrics(np.array(sums))
    return {
        name: Score(value, *map(float, np.nanpercentile(draws[name], [2.5, 97.5])))
        for name, value in values.items()
    }
