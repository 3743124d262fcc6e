"""Peak memory of one pass, on the host and on the GPU, and a trace of memory over time.

The host's peak is Linux's high-water mark of resident memory, VmHWM. Elsewhere it is sampled.
"""

import ctypes
import gc
import mmap
import os
import sys
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from operator import itemgetter
from pathlib import Path

import numpy as np

from dcabench.core.records import Memory
from dcabench.meters.clock import Clock
from dcabench.meters.device import is_cuda, synchronizer
from dcabench.meters.tree import reset_peak
from dcabench.meters.tree_memory import TreeMemory

Sample = tuple[float, int]  # seconds, bytes

PROC = Path("/proc/self")
BATCH_BYTES = max(32, 2 * (os.cpu_count() or 1)) * mmap.PAGESIZE  # in which a CPU reports pages
MAX_SAMPLES = 200  # in a trace

_TRACE_INTERVAL_S = 0.001
_MMAP_THRESHOLD_BYTES = 64 * 1024
_PAGE_TABLE_BYTES = mmap.PAGESIZE * (mmap.PAGESIZE // 8)  # the span of one page table
_M_MMAP_THRESHOLD = -3  # <malloc.h>
_PR_SET_THP_DISABLE = 41  # <linux/prctl.h>
_MADV_POPULATE_READ, _MADV_POPULATE_WRITE = 22, 23  # <linux/mman.h>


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


# Preparing a worker


def isolate_allocator() -> None:
    """Make resident memory follow live memory. It slows allocation: never time this process."""
    # glibc otherwise raises the threshold as it goes, and keeps freed blocks resident.
    _call_libc("mallopt", _M_MMAP_THRESHOLD, _MMAP_THRESHOLD_BYTES)
    # A huge page would count 2 MiB for one byte touched.
    _call_libc("prctl", _PR_SET_THP_DISABLE, 1, 0, 0, 0)
    # Later collections then skip the imported modules, which is most of their cost.
    gc.freeze()


def map_parents_pages() -> None:
    """Give a forked worker the pages of files that its parent holds, as a fresh process would.

    A fork starts without them, so running code that is already loaded would look like growth.
    """
    with suppress(OSError), Path(f"/proc/{os.getppid()}/pagemap").open("rb", buffering=0) as table:
        madvise = ctypes.CDLL(None).madvise
        theirs = set(Path(f"/proc/{os.getppid()}/maps").read_bytes().splitlines())
        for line in theirs.intersection((PROC / "maps").read_bytes().splitlines()):
            if b" r" in line and b" /" in line:
                start, end = (
                    int(word, 16) // mmap.PAGESIZE for word in line.split()[0].split(b"-")
                )
                entries = np.frombuffer(
                    os.pread(table.fileno(), 8 * (end - start), 8 * start), "u8"
                )
                present = np.diff((entries >> 63).astype(np.int8), prepend=0, append=0)
                for first, last in (present.nonzero()[0].reshape(-1, 2) * mmap.PAGESIZE).tolist():
                    address = ctypes.c_void_p(start * mmap.PAGESIZE + first)
                    madvise(address, ctypes.c_size_t(last - first), _MADV_POPULATE_READ)


def release_free_memory() -> None:
    """Hand free heap pages back, so that using them again shows as growth."""
    _call_libc("malloc_trim", 0)


def _call_libc(name: str, *arguments: int) -> None:
    """Call a function of Linux's C library, if there is one by that name."""
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*map(ctypes.c_long, arguments))


# The high-water mark


def resident_peak(run: Callable[[], object], proc: Path = PROC) -> int | None:
    """Return the bytes that `run` adds at its peak, or None, without running it, if unknowable."""
    with suppress(OSError):  # without it the peak is coarser, but still a peak
        _flush_counters(proc)
    try:
        reset_peak(proc)
        baseline = _status_bytes(proc, b"VmRSS")
        _status_bytes(proc, b"VmHWM")
    except (OSError, ValueError):
        return None
    run()
    return max(0, _status_bytes(proc, b"VmHWM") - baseline)


def _status_bytes(proc: Path, name: bytes) -> int:
    fields = (proc / "status").read_bytes().split()
    return int(fields[fields.index(name + b":") + 1]) * 1024


def _flush_counters(proc: Path) -> None:
    """Make the total that VmHWM is taken from agree with the true resident size.

    Each CPU keeps its own tally of anonymous pages and of file pages, and adds it to the total
    only when it reaches a batch. What earlier work left in those tallies would shift the peak by
    up to two batches per CPU. Releasing two batches in one step empties a tally, whatever it held.
    """
    library = _largest_mapped_file(proc)
    if library is None:
        return
    size = min(2 * BATCH_BYTES, _PAGE_TABLE_BYTES)
    allowed = os.sched_getaffinity(0)
    with (
        library.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as file_pages,
        mmap.mmap(-1, _PAGE_TABLE_BYTES + size, access=mmap.ACCESS_COPY) as anonymous_pages,
    ):
        try:
            for cpu in allowed:
                os.sched_setaffinity(0, {cpu})
                _touch_and_release(file_pages, size, _MADV_POPULATE_READ)
                _touch_and_release(anonymous_pages, size, _MADV_POPULATE_WRITE)
        finally:
            os.sched_setaffinity(0, allowed)


def _touch_and_release(pages: mmap.mmap, size: int, populate: int) -> None:
    # The kernel counts a release once per page table, so stay within one.
    start = -ctypes.addressof(ctypes.c_char.from_buffer(pages)) % _PAGE_TABLE_BYTES
    if start + size <= len(pages):
        pages.madvise(populate, start, size)
        pages.madvise(mmap.MADV_DONTNEED, start, _PAGE_TABLE_BYTES)


def _largest_mapped_file(proc: Path) -> Path | None:
    """Find a file to borrow pages from. Code is readable and, being in use, already cached."""
    sizes = {}
    for line in (proc / "maps").read_bytes().splitlines():
        if b" r-xp " in line and b"/" in line:
            start, end = line[: line.index(b" ")].split(b"-")
            sizes[line[line.index(b"/") :]] = int(end, 16) - int(start, 16)
    return Path(os.fsdecode(max(sizes, key=sizes.__getitem__))) if sizes else None


# Sampling


def resident_bytes() -> int:
    from memory_profiler import memory_usage  # late, so that only a worker imports it

    # Given a callable, memory_usage forks a child, may call it again, and kills every descendant
    # if it raises. Given a pid (-1 is our own), it only takes one sample.
    (mebibytes,) = memory_usage(-1, interval=0)
    return round(float(mebibytes) * 2**20)


class _Peaks:
    """Keeps the highest sample of each interval. Intervals double, which bounds the memory."""

    def __init__(self, limit: int) -> None:
        self.samples: list[Sample] = []
        self._limit = limit  # even
        self._stretch = 1
        self._seen = 0

    def add(self, sample: Sample) -> None:
        if self._seen % self._stretch:
            self.samples[-1] = max(self.samples[-1], sample, key=itemgetter(1))
        else:
            if len(self.samples) == self._limit:
                pairs = zip(self.samples[::2], self.samples[1::2], strict=True)
                self.samples = [max(pair, key=itemgetter(1)) for pair in pairs]
                self._stretch *= 2
            self.samples.append(sample)
        self._seen += 1


def trace_memory(
    run: Callable[[], object], clock: Clock, read: Callable[[], int] = resident_bytes
) -> list[Sample]:
    """Call `run` once. Return seconds since its start, with bytes above the level at its start."""
    peaks = _Peaks(MAX_SAMPLES - 2)
    with clock.every(_TRACE_INTERVAL_S, lambda: peaks.add((clock.now(), read()))):
        baseline = read()  # by now the sampling thread has its own stack and heap
        started = clock.now()
        result = run()
        last = (clock.now(), read())
    del result  # held until here so that even a call too short to sample shows its output
    during = [sample for sample in peaks.samples if started < sample[0] < last[0]]
    return [(0.0, 0)] + [(at - started, max(0, size - baseline)) for at, size in [*during, last]]
