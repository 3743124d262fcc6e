"""When to stop adding sets of workers: at a number, at a margin, or at a verdict.

A rule is given the unfinished points, and returns those to time again. Stopping as soon as an
interval looks narrow would favour those that are narrow by chance, so each rule guards against it.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import median

from dcabench.core.interfaces import Selection
from dcabench.core.records import Record
from dcabench.core.rivals import rivals, same_size
from dcabench.core.statistics import CONFIDENCE, paired_verdict, seconds_per_doc, time_ratio
from dcabench.measure.measurement import Measurement

Rule = Callable[[Sequence[Measurement]], list[Measurement]]

_MARGIN_TIME_S = 600  # without --max-time
# A margin needs this many sets, and must already have been reached without the last few.
_FEWEST_SETS, _CONFIRMING_SETS = 8, 2
# A verdict is sought only after so many sets. Each look has a 99% interval, so that the one at
# which it stops is right at least 95% of the time.
LOOKS, LOOK_CONFIDENCE = (5, 8, 12, 18, 27), 0.99
FEWEST_PAIRS = 3  # even if time has run out


def at_margin(processes: int, margin: float | None, max_time_s: float | None, start: float) -> Rule:
    """Time `processes` sets. Then, given a margin or a time, go on with the least certain sizes."""

    def rule(points: Sequence[Measurement]) -> list[Measurement]:
        left_s = start + (max_time_s or _MARGIN_TIME_S) - time.monotonic()
        sets = min((len(one.record.timings) for one in points), default=processes)
        if sets < processes:
            due = [one for one in points if len(one.record.timings) == sets]
            if sets < 2 or not max_time_s or _seconds(due) <= left_s:
                return due
        return _least_certain(points, margin, left_s) if margin or max_time_s else []

    return rule


def at_verdict(percent: float, max_time_s: float, pairs: int | None) -> Rule:
    """Time an old and a new point until it is clear whether the new is over `percent` slower.

    With `pairs`, time exactly that many sets. Running out of time counts as the next look.
    """

    spent_s = 0.0

    def rule(points: Sequence[Measurement]) -> list[Measurement]:
        nonlocal spent_s
        if len(points) < 2:
            return []
        old, new = (one.record for one in points)
        sets, spent_s = len(new.timings), spent_s + _seconds(points)
        if pairs:
            return list(points) if sets < pairs else []
        if sets >= LOOKS[-1] or (spent_s > max_time_s and sets >= FEWEST_PAIRS):
            return []
        change = time_ratio(new, old, LOOK_CONFIDENCE) if sets in LOOKS else None
        return [] if change and paired_verdict(change, percent) != "unclear" else list(points)

    return rule


def confidence(pairs: int | None) -> float:
    """That of the interval with which `at_verdict` stops."""
    return CONFIDENCE if pairs else LOOK_CONFIDENCE


def cautious_margin(contest: Sequence[Record]) -> float:
    """The margin of a ratio, or of a lone time, that a rule may rely on. In percent."""
    if min(len(record.timings) for record in contest) < _FEWEST_SETS:
        return math.inf
    earlier = [replace(one, timings=one.timings[:-_CONFIRMING_SETS]) for one in contest]
    return max(_margin(contest), _margin(earlier))


def margin_reached(records: Sequence[Record], margin: float | None) -> str:
    """Say in a sentence how narrow the intervals are, and whether they reach `margin`."""
    contests = _contests(records)
    widths = list(map(_margin, contests))
    if not widths or math.isinf(max(widths)):
        return "There was no time, or no finished point, to give every ratio an interval."
    what = "ratios" if any(len(contest) > 1 for contest in contests) else "times"
    said = f"the 95% intervals of {len(widths)} {what} reach ±{max(widths):.1f}% at most"
    said += f", and ±{median(widths):.1f}% at the median"
    if margin is None:
        return f"Margin: {said}."
    if wide := sum(width > margin for width in widths):
        return f"Margin of {margin:g}% missed by {wide}: {said}. A longer --max-time narrows them."
    return f"Margin of {margin:g}% reached: {said}."


def _least_certain(
    points: Sequence[Measurement], margin: float | None, left_s: float
) -> list[Measurement]:
    """Choose the sizes with a ratio wider than `margin` or, without one, than the median size's.

    A size is timed whole, or drift would enter the ratios of points that had different sets.
    """
    by_point = {one.point: one for one in points}
    sizes: dict[Selection, dict[Measurement, None]] = defaultdict(dict)
    widths: dict[Selection, float] = defaultdict(float)
    for contest in _contests([one.complete_record() for one in points]):
        members = [by_point[record.point] for record in contest]
        size = members[0].job.selection
        sizes[size] |= dict.fromkeys(members)
        widths[size] = max(widths[size], cautious_margin(contest))
    widths = {size: width for size, width in widths.items() if _seconds([*sizes[size]]) <= left_s}
    chosen: list[Measurement] = []
    for size in sorted(widths, key=widths.__getitem__, reverse=True):
        wide = widths[size] > margin if margin else widths[size] >= median(widths.values())
        if wide and _seconds([*chosen, *sizes[size]]) <= left_s:
            chosen += sizes[size]
    return [one for one in points if one in chosen]


def _contests(records: Sequence[Record]) -> list[Sequence[Record]]:
    """Every pair whose ratio is printed, and each point that has no other at its size."""
    return [*rivals(records), *(peers for peers in same_size(records) if len(peers) == 1)]


def _margin(contest: Sequence[Record]) -> float:
    found = time_ratio(contest[0], contest[1]) if contest[1:] else seconds_per_doc(contest[0])
    return found.margin if found else math.inf


def _seconds(points: Sequence[Measurement]) -> float:
    """The seconds that these points' latest workers took."""
    return sum(one.needs.seconds for one in points if one.needs)
