"""What a live timing worker holds, and the requests that it answers."""

import copy
import math
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import psutil

from dcabench.core import stages
from dcabench.core.interfaces import REFERENCE
from dcabench.core.records import Energy, Timing
from dcabench.meters.device import synchronizer
from dcabench.meters.timing import Effort, Sampler, Timer
from dcabench.meters.tree import Load, with_load
from dcabench.runner import guards, passes
from dcabench.runner.failures import Failure
from dcabench.runner.room import Needs, own_needs
from dcabench.runner.subject import Calls, Job, Subject, run_all

_OTHER = "other"
_STAGES_S = 5  # of a slower pass, only some calls are split into stages
_REST_S = 0.5  # thread pools spin for up to 0.2 s before they sleep


@dataclass(frozen=True, slots=True, kw_only=True)
class Visit:
    job: Job
    effort: Effort
    costs_s: list[float] | None  # None for a point's first worker, which also does other work
    companions: int  # other workers on its GPU


@dataclass(frozen=True, slots=True, kw_only=True)
class Ready:
    """What a worker reports after its first pass."""

    costs_s: list[float]
    long: bool  # that pass was its only sample
    restless: bool  # its other processes, which are not suspended, work between calls
    needs: Needs


@dataclass(frozen=True, slots=True, kw_only=True)
class Findings:
    timing: Timing
    loads: list[Load]
    calls_s: list[float]
    may_remember: bool
    extra_threads: str | None
    slow: bool
    fields: dict[str, Any] = field(default_factory=dict)  # of the point's Record
    judgement: dict[str, Any] | Failure | None = None  # likewise, if its answers were judged


class TimedPoint:
    def __init__(self, visit: Visit) -> None:
        start, self._visit, self._job = time.perf_counter(), visit, visit.job
        self._subject = subject = Subject(visit.job)
        self._calls, self._synchronize = subject.load(), synchronizer(visit.job.point.device)
        self._synchronize()
        self._load_s = time.perf_counter() - start
        self._first = visit.costs_s is None
        self._fields: dict[str, Any] = {}
        self._loads: list[Load] = []
        self._latest: object = None
        self._answers: dict[int, Any] = {}  # by call
        self._timed = list(self._calls)
        timer = Timer(self._timed, self._synchronize, subject.tree)
        self._sampler = Sampler(timer, subject.largest, visit.effort)

    def first_pass(self, _: None) -> Ready:
        sampler, tree = self._sampler, self._subject.tree
        run = partial(sampler.first_pass, self._visit.costs_s)
        if self._first:
            run = partial(run, self._observe)
            if passes.needs_judging(self._job):
                self._timed[:] = [partial(self._answer, call) for call in self._calls]
                run = partial(run, self._keep)
        load = with_load(run, tree.cpu_s)[1]
        self._timed[:], self._latest = self._calls, None
        if sampler.long:
            self._loads.append(load)
        else:
            self._answers.clear()
        if not sampler.slow:
            self._fields.clear()
        return Ready(
            costs_s=sampler.costs_s,
            long=sampler.long,
            restless=not tree.comes_to_rest(_REST_S),
            needs=own_needs(tree, self._job.point.device, bool(self._subject.unmetered)),
        )

    def turn(self, request: tuple[int, int, int | None]) -> int | None:
        """Time one part of a pass, and return the processor that it ran on.

        `request` is the part, the number of parts, and the processor of the previous turn.
        """
        part, parts, processor = request
        tree = self._subject.tree
        _move_to(processor)
        self._loads.append(with_load(partial(self._sampler.turn, part, parts), tree.cpu_s)[1])
        processor = psutil.Process().cpu_num() if tree.visible else None
        tree.comes_to_rest(_REST_S)
        return processor

    def findings(self, companions: int) -> Findings:
        """Collect the results. A point's first worker now also measures energy and stages."""
        subject, fields, timed = self._subject, self._fields, self._sampler.timed(self._load_s)
        extra_threads = guards.extra_threads(subject, self._calls, timed.usage)
        if self._first:
            if not self._sampler.slow:
                fields["energy"] = self._energy(partial(run_all, self._calls), companions)
                step = math.ceil(sum(timed.timing.samples_s[0]) / _STAGES_S)
                if self._has_stages:
                    self._record_stages(self._calls[:: max(1, step)])
            fields["calls"] = subject.sizes
            fields |= {"implementation": subject.implementation, "unmetered": subject.unmetered}
        metered = subject.tree.visible and not subject.unmetered
        return Findings(
            timing=timed.timing if metered else replace(timed.timing, cpu_s=None),
            loads=self._loads,
            calls_s=timed.calls_s,
            may_remember=self._job.point.phase == "infer" and guards.may_remember(timed.repeats),
            extra_threads=extra_threads,
            slow=self._sampler.slow,
            fields=fields,
        )

    def judge(self, _: None) -> dict[str, Any] | None:
        """Check and score the first pass's answers. None if that needs a pass of its own."""
        batches = [self._answers.get(place) for place in range(len(self._calls))]
        for batch, size in zip(batches, self._subject.sizes, strict=True):
            if not isinstance(batch, list) or len(batch) != size.documents:
                return None
        answers = [answer for batch in batches for answer in batch or ()]
        return passes.judge_answers(self._subject, answers)

    def _answer(self, call: Callable[[], object]) -> None:
        self._latest = call()

    def _keep(self, place: int) -> None:
        with suppress(Exception):  # a copy, since a backend may reuse its buffers
            self._answers[place] = copy.deepcopy(self._latest)

    def _observe(self, run_pass: Callable[[], None]) -> None:
        """Take the energy and the stages of a slow point from its timed pass."""
        made = []

        def run() -> None:
            made.append(True)
            if self._has_stages:
                self._record_stages([run_pass])
            else:
                run_pass()

        self._fields["energy"] = self._energy(run, self._visit.companions)
        if not made:  # there is no sensor
            run()

    def _energy(self, run_pass: Callable[[], object], companions: int) -> Energy:
        from dcabench.meters.energy import measure_energy

        if self._subject.unmetered:
            return Energy(missing={"cpu": "unsupported: the method's work is done elsewhere"})
        job = self._job
        return measure_energy(run_pass, job.point.device, quick=job.quick, companions=companions)

    @property
    def _has_stages(self) -> bool:
        point = self._job.point
        # The documents may go to other threads, whose laps nobody hears.
        spread = point.backend != REFERENCE and min(point.threads, point.batch_size) > 1
        return point.phase == "infer" and not (point.device == "cpu" and spread)

    def _record_stages(self, calls: Calls) -> None:
        with stages.recording(self._synchronize) as seconds:
            for call in calls:
                call()
                stages.lap(_OTHER)
        if set(seconds) != {_OTHER}:
            seconds[_OTHER] = seconds.pop(_OTHER)  # last
            total = sum(seconds.values())
            self._fields["stage_shares"] = {stage: one / total for stage, one in seconds.items()}


def _move_to(processor: int | None) -> None:
    """Move this process to the processor of the previous turn, without pinning it there.

    Processors differ in speed from moment to moment, and pinning would hide extra threads.
    """
    if processor is not None and processor in (allowed := os.sched_getaffinity(0)):
        with suppress(OSError):
            os.sched_setaffinity(0, {processor})
            os.sched_setaffinity(0, allowed)
