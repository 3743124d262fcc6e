import numpy as np
import pytest
from calibrate import LIBRARIES, count_coverage, expected_coverage, memory_errors
from calibration.known_costs import Size, allocate
from suite.counts import allocated_peak

from dcabench.core.statistics import estimate
from dcabench.meters.memory import resident_peak


@pytest.mark.skipif(resident_peak(lambda: None) is None, reason="VmHWM cannot be reset here")
@pytest.mark.slow
def test_a_sweep_measures_known_allocations_within_the_target(undrawn):
    rows = memory_errors([3000, 40_000])
    assert {row.library for row in rows} == set(LIBRARIES)
    for row in rows:
        assert row.measured_bytes == pytest.approx(row.known_bytes, rel=0.02, abs=2**20), row
        assert row.within_target


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_gate_counts_a_peak_not_a_sum(library):
    size = Size(library, 100)
    allocate(size)
    peak = allocated_peak(lambda: [allocate(size) for _ in range(3)])
    assert 100 * 1024 <= peak <= 103 * 1024


@pytest.mark.parametrize(("drift", "as_expected"), [(0, True), (0.1, False)])
def test_coverage_is_as_expected_unless_the_machine_drifts(drift, as_expected):
    random = np.random.default_rng(0)
    values = random.lognormal(0, 0.05, (500, 4)) * random.lognormal(0, drift, (500, 1))
    row = count_coverage("made up", [estimate(repeat.tolist()) for repeat in values])
    assert (abs(row.repeats_inside / row.pairs - expected_coverage(1)) < 0.02) == as_expected
    assert (abs(row.means_inside / 500 - expected_coverage(499)) < 0.02) == as_expected
