"""Peak memory of one pass, on the host and on the GPU."""

import ctypes
import gc
import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from dcabench.core.records import Memory
from dcabench.meters.clock import Clock
from dcabench.meters.device import is_cuda, synchronizer
from dcabench.meters.resident import BATCH_BYTES, PROC, resident_peak
from dcabench.meters.trace import Sample, trace_memory
from dcabench.meters.tree_memory import TreeMemory

MMAP_THRESHOLD_BYTES = 64 * 1024

_M_MMAP_THRESHOLD = -3  # <malloc.h>
_PR_SET_THP_DISABLE = 41  # <linux/prctl.h>


def isolate_allocator() -> None:
    """Make resident memory follow live memory. It slows allocation: never time this process."""
    # glibc otherwise raises the threshold as it goes, and keeps freed blocks resident.
    _call_libc("mallopt", _M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES)
    # A huge page would count 2 MiB for one byte touched.
    _call_libc("prctl", _PR_SET_THP_DISABLE, 1, 0, 0, 0)
    # Later collections then skip the imported modules, which is most of their cost.
    gc.freeze()


def measure_memory(
    run_pass: Callable[[], object],
    run_largest: Callable[[], object] | None,
    device: str,
    *,
    proc: Path = PROC,
    tree: TreeMemory | None = None,
) -> Memory:
    """Take the peaks over one `run_pass`, then a trace of one `run_largest`. Warm up first."""
    gc.collect()
    measure = _measure_cuda if is_cuda(device) else _measure_host
    memory = measure(run_pass, device, proc, tree)
    if run_largest is None:
        return memory
    release_free_memory()
    return replace(memory, trace=trace_call(run_largest, device))


def trace_call(run: Callable[[], object], device: str) -> list[Sample]:
    return trace_memory(_to_completion(run, device), Clock())


def _measure_host(
    run_pass: Callable[[], object], device: str, proc: Path, tree: TreeMemory | None
) -> Memory:
    run = _to_completion(run_pass, device)
    release_free_memory()
    with tree.watch() if tree else nullcontext() as watch:
        peak = resident_peak(run, proc)
    if peak is not None:
        if watch and not watch.alone:
            peak = max(peak, watch.peak_bytes - watch.start_bytes)
        return Memory(host_peak_bytes=peak, host_source="VmHWM", host_resolution_bytes=BATCH_BYTES)
    peak = max(size for _, size in trace_memory(run, Clock()))
    return Memory(host_peak_bytes=peak, host_source="memory-profiler")


def _measure_cuda(
    run_pass: Callable[[], object], device: str, proc: Path, tree: TreeMemory | None
) -> Memory:
    import torch

    from dcabench.meters import nvml

    torch.cuda.synchronize(device)
    torch.cuda.empty_cache()  # or the pass would fit in what the warm-up reserved
    torch.cuda.reset_peak_memory_stats(device)
    allocated = torch.cuda.memory_allocated(device)
    reserved = torch.cuda.memory_reserved(device)
    host = _measure_host(run_pass, device, proc, tree)
    process_bytes, device_bytes = nvml.used_memory(device)  # the cache still holds the peak
    return replace(
        host,
        gpu_peak_bytes=torch.cuda.max_memory_allocated(device) - allocated,
        gpu_reserved_bytes=torch.cuda.max_memory_reserved(device) - reserved,
        nvml_process_bytes=process_bytes,
        nvml_device_bytes=device_bytes,
    )


def _to_completion(run: Callable[[], object], device: str) -> Callable[[], object]:
    synchronize = synchronizer(device)

    def run_and_wait() -> object:
        result = run()
        synchronize()
        return result

    return run_and_wait


def release_free_memory() -> None:
    """Hand free heap pages back, so that using them again shows as growth."""
    _call_libc("malloc_trim", 0)


def _call_libc(name: str, *arguments: int) -> None:
    """Call a function of Linux's C library, if there is one by that name."""
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*map(ctypes.c_long, arguments))
