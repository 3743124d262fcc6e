"""A loaded method in a live worker, which makes one timed call whenever it is asked to."""

import os
import resource
import time
from contextlib import suppress

from dcabench.meters.device import synchronizer
from dcabench.runner.subject import Job, Subject

_WARM_UP_S = 0.25


class Contender:
    def __init__(self, job: Job, processors: list[int], padding: int) -> None:
        if processors:
            os.sched_setaffinity(0, processors)
        self._padding = bytearray(padding)  # or every fork would lay out its heap alike
        self._subject = subject = Subject(job)
        self._calls, self._synchronize = subject.load(), synchronizer(job.point.device)
        self._schedule: int | None = None
        with suppress(OSError):
            self._schedule = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
        self.time(subject.largest)
        deadline = time.perf_counter() + _WARM_UP_S
        for place in range(len(self._calls)):
            if time.perf_counter() < deadline:
                self.time(place)

    def time(self, place: int) -> tuple[float, float]:
        """The call's seconds, with and without its waits for a processor that others held."""
        call, synchronize = self._calls[place], self._synchronize
        synchronize()
        waited, used = self._waited_s(), _used_s()
        start = time.perf_counter()
        call()
        synchronize()
        wall = time.perf_counter() - start
        used, waited = _used_s() - used, self._waited_s() - waited
        # It may have waited for its own threads, whose work must count.
        return wall, min(wall, max(wall - waited, used))

    def works_alone(self, _: None) -> bool:
        """Whether the method is one CPU thread, so that its waits are other programs' doing."""
        subject, point = self._subject, self._subject.job.point
        helped = subject.unmetered or subject.tree.others()
        return (point.threads, point.device) == (1, "cpu") and not helped

    def _waited_s(self) -> float:
        if self._schedule is None:
            return 0.0
        return int(os.pread(self._schedule, 128, 0).split()[1]) / 1e9


def _used_s() -> float:
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + ended.ru_utime + ended.ru_stime
