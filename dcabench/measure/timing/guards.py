"""Detects methods whose costs would read unfairly low.

They use extra threads, cache documents, or leave the work to a process that is not metered. Other
programs can only slow a method down, so each guard looks for what noise cannot cause.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from statistics import median, median_low
from typing import NamedTuple

import numpy as np

from dcabench.core.errors import UsageError
from dcabench.core.interfaces import Selection
from dcabench.core.records import Notice, NoticeKind, Point
from dcabench.measure.plan.job import Calls, Job, LoadedPoint
from dcabench.meters.device import matrix_rate, synchronizer
from dcabench.meters.timing import running_clock, waited_s
from dcabench.meters.tree import ProcessTree, process_status, read_stat

_SPARE_THREADS = 0.2
_SPARE_FOR_PIPES = 0.3  # two processes that take turns overlap a little
_LONG_ENOUGH_S, _BEYOND_DOUBT_S = 0.3, 5
_LEAST_WORK = 0.25  # of a call's time; below this, its work is evidently done elsewhere

_WARM_DOCUMENTS, _TRIALS, _SHARE = 8, 16, 0.75
_CACHE_SCREEN_RATIO, _CACHE_CONFIRM_RATIO = 2, 3  # times faster on a document that it has seen
_LEAST_GAIN_S = 2e-4
_FLUSH_BYTES = 32 << 20
# Generous costs of first touching memory, which is no work that a method could remember.
_MINOR_FAULT_S, _MAJOR_FAULT_S, _FILE_BYTE_S = 5e-6, 5e-3, 1e-9


class Usage(NamedTuple):
    wall_s: float
    own_s: float  # processor time of this process,
    cpu_s: float  # and of its whole tree
    delay_s: float = 0  # in which any of them was ready, and had no processor


class Others:
    """Adds up the processor time and the delays of the other processes that work for a method."""

    def __init__(self, tree: ProcessTree) -> None:
        self._tree, self.cpu_s, self._delay_s = tree, 0.0, 0.0
        self._latest = self._read()

    @contextmanager
    def counting(self) -> Iterator[None]:
        self._latest = self._read()
        yield
        self.catch_up()

    def catch_up(self) -> None:
        before, self._latest = self._latest, self._read()
        self.cpu_s += max(0, self._latest[0] - before[0])
        self._delay_s += max(0, self._latest[1] - before[1])

    def usage(self, wall_s: float, own_s: float, delay_s: float = 0) -> Usage:
        """The usage of the whole tree, given that of this process."""
        return Usage(wall_s, own_s, own_s + self.cpu_s, delay_s + self._delay_s)

    def _read(self) -> tuple[float, float]:
        return self._tree.others_cpu_s(), sum(map(waited_s, self._tree.others()))


def mostly_waits(usage: Usage) -> Notice | None:
    """Say so if the method's calls were mostly spent waiting for something that is not metered."""
    if usage.cpu_s + usage.delay_s >= _LEAST_WORK * usage.wall_s:
        return None
    return Notice(
        NoticeKind.MOSTLY_WAITS,
        "on something that is not metered, so total memory is unknown; self.pids can name it",
    )


def extra_threads(loaded: LoadedPoint, calls: Calls | None, usage: Usage) -> Notice | None:
    """Say so if the method used more processor time than `--threads` allows.

    A short first look is confirmed by a second, if there are `calls` that may be made again.
    """
    threads = loaded.job.point.threads
    given = threads + loaded.job.on_gpu  # the driver has threads of its own
    if not exceeds(usage, given) or (not calls and usage.wall_s < _LONG_ENOUGH_S):
        return None
    if calls and usage.wall_s < _BEYOND_DOUBT_S:
        with (others := Others(loaded.tree)).counting():
            start, used = time.perf_counter(), time.process_time()
            while time.perf_counter() < start + _LONG_ENOUGH_S:
                calls[loaded.largest]()
            own = time.perf_counter() - start, time.process_time() - used
        if not exceeds(usage := others.usage(*own), given):
            return None
    busy = f"it kept {usage.cpu_s / usage.wall_s:.1f} processors busy, with --threads {threads}"
    return Notice(NoticeKind.EXTRA_THREADS, busy)


def exceeds(usage: Usage, threads: int) -> bool:
    allowed = threads + _SPARE_THREADS
    most = max(usage.own_s, usage.cpu_s - _SPARE_FOR_PIPES * usage.wall_s)
    return most > allowed * usage.wall_s


def may_remember(repeats: list[tuple[float, float]]) -> bool:
    """Whether repeated calls were so much faster that the method may be caching documents.

    `repeats` has each call's first and later seconds. The very first call also pays one-off costs,
    so it counts only if there is no other.
    """
    pairs = repeats[1:] or repeats
    faster = sum(first > _CACHE_SCREEN_RATIO * later + _LEAST_GAIN_S for first, later in pairs)
    return 2 * faster >= len(pairs) > 0


def remembers_documents(job: Job) -> Notice | None:
    """Say so if the method caches documents.

    After a warm-up on other documents, each of several is timed twice in a row.
    """
    blank = replace(job.blank, point=replace(job.point, batch_size=1))
    loaded = LoadedPoint(replace(job, blank=blank, selection=_alike_documents(job)))
    calls, timed = loaded.load(), _cold_timer(loaded)
    warm = max(1, min(_WARM_DOCUMENTS, len(calls) // 3))
    for call in calls[:warm]:
        call()
    trials = calls[warm:]
    if len(trials) < 4:
        return None
    gains, misses = [], 0
    for call in trials:
        (first, first_paging), (second, second_paging) = timed(call), timed(call)
        if (
            first - max(0, first_paging - second_paging)
            > _CACHE_CONFIRM_RATIO * second + _LEAST_GAIN_S
        ):
            gains.append((first, second))
        elif (misses := misses + 1) > (1 - _SHARE) * len(trials):
            return None
    new, seen = (1e3 * median(times) for times in zip(*gains, strict=True))
    times = f"a new one took {new:.3g} ms, and the same again {seen:.2g} ms"
    return Notice(NoticeKind.REMEMBERS_DOCUMENTS, times)


def _alike_documents(job: Job) -> Selection:
    """Select enough documents of one length, so that compiling for each shape does not count."""
    workload = job.unpack()[1]
    wanted = replace(job.selection, documents=_WARM_DOCUMENTS + _TRIALS)
    length = median_low(one.mentions for one in workload.load(job.selection).documents)
    while length:
        with suppress(UsageError):
            selection = replace(wanted, mentions=length)
            if length == 1 or len(workload.load(selection).documents) == wanted.documents:
                return selection
        length //= 2
    return wanted


def _cold_timer(loaded: LoadedPoint) -> Callable[[Callable[[], object]], tuple[float, float]]:
    """Make a timer that gives a call's seconds on cold CPU caches, and the part paging may take."""
    synchronize, filler = synchronizer(loaded.job.point.device), np.ones(_FLUSH_BYTES // 8)

    def timed(call: Callable[[], object]) -> tuple[float, float]:
        paging = _paging_s(loaded.tree)
        filler.sum()
        start = running_clock()
        call()
        synchronize()
        return running_clock() - start, _paging_s(loaded.tree) - paging

    return timed


def _paging_s(tree: ProcessTree) -> float:
    seconds = 0.0
    for pid in [os.getpid(), *tree.others()]:
        if stat := read_stat(pid):
            seconds += stat.minor_faults * _MINOR_FAULT_S + stat.major_faults * _MAJOR_FAULT_S
            seconds += process_status(pid).get("RssFile", 0) * _FILE_BYTE_S
    return seconds


def matrix_rate_at(point: Point) -> float:
    """The speed on matrix products that a method's own is held against."""
    return matrix_rate(point.device, point.threads)
