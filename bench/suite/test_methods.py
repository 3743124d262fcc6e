"""Times each bundled method, and fails if it allocates or computes more than the baseline says."""

import pytest
from pytest_benchmark.fixture import BenchmarkFixture

from dcabench import benchmark_method
from suite.counts import (
    RECORD,
    Benchmark,
    benchmarks,
    count,
    describe_platform,
    load_baseline,
    rises,
)

_BENCHMARKS = {one.name: one for one in benchmarks()}


@pytest.mark.parametrize("point", _BENCHMARKS.values(), ids=_BENCHMARKS)
def test_method(point: Benchmark, benchmark: BenchmarkFixture) -> None:
    found, baseline = count(point), load_baseline()
    benchmark.extra_info |= {"peak_bytes": found.peak_bytes, "operations": found.operations}
    benchmark_method(
        benchmark,
        point.method,
        backend=point.backend,
        candidates=point.candidates,
        mentions=point.mentions,
        documents=point.documents,
    )
    same_platform = baseline.platform == describe_platform()
    risen = rises(found, baseline.counts[point.name], same_platform=same_platform)
    assert not risen, f"if this is intended, run: {RECORD}"


def test_the_baseline_has_these_benchmarks() -> None:
    assert set(load_baseline().counts) == set(_BENCHMARKS), f"if this is intended, run: {RECORD}"
