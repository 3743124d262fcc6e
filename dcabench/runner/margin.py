"""`--margin` and `--max-time`: which points to time again, and when a ratio is known well enough.

Stopping as soon as an interval looks narrow would favour those that are narrow by chance. So a
ratio needs several sets, and must already have been narrow enough without its last two.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import median

from dcabench.core.interfaces import REFERENCE
from dcabench.core.records import Point, Record
from dcabench.core.statistics import (
    Estimate,
    estimate,
    paired_values,
    process_values,
    seconds_per_doc,
    time_ratio,
)

_FEWEST_SETS, _CONFIRMING_SETS = 8, 2


def next_set(
    records: Sequence[Record], margin: float | None, seconds: Mapping[Point, float], left_s: float
) -> set[Point]:
    """Choose the points to time again within `left_s`, the least certain ratios first.

    A ratio qualifies if it is wider than `margin` or, without one, at least as wide as the median.
    """
    doubts = [(doubt(_values(pair)), [one.point for one in pair]) for pair in _contests(records)]
    chosen: set[Point] = set()
    affordable = [
        (width, points)
        for width, points in doubts
        if sum(map(seconds.__getitem__, points)) <= left_s
    ]
    if not affordable:
        return chosen
    least = median(width for width, _ in affordable)
    for width, points in sorted(affordable, key=lambda pair: -pair[0]):
        cost = sum(seconds[point] for point in points if point not in chosen)
        if (width > margin if margin else width >= least) and cost <= left_s:
            chosen.update(points)
            left_s -= cost
    return chosen


def doubt(values: Sequence[float]) -> float:
    """A cautious margin, in percent, for a ratio that has one of these values for each set."""
    if len(values) < _FEWEST_SETS:
        return math.inf
    return max(_reach(estimate(values)), _reach(estimate(values[:-_CONFIRMING_SETS])))


def reached(records: Sequence[Record], margin: float | None) -> str:
    """Say in a sentence how narrow the intervals are, and whether they reach `margin`."""
    contests = list(_contests(records))
    widths = [_reach(time_ratio(*c) if len(c) > 1 else seconds_per_doc(c[0])) for c in contests]
    if not widths or math.isinf(max(widths)):
        return "There was no time, or no finished point, to give every ratio an interval."
    what = "ratios" if any(len(one) > 1 for one in contests) else "times"
    said = f"the 95% intervals of {len(widths)} {what} reach ±{max(widths):.1f}% at most"
    said += f", and ±{median(widths):.1f}% at the median"
    if margin is None:
        return f"Margin: {said}."
    if wide := sum(width > margin for width in widths):
        return f"Margin of {margin:g}% missed by {wide}: {said}. A longer --max-time narrows them."
    return f"Margin of {margin:g}% reached: {said}."


def _contests(records: Sequence[Record]) -> Iterator[tuple[Record, ...]]:
    """Pair each point with its reference and with the first method. A lone point stands alone."""
    sizes = defaultdict(list)
    for record in filter(process_values, records):
        sizes[record.point.mentions, record.point.candidates].append(record)
    for size in sizes.values():
        if len(size) == 1:
            yield (size[0],)
        by_point, first = {record.point: record for record in size}, size[0].point
        leaders = {
            one.point.backend: one
            for one in size
            if (one.point.method, one.point.variant) == (first.method, first.variant)
        }
        for record in size:
            point = record.point
            leader = leaders.get(point.backend) or [*leaders.values()][-1]
            for rival in (leader, by_point.get(replace(point, backend=REFERENCE))):
                if rival is not None and rival is not record:
                    yield record, rival


def _values(contest: Sequence[Record]) -> list[float]:
    if len(contest) == 1:
        return process_values(contest[0])
    return [a / b for a, b in zip(*paired_values(contest) or (), strict=True)]


def _reach(found: Estimate | None) -> float:
    return 100 * (found.high / found.value - 1) if found and found.high else math.inf
