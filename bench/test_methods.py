"""One-thread CPU time, peak memory and operations of every method and CPU backend.

`pytest bench` prints the times; `bench/gate.py` judges all three.
"""

import gc
import math
import statistics
import time
from collections.abc import Callable

import pytest
from gating.allocations import allocated_peak
from gating.subjects import Subject, installed
from gating.yardsticks import kind_for, yardstick
from pytest_benchmark.fixture import BenchmarkFixture
from threadpoolctl import threadpool_limits

_SHORTEST_ROUND_S = 0.002
_BENCHMARKS = installed()


@pytest.fixture(params=_BENCHMARKS)
def subject(request: pytest.FixtureRequest) -> Subject:
    return Subject(*_BENCHMARKS[request.param])


def _cpu_seconds(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def test_method(subject: Subject, benchmark: BenchmarkFixture, pytestconfig: pytest.Config) -> None:
    call, operations = subject.load(), subject.operations()
    ruler = yardstick(kind := kind_for(subject.backend, operations))
    gc.freeze()  # later collections skip all that was imported
    with threadpool_limits(1):
        ruler()
        call()
        loops = math.ceil(_SHORTEST_ROUND_S / _cpu_seconds(call))
        yards: list[float] = []
        benchmark.pedantic(  # type: ignore[no-untyped-call]
            subject.repeated(call, loops),
            setup=lambda: yards.append(_cpu_seconds(ruler)),
            rounds=pytestconfig.getoption("rounds"),
        )
        yards.append(_cpu_seconds(ruler))
        # On a new backend, so that a workspace kept between calls counts.
        peak = None if pytestconfig.getoption("time_only") else allocated_peak(subject.load())

    if benchmark.stats is not None:  # None under --benchmark-disable
        rounds = benchmark.stats.stats.data
        rounds[:] = [seconds / loops for seconds in rounds]  # so the table shows one pass
        # Each round against the yardsticks on either side of it, so that drift cancels.
        ratios = [seconds / statistics.fmean(yards[i : i + 2]) for i, seconds in enumerate(rounds)]
        benchmark.extra_info |= {
            "yardstick": kind,
            "time_ratio": float(f"{statistics.median(ratios):.4g}"),
            "peak_bytes": peak,
            "operations": operations,
        }
