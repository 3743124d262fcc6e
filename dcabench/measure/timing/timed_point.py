"""What a live timing worker holds, and the requests that it answers, in their order."""

import math
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import NamedTuple

import psutil

from dcabench.core import stages
from dcabench.core.interfaces import REFERENCE
from dcabench.core.records import Energy, Notice, NoticeKind, Record
from dcabench.measure.answers import AnswerLog, Judgement
from dcabench.measure.plan.job import Job, LoadedPoint, run_all
from dcabench.measure.timing import guards
from dcabench.measure.timing.sampler import OTHER_STAGE, Pauses, Sampler, Samples
from dcabench.measure.timing.schedule import Effort
from dcabench.measure.workers.failures import raised
from dcabench.measure.workers.limits import Needs, own_needs
from dcabench.meters.device import synchronizer
from dcabench.meters.timing import Stopwatch, running_clock
from dcabench.meters.tree import Load, with_load

_STAGES_S = 5  # of a slower pass, only some calls are split into stages
_LAPS_ARE_FREE_S = 0.01  # a call this long is split into stages while it is timed
_REST_S = 0.5  # thread pools spin for up to 0.2 s before they sleep


@dataclass(frozen=True, slots=True, kw_only=True)
class Ready:
    """What a worker reports after its first pass."""

    costs_s: list[float]
    long: bool  # that pass was its only sample
    load: Load  # on the machine, during it
    single_threaded: bool  # so its waits for a processor are other programs' doing
    has_background_activity: bool  # its other processes, which are not suspended, never rest
    mostly_waits: bool
    needs: Needs | None  # None where an earlier worker's still hold; finding them takes time


class Turn(NamedTuple):
    processor: int | None  # that it ran on
    wall_s: float
    cpu_s: float  # of all its processes


@dataclass(frozen=True, slots=True, kw_only=True)
class Findings:
    """What a worker reports after its turns."""

    samples: Samples
    record: Record  # the job's blank one, with what this worker adds besides its times
    may_remember: bool
    slow: bool


class TimedPoint:
    def __init__(self, request: tuple[Job, Effort, list[int]]) -> None:
        """The request ends with the processors to stay on, if any."""
        job, self._effort, processors = request
        if processors:
            os.sched_setaffinity(0, processors)
        self._padding = bytearray(int.from_bytes(os.urandom(2)))  # or all forks lay out alike
        start, self._job = running_clock(), job
        self._loaded = LoadedPoint(job)
        self._calls, self._synchronize = self._loaded.load(), synchronizer(job.point.device)
        self._synchronize()
        self._load_s = running_clock() - start
        self._answers, self._profiled = AnswerLog(), False
        self._energy: Energy | None = None
        self._helped = False  # by other processes
        self._others = guards.Others(self._loaded.tree)
        keep = self._answers.keep if job.point.phase == "infer" else lambda *_: None
        self._sampler = Sampler(self._calls, Stopwatch(self._synchronize), self._effort, keep)

    def first_pass(self, request: tuple[list[float] | None, bool, int]) -> Ready:
        """The request has an earlier worker's costs, `brief`, and the other workers on the GPU."""
        known_s, brief, companions = request
        sampler, tree, point = self._sampler, self._loaded.tree, self._job.point
        self._profiled = self._effort.profiled and known_s is None

        def run() -> None:
            if self._effort.once:
                self._split_stages_if_free(math.inf)
                sampler.whole_pass()
                return
            seconds = sampler.first_call(self._loaded.largest)
            self._split_stages_if_free(seconds)
            if seconds < self._effort.slow_call_s:
                sampler.first_pass(self._loaded.largest, known_s, brief=brief)
                return
            if self._profiled:  # its one timed pass must serve for the energy too
                self._energy = self._measure_energy(sampler.whole_pass, companions)
            if not (self._energy and self._energy.passes):
                sampler.whole_pass()

        with self._others.counting():
            load = with_load(run, tree.cpu_s)[1]
        sampler.settle()
        self._split_stages_if_free(sum(sampler.costs_s) / len(self._calls))
        self._helped = bool(self._others.cpu_s or tree.others())
        restless = not tree.comes_to_rest(_REST_S)
        waits = not self._job.on_gpu and guards.mostly_waits(self._others.usage(*sampler.usage()))
        if not sampler.long:
            self._others = guards.Others(tree)
        self._loaded.check_source()  # only now, for the imports inside functions
        elsewhere = self._helped or self._loaded.unmetered or self._job.on_gpu
        needs = None
        if known_s is None or self._job.on_gpu:
            needs = own_needs(tree.others(), point.device, bool(self._loaded.unmetered))
        return Ready(
            costs_s=sampler.costs_s,
            long=sampler.long,
            load=load,
            single_threaded=point.threads == 1 and not elsewhere,
            has_background_activity=restless,
            mostly_waits=bool(waits),
            needs=needs,
        )

    def turn(self, request: tuple[int, int, int | None]) -> Turn:
        """Time one part of a pass.

        The request is the part, the number of parts, and the processor of the previous turn.
        """
        part, parts, processor = request
        tree, used = self._loaded.tree, time.process_time() + self._others.cpu_s
        start = time.perf_counter()
        if moves := tree.visible and not self._effort.pinned:
            _move_to(processor)
        if self._helped:  # looking at other processes is slow
            with self._others.counting():
                self._sampler.turn(part, parts)
        else:
            self._sampler.turn(part, parts)
        wall_s = time.perf_counter() - start
        processor = psutil.Process().cpu_num() if moves else None
        if self._helped:
            tree.comes_to_rest(_REST_S)
        return Turn(processor, wall_s, time.process_time() + self._others.cpu_s - used)

    def pauses(self, less_delays: bool) -> Pauses:
        return self._sampler.pauses(less_delays=less_delays)

    def findings(self, request: tuple[bool, int]) -> Findings:
        """The request has `less_delays`, and the number of other workers on the GPU."""
        less_delays, companions = request
        loaded, sampler = self._loaded, self._sampler
        if not self._helped:
            self._others.catch_up()  # with any that it started later
        samples = sampler.samples(self._load_s, less_delays=less_delays)
        usage = self._others.usage(*sampler.usage())
        repeatable = None if self._effort.once else self._calls
        timing, notices = samples.timing, [guards.extra_threads(loaded, repeatable, usage)]
        if loaded.tree.visible and not loaded.unmetered:
            pass_s = fmean(map(sum, timing.samples_s))
            others_s = (usage.cpu_s - usage.own_s) / usage.wall_s * pass_s
            timing = replace(timing, cpu_s=(timing.cpu_s or 0) + others_s)
            notices.append(None if self._job.on_gpu else guards.mostly_waits(usage))
        else:
            timing = replace(timing, cpu_s=None)
        if self._profiled and not self._energy:
            self._energy = self._measure_energy(partial(run_all, self._calls), companions)
        record = replace(
            self._job.blank,
            calls=loaded.sizes,
            once=self._effort.once,
            energy=self._energy,
            stage_shares=self._stage_shares(),
            implementation=loaded.implementation,
            unmetered=loaded.unmetered,
            notices=list(filter(None, notices)),
        )
        infers = self._job.point.phase == "infer"
        return Findings(
            samples=replace(samples, timing=timing),
            record=record,
            may_remember=infers and guards.may_remember(sampler.repeats()),
            slow=sampler.slow,
        )

    def judge(self, earlier: Judgement | None) -> Judgement:
        """Judge the timed answers. A point's first worker also checks against the reference."""
        loaded, sampler = self._loaded, self._sampler
        found = self._answers.judge(loaded, sampler.first_calls(), sampler.timed_passes(), earlier)
        del self._calls, self._sampler, sampler  # the check loads a backend of its own
        if earlier is None and not self._effort.once:
            loaded.method.check_backend(loaded.model, loaded.data, loaded.runtime)
        return found

    def count_flops(self, _: None) -> float | Notice | None:
        """Count the operations per document, which are the same for every backend."""
        loaded = self._loaded
        try:
            flops = loaded.method.flops(loaded.model, loaded.data)
        except Exception as error:  # it may have run another backend, so the point stands
            return Notice(NoticeKind.NO_OPERATION_COUNT, raised(error).detail)
        return None if flops is None else flops / len(loaded.data.documents)

    def _measure_energy(self, run_pass: Callable[[], object], companions: int) -> Energy:
        from dcabench.meters.energy import measure_energy

        if self._loaded.unmetered:
            return Energy(missing={"cpu": "unsupported: the method's work is done elsewhere"})
        if self._effort.once:
            return Energy(missing={"cpu": "it takes further passes, which --once forbids"})
        job = self._job
        return measure_energy(run_pass, job.point.device, quick=job.quick, companions=companions)

    @property
    def _has_stages(self) -> bool:
        point = self._job.point
        # Stage timers record only the calling thread, and a batch may be spread over others.
        spread = point.backend != REFERENCE and min(point.threads, point.batch_size) > 1
        # On a GPU they take a pass of their own.
        possible = not self._effort.once if self._job.on_gpu else not spread
        return self._profiled and point.phase == "infer" and possible

    def _split_stages_if_free(self, call_s: float) -> None:
        # On a GPU each stage must wait for the device, which only a slow call does not notice.
        free = call_s >= (self._effort.slow_call_s if self._job.on_gpu else _LAPS_ARE_FREE_S)
        free |= self._sampler.slow
        self._sampler.stage_timer = self._synchronize if free and self._has_stages else None

    def _stage_shares(self) -> dict[str, float]:
        if not self._has_stages:
            return {}
        if (seconds := self._sampler.stage_seconds()) is None:
            step = max(1, math.ceil(sum(self._sampler.costs_s) / _STAGES_S))
            with stages.recording(self._synchronize) as seconds:
                for call in self._calls[::step]:
                    call()
                    stages.lap(OTHER_STAGE)
        if set(seconds) == {OTHER_STAGE}:
            return {}
        seconds[OTHER_STAGE] = seconds.pop(OTHER_STAGE)  # last
        return {stage: one / sum(seconds.values()) for stage, one in seconds.items()}


def _move_to(processor: int | None) -> None:
    """Move this process to the processor of the previous turn, without pinning it there.

    Processors differ in speed from moment to moment, and pinning would hide extra threads.
    """
    if processor is not None and processor in (allowed := os.sched_getaffinity(0)):
        with suppress(OSError):
            os.sched_setaffinity(0, {processor})
            os.sched_setaffinity(0, allowed)
