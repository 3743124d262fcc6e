"""Peak memory by counting allocations.

Resident memory, which sweeps report, moves in steps of 128 KiB: too coarse to see a tenth of a
tuned backend's peak. Counts repeat to the byte.
"""

import gc
import tracemalloc
from collections.abc import Callable
from itertools import accumulate


def allocated_peak(call: Callable[[], object]) -> int:
    """The peak of torch's tensors plus that of Python's allocators, which NumPy and Numba use."""
    from torch.autograd.profiler import profile

    gc.collect()  # also empties Python's free lists, whose reuse would not be counted
    with profile(profile_memory=True, use_kineto=True) as profiler:
        tracemalloc.start()
        try:
            call()
            _, traced = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    events = [event for event in profiler.kineto_results.events() if event.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return traced + int(max(accumulate((event.nbytes() for event in events), initial=0)))
