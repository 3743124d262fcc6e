"""A point's memory, measured in a worker that has imported no other method."""

import gc
import os
from dataclasses import replace

from dcabench.core.records import Memory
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
from dcabench.runner.footprint import Imports, import_alone
from dcabench.runner.subject import Calls, Job, Subject, run_all

_START_S = 10  # for a process that `load` started and did not wait for


def memory_pass(request: tuple[Job, Imports]) -> Memory:
    """Measure a point's memory.

    A slow point's largest call is made only once: cold, and traced within the pass.
    """
    job, imports = request
    footprint = import_alone(imports)
    isolate_allocator()
    map_parents_pages()
    subject = Subject(job)
    meter = TreeMemory(subject.tree)
    with meter.watch():  # the meter's own thread and buffers
        pass
    weights = sum(one.nbytes for one in job.checkpoint.weights.values()) if job.checkpoint else 0
    # What the harness has added: its libraries, and the documents.
    harness = _own_bytes() - footprint.imported - weights

    with meter.watch() as building:
        _ = subject.model
    before = _own_bytes()
    _ = subject.batches
    documents = _own_bytes() - before

    # Warm up on a backend that is then dropped: the libraries' one-off costs are paid, but a
    # workspace that a backend keeps between calls still counts in the pass's peak.
    ends = list({subject.sizes[at]: at for at in (subject.largest, subject.smallest)}.values())
    if job.slow:
        ends = [at for at in [subject.smallest] if at != subject.largest]
    with meter.watch() as loading:
        calls = subject.load()
        run_all([calls[at] for at in ends])
    _settle()
    loaded = meter.level()
    del calls
    _settle()

    memory, above_warm = _measure(subject, subject.load(), ends, meter)
    if not subject.tree.visible:
        return memory
    # Only differences are taken from the second load, so what the first left behind cancels.
    peak = max(building.peak_bytes + documents, loading.peak_bytes, loaded + above_warm)
    total = max(footprint.peak, peak - harness - documents)
    model = max(0, loaded - harness - documents - footprint.bare)
    return replace(memory, total_bytes=total, model_bytes=model)


def _measure(
    subject: Subject, calls: Calls, ends: list[int], meter: TreeMemory
) -> tuple[Memory, int]:
    """Measure a pass's memory, and also how many bytes it rose above the warmed-up level."""
    warm, device, largest = 0, subject.job.point.device, calls[subject.largest]
    trace: list[Sample] = []
    if slow := subject.job.slow:
        calls = list(calls)
        calls[subject.largest] = lambda: trace.extend(trace_call(largest, device))

    def run_pass() -> None:
        nonlocal warm
        run_all([calls[at] for at in ends])
        warm = meter.level()
        run_all([call for at, call in enumerate(calls) if at not in ends])

    subject.tree.wait_until_idle(_START_S)
    tree = meter if subject.tree.visible else None
    memory = measure_memory(run_pass, None if slow else largest, device, tree=tree)
    memory = replace(memory, trace=trace or memory.trace)
    return memory, max(0, meter.latest.start_bytes + memory.host_peak_bytes - warm)


def _settle() -> None:
    gc.collect()
    release_free_memory()


def _own_bytes() -> int:
    _settle()
    return process_status(os.getpid()).get("VmRSS", 0)
