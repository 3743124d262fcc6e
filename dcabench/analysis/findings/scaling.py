"""How time, memory and operations grow with size: by a fit, and by what a doubling does."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dcabench.analysis.findings.growth import Growth, fit_growth
from dcabench.analysis.formatting import MIB, SeriesKey, mean_size, ordered_series
from dcabench.analysis.metrics import (
    OPERATIONS,
    PEAK,
    TIME,
    TIME_WITHOUT_FEATURES,
    Metric,
    share_without_features,
)
from dcabench.analysis.setups import AXES, Curve, Setup
from dcabench.core.records import Record
from dcabench.core.statistics import (
    Estimate,
    documents,
    paired_values,
    process_values,
    seconds_per_call,
    time_ratio,
)

RESOLVED_BYTES = MIB  # from here on, the meter's resolution is a small part of a peak

Ratio = Callable[[Record, Record], Estimate | None]


@dataclass(frozen=True, slots=True)
class Scaling:
    curve: Curve
    metric: Metric
    sizes: list[float]  # those that were fitted, rising
    growth: Growth
    paired: bool = False  # its sizes were timed in the same sets

    @property
    def span(self) -> str:
        ends = dict.fromkeys(self.sizes[:1] + self.sizes[-1:])
        words = " to ".join(map(mean_size, ends))
        return f"{words} (by document)" if len(self.curve.records) == 1 else words


def real_size(record: Record, axis: str) -> float:
    """The mean of what was run. On real data the point's own number is only a cap."""
    mentions = sum(call.mentions for call in record.calls)
    if axis == "mentions":
        return mentions / max(documents(record), 1)
    return sum(call.candidates for call in record.calls) / max(mentions, 1)


def _time_without_features(record: Record) -> list[float]:
    rest = share_without_features(record)
    return [seconds * rest for seconds in process_values(record) if rest > 0]


def _memory(record: Record) -> list[float]:
    peak = PEAK.value(record)
    return [peak] if peak and peak >= RESOLVED_BYTES else []


def _operations(record: Record) -> list[float]:
    return [count] if (count := OPERATIONS.value(record)) else []


_READERS: dict[Metric, Callable[[Record], list[float]]] = {
    TIME: process_values,
    TIME_WITHOUT_FEATURES: _time_without_features,
    PEAK: _memory,
    OPERATIONS: _operations,
}


def scalings(setup: Setup) -> Iterator[Scaling]:
    for series in ordered_series(record.point for record in setup.ranked):
        for axis in AXES:
            for curve in setup.curves(axis, series):
                for metric, read in _READERS.items():
                    yield from _along(curve, metric, read)
        if not setup.sweeps("mentions"):
            yield from _by_document(setup, series)


def _along(
    curve: Curve, metric: Metric, read: Callable[[Record], list[float]]
) -> Iterator[Scaling]:
    # Caps above every mention's count repeat a size; the last one stands.
    records = {size: r for r in curve.records if read(r) and (size := real_size(r, curve.axis))}
    if not records:
        return
    costs = {size: read(record) for size, record in records.items()}
    speeds = {size: record.matrix_flops_per_s or 0.0 for size, record in records.items()}
    timed = metric in (TIME, TIME_WITHOUT_FEATURES)
    if paired := paired_values(list(records.values())) if timed else None:
        for (size, record), values in zip(records.items(), paired, strict=True):
            share = 1 if metric is TIME else share_without_features(record)
            costs[size] = [share * seconds for seconds in values]
        growth = fit_growth(costs, paired=True)
    else:
        growth = fit_growth(costs, speeds if timed and all(speeds.values()) else None)
    yield Scaling(curve, metric, sorted(costs), growth, bool(paired))


def _by_document(setup: Setup, series: SeriesKey) -> Iterator[Scaling]:
    """Growth in mentions from the documents' own lengths, at the most candidates."""
    timed = [r for r in setup.of(series) if r.point.batch_size == 1 and process_values(r)]
    if not timed:
        return
    record = timed[-1]
    costs: dict[float, list[float]] = defaultdict(list)
    for call, seconds in zip(record.calls, seconds_per_call(record), strict=True):
        if call.mentions and seconds > 0:
            costs[call.mentions].append(seconds)
    if len(costs) > 1:
        curve = Curve(setup, series, "mentions", record.point.candidates, [record])
        yield Scaling(curve, TIME, sorted(costs), fit_growth(costs))


class Rise(NamedTuple):
    start: float
    end: float
    factor: Estimate


def timed(records: Sequence[Record], axis: str) -> dict[float, Record]:
    """By rising mean size. Caps above every mention's count repeat a size; the last one stands."""
    found = {size: r for r in records if process_values(r) and (size := real_size(r, axis))}
    return dict(sorted(found.items()))


def operations_ratio(above: Record, below: Record) -> Estimate | None:
    top, bottom = OPERATIONS.value(above), OPERATIONS.value(below)
    return Estimate(*[top / bottom] * 3) if top and bottom else None


def doubling(points: Mapping[float, Record], ratio: Ratio = time_ratio) -> Rise | None:
    """The mean factor of a doubling, over the last two, where fixed overhead matters least."""
    if len(points) < 2:
        return None
    *smaller, end = points
    start = _nearest(smaller, end / 4)
    whole = ratio(points[end], points[start])
    # Sizes that hardly differ would blow up the noise.
    if whole is None or end < 1.1 * start:
        return None
    return Rise(start, end, _power(whole, 1 / math.log2(end / start)))


def against_exponential(points: Mapping[float, Record]) -> tuple[Rise, Estimate] | None:
    """The rise in time over the last doubling, and the least that an exponential would give.

    The logarithm of overhead + factor * e ** (rate * size) is convex, so it keeps at least the
    slope that it had over the doubling before.
    """
    if len(points) < 3:
        return None
    *smaller, end = points
    middle = _nearest(smaller[1:], end / 2)
    start = _nearest([size for size in smaller if size < middle], middle / 2)
    before, last = (
        time_ratio(points[middle], points[start]),
        time_ratio(points[end], points[middle]),
    )
    if before is None or last is None or end - middle > 10 * (middle - start):
        return None
    return Rise(middle, end, last), _power(before, (end - middle) / (middle - start))


def _nearest(sizes: Sequence[float], wanted: float) -> float:
    return min(sizes, key=lambda size: abs(math.log(size / wanted)))


def _power(estimate: Estimate, power: float) -> Estimate:
    if estimate.low is None or estimate.high is None:
        return Estimate(estimate.value**power)
    return Estimate(estimate.value**power, estimate.low**power, estimate.high**power)
