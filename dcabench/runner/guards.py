"""Detects methods whose times are unfairly low: they use extra threads or cache documents.

Other programs can only slow a method down, so each guard looks for what noise cannot cause, and
measures again before it warns. A warning is its kind, a colon, and the particulars.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import median, median_low

import numpy as np

from dcabench.core.errors import UsageError
from dcabench.core.interfaces import Selection
from dcabench.meters.device import is_cuda, synchronizer
from dcabench.meters.timing import Usage, UsageMeter
from dcabench.meters.tree import ProcessTree, process_status, read_stat
from dcabench.runner.subject import Calls, Job, Subject

_SPARE_THREADS = 0.2
_SPARE_FOR_PIPES = 0.3  # two processes that take turns overlap a little
_LONG_ENOUGH_S, _BEYOND_DOUBT_S = 0.3, 5

_WARM_DOCUMENTS, _TRIALS, _SHARE = 8, 16, 0.75
_SUSPECT, _GUILTY = 2, 3  # times faster on a document that it has seen
_LEAST_GAIN_S = 2e-4
_FLUSH_BYTES = 32 << 20
# Generous costs of first touching memory, which is no work that a method could remember.
_MINOR_FAULT_S, _MAJOR_FAULT_S, _FILE_BYTE_S = 5e-6, 5e-3, 1e-9


def extra_threads(subject: Subject, calls: Calls, usage: Usage) -> str | None:
    """Return a warning if the method used more processor time than `--threads` allows."""
    point = subject.job.point
    given = point.threads + is_cuda(point.device)  # the driver has threads of its own
    if not exceeds(usage, given):
        return None
    if usage.wall_s < _BEYOND_DOUBT_S:
        meter, deadline = UsageMeter(subject.tree), time.perf_counter() + _LONG_ENOUGH_S
        while time.perf_counter() < deadline:
            calls[subject.largest]()
        if not exceeds(usage := meter.read(), given):
            return None
    busy = usage.cpu_s / usage.wall_s
    return f"extra threads: it kept {busy:.1f} processors busy, with --threads {point.threads}"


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
    faster = sum(first > _SUSPECT * later + _LEAST_GAIN_S for first, later in pairs)
    return 2 * faster >= len(pairs)


def remembering_pass(job: Job) -> str | None:
    """Return a warning if the method caches documents.

    After a warm-up on other documents, each of several is timed twice in a row.
    """
    point = replace(job.point, batch_size=1)
    subject = Subject(replace(job, point=point, selection=_alike_documents(job)))
    calls, timed = subject.load(), _cold_timer(subject)
    warm = max(1, min(_WARM_DOCUMENTS, len(calls) // 3))
    for call in calls[:warm]:
        call()
    trials = calls[warm:]
    if len(trials) < 4:
        return None
    gains, misses = [], 0
    for call in trials:
        (first, first_paging), (second, second_paging) = timed(call), timed(call)
        if first - max(0, first_paging - second_paging) > _GUILTY * second + _LEAST_GAIN_S:
            gains.append((first, second))
        elif (misses := misses + 1) > (1 - _SHARE) * len(trials):
            return None
    new, seen = (1e3 * median(times) for times in zip(*gains, strict=True))
    return f"remembers documents: a new one took {new:.3g} ms, and the same again {seen:.2g} ms"


def _alike_documents(job: Job) -> Selection:
    """Select enough documents of one length, so that compiling for each shape does not count."""
    wanted = replace(job.selection, documents=_WARM_DOCUMENTS + _TRIALS)
    length = median_low(one.mentions for one in job.workload.load(job.selection).documents)
    while length:
        with suppress(UsageError):
            selection = replace(wanted, mentions=length)
            if length == 1 or len(job.workload.load(selection).documents) == wanted.documents:
                return selection
        length //= 2
    return wanted


def _cold_timer(subject: Subject) -> Callable[[Callable[[], object]], tuple[float, float]]:
    """Make a timer that gives a call's seconds on cold CPU caches, and the part paging may take."""
    synchronize, filler = synchronizer(subject.job.point.device), np.ones(_FLUSH_BYTES // 8)

    def timed(call: Callable[[], object]) -> tuple[float, float]:
        paging = _paging_s(subject.tree)
        filler.sum()
        start = _running_clock()
        call()
        synchronize()
        return _running_clock() - start, _paging_s(subject.tree) - paging

    return timed


def _running_clock() -> float:
    """Read a clock that stops while this thread waits for a processor that others hold."""
    while True:
        waited, now = _waited_s(), time.perf_counter()
        if waited == _waited_s():
            return now - waited


def _waited_s() -> float:
    with suppress(OSError):
        return int(Path("/proc/thread-self/schedstat").read_bytes().split()[1]) / 1e9
    return 0.0


def _paging_s(tree: ProcessTree) -> float:
    seconds = 0.0
    for pid in [os.getpid(), *tree.others()]:
        if stat := read_stat(pid):
            seconds += stat.minor_faults * _MINOR_FAULT_S + stat.major_faults * _MAJOR_FAULT_S
            seconds += process_status(pid).get("RssFile", 0) * _FILE_BYTE_S
    return seconds
