"""What each worker of a point under load holds, and the requests that it answers, in order.

The first worker leads: it makes a whole pass before the load, meters all the workers, and judges
all their answers.
"""

import math
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dcabench.core.counters import CountLog
from dcabench.core.records import NoticeKind, Record
from dcabench.measure.answers import AnswerLog, Judgement
from dcabench.measure.load.arrivals import ANSWERED, PLACE, STARTED, Queue
from dcabench.measure.memory import own_bytes
from dcabench.measure.plan.job import Job, LoadedPoint
from dcabench.measure.timing import guards
from dcabench.measure.workers.server import import_alone
from dcabench.meters.clock import Clock
from dcabench.meters.device import synchronizer
from dcabench.meters.memory import map_parents_pages
from dcabench.meters.timing import Stopwatch, waited_s
from dcabench.meters.tree import process_status, reset_peak
from dcabench.meters.tree_memory import TreeMemory

_WARM_UP_S = 2  # at most, for the workers that do not lead


@dataclass(frozen=True, slots=True, kw_only=True)
class Ready:
    """What a worker reports once it is warm."""

    record: Record  # the job's blank one, with what the worker adds
    longest_call_s: float
    pids: list[int]  # its own, and those that its method names
    # To add to its resident memory: the processes that live for one call, less the harness.
    correction_bytes: int


class Served(NamedTuple):
    answers: AnswerLog
    numbers: list[int]  # of the arrivals that they belong to
    counts: dict[str, float]  # each counter's sum


class ServingWorker:
    def __init__(self, request: tuple[Job, int]) -> None:
        """The request ends with the worker's number, from 0."""
        job, number = request
        self._leads = number == 0
        imported = import_alone(job.imports).imported
        if self._leads:
            map_parents_pages()
        before = self._counted_bytes()
        self._loaded = loaded = LoadedPoint(job)
        loaded.runtime = replace(loaded.runtime, worker=number)
        # The harness is its libraries and the documents, as in `memory_pass`.
        harness = self._counted_bytes() - (imported if self._leads else before)
        harness -= loaded.weights_bytes
        _ = loaded.model
        before = self._counted_bytes()
        _ = loaded.batches
        harness += self._counted_bytes() - before

        self._meter = TreeMemory(loaded.tree)
        with self._meter.watch() as starting:  # sampling would disturb the load itself
            synchronize = synchronizer(job.point.device)
            self._calls = [partial(_to_completion, call, synchronize) for call in loaded.load()]
            for pid in loaded.tree.named:  # its past is not this point's
                with suppress(OSError):
                    reset_peak(Path(f"/proc/{pid}"))
            self._calls[loaded.largest]()
        self._correction_bytes = max(0, starting.peak_bytes - self._meter.peak()) - harness
        self._first_pass, self._first_s = AnswerLog(), list[float]()
        self._served: Served
        self._queue: Queue
        self._metered = False

    def warm_up(self, _: None) -> Ready:
        loaded, stopwatch, times = self._loaded, Stopwatch(lambda: None), []
        deadline = math.inf if self._leads else time.perf_counter() + _WARM_UP_S
        with (others := guards.Others(loaded.tree)).counting():
            for place, call in enumerate(self._calls):
                answers, taken = stopwatch.time(call)
                self._first_pass.keep(place, answers)
                times.append(taken)
                if time.perf_counter() > deadline:
                    break
        self._first_s = [taken.wall_s for taken in times]
        usage, notices = others.usage(*np.sum(times, axis=0).tolist()), []
        if self._leads:
            notices.append(guards.extra_threads(loaded, self._calls, usage))
            if loaded.tree.visible and not (loaded.unmetered or loaded.job.on_gpu):
                notices.append(guards.mostly_waits(usage))
        record = replace(
            loaded.job.blank,
            calls=loaded.sizes,
            implementation=loaded.implementation,
            unmetered=loaded.unmetered,
            notices=list(filter(None, notices)),
        )
        self._metered = loaded.tree.visible and not loaded.unmetered
        self._metered &= all(one.kind is not NoticeKind.MOSTLY_WAITS for one in record.notices)
        return Ready(
            record=record,
            longest_call_s=max(self._first_s),
            pids=[os.getpid(), *loaded.tree.named],
            correction_bytes=self._correction_bytes,
        )

    def join(self, request: tuple[Path, list[int]]) -> None:
        """The request has the queue's file, and the processes of all the workers."""
        self._queue, self._loaded.tree.named = Queue(request[0]), request[1]

    def cpu_s(self, _: None) -> float:
        """The processor time of all the workers so far."""
        return self._loaded.tree.cpu_s()

    def serve(self, start: float) -> float:
        """Answer arrivals until none is left, and return the seconds spent without a processor."""
        answers, counts, waited = AnswerLog(), CountLog(), waited_s()
        with counts.recording(0):
            numbers = self._queue.serve(self._calls, answers.keep, start, Clock())
        self._served = Served(answers, numbers, counts.sums([0]))
        return waited_s() - waited

    def peak_bytes(self, _: None) -> int | None:
        """The resident memory of all the workers at their peaks, with shared pages counted once."""
        return self._meter.peak() - self._queue.taken.nbytes if self._metered else None

    def served(self, _: None) -> Served:
        return self._served

    def may_remember(self, _: None) -> bool:
        log, least = self._queue.taken, np.full(len(self._calls), np.inf)
        np.minimum.at(least, log[:, PLACE].astype(int), log[:, ANSWERED] - log[:, STARTED])
        pairs = zip(self._first_s, least.tolist(), strict=True)
        return guards.may_remember([(first, later) for first, later in pairs if later < math.inf])

    def judge(self, served: Sequence[Served]) -> Judgement:
        """Judge every worker's answers against the first pass, and check against the reference."""
        loaded, answers, documents = self._loaded, self._first_pass, len(self._calls)
        numbers = np.array([number for one in served for number in one.numbers])
        for one in served:
            answers.extend(one.answers)
        # [passes, documents]. The first pass fills the gaps of one that an overload cut short.
        passes = np.tile(np.arange(documents), (math.ceil(len(numbers) / documents), 1))
        places = self._queue.taken[numbers, PLACE].astype(int)
        passes[numbers // documents, places] = documents + np.arange(len(numbers))
        found = answers.judge(loaded, range(documents), passes.tolist(), None)
        del self._calls  # the check loads a backend of its own
        loaded.method.check_backend(loaded.model, loaded.data, loaded.runtime)
        return found

    def _counted_bytes(self) -> int:
        """This worker's memory, without the files that the leader already accounts for."""
        resident = own_bytes()
        return resident if self._leads else _anonymous_bytes()


def _anonymous_bytes() -> int:
    return process_status(os.getpid(), "smaps_rollup").get("Anonymous", 0)


def _to_completion(call: Callable[[], object], synchronize: Callable[[], None]) -> object:
    answers = call()
    synchronize()
    return answers
