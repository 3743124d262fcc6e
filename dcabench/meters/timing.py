"""Wall time of each call, within one process."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dcabench.core.records import Timing


@dataclass(frozen=True, slots=True, kw_only=True)
class Effort:
    """How long one process measures."""

    warmup_s: float
    sample_s: float  # passes are looped until a sample lasts this long
    samples: int  # at most; one is always taken
    budget_s: float  # no sample starts after this


NORMAL = Effort(warmup_s=0.05, sample_s=0.04, samples=3, budget_s=0.12)
QUICK = Effort(warmup_s=0.02, sample_s=0.02, samples=1, budget_s=0)
_LONG_CALL_S = 2


def measure_time(
    calls: Sequence[Callable[[], object]],
    largest: int,
    effort: Effort,
    synchronize: Callable[[], None],
    load_s: float,
    clock: Callable[[], float] = time.perf_counter,
) -> Timing:
    """Warm up, calibrate, then time passes over `calls`, of which `largest` is the costliest."""

    def timed(call: Callable[[], object]) -> float:
        synchronize()
        start = clock()
        call()
        synchronize()
        return clock() - start

    warmup_s = timed(calls[largest])
    if warmup_s < _LONG_CALL_S:  # the allocator only reuses large blocks after it has freed one
        warmup_s += timed(calls[largest])
    loops, deadline = 1, warmup_s + effort.warmup_s
    while warmup_s < deadline:
        pass_s = 0.0
        for call in calls:
            pass_s += timed(call)
            if warmup_s + pass_s >= deadline:
                break
        else:
            loops = math.ceil(effort.sample_s / max(pass_s, 1e-7))
        warmup_s += max(pass_s, 1e-7)

    samples: list[list[float]] = []
    start = clock()
    while not samples or (len(samples) < effort.samples and clock() - start < effort.budget_s):
        # Whole passes: repeating one call would find its vectors in the processor's cache.
        totals = [0.0] * len(calls)
        for _ in range(loops):
            for place, call in enumerate(calls):
                totals[place] += timed(call)
        samples.append([total / loops for total in totals])
    return Timing(load_s=load_s, warmup_s=warmup_s, loops=loops, samples_s=samples)
