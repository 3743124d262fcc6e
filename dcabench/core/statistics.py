"""Times and ratios with 95% intervals.

A point's time is the mean over all its samples, so a ratio is the quotient of two such times.
Samples from one process share its memory layout and its moment on the machine, so intervals are
taken across processes. Points that were timed in the same sets of processes are compared set by
set, so drift cancels.

Records of format 1 keep the estimators that they were published with.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, geometric_mean, median, variance
from typing import NamedTuple

import numpy as np

from dcabench.core.records import Record

CONFIDENCE = 0.95


@dataclass(frozen=True, slots=True)
class Estimate:
    """A value and its 95% interval. There is no interval from a single process."""

    value: float
    low: float | None = None
    high: float | None = None

    @property
    def margin(self) -> float:
        """How far the interval reaches above the value, in percent. Infinite without one."""
        return 100 * (self.high / self.value - 1) if self.high else math.inf

    def scaled(self, factor: float) -> "Estimate":
        if self.low is None or self.high is None:
            return Estimate(self.value * factor)
        return Estimate(self.value * factor, self.low * factor, self.high * factor)


class _Process(NamedTuple):
    set_id: str | None
    seconds: float  # per document
    samples: list[float]  # likewise


def documents(record: Record) -> int:
    """The number of documents in one pass."""
    return sum(call.documents for call in record.calls)


def samples_per_doc(record: Record) -> list[list[float]]:
    """Seconds per document, [process][sample]. Empty for a failed point."""
    return [process.samples for process in _processes(record)]


def process_values(record: Record) -> list[float]:
    """Seconds per document, one value for each worker process."""
    return [process.seconds for process in _processes(record)]


def seconds_per_doc(record: Record) -> Estimate | None:
    if not (processes := _processes(record)):
        return None
    value, errors = _pooled(record, processes)
    return _around(value, _variance(errors), len(errors) - 1) if errors[1:] else Estimate(value)


def time_ratio(above: Record, below: Record, confidence: float = CONFIDENCE) -> Estimate | None:
    """The ratio of two points' times: paired by set if they took turns, else by Welch's method."""
    top, bottom = _processes(above), _processes(below)
    if not (top and bottom):
        return None
    shared = _shared_sets([top, bottom])
    if shared and above.time_definition != "mean":
        return _ratio_of_rounds(top, bottom, shared)
    (upper, upper_errors), (lower, lower_errors) = _pooled(above, top), _pooled(below, bottom)
    if min(len(top), len(bottom)) == 1:
        return Estimate(upper / lower)
    if not shared:
        return _welch(upper / lower, upper_errors, lower_errors, confidence)
    by_set = {one.set_id: error for one, error in zip(top, upper_errors, strict=True)}
    for one, error in zip(bottom, lower_errors, strict=True):
        by_set[one.set_id] = by_set.get(one.set_id, 0) - error
    return _around(upper / lower, _variance(list(by_set.values())), len(shared) - 1, confidence)


def paired_verdict(change: Estimate, percent: float) -> str:
    """Classify a paired time ratio as a regression, an improvement, the same, or unclear.

    A change must pass the threshold, and its interval must clear half of it. That half also covers
    the bias that all the forks of one interpreter share.
    """
    if change.low is None or change.high is None:
        return "unclear"
    bound = 1 + percent / 100
    if change.value > bound and change.low > math.sqrt(bound):
        return "regression"
    if change.value < 1 / bound and change.high < 1 / math.sqrt(bound):
        return "improvement"
    return "same" if change.high < bound and change.value >= 1 / bound else "unclear"


def paired_values(records: Sequence[Record]) -> list[list[float]] | None:
    """Seconds per document, [record][set], from the sets in which all the records were timed.

    None if they share too few sets.
    """
    found = [_processes(record) for record in records]
    by_set = [{one.set_id: one.seconds for one in processes} for processes in found]
    shared = _shared_sets(found)
    return [[seconds[name] for name in shared] for seconds in by_set] if shared else None


def seconds_per_call(record: Record) -> list[float]:
    """The usual time of each call of a pass: the geometric mean of the processes' medians."""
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
    value, errors = _geometric(values)
    return _around(value, _variance(errors), len(values) - 1)


def mean(values: Sequence[float]) -> Estimate:
    """The arithmetic mean, with Student's t interval."""
    centre, count = fmean(values), len(values)
    if count == 1:
        return Estimate(centre)
    reach = student(count - 1) * math.sqrt(variance(values) / count)
    return Estimate(centre, centre - reach, centre + reach)


def ratio(above: Sequence[float], below: Sequence[float]) -> Estimate:
    """The ratio of two geometric means, with Welch's interval on the logarithms."""
    (upper, upper_errors), (lower, lower_errors) = _geometric(above), _geometric(below)
    if min(len(above), len(below)) == 1:
        return Estimate(upper / lower)
    return _welch(upper / lower, upper_errors, lower_errors, CONFIDENCE)


def _processes(record: Record) -> list[_Process]:
    count, found = documents(record), []
    for timing in record.timings if record.status == "ok" and count else ():
        if samples := [math.fsum(sample) / count for sample in timing.samples_s]:
            if record.time_definition == "mean":
                seconds = fmean(samples) + timing.pause_correction_s / count
            else:
                seconds = _trimmed(samples) if timing.set_id else median(samples)
            found.append(_Process(timing.set_id, seconds, samples))
    return found


def _shared_sets(points: Sequence[Sequence[_Process]]) -> list[str | None]:
    """The sets in which all these points were timed, or none if those are too few to pair by."""
    names = [[process.set_id for process in processes] for processes in points]
    shared = [name for name in names[0] if name and all(name in others for others in names)]
    return list(shared) if len(shared) >= min(2, *map(len, points)) else []


def _pooled(record: Record, processes: Sequence[_Process]) -> tuple[float, list[float]]:
    """A point's time, and each process's part in its relative error."""
    seconds = [process.seconds for process in processes]
    if record.time_definition != "mean":
        return _geometric(seconds)
    # By samples, not by process: one that met a pause was timed for longer, to weigh it rightly.
    counts = np.array([len(process.samples) for process in processes])
    if len(counts) == 1:
        return seconds[0], [0.0]
    shares = counts / counts.sum()
    value = float(shares @ seconds)
    # A heavy process draws the mean towards itself, which would hide its error.
    leverage = np.sqrt((1 - 1 / len(shares)) / (1 - shares))
    return value, list((shares * leverage * (np.array(seconds) / value - 1)).tolist())


def _geometric(values: Sequence[float]) -> tuple[float, list[float]]:
    value = values[0] if len(values) == 1 else geometric_mean(values)
    return value, [math.log(one / value) / len(values) for one in values]


def _variance(errors: Sequence[float]) -> float:
    """The variance of an estimate's logarithm, from the independent parts of its error."""
    return math.fsum(error**2 for error in errors) * len(errors) / (len(errors) - 1)


def _welch(
    value: float, above: Sequence[float], below: Sequence[float], confidence: float
) -> Estimate:
    spread = _variance(above) + _variance(below)
    share = _variance(above) / spread if spread else 0.5
    freedom = 1 / (share**2 / (len(above) - 1) + (1 - share) ** 2 / (len(below) - 1))
    return _around(value, spread, freedom, confidence)


def _around(
    value: float, spread: float, freedom: float, confidence: float = CONFIDENCE
) -> Estimate:
    # Capped, since two processes that disagree give a reach that overflows.
    factor = math.exp(min(50, student(freedom, confidence) * math.sqrt(spread)))
    return Estimate(value, value / factor, value * factor)


def student(freedom: float, confidence: float = CONFIDENCE) -> float:
    """How many standard errors a two-sided interval reaches."""
    from scipy.special import stdtrit  # late, since workers need none of it

    return float(stdtrit(freedom, (1 + confidence) / 2))


def _trimmed(samples: Sequence[float]) -> float:
    """Format 1's time of a process: the geometric mean of its samples, without the extremes."""
    cut = max(len(samples) // 10, len(samples) > 2)
    return geometric_mean(sorted(samples)[cut : len(samples) - cut])


def _ratio_of_rounds(
    top: Sequence[_Process], bottom: Sequence[_Process], sets: Sequence[str | None]
) -> Estimate:
    """Format 1's ratio: in each set, the median of the rounds' ratios."""
    above, below = ({one.set_id: one for one in processes} for processes in (top, bottom))
    ratios = []
    for a, b in ((above[name], below[name]) for name in sets):
        if len(a.samples) == len(b.samples):
            rounds = zip(a.samples, b.samples, strict=True)
            ratios.append(math.exp(median(math.log(x / y) for x, y in rounds)))
        else:
            ratios.append(a.seconds / b.seconds)
    return estimate(ratios)
