"""Measures points' memory, each in a worker that has imported no other method.

These passes are not timed, so several run at once where that is safe.
"""

import gc
import itertools
import os
import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from dcabench.core.records import Memory
from dcabench.measure.plan.job import Calls, Job, LoadedPoint, run_all
from dcabench.measure.workers.failures import Failure, too_large
from dcabench.measure.workers.limits import (
    default_memory_limit,
    fit,
    processors,
    short_of_memory,
)
from dcabench.measure.workers.server import import_alone
from dcabench.meters.memory import (
    Sample,
    isolate_allocator,
    map_parents_pages,
    measure_memory,
    release_free_memory,
    trace_call,
)
from dcabench.meters.tree import process_status
from dcabench.meters.tree_memory import TreeMemory

if TYPE_CHECKING:
    from dcabench.measure.measurement import Measurement
    from dcabench.measure.pool import Pool
    from dcabench.measure.workers.processes import Worker

_POLL_S = 0.005
_START_S = 10  # for a process that `load` started and did not wait for
# Memory has grown if it rises by more than this in each of these further spells of calls.
_LEAST_GROWTH_BYTES, _SPELLS_S = 16 * 1024, (0.03, 0.25, 0.25)
_MOST_SPELL_DOCUMENTS = 200
# On new documents, libraries also keep a little for each new shape of their arrays.
_LEAST_GROWTH_ON_NEW_BYTES = 32 * 1024  # a document
_MOST_MAPPED_BYTES = 4 << 20  # a pass may fault in this much of libraries without being repeated


class MemoryQueue:
    def __init__(self, pool: "Pool") -> None:
        self._pool = pool
        self._running: dict[Measurement, Worker | None] = {}  # None while its server starts

    def run(
        self, points: Sequence["Measurement"], before: Callable[["Measurement"], Failure | None]
    ) -> Generator[tuple["Measurement", Failure | None], None, None]:
        """Yield each point once it has its memory, or has failed. `before` may skip one.

        A series' points keep their order, and each is yielded before the next starts.
        """
        waiting = list(points)
        try:
            while waiting or self._running:
                if (point := self._next(waiting)) is not None:
                    waiting.remove(point)
                    if (failure := before(point)) or point.record.unmetered:
                        yield point, failure
                    else:
                        self._running[point] = None
                elif (point := self._finished()) is not None:
                    yield point, self._collect(point)
                    self._pool.close_memory_servers(
                        but=[
                            one.job for one in (*self._running, *waiting * (not short_of_memory()))
                        ]
                    )
                else:
                    time.sleep(_POLL_S)
        finally:
            for worker in filter(None, self._running.values()):
                worker.close()

    def _next(self, waiting: Sequence["Measurement"]) -> "Measurement | None":
        if not self._running:
            return next(iter(waiting), None)
        if sum(one.point.threads for one in self._running) >= processors():
            return None
        point = next((p for p in waiting if not any(_clash(p, one) for one in self._running)), None)
        if point is None:
            return None
        together = [*self._running, point]
        needs = [one.needs for one in together if one.needs]
        fits = (
            all(map(self._shares, together))
            and sum(one.point.threads for one in together) <= processors()
            and not short_of_memory()
            and fit([], needs, default_memory_limit() // len(together))
        )
        return point if fits else None

    def _shares(self, point: "Measurement") -> bool:
        """Whether a point may run beside others, which must not cost it the user's limits."""
        limited = self._pool.limits.seconds or point.job.memory_limit
        return not (point.job.on_gpu or limited or point.must_be_alone)

    def _finished(self) -> "Measurement | None":
        """Start the workers whose servers are ready, and find one that is done."""
        for point, worker in self._running.items():
            server = self._pool.memory_server(point.job)
            if worker is None and (point.job.on_gpu or server.start()):
                self._running[point] = worker = server.fork(cuda=point.job.on_gpu)
                worker.send(memory_pass, (point.job, point.slow))
            # Waiting for the result is what enforces a timeout.
            if worker and (not self._shares(point) or worker.has_outcome(self._pool.limits)):
                return point
        return None

    def _collect(self, point: "Measurement") -> Failure | None:
        worker, limits = self._running[point], self._pool.limits
        assert worker is not None
        found: tuple[Memory, float] | Failure = worker.receive(limits)
        worker.close()
        del self._running[point]
        if isinstance(found, Failure):
            return found
        memory, import_s = found
        if limits.memory_bytes and (memory.total_bytes or 0) > limits.memory_bytes:
            return too_large(limits.memory_bytes)  # with its other processes, which no watch sees
        point.record = replace(point.record, memory=memory, import_s=import_s)
        return None


def _clash(one: "Measurement", other: "Measurement") -> bool:
    """Whether two points are of one series, or might want the same port, lock or file."""
    tried = one.ran_with_same_method and other.ran_with_same_method
    return one.series == other.series or (one.point.method == other.point.method and not tried)


def memory_pass(request: tuple[Job, bool]) -> tuple[Memory, float]:
    """In a worker, measure a point's memory and the seconds that importing its method takes.

    The request ends with whether it is slow. A slow point's largest call is made only once: cold,
    and traced within the pass.
    """
    job, slow = request
    footprint = import_alone(job.imports)
    isolate_allocator()
    map_parents_pages()
    loaded = LoadedPoint(job)
    meter = TreeMemory(loaded.tree)
    with meter.watch():  # the meter's own thread and buffers
        pass
    # What the harness has added: its libraries, and the documents.
    harness = own_bytes() - footprint.imported - loaded.weights_bytes

    with meter.watch() as building:
        _ = loaded.model
    before = own_bytes()
    _ = loaded.batches
    documents = own_bytes() - before

    # Warm up on a backend that is then dropped: the libraries' one-off costs are paid, but a
    # workspace that a backend keeps between calls still counts in the pass's peak.
    ends = list({loaded.sizes[at]: at for at in (loaded.largest, loaded.smallest)}.values())
    if slow:
        ends = [at for at in [loaded.smallest] if at != loaded.largest]
    with meter.watch() as loading:
        calls = loaded.load()
        run_all([calls[at] for at in ends])
    _settle()
    warm = meter.level()
    del calls
    _settle()

    calls = loaded.load()
    memory, above_warm, unseen = _measure(loaded, calls, ends, meter, slow=slow)
    if not loaded.tree.visible:
        return memory, footprint.seconds
    # Only differences are taken from the second load, so what the first left behind cancels.
    peak = max(building.peak_bytes + documents, loading.peak_bytes, warm + above_warm)
    total = max(footprint.peak, peak - harness - documents)
    model = max(0, warm - harness - documents - footprint.bare)
    growth = None if slow else _growth_on_repeats(loaded, calls) or unseen
    memory = replace(memory, total_bytes=total, model_bytes=model, growth_bytes_per_doc=growth)
    return memory, footprint.seconds


def _measure(
    loaded: LoadedPoint, calls: Calls, ends: list[int], meter: TreeMemory, *, slow: bool
) -> tuple[Memory, int, float]:
    """Measure a pass's memory, its rise above the warmed-up level, and its growth a document."""
    warm, device, largest = 0, loaded.job.point.device, calls[loaded.largest]
    trace: list[Sample] = []
    kept: list[tuple[int, int]] = []
    plain = calls
    if slow:
        calls = list(calls)
        calls[loaded.largest] = lambda: trace.extend(trace_call(largest, device))

    def run_pass() -> None:
        nonlocal warm
        run_all([calls[at] for at in ends])
        warm = meter.level()
        rest = [at for at in range(len(calls)) if at not in ends]
        kept.append((_kept_bytes(loaded), 0))
        for half in (rest[: len(rest) // 2], rest[len(rest) // 2 :]):
            run_all([calls[at] for at in half])
            kept.append((_kept_bytes(loaded), sum(loaded.sizes[at].documents for at in half)))

    loaded.tree.wait_until_idle(_START_S)
    tree = meter if loaded.tree.visible else None
    before = _anonymous_and_mapped(loaded)
    memory = measure_memory(run_pass, None if slow else largest, device, tree=tree)
    memory = replace(memory, trace=trace or memory.trace)
    growth = rate if (rate := _rate(kept)) > _LEAST_GROWTH_ON_NEW_BYTES else 0.0
    above_warm = max(0, meter.latest.start_bytes + memory.host_peak_bytes - warm)
    held, mapped = (
        now - was for was, now in zip(before, _anonymous_and_mapped(loaded), strict=True)
    )
    if mapped > _MOST_MAPPED_BYTES:
        # Pages of mapped files are data, which only the total counts. Now they are all there.
        again = measure_memory(lambda: run_all(plain), None, device, tree=tree)
        peak = min(memory.host_peak_bytes, again.host_peak_bytes + max(0, held))
        memory = replace(memory, host_peak_bytes=peak)
    return memory, above_warm, growth


def _anonymous_and_mapped(loaded: LoadedPoint) -> tuple[int, int]:
    _settle()
    sizes = [process_status(pid, "smaps_rollup") for pid in (os.getpid(), *loaded.tree.others())]
    anonymous, resident = (sum(one.get(key, 0) for one in sizes) for key in ("Anonymous", "Rss"))
    return anonymous, resident - anonymous


def _growth_on_repeats(loaded: LoadedPoint, calls: Calls) -> float:
    """Go on calling in spells, for as long as memory rises in each, and return that rate."""
    places, kept = itertools.cycle(range(len(calls))), [(_kept_bytes(loaded), 0)]
    for seconds in _SPELLS_S:
        documents, deadline = 0, time.perf_counter() + seconds
        while not documents or (
            time.perf_counter() < deadline and documents < _MOST_SPELL_DOCUMENTS
        ):
            calls[place := next(places)]()
            documents += loaded.sizes[place].documents
        kept.append((_kept_bytes(loaded), documents))
        if not _rate(kept):
            return 0.0
    return _rate(kept[1:])


def _rate(kept: Sequence[tuple[int, int]]) -> float:
    """The least growth a document, from the bytes kept after spells of so many documents.

    A rise that does not go on is a workspace or a cache filling up, and counts as 0.
    """
    rises = [(now - was, count) for (was, _), (now, count) in itertools.pairwise(kept)]
    if all(count and rise > _LEAST_GROWTH_BYTES for rise, count in rises):
        return min(rise / count for rise, count in rises)
    return 0.0


def _kept_bytes(loaded: LoadedPoint) -> int:
    """What the method's processes have allocated, counted page by page, and its GPU tensors."""
    kept, _ = _anonymous_and_mapped(loaded)
    if loaded.job.on_gpu:
        import torch

        kept += torch.cuda.memory_allocated(loaded.job.point.device)
    return kept


def _settle() -> None:
    gc.collect()
    release_free_memory()


def own_bytes() -> int:
    _settle()
    return process_status(os.getpid()).get("VmRSS", 0)
