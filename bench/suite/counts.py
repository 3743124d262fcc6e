"""The gate's benchmarks, and their exact counts of allocated memory and of operations.

Resident memory, which sweeps report, moves in steps of 128 KiB: too coarse to see a tenth of a
tuned backend's peak. Counts repeat to the byte.
"""

import gc
import os
import platform
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from itertools import accumulate
from pathlib import Path

import msgspec
from threadpoolctl import threadpool_limits

from dcabench.core.errors import InputError
from dcabench.core.interfaces import IDS, REFERENCE, Runtime, Selection
from dcabench.meters.machine import processor_info
from dcabench.registry import is_bundled, load_method, load_task, method_names

BASELINE = Path(__file__).resolve().parents[1] / "baseline.json"
RECORD = "python bench/gate.py --record"

# Documents, and mentions in each: enough for the quadratic terms to set the peak, and for a fast
# backend's kernels to outweigh the Python around them.
_REFERENCE_SIZE, _FAST_SIZE = (1, 30), (2, 40)
_CANDIDATES = 3  # times the task's usual number
# The same lanes, and so the same buffers, with or without AVX-512.
_AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Benchmark:
    task: str
    method: str
    backend: str
    candidates: int
    mentions: int
    documents: int

    @property
    def name(self) -> str:
        return f"{self.method}-{self.backend}"


@dataclass(frozen=True, slots=True)
class Counts:
    peak_bytes: int
    operations: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Baseline:
    recorded: str  # when. It makes each recording a change, whose commit the gate's duel is against
    platform: dict[str, str]
    counts: dict[str, Counts]


def benchmarks() -> list[Benchmark]:
    """Every bundled method on each CPU backend, except those that need a model or a program."""
    found = []
    for name in filter(is_bundled, method_names()):
        method = load_method(name)
        for backend, code in method.backends.items():
            if "cpu" in code.devices and IDS in method.input_kinds(method.settings()):
                documents, mentions = _REFERENCE_SIZE if backend == REFERENCE else _FAST_SIZE
                found.append(
                    Benchmark(
                        task=method.task,
                        method=name,
                        backend=backend,
                        candidates=_CANDIDATES * load_task(method.task).usual_candidates,
                        mentions=mentions,
                        documents=documents,
                    )
                )
    return found


def pin_instructions() -> None:
    """Compile kernels alike on every machine that can. Call it before importing one."""
    if {"avx2", "fma"} <= set(processor_info().get("flags", "").split()):
        os.environ.update(_AVX2 | {name: os.environ[name] for name in _AVX2 if name in os.environ})


def describe_platform() -> dict[str, str]:
    """All that the counts depend on, other than the code."""
    packages = {name: version(name) for name in ("torch", "numpy", "numba")}
    pins = {name: os.environ.get(name, "") for name in _AVX2}
    return {"python": ".".join(platform.python_version_tuple()[:2]), **packages, **pins}


def load_baseline() -> Baseline:
    try:
        return msgspec.json.decode(BASELINE.read_bytes(), type=Baseline)
    except (FileNotFoundError, msgspec.DecodeError) as error:
        raise InputError(BASELINE, f"unusable ({error}); write it with: {RECORD}") from None


def count(benchmark: Benchmark) -> Counts:
    method = load_method(benchmark.method)
    selection = Selection(
        candidates=benchmark.candidates, mentions=benchmark.mentions, documents=benchmark.documents
    )
    data = load_task(benchmark.task).open("synthetic").load(selection)
    model = method.build(data, method.settings(), 0)
    load = partial(method.load, model, data, Runtime(backend=benchmark.backend))
    with threadpool_limits(1):
        load()(data.documents)  # pays the libraries' one-off costs
        gc.freeze()  # later collections skip all that was imported
        # On a new backend, so that a workspace kept between calls counts.
        peak = allocated_peak(partial(load(), data.documents))
    return Counts(peak, method.flops(model, data))


def rises(found: Counts, recorded: Counts, *, same_platform: bool) -> list[str]:
    """Say which counts have risen past their bounds."""
    factor, slack = (1.05, 256) if same_platform else (1.15, 16 * 1024)
    said = []
    if found.peak_bytes > factor * recorded.peak_bytes + slack:
        said.append(f"{found.peak_bytes:,} bytes at the peak, against {recorded.peak_bytes:,}")
    # DCA's count follows its decisions, and rounding can turn a near tie.
    if recorded.operations and not 0 < (found.operations or 0) <= 1.02 * recorded.operations:
        said.append(f"{found.operations} operations, against {recorded.operations}")
    return said


def allocated_peak(call: Callable[[], object]) -> int:
    """The peak of torch's tensors plus that of Python's allocators, which NumPy and Numba use."""
    from torch.autograd.profiler import profile

    gc.collect()  # also empties Python's free lists, whose reuse would not be counted
    with profile(profile_memory=True, use_kineto=True) as profiler:
        tracemalloc.start()
        try:
            call()
            _, traced = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    events = [event for event in profiler.kineto_results.events() if event.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return traced + int(max(accumulate((event.nbytes() for event in events), initial=0)))
