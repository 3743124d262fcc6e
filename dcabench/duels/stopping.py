"""Turns the times of paired calls into a verdict, and decides when a duel has timed enough.

Calls within a process share its luck, such as its memory layout, so each pair of processes counts
once. The pairs are looked at five times at most, each time with a 99% interval. Whenever the duel
stops, its interval is therefore right at least 95% of the time.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from dcabench.core.statistics import Estimate

LOOKS = (5, 8, 12, 18, 27)  # pairs of processes
FEWEST = 3  # even if time has run out


class PassTimes(NamedTuple):
    """The seconds of one pass, in one pair of processes."""

    old: float
    new: float


def pass_times(seconds: NDArray[np.float64]) -> PassTimes:
    """Estimate each side's time for a pass from [blocks, 2 orders, calls, 2 sides] seconds.

    Going second helps, as the document is then in the cache, so the orders are averaged first.
    Medians over the blocks then drop interruptions, and each call counts by its own time.
    """
    logs = np.log(np.maximum(seconds, 1e-9)).mean(axis=1)  # [blocks, calls, 2]
    level = np.median(logs.mean(axis=2), axis=0)  # [calls]
    change = np.median(logs[..., 1] - logs[..., 0], axis=0)  # [calls]
    return PassTimes(*(float(np.exp(level + half * change).sum()) for half in (-0.5, 0.5)))


def paired_ratio(pairs: Sequence[PassTimes], looks: int) -> Estimate:
    """The ratio of new time to old, with an interval corrected for `looks` interim looks.

    It is a trimmed mean with Tukey and McLaughlin's interval, so one disturbed pair hides nothing.
    """
    logs = np.sort([math.log(pair.new / pair.old) for pair in pairs])
    count, cut = len(logs), len(logs) // 8
    kept = logs[cut : count - cut]
    centre = float(kept.mean())
    if count == 1:
        return Estimate(math.exp(centre))
    squares = count * float(logs.clip(kept[0], kept[-1]).var())
    error = math.sqrt(squares / (len(kept) * (len(kept) - 1)))
    reach = float(stdtrit(len(kept) - 1, 1 - 0.025 / looks)) * error
    # Capped, since two pairs that disagree give a reach that overflows.
    return Estimate(*(math.exp(min(centre + side * reach, 50)) for side in (0, -1, 1)))


def verdict(change: Estimate, percent: float) -> str:
    """Classify a time ratio as a regression, an improvement, the same, or unclear.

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


def is_settled(pairs: Sequence[PassTimes], percent: float, *, out_of_time: bool) -> bool:
    """Whether a duel may stop timing a point. Running out of time counts as the next look."""
    if len(pairs) >= LOOKS[-1] or (out_of_time and len(pairs) >= FEWEST):
        return True
    return len(pairs) in LOOKS and verdict(paired_ratio(pairs, len(LOOKS)), percent) != "unclear"
