"""What doubling a size does to a cost, read from the measured points and not from a fit."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from dcabench.analysis.findings.scaling import real_size
from dcabench.analysis.quantities import operations
from dcabench.core.records import Record
from dcabench.core.statistics import Estimate, process_values, time_ratio

Ratio = Callable[[Record, Record], Estimate | None]


class Rise(NamedTuple):
    start: float
    end: float
    factor: Estimate


def timed(records: Sequence[Record], axis: str) -> dict[float, Record]:
    """By rising mean size. Caps above every mention's count repeat a size; the last one stands."""
    found = {size: r for r in records if process_values(r) and (size := real_size(r, axis))}
    return dict(sorted(found.items()))


def operations_ratio(above: Record, below: Record) -> Estimate | None:
    top, bottom = operations(above), operations(below)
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
