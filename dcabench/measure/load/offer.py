"""Offers one point its load: starts its workers, watches their queue, and fills its record."""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from dcabench.core.records import Notice, NoticeKind, Serving
from dcabench.measure.load import arrivals
from dcabench.measure.load.arrivals import ANSWERED, STARTED, Duration, Log, Queue
from dcabench.measure.load.worker import Ready, ServingWorker
from dcabench.measure.measurement import Measurement
from dcabench.measure.pool import Pool
from dcabench.measure.workers.failures import Failure, WorkerFailedError, expect, too_slow
from dcabench.measure.workers.limits import Limits
from dcabench.measure.workers.processes import Worker
from dcabench.meters.tree import with_load

Result = TypeVar("Result")

_POLL_S = 0.1
_LEAD_S = 0.1  # for every worker to hear when the schedule starts
# Without --timeout a call hangs once it takes this long, and this many times the warm-up's longest.
_HANG_S, _HANG_FACTOR = 90, 10
_LAST_WORDS_S = 5
# The generator is late if it adds this long, and this share, to the mean or the 99th percentile.
_LATE_S, _LATE_SHARE = 0.001, 0.1
_STARVED_SHARE = 0.25  # of the time in calls
_IN_MEMORY = Path("/dev/shm")  # a write to a disk's page can stall


def offer(pool: Pool, point: Measurement, duration: Duration) -> Failure | None:
    """Measure a point under load, with no other worker alive. An overload is a failure."""
    with ExitStack() as stack:
        try:
            return _Offer(pool, point, stack).run(duration)
        except WorkerFailedError as error:
            return error.failure


class _Offer:
    def __init__(self, pool: Pool, point: Measurement, stack: ExitStack) -> None:
        assert point.point.rate
        assert point.point.workers
        self._pool, self._point, self._stack = pool, point, stack
        self._rate, self._count = point.point.rate, point.point.workers
        self._workers: list[Worker] = []

    def run(self, duration: Duration) -> Failure | None:
        point = self._point
        # The leader starts alone, for the guards, and so that the others find its service running.
        ready = [*self._start(1), *self._start(self._count - 1)]
        point.record, documents = ready[0].record, len(ready[0].record.calls)
        count = duration.arrivals(self._rate, documents)
        planned = arrivals.schedule(self._rate, count, documents, point.job.selection.seed)
        queue = self._share(planned, [pid for one in ready for pid in one.pids])

        hang_s = max(_HANG_S, _HANG_FACTOR * ready[0].longest_call_s)
        starved_s, load = with_load(
            lambda: self._serve(queue, hang_s),
            lambda: time.process_time() + self._ask_leader(ServingWorker.cpu_s, None),
        )
        peak, log = self._ask_leader(ServingWorker.peak_bytes, None), queue.taken
        point.may_remember = self._ask_leader(ServingWorker.may_remember, None)
        served = self._ask(self._workers, ServingWorker.served, None)
        judgement = self._ask_leader(ServingWorker.judge, served)

        overloaded = len(log) < count or arrivals.is_overloaded(log, self._count)
        latencies = arrivals.latencies_s(log)
        serving = Serving(
            answered=len(log),
            docs_per_s=arrivals.throughput(log, overloaded=overloaded),
            mean_latency_s=None if overloaded else float(latencies.mean()),
            total_bytes=peak and peak + sum(one.correction_bytes for one in ready),
            counts_per_doc={
                name: sum(one.counts.get(name, 0) for one in served) / len(log)
                for name in dict.fromkeys(name for one in served for name in one.counts)
            },
        )
        point.record = replace(point.record, serving=serving)
        point.loads.append(load)
        if said := ", and ".join(shortages(log, starved_s)):
            point.add_notices(Notice(NoticeKind.SHORT_OF_PROCESSORS, said))
        if overloaded:  # its latencies would only tell how long it ran
            point.record = point.complete_record()
            ceiling = float(f"{serving.docs_per_s:.3g}")
            detail = f"it answered {ceiling:g} of {self._rate:g} documents a second"
            return Failure("overloaded", detail)
        point.calls_s, point.judgements = latencies.tolist(), [judgement]
        return None

    def _start(self, count: int) -> list[Ready]:
        job, first = self._point.job, len(self._workers)
        for number in range(first, first + count):
            # From the server that imports only this method, whose memory is then the method's.
            worker = self._pool.memory_server(job).fork(cuda=job.on_gpu)
            self._workers.append(self._stack.enter_context(closing(worker)))
            worker.begin_hold(ServingWorker, (job, number))
        for worker in self._workers[first:]:
            expect(worker.receive(self._pool.limits))
        return self._ask(self._workers[first:], ServingWorker.warm_up, None, self._pool.limits)

    def _share(self, planned: Log, pids: list[int]) -> Queue:
        """Have every worker map the queue. Its file then goes, so that no kill can leave it."""
        with tempfile.NamedTemporaryFile(dir=_IN_MEMORY if _IN_MEMORY.is_dir() else None) as file:
            queue = Queue.create(Path(file.name), planned)
            self._ask(self._workers, ServingWorker.join, (Path(file.name), pids))
        return queue

    def _serve(self, queue: Queue, hang_s: float) -> float:
        """Run the schedule, and return the seconds that workers waited for a processor."""
        start, limits = time.perf_counter() + _LEAD_S, self._pool.limits
        serving, starved_s = list(self._workers), 0.0
        for worker in serving:
            worker.begin_call(ServingWorker.serve, start)
        while serving:
            time.sleep(_POLL_S)
            for worker in [one for one in serving if one.has_outcome(limits)]:
                serving.remove(worker)
                if isinstance(outcome := worker.receive(limits), Failure):
                    queue.close()
                    raise WorkerFailedError(self._cause(outcome, serving))
                starved_s += outcome
            now = time.perf_counter() - start
            if queue.longest_call_s(now) > (limits.seconds or hang_s):
                hung = Failure("error", f"a document got no answer within {hang_s:.0f} s")
                raise WorkerFailedError(too_slow(limits.seconds) if limits.seconds else hung)
            if queue.is_swamped(now, self._rate, self._count):
                queue.close()
        return starved_s

    def _cause(self, failure: Failure, serving: Sequence[Worker]) -> Failure:
        """Prefer the leader's error: it owns a shared service, and knows how that ended."""
        if (leader := self._workers[0]) in serving:
            outcome = leader.receive(Limits(seconds=_LAST_WORDS_S))
            if isinstance(outcome, Failure) and outcome.status == "error":
                return outcome
        return failure

    def _ask(
        self,
        workers: Sequence[Worker],
        request: Callable[[ServingWorker, Any], Result],
        argument: object,
        limits: Limits | None = None,
    ) -> list[Result]:
        """Ask workers at once. None is suspended afterwards: its children may serve the others."""
        for worker in workers:
            worker.begin_call(request, argument)
        return [expect(worker.receive(limits or self._pool.lenient_limits)) for worker in workers]

    def _ask_leader(
        self, request: Callable[[ServingWorker, Any], Result], argument: object
    ) -> Result:
        return self._ask(self._workers[:1], request, argument)[0]


def shortages(log: Log, starved_s: float) -> Iterator[str]:
    """Say where a lack of processors, and not the method, may have made the latencies."""
    late, whole = (
        np.array([seconds.mean(), np.percentile(seconds, 99)])
        for seconds in (arrivals.lateness_s(log), arrivals.latencies_s(log))
    )
    if (late > np.maximum(_LATE_S, _LATE_SHARE * whole)).any():
        mean, p99 = 1e3 * late
        yield f"the generator handed documents over {mean:.2g} ms late ({p99:.3g} ms at p99)"
    calls_s = (log[:, ANSWERED] - log[:, STARTED]).sum()
    if starved_s > max(_STARVED_SHARE * calls_s, _LATE_SHARE * _LATE_S * len(log)):
        share = starved_s / (calls_s + arrivals.lateness_s(log).sum())
        yield f"the workers, which generate the load too, waited for one {share:.0%} of the time"
