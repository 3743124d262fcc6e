"""Times and ratios with 95% intervals.

Samples from one process share its memory layout and its moment on the machine, so they are not
independent. Each process therefore counts once, and intervals are taken across processes.
Points that were timed in the same sets of processes are compared set by set, so drift cancels.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, geometric_mean, median, variance

import numpy as np
from scipy.special import stdtrit  # a much lighter import than scipy.stats

from dcabench.core.records import Record


@dataclass(frozen=True, slots=True)
class Estimate:
    """A value and its 95% interval. There is no interval from a single process."""

    value: float
    low: float | None = None
    high: float | None = None

    def scaled(self, factor: float) -> "Estimate":
        if self.low is None or self.high is None:
            return Estimate(self.value * factor)
        return Estimate(self.value * factor, self.low * factor, self.high * factor)


def documents(record: Record) -> int:
    """The number of documents in one pass."""
    return sum(call.documents for call in record.calls)


def samples_per_doc(record: Record) -> list[list[float]]:
    """Seconds per document, [process][sample]. Empty for a failed point."""
    count = documents(record)
    if record.status != "ok" or not count:
        return []
    return [
        [math.fsum(sample) / count for sample in timing.samples_s]
        for timing in record.timings
        if timing.samples_s
    ]


def process_values(record: Record) -> list[float]:
    """Seconds per document, one value for each worker process."""
    return [_trimmed(samples) if name else median(samples) for name, samples in _by_set(record)]


def _by_set(record: Record) -> list[tuple[str | None, list[float]]]:
    sets = (timing.set_id for timing in record.timings if timing.samples_s)
    return list(zip(sets, samples_per_doc(record), strict=False))


def _trimmed(samples: Sequence[float]) -> float:
    """The geometric mean of the samples, without the extremes."""
    cut = max(len(samples) // 10, len(samples) > 2)
    return geometric_mean(sorted(samples)[cut : len(samples) - cut])


def _shared_samples(records: Sequence[Record]) -> list[list[list[float]]]:
    """Seconds per document, [record][set][sample]. Empty if the records share too few sets."""
    found = [_by_set(record) for record in records]
    by_set = [dict(values) for values in found]
    shared = [name for name in by_set[0] if name and all(name in one for one in by_set)]
    if not shared or len(shared) < min(2, *map(len, found)):
        return []
    return [[one[name] for name in shared] for one in by_set]


def paired_values(records: Sequence[Record]) -> list[list[float]] | None:
    """Seconds per document, [record][set], from the sets in which all the records were timed.

    None if they share too few sets.
    """
    return [list(map(_trimmed, sets)) for sets in _shared_samples(records)] or None


def set_ratios(above: Record, below: Record) -> list[float]:
    """The ratio of two points' times in each set that they share. Empty if those are too few."""
    return [_set_ratio(*pair) for pair in zip(*_shared_samples([above, below]), strict=True)]


def _set_ratio(above: Sequence[float], below: Sequence[float]) -> float:
    if len(above) != len(below):
        return _trimmed(above) / _trimmed(below)
    # They took their turns round by round. The median drops the rounds in which the speed changed.
    return math.exp(median(math.log(a / b) for a, b in zip(above, below, strict=True)))


def time_ratio(above: Record, below: Record) -> Estimate | None:
    """The ratio of two points' times: paired by set if timed together, else by Welch's method."""
    if paired := set_ratios(above, below):
        return estimate(paired)
    top, bottom = process_values(above), process_values(below)
    return ratio(top, bottom) if top and bottom else None


def seconds_per_doc(record: Record) -> Estimate | None:
    values = process_values(record)
    return estimate(values) if values else None


def seconds_per_call(record: Record) -> list[float]:
    """The time of each call of a pass: the geometric mean of the processes' medians."""
    medians = [np.median(t.samples_s, axis=0) for t in record.timings if t.samples_s]
    if record.status != "ok" or not medians:
        return []
    return [float(seconds) for seconds in np.prod(np.power(medians, 1 / len(medians)), axis=0)]


def percentiles(seconds: Sequence[float]) -> dict[str, float]:
    """The percentiles "p50", "p95" and "p99", each only if two or more calls lie beyond it."""
    ranks = [rank for rank in (50, 95, 99) if len(seconds) * (100 - rank) >= 200]
    return {f"p{rank}": float(np.percentile(seconds, rank)) for rank in ranks}


def estimate(values: Sequence[float]) -> Estimate:
    """The geometric mean of positive values, with Student's t interval on their logarithms."""
    if len(values) == 1:
        return Estimate(values[0])
    centre, spread = _log_mean(values)
    return _around(centre, spread, len(values) - 1)


def mean(values: Sequence[float]) -> Estimate:
    """The arithmetic mean, with Student's t interval."""
    centre, count = fmean(values), len(values)
    if count == 1:
        return Estimate(centre)
    reach = float(stdtrit(count - 1, 0.975)) * math.sqrt(variance(values) / count)
    return Estimate(centre, centre - reach, centre + reach)


def ratio(above: Sequence[float], below: Sequence[float]) -> Estimate:
    """The ratio of two geometric means, with Welch's interval on the logarithms."""
    if min(len(above), len(below)) == 1:
        return Estimate(estimate(above).value / estimate(below).value)
    (top, top_spread), (bottom, bottom_spread) = _log_mean(above), _log_mean(below)
    spread = top_spread + bottom_spread
    share = top_spread / spread if spread else 0.5
    freedom = 1 / (share**2 / (len(above) - 1) + (1 - share) ** 2 / (len(below) - 1))
    return _around(top - bottom, spread, freedom)


def _log_mean(values: Sequence[float]) -> tuple[float, float]:
    """The mean of the logarithms, and that mean's variance."""
    logs = [math.log(value) for value in values]
    return fmean(logs), variance(logs) / len(logs)


def _around(centre: float, spread: float, freedom: float) -> Estimate:
    reach = float(stdtrit(freedom, 0.975)) * math.sqrt(spread)
    return Estimate(math.exp(centre), math.exp(centre - reach), math.exp(centre + reach))
