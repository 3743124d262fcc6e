"""How much of the processors other programs take while this process works."""

import os
import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import psutil

Result = TypeVar("Result")


class Load(NamedTuple):
    """Other programs' and all available seconds, summed over the processors that we may use."""

    others_s: float
    capacity_s: float


def with_load(
    work: Callable[[], Result], own_s: Callable[[], float] = time.process_time
) -> tuple[Result, Load]:
    """Run `work`, and measure the load meanwhile. `own_s` reads our own processor time."""
    before, own = _processor_times(), own_s()
    result = work()
    after, own = _processor_times(), own_s() - own
    return result, Load(after[0] - before[0] - own, after[1] - before[1])


def _processor_times() -> tuple[float, float]:
    """Busy and total seconds. What a hypervisor took for other guests counts as busy."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    busy = idle = 0.0
    for number, times in enumerate(psutil.cpu_times(percpu=True)):
        if allowed is None or number in allowed:
            busy += sum(getattr(times, kind, 0) for kind in ("user", "nice", "system", "steal"))
            idle += sum(getattr(times, kind, 0) for kind in ("idle", "iowait"))
    return busy, busy + idle
