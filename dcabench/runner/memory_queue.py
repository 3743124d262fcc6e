"""Runs the points' memory passes. They are not timed, so several run at once where that is safe."""

import os
import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace

import psutil

from dcabench.core.records import Memory
from dcabench.runner.failures import Failure, too_large
from dcabench.runner.limits import Limits, default_memory_limit
from dcabench.runner.live import LiveWorker
from dcabench.runner.measurement import Measurement
from dcabench.runner.memory_pass import memory_pass
from dcabench.runner.pool import Pool
from dcabench.runner.room import fit

_POLL_S = 0.005


class MemoryQueue:
    def __init__(self, pool: Pool, limits: Limits) -> None:
        self._pool, self._limits = pool, limits
        self._running: dict[Measurement, LiveWorker] = {}
        self._again: set[Measurement] = set()  # to be tried with no other worker alive

    def run(
        self, points: Sequence[Measurement], before: Callable[[Measurement], Failure | None]
    ) -> Generator[tuple[Measurement, Memory | Failure | None], None, None]:
        """Yield each point's memory, None if it is unmetered, or the failure that `before` gives.

        A method's points keep their order, and each is yielded before the next starts.
        """
        waiting = list(points)
        try:
            while waiting or self._running:
                if (one := self._finished()) is not None:
                    yield one, self._collect(one)
                elif (one := self._next(waiting)) is None:
                    time.sleep(_POLL_S)
                elif (failure := before(one)) and self._running:
                    self._again.add(one)  # the others may have left its check too little memory
                else:
                    waiting.remove(one)
                    if failure or one.record.unmetered:
                        yield one, failure
                    else:
                        self._start(one)
                        if not self._shares(one):
                            yield one, self._collect(one)
        finally:
            while self._running:
                self._running.popitem()[1].close()

    def _finished(self) -> Measurement | None:
        ended = (one for one, worker in self._running.items() if worker.has_outcome(self._limits))
        return next(ended, None)

    def _next(self, waiting: Sequence[Measurement]) -> Measurement | None:
        # Two workers of one method could clash over a port, a lock or a file.
        busy = {one.point.method for one in self._running}
        one = next((one for one in waiting if one.point.method not in busy), None)
        if one is None or not self._running:
            return one
        together = [*self._running, one]
        needs = [other.progress.needs for other in together if other.progress.needs]
        fits = (
            self._shares(one)
            and sum(other.point.threads for other in together) <= _processors()
            and not _short_of_memory()
            and fit([], needs, default_memory_limit() // len(together))
        )
        return one if fits else None

    def _shares(self, one: Measurement) -> bool:
        """Whether a point may run beside others, which must not cost it the user's limits."""
        limited = self._limits.seconds or one.job.memory_limit
        known = one.progress.needs is not None and one not in self._again
        return one.point.device == "cpu" and not limited and known

    def _start(self, one: Measurement) -> None:
        if not self._running and _short_of_memory():
            self._pool.close_alone()
        job = replace(one.job, slow=one.progress.slow)
        imports = one.series.imports(job.point.device)
        harness = [memory_pass.__module__, "memory_profiler", type(job.workload).__module__]
        worker = self._pool.alone(imports, harness).start(cuda=job.point.device != "cpu")
        self._running[one] = worker
        worker.send(memory_pass, (job, imports))

    def _collect(self, one: Measurement) -> Memory | Failure:
        memory: Memory | Failure = self._running[one].receive(self._limits)
        self._running.pop(one).close()
        limit = self._limits.memory_bytes
        if isinstance(memory, Memory) and limit and (memory.total_bytes or 0) > limit:
            return too_large(limit)  # with its other processes, which no watch sees
        return memory


def _processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _short_of_memory() -> bool:
    memory = psutil.virtual_memory()
    return bool(memory.available < memory.total / 2)
