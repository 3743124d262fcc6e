import os

import pynvml
import pytest

from dcabench.core.records import Reading
from dcabench.meters.energy import measure_energy
from dcabench.meters.nvml import EnergyCounter, PowerIntegral

COUNTER = "nvmlDeviceGetTotalEnergyConsumption"
POWER = "nvmlDeviceGetPowerUsage"
LOST = pynvml.NVMLError(pynvml.NVML_ERROR_GPU_IS_LOST)
US, OTHER = os.getpid(), os.getpid() + 1


@pytest.fixture
def measure(clock, powercap, cuda, driver):
    def launch():  # returns at once, as a kernel launch does
        cuda.queued_s += 0.75

    def run(run_pass=launch, quick=False):
        return measure_energy(run_pass, "cuda:1", quick=quick, powercap=powercap.root, clock=clock)

    yield run
    assert driver.sessions == 0


@pytest.mark.parametrize(("quick", "passes"), [(False, 7), (True, 3)])
def test_the_counter_covers_whole_finished_passes(measure, powercap, quick, passes):
    energy = measure(quick=quick)
    assert (energy.passes, energy.window_s) == (passes, pytest.approx(passes * 0.75))
    gross_j, idle_w = pytest.approx(passes * 37.5), pytest.approx(10)
    assert energy.readings == {
        "gpu": Reading(source="nvml-counter", gross_j=gross_j, idle_w=idle_w)
    }
    assert set(energy.missing) == {"cpu", "dram", "psys"}
    assert energy.gpu_power_limit_w == 350


@pytest.mark.parametrize("watts", [10, 50])
@pytest.mark.parametrize("pass_ms", [7, 333, 2049])
@pytest.mark.parametrize(("period_ms", "phase_ms"), [(100, 1), (100, 52), (97, 90), (250, 33)])
def test_a_coarse_counter_is_exact(measure, driver, clock, period_ms, phase_ms, pass_ms, watts):
    """Read at arbitrary moments, it would be off by up to a tick: 5% of a quick window."""
    driver.count_energy(clock, period_ms, phase_ms)
    clock.BUSY_W = watts
    energy = measure(lambda: clock.work(pass_ms / 1000), quick=True)
    reading = energy.readings["gpu"]
    assert reading.gross_j / energy.passes == pytest.approx(watts * pass_ms / 1000, rel=0.002)
    assert reading.idle_w == pytest.approx(10, rel=0.002)


def test_waiting_for_the_cards_tick_is_not_charged_to_the_processor(measure, powercap):
    powercap.add("intel-rapl:0", "package-0")
    energy = measure()
    assert energy.readings["cpu"].gross_j == pytest.approx(energy.passes * 37.5)


def test_spurious_answers_between_ticks_are_ignored(driver, clock):
    spurious = pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
    driver.replay(COUNTER, 100, 0, spurious, 100, 200, 5200, spurious, 0, 6200)
    assert EnergyCounter("handle", clock).stop() == 6


def test_a_counter_that_never_ticks_gives_way_to_polled_power(measure, driver):
    driver.replay(COUNTER, 0)
    assert measure().readings["gpu"].source == "nvml-power"


def test_a_card_without_a_power_limit_is_still_read(measure, driver):
    driver.fail("nvmlDeviceGetEnforcedPowerLimit")
    energy = measure()
    assert (list(energy.readings), energy.gpu_power_limit_w) == (["gpu"], None)


def test_power_is_integrated_without_a_counter(measure, driver, clock):
    driver.fail(COUNTER)
    history = clock.history
    # The mean over the last second: the window must not start while idle time is still in it.
    driver.answer(POWER, lambda _: clock.millijoules - history.get(clock.ms - 1000, 0) or 10_000)
    assert measure().readings["gpu"] == Reading(
        source="nvml-power", gross_j=pytest.approx(262.5), idle_w=pytest.approx(10)
    )


def test_replayed_power_is_integrated_by_trapezoids_and_never_polled_too_fast(driver):
    driver.replay(POWER, 100_000, 200_000, 400_000, 0)
    sensor = PowerIntegral("handle", iter([0.0, 1.0, 3.0, 3.01]).__next__)
    sensor.poll()
    sensor.poll()
    assert sensor.stop() == pytest.approx(150 + 600 + 4)


def test_zero_power_is_not_a_reading(measure, driver):
    driver.fail(COUNTER)
    driver.replay(POWER, 0)
    assert measure().missing["gpu"] == "unsupported: the card reports no power"


@pytest.mark.parametrize(
    ("end", "reason"),
    [
        (900, "unsupported: the energy counter did not advance"),
        (3, "unsupported: the energy counter did not advance"),
        (LOST, 'absent: NVML reports "GPU is lost"'),
    ],
)
def test_a_failing_counter_leaves_the_other_readings(measure, driver, powercap, end, reason):
    powercap.add("intel-rapl:0", "package-0")
    # Two readings for each tick: the probe, idle's edges, and the window's start.
    driver.replay(COUNTER, *range(200, 1000, 100), end)
    energy = measure()
    assert energy.missing["gpu"] == reason
    assert list(energy.readings) == ["cpu"]


def test_a_failure_at_idle_loses_only_the_idle_power(measure, driver):
    driver.replay(COUNTER, 100, 200, 300, 400, LOST, 900, 1000, 8000, 9000)
    gross_j = pytest.approx(8, rel=0.001)
    assert measure().readings["gpu"] == Reading(source="nvml-counter", gross_j=gross_j, idle_w=None)


@pytest.mark.parametrize(
    ("calls", "code", "kind"),
    [
        (["nvmlInit"], pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, "absent"),
        (["nvmlInit"], pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH, "unsupported"),
        (["nvmlDeviceGetHandleByUUID"], pynvml.NVML_ERROR_NO_PERMISSION, "denied"),
        ([COUNTER, POWER], pynvml.NVML_ERROR_NOT_SUPPORTED, "unsupported"),
    ],
)
def test_reasons(measure, driver, powercap, calls, code, kind):
    for name in calls:
        driver.fail(name, code)
    energy = measure()
    assert list(energy.missing) == ["gpu", "cpu", "dram", "psys"]
    assert energy.missing["gpu"].startswith(f"{kind}: ")


def test_a_mig_slice_with_its_own_uuid_has_no_reading(measure, driver):
    driver.know(f"MIG-{driver.uuid}")
    assert measure().missing["gpu"].startswith("unsupported: a MIG slice")


@pytest.mark.parametrize(("modes", "measured"), [([1, 1], False), ([0, 1], True)])
def test_a_mig_slice_never_gets_its_parents_reading(measure, driver, modes, measured):
    driver.replay("nvmlDeviceGetMigMode", modes)  # current, pending
    assert ("gpu" in measure().readings) == measured


def test_rapl_is_still_read_when_the_card_cannot_be(measure, driver, powercap):
    powercap.add("intel-rapl:0", "package-0")
    driver.fail("nvmlInit")
    energy = measure()
    assert (list(energy.readings), energy.passes, energy.gpu_sharing) == (["cpu"], 2, "unknown")


@pytest.mark.parametrize(
    ("before", "after", "graphics", "sharing"),
    [
        ([US], [US], [], "exclusive"),
        ([US], [US], [US], "exclusive"),
        ([US], [US], [OTHER], "shared"),
        ([US], [US, OTHER], [], "shared"),
        ([US, OTHER], [US], [], "shared"),
        ([OTHER], [OTHER], [], "unknown"),
        ([], [], [], "unknown"),
    ],
)
def test_sharing(measure, driver, before, after, graphics, sharing):
    driver.list_processes(dict.fromkeys(before), dict.fromkeys(after))
    driver.list_processes(dict.fromkeys(graphics), kind="Graphics")
    assert measure().gpu_sharing == sharing


@pytest.mark.parametrize("error", [LOST, pynvml.NVMLLibraryMismatchError("old driver")])
def test_an_unreadable_process_list_keeps_the_reading(measure, driver, error):
    driver.replay("nvmlDeviceGetComputeRunningProcesses", error)
    energy = measure()
    assert (list(energy.readings), energy.gpu_sharing) == (["gpu"], "unknown")


def test_an_error_in_the_pass_reaches_the_caller(measure):
    with pytest.raises(ZeroDivisionError):
        measure(lambda: 1 / 0)
