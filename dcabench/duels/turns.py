"""Times a duel's two workers on the same processors, making each call by turns."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing

import numpy as np
import psutil

from dcabench.duels.contender import Contender
from dcabench.duels.inside import Entry
from dcabench.duels.side import Side
from dcabench.duels.stopping import PassTimes, pass_times

_MOST_PADDING = 64 * 1024
_WATCH_S = 0.05


def idlest_processors(count: int) -> list[int]:
    """The `count` least busy processors, or an empty list where a process cannot be pinned."""
    if not hasattr(os, "sched_getaffinity"):
        return []
    busy = dict(enumerate(psutil.cpu_percent(_WATCH_S, percpu=True)))
    return sorted(os.sched_getaffinity(0), key=lambda number: busy.get(number, 0))[:count]


def time_pair(
    sides: Sequence[tuple[Side, Entry]],
    calls: int,
    processors: list[int],
    seconds: float,
    random: np.random.Generator,
) -> PassTimes:
    """Start a worker of each side, and have them take turns for at least two passes."""
    with ExitStack() as stack:
        workers = {}
        for at in random.permutation(2).tolist():
            side, entry = sides[at]
            workers[at] = stack.enter_context(closing(side.start(entry)))
            side.load(workers[at], entry, processors, int(random.integers(_MOST_PADDING)))
        blocks: list[np.ndarray] = []  # each [order, call, side, clock]
        deadline = time.monotonic() + seconds
        while not blocks or time.monotonic() < deadline:
            block, firsts = np.empty((2, calls, 2, 2)), random.integers(2, size=calls).tolist()
            for order in (0, 1):  # the second pass mirrors the first
                for place, first in enumerate(firsts):
                    for at in (first ^ order, first ^ order ^ 1):
                        side = sides[at][0]
                        taken = workers[at].call(Contender.time, place, side.limits)
                        block[order, place, at] = side.expect(taken)
            blocks.append(block)
        alone = all(
            side.expect(workers[at].call(Contender.works_alone, None))
            for at, (side, _) in enumerate(sides)
        )
    return pass_times(np.array(blocks)[..., int(alone)])  # one clock for both
