"""The time of one call, and the part of it that is shown to be the machine's doing."""

import os
import resource
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class CallTime(NamedTuple):
    wall_s: float
    cpu_s: float  # of this process, with all its threads
    delay_s: float  # the part of `wall_s` in which it could have run, and had no processor


class Stopwatch:
    """Times calls in the thread that made it."""

    def __init__(self, synchronize: Callable[[], None]) -> None:
        self._synchronize = synchronize
        self._schedule: int | None = None
        # Some sandboxes imitate the file, with zeros.
        with suppress(OSError):
            if Path("/proc/thread-self/schedstat").read_bytes().split()[2] != b"0":
                self._schedule = os.open("/proc/thread-self/schedstat", os.O_RDONLY)

    def time(self, call: Callable[[], object]) -> tuple[object, CallTime]:
        synchronize, clock = self._synchronize, time.perf_counter
        synchronize()
        sleeps, waited = self._scheduling()
        used, start = time.process_time(), clock()
        result = call()
        synchronize()
        wall, used = clock() - start, time.process_time() - used
        delay = 0.0
        if wall > used and self._schedule is not None:
            sleeps_now, waited_now = self._scheduling()
            # A call that never slept was ready all along, also while a hypervisor ran others.
            delay = wall - used if sleeps_now == sleeps else min(wall - used, waited_now - waited)
        return result, CallTime(wall, used, delay)

    def _scheduling(self) -> tuple[int, float]:
        """How often this thread has gone to sleep, and its seconds in the queue for a processor."""
        if self._schedule is None:
            return 0, 0.0
        sleeps = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
        return sleeps, int(os.pread(self._schedule, 128, 0).split()[1]) / 1e9


def waited_s(process: int | str = "thread-self") -> float:
    """The seconds that this thread, or a process's first, has waited for a processor so far."""
    with suppress(OSError):
        return int(Path(f"/proc/{process}/schedstat").read_bytes().split()[1]) / 1e9
    return 0.0


def running_clock() -> float:
    """Read a clock that stops while this thread waits for a processor that others hold."""
    while True:
        waited, now = waited_s(), time.perf_counter()
        if waited == waited_s():
            return now - waited
