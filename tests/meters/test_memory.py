import json
import mmap
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from dcabench.meters.clock import Clock
from dcabench.meters.memory import MAX_SAMPLES, measure_memory, trace_memory

KIB, MIB = 2**10, 2**20
BATCH = max(32, 2 * os.cpu_count()) * mmap.PAGESIZE  # the peak counter's resolution

needs_peak_counter = pytest.mark.skipif(
    not Path("/proc/self/clear_refs").exists(), reason="needs Linux's peak counter"
)

# In a process of its own, since isolate_allocator cannot be undone.
WORKER = """
import json, os, sys
from dcabench.meters.memory import isolate_allocator, measure_memory

b"x" * (30 << 20)  # raises glibc's threshold, and the process's earlier peak
isolate_allocator()
measure_memory(list, None, "cpu")
peaks = {}
for size in map(int, sys.argv[1:]):
    def run():
        b"x" * size
    repeats = 5 if size < 2**26 else 1  # filling a large block is slow
    found = sorted(measure_memory(run, None, "cpu").host_peak_bytes for _ in range(repeats))
    peaks[size] = found[repeats // 2]
print(json.dumps({"peaks": peaks, "status": open("/proc/self/status").read()}))
"""


def occupy(size):
    """Fresh pages, which the allocator cannot take from what is already resident."""
    pages = mmap.mmap(-1, size)
    pages[:: mmap.PAGESIZE] = b"x" * (size // mmap.PAGESIZE)
    return pages


@needs_peak_counter
def test_brief_allocations_are_measured_to_the_counters_resolution():
    sizes = [200 * MIB, 16 * MIB, 2 * MIB, 600 * KIB, 280 * KIB, 0]
    output = subprocess.check_output([sys.executable, "-c", WORKER, *map(str, sizes)])
    result = json.loads(output)
    assert [result["peaks"][str(size)] for size in sizes] == pytest.approx(sizes, abs=BATCH)
    assert "THP_enabled:\t1" not in result["status"]


@needs_peak_counter
def test_each_callable_runs_once_and_the_affinity_is_kept():
    calls = []
    allowed = os.sched_getaffinity(0)
    memory = measure_memory(
        lambda: calls.append(("pass", os.sched_getaffinity(0))),
        lambda: calls.append(("largest", os.sched_getaffinity(0))),
        "cpu",
    )
    assert calls == [("pass", allowed), ("largest", allowed)]
    assert memory.host_source == "VmHWM"
    assert memory.gpu_peak_bytes is memory.nvml_device_bytes is None


def test_without_the_counter_memory_profiler_gives_the_peak(tmp_path):
    held = []
    memory = measure_memory(
        lambda: held.append(occupy(16 * MIB)), lambda: occupy(8 * MIB), "cpu", proc=tmp_path
    )
    assert (memory.host_source, len(held)) == ("memory-profiler", 1)
    assert memory.host_peak_bytes == pytest.approx(16 * MIB, abs=MIB + 2 * BATCH)
    assert memory.trace[0] == (0, 0)
    assert memory.trace[-1][1] == pytest.approx(8 * MIB, abs=MIB + 2 * BATCH)


def test_an_error_leaves_no_thread_and_spares_child_processes():
    threads = threading.active_count()
    command = [sys.executable, "-c", "print(input())"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        with pytest.raises(ZeroDivisionError):
            measure_memory(lambda: None, lambda: 1 / 0, "cpu")
        assert child.communicate(b"alive\n")[0].strip() == b"alive"
    assert threading.active_count() == threads


class SteppedClock(Clock):
    time = 100

    def now(self):
        return self.time

    @contextmanager
    def every(self, interval_s, action):
        self.sample = action
        action()
        yield


@pytest.mark.parametrize("steps", [150, 197, 198, 5000])
def test_a_long_trace_is_thinned_but_keeps_its_peaks(steps):
    clock = SteppedClock()
    spikes = {7: 900, steps // 2: 5000, steps - 1: 700}

    def run():
        for _ in range(steps):
            clock.time += 1
            clock.sample()
        clock.time += 1

    trace = trace_memory(run, clock, lambda: 1000 + spikes.get(clock.time - 100, 0))
    times = [at for at, _ in trace]
    assert MAX_SAMPLES // 2 <= len(trace) <= MAX_SAMPLES
    assert {at: size for at, size in trace if size} == spikes
    assert times == sorted(set(times))
    assert (times[0], times[-1]) == (0, steps + 1)


def test_the_real_clock_samples_from_a_thread_and_passes_on_its_errors():
    threads = []
    third = threading.Event()

    def sample():
        threads.append(threading.get_ident())
        if len(threads) == 3:
            third.set()
            raise KeyError

    with pytest.raises(KeyError), Clock().every(0.001, sample):
        third.wait(60)
    assert threading.get_ident() not in threads


@pytest.fixture
def measure_on_gpu(cuda, driver):
    def use(size):
        cuda.allocate(size)
        cuda.allocate(-size)
        cuda.queued_s += 0.1

    cuda.allocate(4200)  # the model
    use(50_000)  # the warm-up fills the cache
    return lambda: measure_memory(lambda: use(2500), lambda: use(9000), "cuda:1")


def test_gpu_peaks_exclude_the_model_and_the_warm_up(measure_on_gpu, cuda, driver):
    memory = measure_on_gpu()
    assert (memory.gpu_peak_bytes, memory.gpu_reserved_bytes) == (2500, 2000)
    assert (memory.nvml_process_bytes, memory.nvml_device_bytes) == (60_000, 90_000)
    assert cuda.queued_s == driver.sessions == 0


@pytest.mark.parametrize("listing", [{os.getpid() + 1: 60_000}, {os.getpid(): None}])
def test_a_process_that_the_driver_does_not_show_has_no_figure(measure_on_gpu, driver, listing):
    driver.list_processes(listing)
    memory = measure_on_gpu()
    assert (memory.nvml_process_bytes, memory.nvml_device_bytes) == (None, 90_000)


@pytest.mark.parametrize(
    ("call", "expected"), [("nvmlInit", (None, None)), ("nvmlDeviceGetMemoryInfo", (60_000, None))]
)
def test_a_failing_driver_keeps_the_other_figures(measure_on_gpu, driver, call, expected):
    driver.fail(call)
    memory = measure_on_gpu()
    assert (memory.nvml_process_bytes, memory.nvml_device_bytes) == expected
    assert memory.gpu_peak_bytes == 2500
